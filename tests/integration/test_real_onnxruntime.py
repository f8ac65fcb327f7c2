"""What onnxruntime's quantizers write is clean, and what onnxruntime-genai refuses is an error."""

import numpy
import onnx
import pytest
from onnx import numpy_helper

from tests.rules.dialects.onnx.decoders import CONFIG, decoder
from tests.rules.dialects.onnx.support import NAME, findings, model, run, runs, save
from tests.rules.dialects.onnx.test_genai import CASES, FILE
from tests.support import edited, write

SOURCE = "float.bin"  # not a name that qlint looks at
_WEIGHTS = {"kernel": (8, 3, 3, 3), "shift": (8,), "fc": (40, 32), "bias": (40,), "head": (40, 33)}


@pytest.fixture
def quantization():
    return pytest.importorskip("onnxruntime.quantization")


def float_model(opset=21, beta=1.0):
    result = model(
        f"""(float[1, 3, 4, 4] image, int64[1] ids) => (float[1, 33] y) {{
          [conv] c = Conv(image, kernel, shift)
          [relu] r = Relu(c)
          [flatten] f = Flatten(r)
          [gemm] g = Gemm<transB = 1, beta = {beta}>(f, fc, bias)
          [embed] e = Gather(table, ids)
          [add] a = Add(g, e)
          [matmul] y = MatMul(a, head)
        }}""",
        opset,
        microsoft=False,
    )
    chance = numpy.random.default_rng(0)
    for name, shape in {**_WEIGHTS, "table": (5, 40)}.items():
        values = chance.normal(size=shape).astype("f4")
        result.graph.initializer.append(numpy_helper.from_array(values, name))
    return result


def quantize_static(quantization, source, **options):
    class Samples(quantization.CalibrationDataReader):
        images = iter(numpy.random.default_rng(1).normal(size=(4, 1, 3, 4, 4)).astype("f4"))

        def get_next(self):
            image = next(self.images, None)
            return None if image is None else {"image": image, "ids": numpy.array([1])}

    save(source, SOURCE)
    quantization.quantize_static(SOURCE, NAME, Samples(), **options)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations", "options"),
    [
        ("QDQ", "QInt8", {}),
        ("QDQ", "QUInt8", {"use_external_data_format": True}),
        ("QDQ", "QUInt16", {"extra_options": {"UseQDQContribOps": True}}),
        ("QDQ", "QInt8", {"extra_options": {"AddQDQPairToWeight": True}}),
        ("QOperator", "QUInt8", {}),
    ],
)
def test_static_quantization(quantization, form, activations, options, per_channel):
    quantize_static(
        quantization,
        float_model(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=per_channel,
        **options,
    )
    assert runs()
    assert findings(deep=True) == []


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantization(quantization, per_channel):
    save(float_model(), SOURCE)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_dynamic(SOURCE, NAME, per_channel=per_channel, weight_type=unsigned)
    assert runs()
    assert findings(deep=True) == []


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(
    ("form", "bits", "operators"),
    [
        ("QOperator", 4, ("MatMul", "Gather")),
        ("QOperator", 8, ("MatMul",)),
        ("QDQ", 4, ("MatMul",)),
    ],
)
def test_block_quantization(quantization, form, bits, operators, symmetric):
    pytest.importorskip("onnxruntime", minversion="1.32")
    blocks = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")
    quantizer = blocks.MatMulNBitsQuantizer(
        float_model(),
        bits=bits,
        block_size=16,
        is_symmetric=symmetric,
        quant_format=quantization.QuantFormat[form],
        op_types_to_quantize=operators,
    )
    quantizer.process()
    quantizer.model.save_model_to_file(NAME, use_external_data_format=symmetric)
    assert "head" not in {each.name for each in onnx.load(NAME).graph.initializer}
    assert runs()
    assert findings(deep=True) == []


def test_conversion_to_float16():
    float16 = pytest.importorskip("onnxruntime.transformers.float16")
    half = float16.convert_float_to_float16(
        float_model(), keep_io_types=True, op_block_list=["Add"]
    )
    assert findings(half, deep=True) == []
    assert runs()


def test_the_quantizer_leaves_an_old_opset(quantization):
    quantize_static(quantization, float_model(opset=11), per_channel=True)
    assert [each.split()[:2] for each in findings()] == [["E", "opset-too-old"]]
    assert not runs()


def test_the_quantizer_folds_beta_into_the_scale_of_a_bias(quantization):
    quantize_static(quantization, float_model(beta=0.25), per_channel=True)
    assert findings() == ["N bias-scale-mismatch /graph/node/bias_DequantizeLinear/input/1"]
    assert not numpy.allclose(run()[0], run(optimized=True)[0])


@pytest.mark.parametrize(("changes", "_", "outcome"), CASES)
def test_genai_agrees_with_the_cases(changes, _, outcome):
    genai = pytest.importorskip("onnxruntime_genai")
    save(decoder())
    write({FILE: edited(CONFIG, changes)})
    try:
        loaded = genai.Model(".")
        generator = genai.Generator(loaded, genai.GeneratorParams(loaded))
        generator.append_tokens([1, 2])
        for _ in range(2):
            generator.generate_next_token()
        generates = True
    except RuntimeError:
        generates = False
    assert generates is outcome
