"""What coremltools writes is clean, and what it refuses to read is an error."""

import shutil
from pathlib import Path

import numpy
import pytest

from tests.support import found, lint

ct = pytest.importorskip("coremltools", reason="needs the extra `coreml`")
mil = pytest.importorskip("coremltools.converters.mil")
optimize = pytest.importorskip("coremltools.optimize.coreml")
loader = pytest.importorskip("coremltools.converters.mil.frontend.milproto.load")
networks = pytest.importorskip("coremltools.models.neural_network")

pytestmark = pytest.mark.filterwarnings("ignore")
mb = mil.Builder
FOLDER = Path("m.mlpackage/Data/com.apple.CoreML")


def noise(*shape):
    return numpy.random.default_rng(0).normal(size=shape).astype("f4")


def convert(target, shape=(1, 64), **options):
    @mb.program([mb.TensorSpec(shape)], opset_version=target)
    def network(x):
        hidden = mb.relu(x=mb.linear(x=x, weight=noise(48, 64), bias=noise(48)))
        return mb.linear(x=hidden, weight=noise(5, 48), name="logits")

    return ct.convert(network, minimum_deployment_target=target, skip_model_load=True, **options)


def compress(model, how, config):
    return how(model, optimize.OptimizationConfig(global_config=config))


def linear(model, **options):
    config = optimize.OpLinearQuantizerConfig(weight_threshold=64, **options)
    return compress(model, optimize.linear_quantize_weights, config)


def palette(model, **options):
    config = optimize.OpPalettizerConfig(mode="uniform", weight_threshold=64, **options)
    return compress(model, optimize.palettize_weights, config)


def pruned(model):
    config = optimize.OpMagnitudePrunerConfig(target_sparsity=0.6, weight_threshold=64)
    return compress(model, optimize.prune_weights, config)


def flexible():
    inputs = [ct.TensorType("x", ct.EnumeratedShapes([(1, 64), (4, 64)]))]
    return convert(ct.target.iOS17, (mil.mil.get_new_symbol(), 64), inputs=inputs)


def stateful():
    specs = [spec((4, 8), dtype=mil.mil.types.fp16) for spec in (mb.TensorSpec, mb.StateTensorSpec)]

    @mb.program(specs, opset_version=ct.target.iOS18)
    def network(x, cache):
        total = mb.add(x=x, y=mb.read_state(input=cache))
        return mb.reduce_sum(x=mb.coreml_update_state(state=cache, value=total))

    return ct.convert(network, minimum_deployment_target=ct.target.iOS18, skip_model_load=True)


def image():
    @mb.program([mb.TensorSpec((1, 3, 8, 6))])
    def network(x):
        return mb.conv(x=x, weight=noise(4, 3, 3, 3))

    return ct.convert(network, inputs=[ct.ImageType("x", (1, 3, 8, 6))], skip_model_load=True)


OLD, NEW = ct.target.iOS16, ct.target.iOS18
PROGRAMS = {
    "float32": lambda: convert(ct.target.iOS15, compute_precision=ct.precision.FLOAT32),
    "labels": lambda: convert(OLD, classifier_config=ct.ClassifierConfig(list("abcde"))),
    "numbers": lambda: convert(NEW, classifier_config=ct.ClassifierConfig(list(range(5)))),
    "affine": lambda: linear(convert(OLD), mode="linear"),
    "affine whole": lambda: linear(convert(OLD), granularity="per_tensor"),
    "blocks": lambda: linear(convert(NEW), mode="linear", dtype="uint4", granularity="per_block"),
    "flat palette": lambda: palette(convert(OLD), nbits=6),
    "palette": lambda: palette(
        convert(NEW), nbits=3, granularity="per_grouped_channel", group_size=8
    ),
    "sparse bytes": lambda: pruned(convert(OLD)),
    "sparse": lambda: pruned(convert(NEW)),
    "flexible": flexible,
    "stateful": stateful,
    "image": image,
}


