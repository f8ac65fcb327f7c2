"""QOperator, dynamic quantization, and onnxruntime's block operators."""

import pytest

from tests.rules.dialects.onnx.support import FAILS, RUNS, check, findings, model, tensor

Y = "/graph/node/y"
COUNT = f"E scale-count-mismatch {Y}/input"
SHAPE, ATTRIBUTE = f"E quant-shape-mismatch {Y}/input", f"E quant-attribute-invalid {Y}"


def qlinear_conv(xs=(), ws=(3,), wz=(3,), bias=(3,), ys=1):
    return f"""(uint8[1, 2, 1, 1] x) => (uint8[1, 3, 1, 1] y)
        <{tensor("float", xs, "xs")}, uint8 z = {{0}}, {tensor("int8", [3, 2, 1, 1], "w")},
         {tensor("float", ws, "ws")}, {tensor("int8", wz, "wz", 0)}, float ys = {{{ys}}},
         {tensor("int32", bias, "b")}> {{ y = QLinearConv(x, xs, z, w, ws, wz, ys, z, b) }}"""


@pytest.mark.parametrize(
    ("changes", "expected", "outcome"),
    [
        ({}, None, RUNS),
        ({"ws": [], "wz": [1]}, None, RUNS),
        ({"ws": [2]}, f"{COUNT}/4", FAILS),
        ({"wz": [2]}, f"{COUNT}/5", FAILS),
        ({"xs": [2]}, f"{COUNT}/1", FAILS),
        ({"bias": [2]}, f"E op-shape-mismatch {Y}/input/8", FAILS),
        ({"ys": 0}, "E scale-invalid /graph/initializer/ys/float_data", RUNS),
    ],
)
def test_qlinear_conv(changes, expected, outcome):
    check(qlinear_conv(**changes), expected, outcome)


@pytest.mark.parametrize(
    ("columns", "reads", "expected", "outcome"),
    [
        (3, "t, z", None, RUNS),
        (2, "t, z", "E scale-count-mismatch /graph/node/h/input/4", FAILS),
        (3, "s, z", f"W encoding-mismatch {Y}/input/1", RUNS),
        (3, "t, nine", f"W encoding-mismatch {Y}/input/2", RUNS),
    ],
)
def test_a_chain_of_fused_operators(columns, reads, expected, outcome):
    graph = f"""(uint8[1, 2] x) => (uint8[1, 3] y)
        <float s = {{1}}, float t = {{2}}, uint8 z = {{0}}, uint8 nine = {{9}},
         {tensor("int8", [2, 3], "w")}, {tensor("float", [columns], "ws")},
         {tensor("int8", [columns], "wz", 0)}> {{
          h = QLinearMatMul(x, s, z, w, ws, wz, t, z)
          y = com.microsoft.QLinearSigmoid(h, {reads}, s, z)
        }}"""
    check(graph, expected, outcome)


@pytest.mark.parametrize(
    ("scales", "expected", "outcome"),
    [
        ("[3] ws = {1, 2, 3}", None, RUNS),
        ("[2] ws = {1, 2}", "E scale-count-mismatch /graph/node/both/input/1", FAILS),
        ("[3] ws = {1, nan, 3}", "E scale-invalid /graph/initializer/ws/float_data", RUNS),
    ],
)
def test_the_scale_of_a_dynamically_quantized_weight(scales, expected, outcome):
    graph = f"""(float[1, 2] x) => (float[1, 3] y) <{tensor("int8", [2, 3], "w")}, float{scales}> {{
          q, xs, xz = DynamicQuantizeLinear(x)
          product = MatMulInteger(q, w, xz)
          real = Cast<to = 1>(product)
          both = Mul(xs, ws)
          y = Mul(real, both)
        }}"""
    check(graph, expected, outcome)


