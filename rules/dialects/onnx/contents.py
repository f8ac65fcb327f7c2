"""Reading a tensor's values, a bounded piece at a time, from wherever the model keeps them."""

import re
import struct
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from math import nan
from typing import Any

from qlint.analysis.payloads import is_local
from qlint.analysis.shapes import ceil_div
from qlint.api import DTYPES, Context, Item, Model, Values
from qlint.api.files import ByteRange
from qlint.rules.checks.values.scan import facts_of, scan_ahead
from qlint.rules.dialects.onnx.specification import BY_NAME
from qlint.rules.dialects.onnx.stored import EXTERNAL, RAW, StoredTensor

#: A tensor with more values than this is searched, but never held in memory.
_MOST_VALUES = 1 << 17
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

#: How much is read at once. A multiple of every width, with a tag and without.
_PIECE = 8 * 9 * 5 * 2048
_VARINT_PIECE = 1 << 16
_WIDTHS = {"float_data": 4, "double_data": 8}
_CONTINUING = bytes(range(0x80, 0x100))
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"

_Run = dict[str, Any]


class Contents:
    """Rules share one, through `context.derive(Contents, model)`."""

    def __init__(self, _: Model, context: Context) -> None:
        # The context keeps this object, and the command line does not collect cycles.
        self._context: Context = weakref.proxy(context)
        self._remembered: dict[StoredTensor, Sequence[float]] = {}
        self._counts: dict[StoredTensor, int] = {}
        #: The scales that wait for `--deep`. A sample would report their faults under another id.
        self.deferred: set[StoredTensor] = set()

    def count(self, stored: StoredTensor) -> int:
        """The entries in the typed field that holds its values."""
        if stored not in self._counts:
            self._counts[stored] = _count_entries(stored, self._context)
        return self._counts[stored]

    def is_readable(self, stored: StoredTensor) -> bool:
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

    def numbers(self, stored: StoredTensor | None) -> Sequence[float] | None:
        """None if they cannot be read, or are too many. Floats of 8 bits or less come as bits."""
        if stored is None or not self.is_readable(stored):
            return None
        if stored in self._remembered:
            return self._remembered[stored]
        if stored.elements > _MOST_VALUES:
            self._context.skip("large-scales", "Some scales are too many", "comparisons")
            return None
        numbers = _decode(b"".join(self.pieces(stored)), stored.dtype)[: stored.elements]
        if len(numbers) != stored.elements:
            return None
        if len(numbers) <= _MOST_REMEMBERED:
            self._remembered[stored] = numbers
        return numbers

    def values(self, stored: StoredTensor, item: Item) -> Values:
        """For a readable tensor."""
        ranges = _plain_ranges(stored, self._context)
        return Values(
            item,
            DTYPES[stored.dtype],
            ranges,
            decode=None if ranges else partial(self.pieces, stored),
            at=stored.values_at,
            subject=stored.name,
        )

    def first_non_finite(self, stored: StoredTensor) -> tuple[int, float] | None:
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
        return index, _decode(raw, stored.dtype)[0] if len(raw) > 1 else nan

    def pieces(self, stored: StoredTensor) -> Iterator[bytes]:
        """A readable tensor as raw data, in pieces that split no value."""
        context = self._context
        if stored.literal is not None:
            yield struct.pack("<f", stored.literal)
        elif stored.start is not None:
            file, end = stored.file or context.name, stored.start + (stored.needed_bytes or 0)
            for start in range(stored.start, end, _PIECE):
                yield context.neighbours.read(file, start, min(_PIECE, end - start))
        elif stored.source in _WIDTHS:
            yield from _fixed_width_bytes(stored, context)
        else:
            width = (DTYPES[stored.dtype].bits + 7) // 8
            mask = (1 << 8 * width) - 1
            for entries in _varint_entries(stored, context):
                yield b"".join((entry & mask).to_bytes(width, "little") for entry in entries)