def reads(path="m.mlpackage"):
    try:
        model = ct.models.MLModel(path, skip_model_load=True)
        spec = model.get_spec()
        loader.load(spec, spec.specificationVersion, model.weights_dir)
    except (RuntimeError, ValueError, AssertionError, OSError):
        return False
    return True


@pytest.mark.parametrize("kind", PROGRAMS)
def test_programs_are_clean(kind):
    PROGRAMS[kind]().save("m.mlpackage")
    assert found(deep=True, strict=True) == []


@pytest.mark.parametrize("bits", [32, 16, 8, 5, 1])
@pytest.mark.parametrize("mode", ["linear", "linear_lut"])
def test_networks_are_clean(bits, mode):
    @mb.program([mb.TensorSpec((1, 4, 8, 8))])
    def network(x):
        x = mb.conv(x=x, weight=noise(6, 2, 3, 1), bias=noise(6), groups=2)
        x = mb.conv_transpose(x=x, weight=noise(6, 5, 2, 2), groups=2)
        x = mb.linear(x=mb.reduce_mean(x=x, axes=[2, 3]), weight=noise(3, 10), bias=noise(3))
        return mb.softmax(x=x)

    labels = ct.ClassifierConfig(list("abc"))
    model = ct.convert(network, convert_to="neuralnetwork", classifier_config=labels)
    if bits < 32:
        model = networks.quantization_utils.quantize_weights(model, bits, mode)
    spec = model.get_spec() if isinstance(model, ct.models.MLModel) else model
    ct.utils.save_spec(spec, "m.mlmodel")
    assert found(deep=True, strict=True) == []
    spec.neuralNetworkClassifier.stringClassLabels.vector.append("d")
    ct.utils.save_spec(spec, "m.mlmodel")
    assert found() == ["E label-count-mismatch m.mlmodel#/network/labels"]


def _edit_spec(edit):
    spec = ct.utils.load_spec(str(FOLDER / "model.mlmodel"))
    edit(spec)
    (FOLDER / "model.mlmodel").write_bytes(spec.SerializeToString())


def _edit_weights(edit):
    path = FOLDER / "weights/weight.bin"
    path.write_bytes(edit(path.read_bytes()))


def _first_operand(spec, kind, key):
    (block,) = spec.mlProgram.functions["main"].block_specializations.values()
    operation = next(each for each in block.operations if each.type == kind)
    return operation.attributes[key]


def _other_axis(spec):
    axis = _first_operand(spec, "constexpr_affine_dequantize", "axis")
    axis.immediateValue.tensor.ints.values[0] = 1


def _other_shape(spec):
    shape = _first_operand(spec, "constexpr_lut_to_dense", "shape").immediateValue.tensor
    shape.bytes.values = numpy.array([48, 32], "<u4").tobytes()


def _older_version(spec):
    spec.specificationVersion = 6


@pytest.mark.parametrize(
    ("kind", "spoil", "rule"),
    [
        ("affine", lambda: _edit_spec(_other_axis), "quant-shape-mismatch"),
        ("flat palette", lambda: _edit_spec(_other_shape), "quant-shape-mismatch"),
        ("blocks", lambda: _edit_spec(_older_version), "ir-version-too-old"),
        ("blocks", lambda: _edit_weights(lambda raw: raw[:-1]), "payload-size-mismatch"),
        ("blocks", lambda: _edit_weights(lambda raw: raw[:64] + raw), "weights-mismatch"),
        ("blocks", lambda: _edit_weights(lambda raw: bytes(8) + raw[8:]), "payload-unreadable"),
        ("blocks", lambda: shutil.rmtree(FOLDER / "weights"), "payload-missing"),
    ],
)
def test_what_it_refuses_is_an_error(kind, spoil, rule):
    PROGRAMS[kind]().save("m.mlpackage")
    assert reads()
    spoil()
    assert [(each.severity, each.rule) for each in lint().findings] == [("error", rule)]
    assert not reads()
