"""Reading chosen rows of a stored tensor, as bytes or as numbers."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.api import Context, DType, Skipped, Tile, Values, Weight
from qlint.rules.checks.values.sampling import ranges_of

#: The bits of the exponent and of the mantissa, and the exponent's bias.
_SMALL_FLOATS = {
    "float8_e4m3fn": (4, 3, 7),
    "float8_e4m3fnuz": (4, 3, 8),
    "float8_e5m2": (5, 2, 15),
    "float8_e5m2fnuz": (5, 2, 16),
    "float4_e2m1fn": (2, 1, 1),
}


def read_rows(
    values: Values, row_bytes: int, rows: Sequence[int], context: Context
) -> NDArray[np.uint8]:
    """The bytes of these rows, in the order given. Neighbouring rows take one read."""
    wanted, order = np.unique(np.asarray(rows, dtype=np.int64), return_inverse=True)
    runs = [range(run.start * row_bytes, run.stop * row_bytes) for run in _runs(wanted.tolist())]
    if values.decode:
        whole = b"".join(values.decode())
        pieces = [whole[run.start : run.stop] for run in runs]
    else:
        pieces = [context.neighbours.read(*each) for run in runs for each in ranges_of(values, run)]
    data = b"".join(pieces)
    if len(data) != len(wanted) * row_bytes:
        raise Skipped(f"the data of {values.item.name} is cut short")
    return np.frombuffer(data, np.uint8).reshape(len(wanted), row_bytes)[order]


def is_decodable(dtype: DType) -> bool:
    if dtype.block_bytes or dtype.kind in ("bool", "complex") or dtype.bits < 8:
        return False
    return dtype.name in _SMALL_FLOATS or dtype.kind != "float" or dtype.bits > 8


def to_numbers(data: NDArray[np.uint8], dtype: DType, byte_order: str = "<") -> NDArray[Any]:
    """Integers stay integers, and floats become float32. A small float takes a byte each."""
    if dtype.name in _SMALL_FLOATS:
        return _small_floats(dtype.name)[data]
    if dtype.name == "bfloat16":
        return (data.view(f"{byte_order}u2").astype(np.uint32) << 16).view(np.float32)
    numbers = data.view(np.dtype(dtype.name).newbyteorder(byte_order))
    return numbers.astype(np.float32) if dtype.kind == "float" else numbers


def read_numbers(values: Values, width: int, rows: Sequence[int], context: Context) -> NDArray[Any]:
    data = read_rows(values, values.dtype.nbytes(width), rows, context)
    return to_numbers(data, values.dtype, values.byte_order)


def plain_weight(values: Values, shape: tuple[int, ...], context: Context) -> Weight:
    """A weight that is stored as it is used."""

    def read(rows: Sequence[int], columns: Sequence[int]) -> Tile:
        numbers = read_numbers(values, shape[-1] if shape else 1, rows, context)
        return Tile(numbers[:, columns].astype(np.float32))

    item, dtype = values.item, values.dtype
    return Weight(item, item.name, shape, dtype.name, read if is_decodable(dtype) else None)


def _runs(rows: list[int]) -> list[range]:
    runs = []
    for _, members in groupby(enumerate(rows), key=lambda pair: pair[1] - pair[0]):
        run = [row for _, row in members]
        runs.append(range(run[0], run[-1] + 1))
    return runs


@cache
def _small_floats(name: str) -> NDArray[np.float32]:
    """The value of each code. Those for NaN and infinity read as the largest of all."""
    exponent_bits, mantissa_bits, bias = _SMALL_FLOATS[name]
    codes = np.arange(1 << (exponent_bits + mantissa_bits))
    exponent, mantissa = codes >> mantissa_bits, codes % (1 << mantissa_bits)
    fraction = mantissa / (1 << mantissa_bits) + (exponent > 0)
    magnitudes = fraction * 2.0 ** (np.maximum(exponent, 1) - bias)
    return np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
