"""The quick look at a sample must pass nothing that the full one would report."""

import random
import sys

import pytest

from qlint.api import DTYPES, Item, Tensor, Values
from qlint.rules.checks.values.facts import Facts, may_be_non_finite
from qlint.rules.dialects.gguf.ggml_types import TYPES
from tests.builders import header_of, safetensors_file
from tests.support import succeed, write

FLOATS = [
    dtype
    for dtype in (*DTYPES.values(), *(each.dtype for each in TYPES.values()))
    if dtype.has_floats
]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_it_sees_each_value_that_is_not_finite(dtype, byte_order):
    values = Values(Item("w", "weight", Tensor("w", ())), dtype, (), byte_order)
    choose, size, found = random.Random(0).choices, dtype.nbytes(1), 0
    for _ in range(60):
        data = bytes(choose([0x00, 0x3C, 0xFF], weights=[1, 1, 4], k=size))
        if Facts.sampled(values, [(0, data)]).non_finite:
            found += 1
            assert may_be_non_finite(values, bytes(size) + data)
    assert found
    assert not may_be_non_finite(values, b"\x01" * size)


@pytest.mark.parametrize("value", [b"\x01\x3c", b"\0\0"], ids=["trained", "placeholder"])
def test_a_healthy_model_is_sampled_without_numpy(value):
    header = header_of({"w.weight": ("F16", [8, 8])})
    write({"model.safetensors": safetensors_file(header, data_bytes=0) + value * 64})
    script = "import sys, qlint.cli.main as m; m.main(['.']); print('numpy' in sys.modules)"
    *report, imported = succeed(sys.executable, "-c", script).splitlines()
    assert "sampled" in "".join(report)
    assert imported == "False"
