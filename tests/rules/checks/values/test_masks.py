"""A mask of -Infinity in the narrow types, and in the other byte order."""

from math import inf

import numpy
import pytest

from tests.rules.checks.quantizers.models import file_of
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.support import found, write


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
