"""Two versions of a model in every dialect, and what comparing them finds."""

from tests import builders
from tests.rules.dialects.coreml import builder as coreml
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.rules.dialects.gguf.models import llama_keys, llama_tensors
from tests.rules.dialects.litert.support import classifier
from tests.rules.dialects.onnx.support import model, tensor
from tests.rules.dialects.openvino import builder as openvino
from tests.rules.dialects.torch.builder import Saved, zip_file
from tests.support import EXAMPLES, edited, found, lint

RULES = ["io-changed", "tensors-changed", "range-jump"]
CALIBRATION = "a_hooks_maxabs.json"


def compared(paths=".", against="HEAD", **options):
    return found(paths, against=against, select=RULES, **options)


def messages(paths=".", against="HEAD"):
    return [each.message for each in lint(paths, against=against, select=RULES).findings]


def weights(shapes):
    header = builders.header_of({name: ("F16", shape) for name, shape in shapes.items()})
    return builders.safetensors_file(header)


def gguf(changes=None):
    return gguf_file(llama_keys(), llama_tensors() | (changes or {}))


def onnx(name="x", scale=0.5, columns=3):
    return model(f"""(float[batch, 2] {name}) => (float[batch, {columns}] y)
        <{tensor("int8", [2, columns], "q")}, float s = {{{scale}}}> {{
          w = DequantizeLinear(q, s)
          y = MatMul({name}, w)
        }}""").SerializeToString()


def core_ml(bias=8):
    blobs = coreml.Blobs()
    shapes = {"w": (8, 32), "bias": (bias,)}
    constants = {name: coreml.const(blobs.add("float16", *shape)) for name, shape in shapes.items()}
    return coreml.package(coreml.program(constants), blobs.raw)


def open_vino(bias=(1, 4)):
    graph = openvino.Builder()
    terms = [graph.parameter("x", [1, 4]), graph.constant("bias", bias)]
    graph.layer("Result", "y", [graph.layer("Add", "sum", terms, ([1, 4], "f32"))])
    return graph.files()


def declared_files():
    return {path.name: path.read_text() for path in (EXAMPLES / "declared").iterdir()}


def _pair(name, data, changes):
    return {name: data}, {name: edited(data, changes)}


_ACME = declared_files()
#: By dialect: the old files, the files that replace them, the changed tensor, and the finding.
VERSIONS = {
    "tensor-cache": (
        *_pair("a.json", builders.tensor_cache(), {"/records/0/records/0/shape": [64, 100]}),
        "model.embed_tokens.weight",
        "W tensors-changed a.json#/records/0/records/0/shape",
    ),
    "ai-hub": (
        *_pair(
            "a.json",
            builders.ai_hub(),
            {"/components/ar1_cl64_1_of_2/inputs/input_ids/dtype": "int64"},
        ),
        "input_ids",
        "E io-changed a.json#/components/ar1_cl64_1_of_2/inputs/input_ids/dtype",
    ),
    "inc-fp8": (
        *_pair(
            CALIBRATION,
            builders.inc_fp8(),
            {"/Nodes/model.layers.3.mlp.down_proj/inputs/0": [[40500.0]]},
        ),
        "model.layers.3.mlp.down_proj.inputs[0]",
        f"W range-jump {CALIBRATION}#/Nodes/model.layers.3.mlp.down_proj/inputs/0/0/0",
    ),
    "espresso": (
        *_pair("a.espresso.shape", builders.espresso(), {"/layer_shapes/image/k": 3}),
        "image",
        "W tensors-changed a.espresso.shape#/layer_shapes/image",
    ),
    "mx-dump": (
        *_pair("a.json", builders.mx_dump(), {"/layers.0.fc.weight/tensor_meta/shape/0": 256}),
        "layers.0.fc.weight",
        "W tensors-changed a.json#/layers.0.fc.weight/tensor_meta/shape",
    ),
    "safetensors": (
        {"m.safetensors": weights({"a": [2, 4], "b": [4]})},
        {"m.safetensors": weights({"b": [4], "a": [4, 2]})},
        "a",
        "W tensors-changed m.safetensors#/a/shape",
    ),
    "tfjs": (
        *_pair("a.json", builders.tfjs(), {"/weightsManifest/0/weights/1/quantization/scale": 50}),
        "w1",
        "W range-jump a.json#/weightsManifest/0/weights/1/quantization/scale",
    ),
    "aimet": (
        *_pair("a.json", builders.aimet(channels=1), {"/param_encodings/w1/0/scale": 1e-5}),
        "w1",
        "W range-jump a.json#/param_encodings/w1/0/scale",
    ),
    "gguf": (
        {"m.gguf": gguf()},
        {"m.gguf": gguf({"output_norm.weight": Weight((64,))})},
        "output_norm.weight",
        "W tensors-changed m.gguf#/tensors/output_norm.weight/shape",
    ),
    "onnx": (
        {"m.onnx": onnx()},
        {"m.onnx": onnx(scale=50)},
        "q",
        "W range-jump m.onnx#/graph/node/w/input/1",
    ),
    "litert": (
        {"m.tflite": classifier()},
        {"m.tflite": classifier({"/tensors/x/zero_point": [5]})},
        "x",
        "W io-changed m.tflite#/subgraphs/0/tensors/0/quantization/zero_point",
    ),
    "coreml": (
        core_ml(),
        core_ml(bias=4),
        "bias",
        f"W tensors-changed {coreml.MODEL}#/program/functions/main/blocks/CoreML8"
        "/operations/bias/operands/val/shape",
    ),
    "openvino": (
        open_vino(),
        open_vino(bias=(4,)),
        "bias",
        "W tensors-changed model.xml#/layers/1/data/shape",
    ),
    "torch": (
        {"m.pt": zip_file({"a": Saved((2, 4)), "b": Saved((4,))})},
        {"m.pt": zip_file({"b": Saved((4,)), "a": Saved((4, 2))})},
        "a",
        "W tensors-changed m.pt#/tensors/a/shape",
    ),
    "acme": (
        _ACME,
        {"speech.acme.json": _ACME["speech.acme.json"].replace("0.05", "5")},
        "encoder",
        "W range-jump speech.acme.json#/blobs/0/items/0/quant/scale",
    ),
}
