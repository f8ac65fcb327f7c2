"""Reading a tensor's values, a bounded piece at a time, from wherever the model keeps them."""

import re
import struct
import weakref
from collections.abc import Iterator, Sequence
from functools import cache
from math import isfinite, nan

from qlint.analysis.payloads import is_local
from qlint.api import DTYPES, Context, Model
from qlint.rules.dialects.onnx.dtypes import BY_NAME
from qlint.rules.dialects.onnx.stored import EXTERNAL, RAW, Stored
from qlint.rules.dialects.onnx.typed_fields import (
    count_entries,
    fixed_width_bytes,
    packed_bytes,
    varint_entries,
)

#: A tensor with more values than this is searched, but never held in memory.
MOST_VALUES = 1 << 17
_MOST_REMEMBERED = 16

_FORMATS = {
    "float16": "e",
    "float32": "f",
    "float64": "d",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
}


class Contents:
    """Rules share one, through `context.derive(Contents, model)`."""

    def __init__(self, _: Model, context: Context) -> None:
        # The context keeps this object, and the command line does not collect cycles.
        self._context: Context = weakref.proxy(context)
        self._remembered: dict[Stored, Sequence[float]] = {}
        self._counts: dict[Stored, int] = {}

    def count(self, stored: Stored) -> int:
        """The entries in the typed field that holds its values."""
        if stored not in self._counts:
            self._counts[stored] = count_entries(stored, self._context)
        return self._counts[stored]

    def is_readable(self, stored: Stored) -> bool:
        """Whether all its values are here. If not, a finding or a skipped check says why."""
        context, needed = self._context, stored.needed_bytes
        if stored.literal is not None:
            return True
        if needed is None or context.reported(stored.garbled):
            return False
        if stored.source not in (EXTERNAL, RAW):
            is_own_field = stored.source == BY_NAME[stored.dtype].field
            return is_own_field and self.count(stored) == stored.needed_entries
        if stored.declared_bytes not in (None, needed):
            return False
        if stored.file is None:
            return True
        if context.payloads == "skip" or not is_local(stored.file):
            return False
        state = context.neighbours.state(stored.file)
        return state.kind == "file" and (stored.start or 0) + needed <= state.size

    def numbers(self, stored: Stored | None) -> Sequence[float] | None:
        """None if they cannot be read, or are too many. Floats of 8 bits or less come as bits."""
        if stored is None or not self.is_readable(stored):
            return None
        if stored in self._remembered:
            return self._remembered[stored]
        if stored.elements > MOST_VALUES:
            self._context.skip("large-scales", "Some scales are too many", "comparisons")
            return None
        numbers = decode(b"".join(self.pieces(stored)), stored.dtype)[: stored.elements]
        if len(numbers) != stored.elements:
            return None
        if len(numbers) <= _MOST_REMEMBERED:
            self._remembered[stored] = numbers
        return numbers

    def non_finite(self, stored: Stored) -> Iterator[tuple[int, float]]:
        """The index and the value of each NaN and infinity in a readable tensor."""
        dtype = DTYPES[stored.dtype]
        if not dtype.non_finite_mask:
            return
        # Only the top byte of each value is looked at, which is fast without numpy.
        width = dtype.bits // 8
        suspects = _bytes_with(dtype.non_finite_mask >> (dtype.bits - 8))
        done = 0
        for piece in self.pieces(stored):
            for found in re.finditer(b"\1", piece[width - 1 :: width].translate(suspects)):
                start = found.start() * width
                value = decode(piece[start : start + width], stored.dtype)[0] if width > 1 else nan
                if not isfinite(value):
                    yield done + found.start(), value
            done += len(piece) // width

    def pieces(self, stored: Stored) -> Iterator[bytes]:
        """A readable tensor as raw data, in pieces that split no value."""
        context = self._context
        if stored.literal is not None:
            yield struct.pack("<f", stored.literal)
        elif stored.start is not None:
            file = stored.file or context.name
            yield from packed_bytes(file, stored.start, stored.needed_bytes or 0, context)
        elif stored.source in ("float_data", "double_data"):
            yield from fixed_width_bytes(stored, context)
        else:
            width = (DTYPES[stored.dtype].bits + 7) // 8
            mask = (1 << 8 * width) - 1
            for entries in varint_entries(stored, context):
                yield b"".join((entry & mask).to_bytes(width, "little") for entry in entries)


@cache
def _bytes_with(bits: int) -> bytes:
    """For `translate`: 1 for each byte that has all these bits set, and else 0."""
    return bytes(byte & bits == bits for byte in range(256))


def decode(raw: bytes, dtype: str) -> Sequence[float]:
    """Empty for a type that no scale or zero point has."""
    kind, bits = DTYPES[dtype].kind, DTYPES[dtype].bits
    if dtype == "bfloat16":
        widened = bytearray(2 * len(raw))
        widened[2::4], widened[3::4] = raw[::2], raw[1::2]
        return decode(bytes(widened), "float32")
    if dtype == "float8_e8m0fnu":
        return [nan if byte == 0xFF else 2.0 ** (byte - 127) for byte in raw]
    if dtype in _FORMATS:
        return struct.unpack_from(f"<{8 * len(raw) // bits}{_FORMATS[dtype]}", raw)
    if bits not in (2, 4, 8):
        return ()
    sign = 1 << (bits - 1) if kind == "int" else 0
    mask = (1 << bits) - 1
    return [((byte >> shift & mask) ^ sign) - sign for byte in raw for shift in range(0, 8, bits)]