def _decode(raw: bytes, dtype: str) -> Sequence[float]:
    """Empty for a type that no scale or zero point has."""
    kind, bits = DTYPES[dtype].kind, DTYPES[dtype].bits
    if dtype == "bfloat16":
        widened = bytearray(2 * len(raw))
        widened[2::4], widened[3::4] = raw[::2], raw[1::2]
        return _decode(bytes(widened), "float32")
    if dtype == "float8_e8m0fnu":
        return [nan if byte == 0xFF else 2.0 ** (byte - 127) for byte in raw]
    if dtype in _FORMATS:
        return struct.unpack_from(f"<{8 * len(raw) // bits}{_FORMATS[dtype]}", raw)
    if bits not in (2, 4, 8):
        return ()
    sign = 1 << (bits - 1) if kind == "int" else 0
    mask = (1 << bits) - 1
    return [((byte >> shift & mask) ^ sign) - sign for byte in raw for shift in range(0, 8, bits)]


def _count_entries(stored: StoredTensor, context: Context) -> int:
    field = stored.source or ""
    if field == "string_data":
        return int(stored.entry[field])
    count = 0
    for run in _runs(stored):
        tags = 0 if run["packed"] else 1
        if field in _WIDTHS:
            count += ceil_div(run["length"], _WIDTHS[field] + tags)
        else:
            pieces = _run_pieces(run, _PIECE, context)
            count += sum(len(each.translate(None, _CONTINUING)) for each in pieces) // (1 + tags)
    return count


def _plain_ranges(stored: StoredTensor, context: Context) -> list[ByteRange]:
    """Where its values lie as raw data would. Empty if they have tags, or are varints."""
    if stored.start is not None:
        return [(stored.file or context.name, stored.start, stored.needed_bytes or 0)]
    if stored.source in _WIDTHS and all(run["packed"] for run in _runs(stored)):
        filled = (run for run in _runs(stored) if run["length"])
        return [(context.name, run["offset"], run["length"]) for run in filled]
    return []


def _fixed_width_bytes(stored: StoredTensor, context: Context) -> Iterator[bytes]:
    width = _WIDTHS[stored.source or ""]
    for run in _runs(stored):
        for piece in _run_pieces(run, _PIECE, context):
            untagged = bytearray(piece)
            if not run["packed"]:
                del untagged[:: width + 1]
            yield bytes(untagged)


def _varint_entries(stored: StoredTensor, context: Context) -> Iterator[list[int]]:
    for piece, is_packed in _whole_varints(stored, context):
        written = _split_varints(piece, is_packed)
        values = {each: _varint_value(each, stored) for each in set(written)}
        yield [values[each] for each in written]


def entry_outside(stored: StoredTensor, low: int, high: int, context: Context) -> int | None:
    """The first entry outside a range. `high` is one less than a power of two."""
    whole_bytes, bits = divmod(high.bit_length(), 7)
    # A pattern finds the entries that are above the range or negative, so most are never decoded.
    suspect = rb"[\x80-\xff]{%d}[\x%02x-\xff]" % (whole_bytes, 1 << bits)
    for piece, is_packed in _whole_varints(stored, context):
        if not re.search(suspect, piece):
            continue
        written = _split_varints(piece, is_packed)
        for each in dict.fromkeys(written):
            if not low <= (value := _varint_value(each, stored)) <= high:
                return value
    return None


def _split_varints(piece: bytes, is_packed: bool) -> list[bytes]:
    return re.findall(_VARINT if is_packed else b"(?s).(" + _VARINT + b")", piece)


def _varint_value(written: bytes, stored: StoredTensor) -> int:
    value = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(written))
    bits = 32 if stored.source == "int32_data" else 64
    value &= (1 << bits) - 1
    is_negative = value >> (bits - 1) and stored.source != "uint64_data"
    return value - (1 << bits) if is_negative else value


def _runs(stored: StoredTensor) -> list[_Run]:
    runs: list[_Run] = stored.entry[stored.source] if stored.source else []
    return runs


def _run_pieces(run: _Run, size: int, context: Context) -> Iterator[bytes]:
    end = run["offset"] + run["length"]
    for start in range(run["offset"], end, size):
        yield context.neighbours.read(context.name, start, min(size, end - start))


def _whole_varints(stored: StoredTensor, context: Context) -> Iterator[tuple[bytes, bool]]:
    """Pieces that end with an entry, and whether they are packed."""
    for run in _runs(stored):
        carried = b""
        for piece in _run_pieces(run, _VARINT_PIECE, context):
            piece = carried + piece
            whole = piece.rstrip(_CONTINUING)
            if not run["packed"] and len(whole.translate(None, _CONTINUING)) % 2:
                whole = whole[:-1]  # a tag, whose value is in the next piece
            carried = piece[len(whole) :][-11:]
            yield whole, run["packed"]
