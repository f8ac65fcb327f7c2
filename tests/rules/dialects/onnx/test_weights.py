"""A graph's weights as numbers, against what onnxruntime computes from its own quantizers."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from qlint.api import Skipped
from tests.rules.dialects.onnx.support import NAME, model, run, save
from tests.rules.weights import weights_of, whole

#: Its last block of 32 is ragged.
W = np.random.default_rng(0).normal(size=(80, 48)).astype(np.float32)
MATMUL = "(float[80, 80] x) => (float[80, 48] y) { y = MatMul(x, w) }"
GEMM = "(float[48, 48] x) => (float[48, 80] y) { y = Gemm<transB = 1>(x, w) }"
CONV = "(float[1, 12, 2, 2] x) => (float[1, 80, 1, 1] y) { y = Conv(x, w) }"
GATHER = "(int64[80] x) => (float[80, 48] y) { y = Gather(w, x) }"


def graph(text, **tensors):
    made = model(text)
    made.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in tensors.items())
    return made


def compute(x):
    return onnxruntime.InferenceSession(NAME).run(None, {"x": x})[0]


def only_weight():
    (weight,) = weights_of(NAME).values()
    return weight


def assert_rounded(weight, source):
    values, steps = whole(weight)
    assert weight.shape == source.shape
    assert np.all(
        np.abs(values.reshape(source.shape) - source) <= 0.51 * steps.reshape(source.shape)
    )
    assert steps.max() < 0.05


@pytest.mark.parametrize("is_external", [False, True])
def test_floats(is_external):
    made = graph(MATMUL, w=W, shape=np.arange(99))
    onnx.save(made, NAME, save_as_external_data=is_external, location="w.bin")
    assert np.array_equal(only_weight().read([70, 3], [5, 0]).values, W[[70, 3]][:, [5, 0]])


def test_floats_in_a_typed_field():
    made = model(MATMUL)
    made.graph.initializer.append(onnx.helper.make_tensor("w", 10, W.shape, W.astype("float16")))
    save(made)
    assert np.array_equal(whole(only_weight()).values, W.astype("float16"))


def test_absent_external_data():
    onnx.save(graph(MATMUL, w=W), NAME, save_as_external_data=True, location="w.bin")
    Path("w.bin").unlink()
    with pytest.raises(Skipped, match="A weight file is missing"):
        only_weight()


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("kind", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("text", [MATMUL, GATHER, CONV])
def test_dynamic_quantization(text, kind, per_channel):
    source = W.reshape(80, 12, 2, 2) if text == CONV else W
    save(graph(text, w=source), "float.onnx")
    quantization.quantize_dynamic("float.onnx", NAME, per_channel=per_channel, weight_type=kind)
    assert only_weight().storage == "int8"
    assert_rounded(only_weight(), source)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self.feeds = iter([{"x": np.ones(shape, np.float32)}])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("text", "shape"), [(MATMUL, (80, 80)), (GEMM, (48, 48)), (CONV, (1, 12, 2, 2))]
)
def test_static_quantization(text, shape, form, per_channel):
    source = W.reshape(80, 12, 2, 2) if text == CONV else W
    save(graph(text, w=source), "float.onnx")
    quantization.quantize_static("float.onnx", NAME, Samples(shape), form, per_channel=per_channel)
    assert_rounded(only_weight(), source)


@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize(
    ("text", "bits", "form"),
    [
        *((MATMUL, bits, QuantFormat.QOperator) for bits in (2, 4, 8)),
        (MATMUL, 4, QuantFormat.QDQ),
        (GATHER, 4, QuantFormat.QOperator),
    ],
)
def test_block_quantization(text, bits, form, is_symmetric):
    nbits = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")
    config = nbits.DefaultWeightOnlyQuantConfig(
        32, is_symmetric, None, form, ("MatMul", "Gather"), bits=bits
    )
    quantizer = nbits.MatMulNBitsQuantizer(graph(text, w=W), bits, algo_config=config)
    quantizer.process()
    save(quantizer.model.model)
    expected = compute(np.arange(80) if text == GATHER else np.eye(80, dtype=np.float32))
    if text == MATMUL and form == QuantFormat.QOperator:
        expected = expected.T
    assert only_weight().storage == f"int{bits}"
    assert np.allclose(
        whole(only_weight()).values, expected, atol=0.03 * (form == QuantFormat.QDQ) + 1e-5
    )


def random_bytes(*shape):
    return np.random.default_rng(1).integers(0, 256, shape, np.uint8)


def test_groups_in_activation_order_and_float_zero_points():
    text = """(float[64, 64] x) => (float[64, 3] y) {
      y = com.microsoft.MatMulNBits<K = 64, N = 3, bits = 4, block_size = 32>(x, q, s, z, g) }"""
    groups = np.arange(64, dtype=np.int32) % 2
    save(graph(text, q=random_bytes(3, 2, 16), s=W[:3, :2], z=W[3:6, :2], g=groups))
    expected = compute(np.eye(64, dtype=np.float32)).T
    assert np.allclose(whole(only_weight()).values, expected, atol=1e-5)


@pytest.mark.parametrize("zeros", ["", ", z"])
def test_a_gather_from_bytes(zeros):
    text = f"""(int64[5] x) => (float[5, 64] y) {{
      y = com.microsoft.GatherBlockQuantized<bits = 4, block_size = 32>(q, x, s{zeros}) }}"""
    more = {"z": random_bytes(5, 1)} if zeros else {}
    save(graph(text, q=random_bytes(5, 32), s=W[:5, :2], **more))
    assert np.allclose(whole(only_weight()).values, compute(np.arange(5)))


def test_a_scale_for_each_row_of_fp8():
    text = "() => (float[80, 48] y) { y = DequantizeLinear<axis = 0>(q, s) }"
    codes = W.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT8E4M3FN))
    save(graph(text, q=codes, s=W[:, 0]))
    tile = whole(only_weight())
    assert np.allclose(tile.values, run()[0])
    assert tile.steps is None


@pytest.mark.parametrize(
    "text",
    [
        "(float s) => (float[5, 32] y) { y = DequantizeLinear(q, s) }",
        "() => (float[5, 32] y) <float[2] s = {1, 2}> { y = DequantizeLinear(q, s) }",
        "() => (float[5, 32] y) { y = Cast<to = 1>(q) }",
    ],
)
def test_codes_without_a_usable_scale_are_listed_but_not_decoded(text):
    save(graph(text, q=random_bytes(5, 32)))
    assert (only_weight().shape, only_weight().read) == ((5, 32), None)
