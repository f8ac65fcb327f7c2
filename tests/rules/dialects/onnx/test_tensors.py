"""A tensor's own data, inline and external."""

import hashlib
import math
import os

import numpy
import onnx
import pytest
from onnx import TensorProto, helper

from qlint.rules.dialects.onnx.specification import ELEMENT_TYPES
from tests.rules.dialects.onnx.support import FAILS, RUNS, check, findings, model, runs, save
from tests.support import lfs_pointer, lint, skipped, write

W, V = "/graph/initializer/w", "/graph/initializer/v"


def holding(**fields):
    """A model that casts the tensor "w", so that onnxruntime has to read it."""
    result = model("() => (float y) { y = Cast<to = 1>(w) }")
    result.graph.output[0].type.tensor_type.ClearField("shape")
    result.graph.initializer.append(
        TensorProto(name="w", **{"dims": [2], "data_type": 1, **fields})
    )
    return result


@pytest.mark.parametrize(
    ("fields", "expected", "outcome"),
    [
        ({"raw_data": bytes(8)}, None, RUNS),
        ({"raw_data": bytes(7)}, f"E nbytes-mismatch {W}/raw_data", FAILS),
        ({"raw_data": bytes(12)}, f"E nbytes-mismatch {W}/raw_data", FAILS),
        ({"float_data": [1, 2, 3]}, f"E nbytes-mismatch {W}/float_data", FAILS),
        ({"int32_data": [1, 2]}, f"E nbytes-mismatch {W}/int32_data", FAILS),
        ({}, f"E nbytes-mismatch {W}", FAILS),
        ({"dims": [0, 2]}, None, RUNS),
        ({"data_type": 7, "int64_data": [-1]}, f"E nbytes-mismatch {W}/int64_data", FAILS),
        ({"data_type": 8, "raw_data": b"ab"}, f"E nbytes-mismatch {W}/raw_data", FAILS),
        ({"dims": [-2], "raw_data": bytes(8)}, f"E schema-violation {W}/dims/0", FAILS),
        ({"data_type": 99, "raw_data": bytes(8)}, f"W unknown-dtype {W}/data_type", FAILS),
        ({"data_type": 0, "raw_data": bytes(8)}, f"E schema-violation {W}", FAILS),
        ({"raw_data": bytes(8), "float_data": [1]}, f"W data-stored-twice {W}/float_data", RUNS),
        ({"data_type": 3, "int32_data": [-128, 127]}, None, RUNS),
        ({"data_type": 3, "int32_data": [0, 128]}, f"E value-out-of-range {W}/int32_data", RUNS),
        ({"data_type": 3, "int32_data": [-129, 0]}, f"E value-out-of-range {W}/int32_data", RUNS),
        ({"data_type": 2, "int32_data": [0, 255]}, None, RUNS),
        ({"data_type": 2, "int32_data": [0, -1]}, f"E value-out-of-range {W}/int32_data", RUNS),
        ({"data_type": 10, "int32_data": [0, 0xFBFF]}, None, RUNS),
        (
            {"data_type": 10, "int32_data": [0, 1 << 16]},
            f"E value-out-of-range {W}/int32_data",
            FAILS,
        ),
    ],
)
def test_inline_data(fields, expected, outcome):
    check(holding(**fields), expected, outcome)


@pytest.mark.parametrize("type_id", ELEMENT_TYPES)
@pytest.mark.parametrize("raw", [False, True])
def test_every_type_as_onnx_writes_it(type_id, raw):
    if type_id == TensorProto.STRING:
        written = helper.make_tensor("w", type_id, [3, 3], [b"a"] * 9)
    else:
        values = numpy.ones((3, 3), helper.tensor_dtype_to_np_dtype(type_id))
        written = helper.make_tensor("w", type_id, [3, 3], values, raw=raw)
    result = model("() => () {}", ir=onnx.IR_VERSION)
    result.graph.initializer.append(written)
    assert findings(result) == []
    result.graph.initializer[0].dims[0] = 5
    assert [each.split()[:2] for each in findings(result)] == [["E", "nbytes-mismatch"]]


def test_a_type_newer_than_the_ir_version():
    graph = "() => (float[2] y) <int4[2] w = {17}, float s = {1}> { y = DequantizeLinear(w, s) }"
    check(model(graph, ir=9), "W ir-version-too-old /ir_version", RUNS)


def external(w="offset=0 length=8", v="offset=8 length=8", size=16, v_shape="2", file="d.bin"):
    def keys(text):
        pairs = [each.split("=") for each in text.split()]
        pairs = pairs if "location" in text else [("location", file), *pairs]
        return ", ".join(f'"{key}": "{value}"' for key, value in pairs)

    if size is not None:
        write({file: bytes(size)})
    tensors = f"float[2] w = [{keys(w)}], float[{v_shape}] v = [{keys(v)}]"
    return model(f"() => (float[2] y, float[{v_shape}] z) <{tensors}> {{ y = Neg(w) z = Neg(v) }}")


