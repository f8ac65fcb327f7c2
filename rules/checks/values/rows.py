"""Reading chosen rows or elements of a stored tensor, as bytes or as numbers."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.payloads import is_local, pointers_cause
from qlint.api import DTYPES, Context, DType, Item, Skipped, Tile, Values, Weight, values_of
from qlint.api.inventory import span_of
from qlint.rules.checks.values.sampling import ranges_of

Indexes = NDArray[np.int64]

CUT_SHORT = "A weight file is cut short"
#: Reading this many bytes that nobody wants costs less than another read.
_LONGEST_GAP = 64 << 10
#: The bits of the exponent and of the mantissa, and the exponent's bias.
_SMALL_FLOATS = {
    "float8_e4m3fn": (4, 3, 7),
    "float8_e4m3fnuz": (4, 3, 8),
    "float8_e5m2": (5, 2, 15),
    "float8_e5m2fnuz": (5, 2, 16),
    "float4_e2m1fn": (2, 1, 1),
}
_POWERS_OF_TWO = "float8_e8m0fnu"


def require_file(name: str, context: Context) -> int:
    """The size of a file of weights. Raises `Skipped` if it may not or cannot be read."""
    if context.payloads == "skip":
        raise Skipped("Payloads turned off")
    if name != context.name and not is_local(name):
        raise Skipped("A weight file lies outside the model's folder")
    state = context.neighbours.state(name)
    if state.kind == "pointer":
        raise Skipped(pointers_cause(state))
    if state.kind != "file":
        raise Skipped(f"A weight file is {state.kind}")
    return state.size


def values_to_read(item: Item) -> Values:
    """Where its place is unknown it has no ranges, and reading it raises `Skipped`."""
    dtype, strides = item.dtype or DTYPES["uint8"], item.written.strides
    if strides and item.payload and item.start is not None:
        nbytes = dtype.nbytes(span_of(item.written.shape or (), strides))
        return Values(item, dtype, [(item.payload, item.start, nbytes)], strides=strides)
    return values_of(item) or Values(item, dtype, ())


def read_rows(
    values: Values, row_bytes: int, rows: Sequence[int], context: Context
) -> NDArray[np.uint8]:
    """The bytes of these rows, in the order given. Rows that lie close take one read."""
    return _gather(values, np.asarray(rows, np.int64) * row_bytes, row_bytes, context)


def read_elements(values: Values, indexes: Indexes, context: Context) -> NDArray[Any]:
    """The numbers at these places of the flattened tensor, in the shape of `indexes`."""
    dtype = values.dtype
    if values.strides:
        axes = np.unravel_index(indexes.ravel(), values.item.written.shape or ())
        indexes = (np.array(values.strides) @ np.array(axes)).reshape(indexes.shape)
        values = values._replace(strides=None)
    if dtype.bits >= 8:
        size = dtype.bits // 8
        data = _gather(values, indexes * size, size, context)
        return to_numbers(data, dtype, values.byte_order)[..., 0]
    octets = values._replace(dtype=DTYPES["uint8"])
    codes = bit_fields(lambda at: read_elements(octets, at, context), 8, indexes, dtype.bits)
    if dtype.kind == "float":
        return to_numbers(codes, dtype)
    sign = 1 << dtype.bits - 1 if dtype.kind == "int" else 0
    return (codes.astype(np.int8) ^ sign) - sign


def bit_fields(
    words_at: Callable[[Indexes], NDArray[Any]], word_bits: int, indexes: Indexes, bits: int
) -> NDArray[np.uint8]:
    """Fields of up to 8 bits, which start at a word's lowest bit and run on into the next word."""
    starts = indexes * bits
    words = words_at(np.stack([starts // word_bits, (starts + bits - 1) // word_bits]))
    low, high = words.astype(np.int64) & (1 << word_bits) - 1
    fields: Indexes = (low | (high & 0xFF) << word_bits) >> starts % word_bits
    return (fields & (1 << bits) - 1).astype(np.uint8)


def is_decodable(dtype: DType) -> bool:
    if dtype.block_bytes or dtype.kind in ("bool", "complex"):
        return False
    return dtype.kind != "float" or dtype.bits > 8 or dtype.name in (*_SMALL_FLOATS, _POWERS_OF_TWO)


def to_numbers(data: NDArray[np.uint8], dtype: DType, byte_order: str = "<") -> NDArray[Any]:
    """Integers stay integers, and floats become float32. A small float takes a byte each."""
    if dtype.kind == "float" and dtype.bits <= 8:
        return _small_floats(dtype.name)[data]
    if dtype.name == "bfloat16":
        return (data.view(f"{byte_order}u2").astype(np.uint32) << 16).view(np.float32)
    numbers: NDArray[Any] = data.view(f"{byte_order}{dtype.kind[0]}{dtype.bits // 8}")
    with np.errstate(all="ignore"):
        return numbers.astype(np.float32) if dtype.kind == "float" else numbers


def read_numbers(values: Values, width: int, rows: Sequence[int], context: Context) -> NDArray[Any]:
    if values.dtype.bits < 8 or values.strides:  # a row may start within a byte, or have gaps
        starts = np.asarray(rows, np.int64)[:, None] * width
        return read_elements(values, starts + np.arange(width), context)
    data = read_rows(values, values.dtype.nbytes(width), rows, context)
    return to_numbers(data, values.dtype, values.byte_order)


def plain_weight(values: Values, shape: tuple[int, ...], context: Context) -> Weight:
    """A weight that is stored as it is used."""

    def read(rows: Sequence[int], columns: Sequence[int]) -> Tile:
        numbers = read_numbers(values, shape[-1] if shape else 1, rows, context)
        if not isinstance(columns, range) or columns != range(numbers.shape[1]):
            numbers = numbers[:, np.asarray(columns, np.int64)]
        return Tile(numbers.astype(np.float32, copy=False))

    item, dtype = values.item, values.dtype
    return Weight(item, item.name, shape, dtype.name, read if is_decodable(dtype) else None)


def _gather(values: Values, starts: Indexes, length: int, context: Context) -> NDArray[np.uint8]:
    """`length` bytes from each of these offsets into the data, along a new last axis."""
    if not starts.size or not length:
        return np.zeros((*starts.shape, length), np.uint8)
    ordered = np.sort(starts, axis=None)
    is_edge = np.ones(len(ordered) + 1, bool)
    is_edge[1:-1] = ordered[1:] - ordered[:-1] > length + _LONGEST_GAP
    firsts, ends = ordered[is_edge[:-1]], ordered[is_edge[1:]] + length
    data = _read(values, list(map(range, firsts.tolist(), ends.tolist())), context)
    left_out = ends - (ends - firsts).cumsum()
    positions = starts - left_out[firsts.searchsorted(starts, "right") - 1]
    # A window starts at each byte.
    windows = np.ndarray((len(data) - length + 1, length), np.uint8, data, strides=(1, 1))
    return np.ascontiguousarray(windows[positions])


def _read(values: Values, runs: list[range], context: Context) -> bytes:
    if values.decode:
        require_file(context.name, context)
        whole = b"".join(values.decode())
        pieces = [whole[run.start : run.stop] for run in runs]
    else:
        if any(start + size > require_file(name, context) for name, start, size in values.ranges):
            raise Skipped(CUT_SHORT)
        pieces = [context.neighbours.read(*each) for run in runs for each in ranges_of(values, run)]
    data = b"".join(pieces)
    if len(data) != sum(map(len, runs)):
        raise Skipped("A tensor has fewer values than its shape")
    return data


@cache
def _small_floats(name: str) -> NDArray[np.float32]:
    """The value of each code. Infinity reads as NaN."""
    if name == _POWERS_OF_TWO:
        return np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32)
    exponent_bits, mantissa_bits, bias = _SMALL_FLOATS[name]
    codes = np.arange(1 << (exponent_bits + mantissa_bits))
    exponent, mantissa = codes >> mantissa_bits, codes % (1 << mantissa_bits)
    fraction = mantissa / (1 << mantissa_bits) + (exponent > 0)
    magnitudes = fraction * 2.0 ** (np.maximum(exponent, 1) - bias)
    if mask := DTYPES[name].non_finite_mask:
        magnitudes[codes & mask == mask] = np.nan
    table = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    if name.endswith("fnuz"):
        table[len(codes)] = np.nan  # in place of a negative zero
    return table
