"""QuantizeLinear and DequantizeLinear."""

import numpy
import pytest
from onnx import numpy_helper

from qlint.rules.dialects.onnx import scale_values as scales
from tests.rules.dialects.onnx.support import FAILS, RUNS, check, findings, model, run, save, tensor
from tests.support import lint, skipped, write

Y, S = "/graph/node/y", "/graph/initializer/s"
SHAPE = "E scale-count-mismatch"


def dequantize(scale=(), zero=None, attributes="", data=(4, 10), dtype="int8", **options):
    value, zero_type = options.pop("value", 0.5), options.pop("zero_type", dtype)
    tensors = [tensor(dtype, data, "q"), tensor("float", scale, "s", value)]
    if zero is not None:
        tensors.append(tensor(zero_type, zero, "z", options.pop("zero_value", 0)))
    operator = options.pop("domain", "") + "DequantizeLinear" + (attributes and f"<{attributes}>")
    node = f"y = {operator}(q, s{'' if zero is None else ', z'})"
    return model(f"() => (float{list(data)} y) <{', '.join(tensors)}> {{ {node} }}", **options)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"scale": [1], "zero": [], "attributes": "axis = 7"}, None),
        ({"scale": [10], "zero": [10]}, None),
        ({"scale": [4], "attributes": "axis = -2"}, None),
        ({"scale": [4]}, f"{SHAPE} {Y}"),
        ({"scale": [10], "attributes": "axis = 0"}, f"{SHAPE} {Y}/attribute/axis"),
        ({"scale": [9]}, f"{SHAPE} {Y}/input/1"),
        ({"scale": [1, 10]}, f"{SHAPE} {Y}/input/1"),
        ({"scale": [1, 1]}, f"{SHAPE} {Y}/input/1"),
        (
            {"scale": [10], "attributes": "axis = 2"},
            f"E block-axis-out-of-range {Y}/attribute/axis",
        ),
        ({"scale": [4], "data": [4]}, f"E block-axis-out-of-range {Y}"),
        ({"scale": [10], "zero": []}, f"{SHAPE} {Y}/input/2"),
        ({"zero": [10]}, f"{SHAPE} {Y}/input/2"),
        ({"zero": [], "zero_type": "uint8"}, f"E operand-type-mismatch {Y}/input/2"),
        ({"scale": [4, 4], "zero": [4, 4], "attributes": "block_size = 3", "dtype": "int4"}, None),
        ({"scale": [4, 3], "attributes": "block_size = 3"}, f"{SHAPE} {Y}/input/1"),
        ({"scale": [2, 10], "attributes": "block_size = 2"}, f"{SHAPE} {Y}"),
        ({"scale": [16], "attributes": "block_size = 3"}, f"{SHAPE} {Y}/input/1"),
        ({"attributes": "block_size = 3"}, f"{SHAPE} {Y}/input/1"),
        ({"scale": [4, 4]}, f"{SHAPE} {Y}/input/1"),
        (
            {"scale": [4, 4], "attributes": "block_size = -3"},
            f"E quant-attribute-invalid {Y}/attribute/block_size",
        ),
        ({"scale": [10], "attributes": "axis = 1", "opset": 13}, None),
        (
            {"scale": [10], "attributes": "axis = 1", "opset": 12},
            f"E opset-too-old {Y}/attribute/axis",
        ),
        (
            {"scale": [4, 5], "attributes": "block_size = 2", "opset": 19},
            f"E opset-too-old {Y}/attribute/block_size",
        ),
        ({"dtype": "int16", "opset": 19}, f"E opset-too-old {Y}/input/0"),
        ({"dtype": "int16", "opset": 13, "domain": "com.microsoft."}, None),
    ],
)
def test_shapes_types_and_opsets(changes, expected):
    check(dequantize(**changes), expected, FAILS)


