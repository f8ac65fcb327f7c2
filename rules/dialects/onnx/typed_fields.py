"""Values that are kept as protobuf's repeated numbers, and not as raw bytes."""

import re
from collections.abc import Iterator
from typing import Any

from qlint.api import Context
from qlint.api.files import ByteRange
from qlint.rules.dialects.onnx.stored import Stored

#: How much is read at once. A multiple of every width, with a tag and without.
PIECE = 8 * 9 * 5 * 2048
_VARINT_PIECE = 1 << 16
_WIDTHS = {"float_data": 4, "double_data": 8}
_CONTINUING = bytes(range(0x80, 0x100))
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"

Run = dict[str, Any]


def count_entries(stored: Stored, context: Context) -> int:
    field = stored.source or ""
    if field == "string_data":
        return int(stored.entry[field])
    count = 0
    for run in _runs(stored):
        tags = 0 if run["packed"] else 1
        if field in _WIDTHS:
            count += -(-run["length"] // (_WIDTHS[field] + tags))
        else:
            pieces = _pieces(run, PIECE, context)
            count += sum(len(each.translate(None, _CONTINUING)) for each in pieces) // (1 + tags)
    return count


def plain_ranges(stored: Stored, context: Context) -> list[ByteRange]:
    """Where its values lie as raw data would. Empty if they have tags, or are varints."""
    if stored.start is not None:
        return [(stored.file or context.name, stored.start, stored.needed_bytes or 0)]
    if stored.source in _WIDTHS and all(run["packed"] for run in _runs(stored)):
        filled = (run for run in _runs(stored) if run["length"])
        return [(context.name, run["offset"], run["length"]) for run in filled]
    return []


def fixed_width_bytes(stored: Stored, context: Context) -> Iterator[bytes]:
    width = _WIDTHS[stored.source or ""]
    for run in _runs(stored):
        for piece in _pieces(run, PIECE, context):
            untagged = bytearray(piece)
            if not run["packed"]:
                del untagged[:: width + 1]
            yield bytes(untagged)


def varint_entries(stored: Stored, context: Context) -> Iterator[list[int]]:
    for piece, is_packed in _whole_varints(stored, context):
        written = _split(piece, is_packed)
        values = {each: _value(each, stored) for each in set(written)}
        yield [values[each] for each in written]


def entry_outside(stored: Stored, low: int, high: int, context: Context) -> int | None:
    """The first entry outside a range. `high` is one less than a power of two."""
    whole_bytes, bits = divmod(high.bit_length(), 7)
    # A pattern finds the entries that are above the range or negative, so most are never decoded.
    suspect = rb"[\x80-\xff]{%d}[\x%02x-\xff]" % (whole_bytes, 1 << bits)
    for piece, is_packed in _whole_varints(stored, context):
        if not re.search(suspect, piece):
            continue
        written = _split(piece, is_packed)
        for each in dict.fromkeys(written):
            if not low <= (value := _value(each, stored)) <= high:
                return value
    return None


def _split(piece: bytes, is_packed: bool) -> list[bytes]:
    return re.findall(_VARINT if is_packed else b"(?s).(" + _VARINT + b")", piece)


def _value(written: bytes, stored: Stored) -> int:
    value = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(written))
    bits = 32 if stored.source == "int32_data" else 64
    value &= (1 << bits) - 1
    is_negative = value >> (bits - 1) and stored.source != "uint64_data"
    return value - (1 << bits) if is_negative else value


def _runs(stored: Stored) -> list[Run]:
    runs: list[Run] = stored.entry[stored.source] if stored.source else []
    return runs


def _pieces(run: Run, size: int, context: Context) -> Iterator[bytes]:
    end = run["offset"] + run["length"]
    for start in range(run["offset"], end, size):
        yield context.neighbours.read(context.name, start, min(size, end - start))


def _whole_varints(stored: Stored, context: Context) -> Iterator[tuple[bytes, bool]]:
    """Pieces that end with an entry, and whether they are packed."""
    for run in _runs(stored):
        carried = b""
        for piece in _pieces(run, _VARINT_PIECE, context):
            piece = carried + piece
            whole = piece.rstrip(_CONTINUING)
            if not run["packed"] and len(whole.translate(None, _CONTINUING)) % 2:
                whole = whole[:-1]  # a tag, whose value is in the next piece
            carried = piece[len(whole) :][-11:]
            yield whole, run["packed"]
