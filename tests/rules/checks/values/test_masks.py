"""Every format tells a mask of -Infinity from an overflow in the same way."""

from math import inf, nan

import numpy
import pytest
from onnx import numpy_helper

from tests.rules.checks.quantizers.models import file_of
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.rules.dialects.onnx.support import model
from tests.support import found, write


def safetensors(name, array):
    content = file_of({name: ("F32", list(array.shape), array.tobytes())})
    write({"m.safetensors": content})
    return f"W payload-non-finite m.safetensors#/{name}"


def tfjs(name, array):
    weights = [{"name": name, "shape": list(array.shape), "dtype": "float32"}]
    data = array.tobytes()
    write({"m.json": [{"paths": ["a", "b"], "weights": weights}], "a": data[:3], "b": data[3:]})
    return "W payload-non-finite m.json#/0/weights/0/name"


def gguf(name, array):
    write({"m.gguf": gguf_file({}, {name: Weight(array.shape or (1,), "F32", array.tobytes())})})
    return f"E payload-non-finite m.gguf#/tensors/{name}"


def onnx(name, array):
    result = model("() => () {}")
    result.graph.initializer.append(numpy_helper.from_array(array, name))
    write({"m.onnx": result.SerializeToString()})
    return f"W payload-non-finite m.onnx#/graph/initializer/{name}/raw_data"


@pytest.mark.parametrize("save", [safetensors, tfjs, gguf, onnx])
@pytest.mark.parametrize(
    ("name", "values", "is_fault"),
    [
        ("masked_bias", -inf, False),
        ("causal", [[0, -inf], [0, 0]], False),
        ("sloped", [[0, -inf], [-1, 0]], False),
        ("fc.bias", [1, -inf, 2], True),
        ("causal", [[0, -inf], [0, nan]], True),
        ("causal", [[0, inf], [0, 0]], True),
        ("fc.weight", [[-inf] * 4] * 4, True),
        ("fc.weight_scale", [-inf, -inf], True),
    ],
)
def test_a_mask_is_no_overflow(save, name, values, is_fault):
    finding = save(name, numpy.array(values, "<f4"))
    assert found(deep=True) == [finding] * is_fault


@pytest.mark.parametrize(("dtype", "raw"), [("F16", b"\0\xfc"), ("BF16", b"\x80\xff")])
def test_a_mask_of_half_width(dtype, raw):
    write({"m.safetensors": file_of({"masked_bias": (dtype, [], raw)})})
    assert found(deep=True) == []


def test_a_negative_nan_of_one_byte_is_no_mask():
    write({"m.safetensors": file_of({"a": ("F8_E4M3", [], b"\xff")})})
    assert found(deep=True) == ["W payload-non-finite m.safetensors#/a"]


def test_a_big_endian_mask():
    weight = Weight((2,), "F32", numpy.array([0, -inf], ">f4").tobytes())
    write({"m.gguf": gguf_file({}, {"causal": weight}, order=">")})
    assert found(deep=True) == ["N big-endian m.gguf#/byte_order"]