@pytest.mark.parametrize(
    ("opset", "zero", "expected"),
    [
        (21, "int8", None),
        (21, "uint8", f"E operand-type-mismatch {Y}/attribute/output_dtype"),
        (19, "int8", f"E opset-too-old {Y}/attribute/output_dtype"),
    ],
)
def test_output_dtype(opset, zero, expected):
    graph = f"""(float[2] x) => ({zero}[2] y) <float s = {{1}}, {zero} z = {{0}}>
        {{ y = QuantizeLinear<output_dtype = 3>(x, s, z) }}"""
    check(model(graph, opset), expected, FAILS)


def test_the_last_import_of_a_domain_counts():
    result = dequantize(scale=[10], attributes="axis = 1", opset=11)
    result.opset_import.add(domain="", version=13)
    check(result, None)


def test_a_half_precision_scale_in_an_old_opset_is_one_finding():
    graph = "(int8[2] q) => (float16[2] y) <float16 s = {15360}> { y = DequantizeLinear(q, s) }"
    check(model(graph, opset=13), f"E opset-too-old {Y}/input/1", FAILS)
    check(model(graph, opset=19), None)


BLOCKED = {"scale": [4, 2], "attributes": "block_size = 5"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"value": "4e-15"}, None),
        ({"value": "nan"}, f"E scale-invalid {S}/float_data"),
        ({"value": "inf", **BLOCKED}, f"E scale-invalid {S}/float_data"),
        ({"value": 0}, f"W scale-invalid {S}/float_data"),
        ({"value": -0.5, "scale": [10]}, f"W scale-invalid {S}/float_data"),
        ({"value": 0, **BLOCKED}, None),
        ({"value": -0.5, **BLOCKED}, None),
        ({"dtype": "int32", "zero": []}, None),
        (
            {"dtype": "int32", "zero": [], "zero_value": -3},
            "E zero-point-out-of-range /graph/initializer/z/int32_data",
        ),
    ],
)
def test_values(changes, expected):
    check(dequantize(**changes), expected, RUNS)


@pytest.mark.parametrize(
    ("constant", "place"),
    [
        ("value_float = 0.0", "value_float"),
        ("value_floats = [1.0, 0.0]", "value_floats"),
        ("value = float {0}", "value/t/float_data"),
    ],
)
def test_a_zero_scale_from_a_constant_node(constant, place):
    graph = "(float[1, 2] x) => (uint8[1, 2] y) { s = Constant<%s>() y = QuantizeLinear(x, s) }"
    check(graph % constant, f"E scale-invalid /graph/node/s/attribute/{place}", RUNS)
    check(graph % constant.replace("0.0", "2.0").replace("{0}", "{2}"), None)


def test_external_scales_are_read_in_a_plain_run():
    write({"d.bin": numpy.array([7, 1, numpy.nan], "<f4").tobytes()})
    graph = """(int8[1, 2] q) => (float[1, 2] y)
        <float[2] s = ["location": "d.bin", "offset": "4"]> { y = DequantizeLinear(q, s) }"""
    assert findings(graph, ignore=["payload-partly-unused"]) == [
        f"E scale-invalid {S}/external_data"
    ]
    assert lint().findings[0].message.endswith("is NaN at index 1")
    assert findings(payloads="skip") == []


def test_scales_past_the_budget_wait_for_deep(monkeypatch):
    monkeypatch.setattr(scales, "_PLAIN_RUN_BYTES", 1 << 20)
    values = numpy.ones((1024, 1024), "f4")
    values[-1, -1] = numpy.inf
    result = model("""(int8[1024, 2048] q) => (float[1024, 2048] y)
        { y = DequantizeLinear<block_size = 2>(q, s) }""")
    result.graph.initializer.append(numpy_helper.from_array(values, "s"))
    assert findings(result) == []
    assert skipped() == {"model.onnx": ["large-scales"]}
    (finding,) = lint(deep=True).findings
    assert finding.message.endswith(f"is Infinity at index {values.size - 1}")


def test_what_is_not_known_is_a_skipped_check():
    graph = "(int8[2, N] q, float s) => (float[2, N] y) <%s> { y = DequantizeLinear(q, %s) }"
    check(graph % ("float s = {nan}", "s"), None)
    assert skipped() == {"model.onnx": ["scale-values"]}
    assert findings(graph % ("float[3] t = {1, 1, 1}", "t")) == []
    assert skipped() == {"model.onnx": ["scale-shapes"]}
    # Before IR version 4, every initializer was listed as an input.
    old = model(graph % ("float s = {nan}", "s"), opset=10, ir=3)
    assert findings(old) == [f"E scale-invalid {S}/float_data"]


