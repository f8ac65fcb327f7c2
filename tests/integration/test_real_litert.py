"""The table of operators and the verdicts, held against LiteRT's own writer and interpreter."""

import json
import sys
from pathlib import Path

import numpy
import pytest

from qlint.rules.dialects.litert.graph import table
from tests.rules.dialects.litert.builder import flatbuffer, parsed, tflite
from tests.rules.dialects.litert.support import (
    GRAPH,
    NAME,
    TENSORS,
    bare,
    classifier,
    findings,
    quantized,
)
from tests.rules.dialects.litert.test_rules import convolution
from tests.support import DELETE, spawn, write

schema = pytest.importorskip("ai_edge_litert.schema_py_generated", reason="needs the extra litert")
flatbuffers = pytest.importorskip("flatbuffers")

# In a child, since some faults abort the process.
RUN = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter, OpResolverType
plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
model = Interpreter(sys.argv[1], experimental_op_resolver_type=plain)
model.allocate_tensors()
for port in model.get_input_details():
    values = numpy.arange(port["shape"].prod()).reshape(port["shape"]) * 4 + 20
    model.set_tensor(port["index"], values.astype(port["dtype"]))
model.invoke()
print(model.get_tensor(model.get_output_details()[0]["index"]).tolist())
"""
WINDOW = {"strideW": 1, "strideH": 1, "filterWidth": 1, "filterHeight": 1}
#: By operator: its options, and its operands. A list is a constant.
OPERANDS = {
    "CONCATENATION": ("Concatenation", {}, ["x", "x"]),
    "PACK": ("Pack", {"valuesCount": 2}, ["x", "x"]),
    "MAXIMUM": (None, {}, ["x", "x"]),
    "MINIMUM": (None, {}, ["x", "x"]),
    "AVERAGE_POOL_2D": ("Pool2D", WINDOW, ["x"]),
    "MAX_POOL_2D": ("Pool2D", WINDOW, ["x"]),
    "RESHAPE": (None, {}, ["x", [16]]),
    "RESIZE_BILINEAR": (None, {}, ["x", [2, 2]]),
    "RESIZE_NEAREST_NEIGHBOR": (None, {}, ["x", [2, 2]]),
    "SPACE_TO_DEPTH": ("SpaceToDepth", {"blockSize": 2}, ["x"]),
    "DEPTH_TO_SPACE": ("DepthToSpace", {"blockSize": 2}, ["x"]),
    "PAD": (None, {}, ["x", [[0, 0]] * 4]),
    "GATHER": (None, {}, ["x", [0]]),
    "TRANSPOSE": (None, {}, ["x", [0, 2, 1, 3]]),
    "SQUEEZE": ("Squeeze", {"squeezeDims": [0]}, ["x"]),
    "EXPAND_DIMS": (None, {}, ["x", [0]]),
    "STRIDED_SLICE": (None, {}, ["x", [0] * 4, [1] * 4, [1] * 4]),
    "SLICE": (None, {}, ["x", [0] * 4, [1, 2, 2, 4]]),
    "SPLIT": ("Split", {"numSplits": 1}, [[0], "x"]),
    "REDUCE_MAX": (None, {}, ["x", [3]]),
    "REDUCE_MIN": (None, {}, ["x", [3]]),
    "SOFTMAX": ("Softmax", {"beta": 1.0}, ["x"]),
}


def written(content):
    """As LiteRT's own classes write it, with the options that its operators need."""
    model = schema.ModelT.InitFromPackedBuf(content)
    names = {needs["code"]: name for name, needs in table()["operators"].items()}
    for operator in model.subgraphs[0].operators:
        kind = names[model.operatorCodes[operator.opcodeIndex].builtinCode]
        options, values, _ = ("Conv2D", WINDOW, 0) if kind == "CONV_2D" else operands_of(kind)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(operator.builtinOptions).update(values)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def operands_of(kind):
    return OPERANDS.get(kind, (None, {}, ["x"]))


def output_of(content):
    """None if the interpreter refuses it."""
    write({"run.bin": content})
    result = spawn(sys.executable, "-c", RUN, "run.bin")
    return json.loads(result.stdout) if result.returncode == 0 else None


def single(kind, scale, zero_point=0):
    tensors = {"x": quantized([1, 2, 2, 4]), "y": quantized([1, 2, 2, 4], scale, zero_point)}
    names = []
    for index, operand in enumerate(operands_of(kind)[2]):
        names.append(operand if operand == "x" else f"c{index}")
        if operand != "x":
            tensors[names[-1]] = {"type": "int32", "shape": numpy.shape(operand), "data": operand}
    return written(tflite(tensors, [f"{kind} {' '.join(names)} -> y"]))


def operators_with(key):
    return [name for name, needs in table()["operators"].items() if key in needs]


