"""Reading a tensor's values, a bounded piece at a time, from wherever the model keeps them."""

import struct
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from math import nan

from qlint.analysis.payloads import is_local
from qlint.api import DTYPES, Context, Item, Model, Values
from qlint.rules.checks.values.scan import facts_of, scan_ahead
from qlint.rules.dialects.onnx.dtypes import BY_NAME
from qlint.rules.dialects.onnx.stored import EXTERNAL, RAW, Stored
from qlint.rules.dialects.onnx.typed_fields import (
    PIECE,
    count_entries,
    fixed_width_bytes,
    plain_ranges,
    varint_entries,
)

#: A tensor with more values than this is searched, but never held in memory.
MOST_VALUES = 1 << 17
_MOST_REMEMBERED = 16
_WORTH_STREAMING = 1 << 16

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

    def values(self, stored: Stored, item: Item) -> Values:
        """For a readable tensor."""
        ranges = plain_ranges(stored, self._context)
        return Values(
            item,
            DTYPES[stored.dtype],
            ranges,
            decode=None if ranges else partial(self.pieces, stored),
            at=stored.values_at,
            subject=stored.name,
        )

    def first_non_finite(self, stored: Stored) -> tuple[int, float] | None:
        """The index and the value of a NaN or an infinity in a readable tensor."""
        values = self.values(stored, Item(stored.name, "weight", stored.as_tensor()))
        if not values.dtype.has_floats:
            return None
        # Only `--deep` streams, which shows progress and lets it count a download beforehand.
        if self._context.deep and values.nbytes > _WORTH_STREAMING:
            (facts,) = scan_ahead([values], self._context)
        else:
            facts = facts_of(values, self.pieces(stored))
        if facts.first_non_finite is None:
            return None
        index, raw = facts.first_non_finite
        return index, decode(raw, stored.dtype)[0] if len(raw) > 1 else nan

    def pieces(self, stored: Stored) -> Iterator[bytes]:
        """A readable tensor as raw data, in pieces that split no value."""
        context = self._context
        if stored.literal is not None:
            yield struct.pack("<f", stored.literal)
        elif stored.start is not None:
            file, end = stored.file or context.name, stored.start + (stored.needed_bytes or 0)
            for start in range(stored.start, end, PIECE):
                yield context.neighbours.read(file, start, min(PIECE, end - start))
        elif stored.source in ("float_data", "double_data"):
            yield from fixed_width_bytes(stored, context)
        else:
            width = (DTYPES[stored.dtype].bits + 7) // 8
            mask = (1 << 8 * width) - 1
            for entries in varint_entries(stored, context):
                yield b"".join((entry & mask).to_bytes(width, "little") for entry in entries)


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