@pytest.mark.parametrize(
    ("changes", "expected", "outcome"),
    [
        ({}, None, RUNS),
        ({"w": "length=8", "v": "offset=8"}, None, RUNS),
        ({"w": "offset=9 length=8", "v": "offset=1 length=8", "size": 17}, None, RUNS),
        ({"v": "offset=65536 length=8", "size": 65544}, None, RUNS),
        ({"file": "sub/onnx::MatMul_1"}, None, RUNS),
        ({"file": "onnx::MatMul_1"}, None, RUNS),
        ({"w": "location=./d.bin length=8"}, None, RUNS),
        ({"size": None}, f"E payload-missing {W}/external_data/location", FAILS),
        (
            {"w": "location= length=8", "size": 16},
            f"E schema-violation {W}/external_data/location",
            FAILS,
        ),
        (
            {"w": "location=../d.bin", "v": "length=8", "size": 8},
            f"E payload-path-unsafe {W}/external_data/location",
            FAILS,
        ),
        (
            {"w": "location=a\\\\d.bin", "v": "length=8", "size": 8},
            f"E payload-path-unsafe {W}/external_data/location",
            FAILS,
        ),
        ({"v": "offset=eight"}, f"E schema-violation {V}/external_data/offset", FAILS),
        ({"v": "offset=-8"}, f"E schema-violation {V}/external_data/offset", FAILS),
        ({"size": 15}, f"E payload-size-mismatch {V}/external_data/offset", FAILS),
        ({"size": 0}, f"E payload-size-mismatch {W}/external_data/offset", FAILS),
        ({"w": "offset=0 length=12"}, f"E nbytes-mismatch {W}/external_data/length", FAILS),
        ({"w": "offset=0 length=0"}, f"W nbytes-mismatch {W}/external_data/length", RUNS),
        ({"w": "offset=0"}, f"W nbytes-mismatch {W}/external_data", RUNS),
        ({"v": "offset=4 length=8"}, f"E offset-not-contiguous {V}/external_data/offset", RUNS),
        ({"v": "length=8"}, f"E offset-not-contiguous {V}/external_data", RUNS),
        (
            {"v": "offset=0 length=8", "size": 8},
            f"N offset-not-contiguous {V}/external_data/offset",
            RUNS,
        ),
        (
            {"v": "offset=0 length=8", "v_shape": "1, 2"},
            f"E offset-not-contiguous {V}/external_data/offset",
            RUNS,
        ),
        ({"v": "offset=8 offset=0 length=8"}, f"E duplicate-key {V}/external_data/offset#2", RUNS),
        ({"v": "ofset=8 length=8"}, f"E external-key-unknown {V}/external_data/ofset", FAILS),
        ({"v": "offset=8 length=8 by=me"}, f"W external-key-unknown {V}/external_data/by", FAILS),
        ({"size": 32}, f"N payload-partly-unused {W}/external_data/location", RUNS),
        ({"w": "length=8 prepacked_0=Neg+1|16;16;0", "size": 32}, None, RUNS),
    ],
)
def test_external_data(changes, expected, outcome):
    check(external(**changes), expected, outcome)


def test_a_location_may_pass_through_a_folder():
    os.mkdir("s")
    check(external(w="location=s/../d.bin length=8"), None)


def test_external_data_that_is_not_marked_as_such():
    result = external(size=16)
    result.graph.initializer[0].data_location = 0
    assert findings(result, ignore=["payload-partly-unused"]) == [f"E nbytes-mismatch {W}"]
    assert "data_location" in lint().findings[0].help
    assert not runs()


def test_two_models_may_share_a_data_file():
    save(external("offset=16 length=8", "offset=24 length=8", size=32), "other.onnx")
    assert findings(external(size=32)) == []


def test_payload_modes_and_pointers():
    save(external(size=None))
    assert findings(payloads="skip") == []
    assert skipped(payloads="skip") == {"model.onnx": ["payloads"]}
    write({"d.bin": lfs_pointer(16)})
    assert findings() == []
    assert findings(payloads="require") == [f"E payload-not-downloaded {W}/external_data/location"]
    write({"d.bin": lfs_pointer(12)})
    assert findings() == [f"E payload-size-mismatch {V}/external_data/offset"]
    write({"model.onnx": lfs_pointer(100)})
    assert findings() == ["W lfs-pointer"]
    assert findings(payloads="require") == ["E payload-not-downloaded"]


def test_naming_the_data_file_checks_its_model():
    save(external(size=15))
    assert findings(paths="d.bin") == [f"E payload-size-mismatch {V}/external_data/offset"]


def test_an_attribute_may_hold_nan():
    graph = "(int64[1] s) => (float[N] y) { y = acme.Fill<value = float[2] {1, nan}>(s) }"
    assert findings(graph, deep=True, ignore=["domain-not-imported"]) == []


def test_the_graph_is_not_counted_among_its_payloads():
    save(external(size=None))
    assert [each.message for each in lint().findings] == ['the payload "d.bin" is missing']


def test_checksums_are_compared_with_deep():
    right = hashlib.sha1(bytes(16)).hexdigest().upper()
    assert findings(external(w=f"length=8 checksum={right}"), deep=True) == []
    check(external(w=f"length=8 checksum={'0' * 40}"), None)
    assert findings(deep=True) == [f"E checksum-mismatch {W}/external_data/checksum"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("raw", [False, True])
def test_weights_that_are_not_finite(dtype, raw):
    type_id = next(number for number, each in ELEMENT_TYPES.items() if each.name == dtype)
    largest = 65504 if dtype == "float16" else 3e38

    def with_values(*values):
        array = numpy.array(values, helper.tensor_dtype_to_np_dtype(type_id))
        result = model("() => () {}")
        result.graph.initializer.append(helper.make_tensor("w", type_id, array.shape, array, raw))
        return findings(result, deep=True)

    assert with_values(largest, -math.inf) == with_values(math.inf) == []
    for bad in (math.nan, math.inf):
        assert [each.split()[1] for each in with_values(0, bad)] == ["payload-non-finite"]
        assert findings() == findings(deep=True)