def numbered(enumeration):
    return {name: number for name, number in vars(enumeration).items() if name.isupper()}


def test_the_table_has_the_numbers_of_the_schema():
    codes = numbered(schema.BuiltinOperator)
    assert {
        name: needs["code"] for name, needs in table()["operators"].items()
    }.items() <= codes.items()
    assert table()["newest_code"] >= max(codes.values())
    types = {name.upper(): number for number, name in enumerate(table()["types"])}
    assert numbered(schema.TensorType).items() <= types.items()


@pytest.mark.parametrize("kind", operators_with("keeps"))
def test_an_operator_that_keeps_its_encoding_does_not_rescale(kind):
    equal, unequal = single(kind, 0.5), single(kind, 1)
    assert findings(equal) == []
    assert findings(unequal) == [f"E io-pair-mismatch {TENSORS}/1/quantization/scale"]
    integers = output_of(equal)
    assert integers is not None
    assert output_of(unequal) in (None, integers)


@pytest.mark.parametrize("kind", operators_with("output"))
def test_a_fixed_output_is_the_one_that_the_kernel_takes(kind):
    fixed = table()["operators"][kind]["output"]
    scale, zero = 1 / fixed["steps"], fixed.get("zero_point", -128)
    right = single(kind, scale, zero)
    assert (findings(right), output_of(right) is None) == ([], False)
    stretched, shifted = single(kind, scale * 1.004, zero), single(kind, scale, 5)
    assert (len(findings(stretched)), output_of(stretched)) == (1, None)
    assert bool(findings(shifted)) == (output_of(shifted) is None)


FAULTS = {
    "buffer": bare({f"{TENSORS}/1/buffer": 9}),
    "tensor": bare({f"{GRAPH}/operators/0/inputs/1": 7}),
    "short": bare({"/buffers/1/data": b"\1"}),
    "stripped": bare({"/buffers/1/data": b""}),
    "dimension": bare({f"{TENSORS}/1/shape/0": -3}),
    "scales": bare({f"{TENSORS}/1/quantization/scale": [1, 1]}),
    "no zero point": bare({f"{TENSORS}/0/quantization/zero_point": DELETE}),
    "axis": bare({f"{TENSORS}/0/quantization/quantized_dimension": 2}),
    "bias": convolution(b={"shape": [3], "data": [1, 2, 3]}),
    "weight": convolution(w={"zero_point": [0, 2]}),
    "int16": convolution(data="int16", x={"zero_point": [1]}),
    "channels": convolution(
        w={"shape": [2, 1, 3, 2], "data": [1] * 12, "scale": [1] * 3, "quantized_dimension": 2}
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_the_interpreter_refuses_is_one_error(fault):
    content = written(FAULTS[fault])
    assert ([each[0] for each in findings(content)], output_of(content)) == (["E"], None)


def test_what_the_faults_were_made_from_runs():
    for content in (bare(), convolution(), convolution(data="int16")):
        assert findings(written(content), deep=True) == []
        assert output_of(written(content)) is not None
    assert output_of(classifier()) is not None


@pytest.mark.parametrize(
    "recipe", ["dynamic_wi8_afp32", "weight_only_wi4_afp32", "static_wi8_ai8", "static_wi8_ai16"]
)
def test_what_the_quantizer_writes_is_clean(recipe):
    quantizer = pytest.importorskip("ai_edge_quantizer.quantizer")
    recipes = pytest.importorskip("ai_edge_quantizer.recipe")
    normal = numpy.random.default_rng(0).normal
    tensors = {
        "x": {"shape": [1, 64]},
        "w": {"shape": [32, 64], "data": normal(size=2048)},
        "b": {"shape": [32], "data": normal(size=32)},
        "size": {"type": "int32", "shape": [2], "data": [1, 32]},
        **{name: {"shape": [1, 32]} for name in ("sums", "logits", "y")},
    }
    operators = [
        "FULLY_CONNECTED x w b -> sums",
        "RESHAPE sums size -> logits",
        "SOFTMAX logits -> y",
    ]
    model = parsed(tensors, operators)
    ports = {"inputs": [{"name": "x"}], "outputs": [{"name": "y", "tensor_index": 6}]}
    model["signature_defs"] = [{"signature_key": "serve", **ports}]
    write({"float.bin": written(flatbuffer(model))})
    job = quantizer.Quantizer("float.bin", getattr(recipes, recipe)())
    samples = {"serve": [{"x": normal(size=(1, 64)).astype("f4")}]}
    job.quantize(job.calibrate(samples) if job.need_calibration else None).export_model(NAME)
    content = Path(NAME).read_bytes()
    assert len(content) < Path("float.bin").stat().st_size
    assert findings(content, deep=True) == []