def nbits(weight=(2, 3, 8), scales=(2, 3), scale=0.5, width=40, more=None, **attributes):
    """K = 40 makes three blocks of 16, so that a row of packed zero points is padded."""
    attributes = {"K": 40, "N": 2, "block_size": 16, **attributes}
    stated = ", ".join(f"{key} = {value}" for key, value in attributes.items() if value is not None)
    tensors = [tensor("uint8", weight, "w"), tensor("float", scales, "s", scale)]
    inputs = "x, w, s"
    if more:
        slot, *described = more
        tensors.append(tensor(*described[:2], "e", *described[2:]))
        inputs += ", " * (slot - 2) + "e"
    return f"""(float[1, {width}] x) => (float[1, 2] y) <{", ".join(tensors)}>
        {{ y = com.microsoft.MatMulNBits<{stated}>({inputs}) }}"""


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"scales": [6], "scale": -1}, None),
        ({"bits": 8, "weight": [2, 3, 16], "scale": 0}, None),
        ({"bits": 8}, f"{SHAPE}/1"),
        ({"block_size": 32}, f"{SHAPE}/1"),
        ({"scales": [2, 2]}, f"{SHAPE}/2"),
        ({"scales": [3, 2]}, f"{SHAPE}/2"),
        ({"width": 48}, f"{SHAPE}/0"),
        ({"more": (3, "uint8", [2, 2])}, None),
        ({"more": (3, "uint8", [4])}, None),
        ({"more": (3, "uint8", [3])}, f"{SHAPE}/3"),
        ({"more": (3, "float", [2, 3])}, None),
        ({"more": (3, "float", [2, 2])}, f"{SHAPE}/3"),
        ({"more": (3, "int8", [2, 2])}, f"{SHAPE}/3"),
        ({"more": (4, "int32", [40], 2)}, None),
        ({"more": (4, "int32", [40], 3)}, f"{SHAPE}/4"),
        ({"more": (4, "int32", [39], 2)}, f"{SHAPE}/4"),
        ({"more": (5, "float", [2])}, None),
        ({"more": (5, "float", [3])}, f"{SHAPE}/5"),
        ({"bits": 3}, f"{ATTRIBUTE}/attribute/bits"),
        ({"block_size": 24}, f"{ATTRIBUTE}/attribute/block_size"),
        ({"block_size": 8}, f"{ATTRIBUTE}/attribute/block_size"),
        ({"K": None}, ATTRIBUTE),
    ],
)
def test_matmul_nbits(changes, expected):
    check(nbits(**changes), expected, FAILS)


def test_matmul_nbits_scales_and_exemptions():
    check(nbits(scale="nan"), "E scale-invalid /graph/initializer/s/float_data", RUNS)
    assert findings(nbits(weight=[48], weight_prepacked=1)) == []
    assert findings(nbits(weight=[0, 3, 8])) == []


def gather(dtype="int4", data=(3, 40), scales=(3, 3), zeros=None, attributes="block_size = 16"):
    tensors = [tensor(dtype, data, "w"), tensor("float", scales, "s")]
    tensors += [tensor(dtype, zeros, "z")] if zeros else []
    inputs = "w, ids, s, z" if zeros else "w, ids, s"
    return f"""(int64[1] ids) => (float[1, N] y) <{", ".join(tensors)}>
        {{ y = com.microsoft.GatherBlockQuantized<{attributes}>({inputs}) }}"""


PACKED = {"dtype": "uint8", "data": [3, 24]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"zeros": [3, 3]}, None),
        ({"scales": [3, 2]}, f"{SHAPE}/2"),
        ({"zeros": [3, 2]}, f"{SHAPE}/3"),
        ({"scales": [3, 1], "attributes": "gather_axis = 0"}, None),
        ({**PACKED, "zeros": [3, 2]}, None),
        ({**PACKED, "zeros": [3, 3]}, f"{SHAPE}/3"),
        ({**PACKED, "scales": [3, 2]}, f"{SHAPE}/2"),
        ({**PACKED, "scales": [3, 2], "attributes": "block_size = 16, bits = 8"}, None),
        (
            {**PACKED, "attributes": "block_size = 16, gather_axis = 1"},
            f"{ATTRIBUTE}/attribute/gather_axis",
        ),
        ({"attributes": "block_size = 15"}, f"{ATTRIBUTE}/attribute/block_size"),
        (
            {"attributes": "quantize_axis = 2"},
            f"E block-axis-out-of-range {Y}/attribute/quantize_axis",
        ),
    ],
)
def test_gather_block_quantized(changes, expected):
    check(gather(**changes), expected, FAILS)


def test_a_domain_that_is_not_imported_hides_no_error():
    unimported = f"W domain-not-imported {Y}"
    check(model(nbits(), microsoft=False), unimported, RUNS)
    assert findings(model(nbits(scales=[2, 2]), microsoft=False)) == [unimported, f"{SHAPE}/2"]
