"""What OpenVINO and NNCF write is clean, and what OpenVINO refuses is reported."""

import sys

import numpy
import pytest

from tests.rules.dialects.openvino.builder import BIN, TEXT, WEIGHTS, XML, replaced
from tests.rules.dialects.openvino.faults import HARMLESS, LOADED, REFUSED, spoilt
from tests.support import ROOT, found, lint, write
from tools.openvino_operators import table

# Both send telemetry as they are imported, unless they cannot import this package.
sys.modules["openvino_telemetry"] = None
ov = pytest.importorskip("openvino")
ops = pytest.importorskip("openvino.opset13")
nncf = pytest.importorskip("nncf")


def loads(text, weights=WEIGHTS):
    write({XML: text, BIN: weights})
    try:
        ov.Core().read_model(XML)
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize(("old", "new", "_"), REFUSED)
def test_it_refuses(old, new, _):
    assert not loads(spoilt(old, new)[0])


@pytest.mark.parametrize(("old", "new"), [each[:2] for each in LOADED] + HARMLESS)
def test_it_loads(old, new):
    assert loads(replaced(old, new.replace("|", "")))


def test_it_refuses_what_is_short_and_loads_what_is_long():
    assert not loads(TEXT, WEIGHTS[:-1])
    assert not loads(TEXT[:900])
    assert loads(TEXT + "\0", WEIGHTS * 2)


def perceptron():
    chance = numpy.random.default_rng(0)
    last = source = ops.parameter([-1, 64], numpy.float32, name="x")
    for _ in range(3):
        weight = ops.constant(chance.normal(size=(64, 64)).astype("f4"))
        last = ops.relu(ops.matmul(last, weight, False, True))
    return ov.Model([last], [source])


def assert_clean(model):
    ov.save_model(model, XML)
    assert found(deep=True, strict=True) == []
    assert [file.dialect for file in lint().files] == ["openvino"]


@pytest.mark.parametrize("mode", ["int8_asym", "int4_sym", "int4_asym", "nf4", "mxfp4", "cb4"])
def test_compressed_weights(mode):
    grouping = {} if mode == "int8_asym" else {"group_size": 32}
    mode = nncf.CompressWeightsMode(mode)
    assert_clean(nncf.compress_weights(perceptron(), mode=mode, **grouping))


def test_static_quantization():
    samples = nncf.Dataset([numpy.linspace(-1, 1, 64, dtype="f4")[None]])
    assert_clean(nncf.quantize(perceptron(), samples, subset_size=1))


def test_every_type_of_constant():
    types = {each for each in vars(ov.Type).values() if isinstance(each, ov.Type)}
    tensors = [ov.Tensor(each, [9]) for each in types - {ov.Type.dynamic, ov.Type.string}]
    for tensor in tensors:
        tensor.data[:] = 0
    tensors += [ov.Tensor(numpy.array(["a", "bc", "a"])), ov.Tensor(ov.Type.f32, [0])]
    constants = [ov.op.Constant(tensor) for tensor in tensors]
    constants[0].set_friendly_name("a\1<&>\né")
    assert_clean(ov.Model([ops.result(each) for each in constants], []))


def test_a_loop_and_a_state():
    inner = ops.parameter([1, 4], numpy.float32)
    step = ops.add(inner, numpy.ones((1, 4), "f4"))
    body = ov.Model([ops.constant(True), step], [inner])
    source = ops.parameter([1, 4], numpy.float32)
    state = ops.read_value(source, "memory")
    loop = ops.loop(ops.constant(3), ops.constant(True))
    loop.set_function(body)
    loop.set_special_body_ports([-1, 0])
    loop.set_merged_input(inner, state.output(0), step.output(0))
    last = loop.get_iter_value(step.output(0), -1)
    assert_clean(ov.Model([ops.result(last)], [ops.assign(state, "memory")], [source]))


def test_the_table_of_operators_is_current():
    stored = (ROOT / "rules/tables/openvino-operators.toml").read_text("utf-8")
    # The first lines name the version.
    assert stored.splitlines()[3:] == table().splitlines()[3:], "run tools.openvino_operators"