PAIR = """(float[2, 2] x) => (float[2, 2] y)
    <float a = {0.5}, float same = {0.5}, float b = {0.25}, float[2] c = {1, 2},
     uint8 zero = {0}, uint8 nine = {9}> { %s }"""


@pytest.mark.parametrize(
    ("nodes", "place"),
    [
        ("q = QuantizeLinear(x, a, zero) y = DequantizeLinear(q, same)", None),
        ("q = QuantizeLinear(x, a) y = DequantizeLinear(q, b)", "/input/1"),
        ("q = QuantizeLinear(x, a, zero) y = DequantizeLinear(q, a, nine)", "/input/2"),
        ("q = QuantizeLinear(x, a, nine) y = DequantizeLinear(q, a)", ""),
        ("q = QuantizeLinear(x, c) y = DequantizeLinear<axis = -1>(q, c)", None),
        ("q = QuantizeLinear(x, c) y = DequantizeLinear<axis = 0>(q, c)", "/attribute/axis"),
        (
            "p = QuantizeLinear(x, a) h = DequantizeLinear(p, a) "
            "q = QuantizeLinear(h, b) y = DequantizeLinear(q, b)",
            None,
        ),
    ],
)
def test_pairs(nodes, place):
    check(PAIR % nodes, None if place is None else f"W encoding-mismatch {Y}{place}", RUNS)


def test_a_bad_scale_is_not_also_a_disagreement():
    graph = PAIR.replace("{0.25}", "{0}") % "q = QuantizeLinear(x, b) y = DequantizeLinear(q, a)"
    check(graph, "E scale-invalid /graph/initializer/b/float_data", RUNS)


def gemm(bias_scales="0.125, 0.25", axis=1, attributes="", rows=2):
    return model(f"""(float[1, {rows}] x) => (float[1, 2] y)
        <float xs = {{0.5}}, int8 z = {{0}}, {tensor("int8", [rows, 2], "wq")},
         float[2] ws = {{0.25, 0.5}}, int32[2] bq = {{40, 40}}, float[2] bs = {{{bias_scales}}}> {{
          xq = QuantizeLinear(x, xs, z)
          a = DequantizeLinear(xq, xs, z)
          w = DequantizeLinear<axis = {axis}>(wq, ws)
          b = DequantizeLinear<axis = 0>(bq, bs)
          y = Gemm{attributes}(a, w, b)
        }}""")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"bias_scales": "0.126, 0.25"}, None),
        ({"bias_scales": "0.125, 0.26"}, "W bias-scale-mismatch /graph/node/b/input/1"),
        ({"bias_scales": "0.0625, 0.125", "attributes": "<beta = 0.5>"}, None),
        (
            {"bias_scales": "0.0625, 0.125", "attributes": "<beta = 1.0>"},
            "W bias-scale-mismatch /graph/node/b/input/1",
        ),
        ({"axis": 0}, "W scale-axis-not-channel /graph/node/w/attribute/axis"),
        ({"axis": 0, "attributes": "<transB = 1>"}, None),
        (
            {"axis": -1, "attributes": "<transB = 1>"},
            "W scale-axis-not-channel /graph/node/w/attribute/axis",
        ),
    ],
)
def test_bias_scales_and_weight_axes(changes, expected):
    check(gemm(**changes), expected, RUNS)


def test_deliberate_scales_for_the_input_channels_pass():
    graph = f"""(float[1, 2] x) => (float[1, 3] y)
        <{tensor("int8", [2, 3], "q")}, float[2] s = {{1, 2}}>
        {{ w = DequantizeLinear<axis = 0>(q, s) y = MatMul(x, w) }}"""
    save(graph)
    assert findings() == []
    assert run()[0].tolist() == [[3, 3, 3]]
