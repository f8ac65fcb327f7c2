"""From a file's bytes to the data that `gguf.schema.json` describes, and where each entry lies."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from struct import calcsize
from typing import Any, NamedTuple

from qlint.api import (
    Context,
    Document,
    Neighbours,
    Path,
    Region,
    Skip,
    Skipped,
    Unreadable,
    plural,
    quote,
)
from qlint.rules.dialects.gguf import MAGIC
from qlint.rules.dialects.gguf.cursor import LENGTH_BYTES, LONGEST_KEPT, Cursor, as_text
from qlint.rules.dialects.gguf.ggml_types import type_name
from qlint.rules.dialects.gguf.keys import MERGES, TOKENS
from qlint.rules.dialects.gguf.model import Gguf, parse_part_name
from qlint.rules.readers.file_kinds import COPY_AGAIN, describe_other_kind, unfetched

_VERSIONS = (2, 3)
_VERSION_END = 8
_HEAD_BYTES = 64
# As little-endian numbers, these spell ggml, ggmf, ggjt and ggla.
_PREDECESSORS = (b"lmgg", b"fmgg", b"tjgg", b"algg")
_SAVED_AS_TEXT = ("GGUF".encode("utf-8-sig"), "\ufeffGGUF".encode("utf-16-le"))

_SMALLEST_KEY_BYTES = 13
_SMALLEST_TENSOR_BYTES = 24
# A key or a tensor costs this many times the memory of a token.
_ENTRY_COST = 16
_HIGHEST_RANK = 64

#: By id.
_VALUE_TYPES = (
    *("u8", "i8", "u16", "i16", "u32", "i32", "f32", "bool"),
    *("string", "array", "u64", "i64", "f64"),
)
_CODES = {
    "u8": "B",
    "u16": "H",
    "u32": "I",
    "u64": "Q",
    "i8": "b",
    "i16": "h",
    "i32": "i",
    "i64": "q",
    "f32": "f",
    "f64": "d",
    "bool": "?",
}
_EMPTY_ARRAY_BYTES = 12
# Enough for one entry per layer. The tokenizer's arrays are only measured.
_LONGEST_KEPT_ARRAY = 1024
_DEEPEST = 16

_PREAMBLE_FIELDS = {
    "version": Region(4, 8),
    "byte_order": Region(4, 8),
    "tensors": Region(8, 16),
    "metadata": Region(16, 24),
}
_PREAMBLE = Region(0, 24)
_U32, _U64 = 4, 8

_Strings = Iterator[bytes | None]
_Search = Callable[[_Strings], dict[str, Any]]


class _EntrySpan(NamedTuple):
    """Where an entry lies. Both keys and tensors begin with their name."""

    start: int
    name_end: int
    end: int


class _GgufDocument(Document):
    def __init__(self, data: dict[str, Any], spans: Mapping[Path, _EntrySpan]) -> None:
        super().__init__(data)
        self._spans = spans

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        return {path: self._region(path) for path in paths}

    def _region(self, path: Path) -> Region:
        span = self._spans.get(path[:2])
        if span is None:
            return _PREAMBLE_FIELDS.get(str(path[0]), _PREAMBLE) if path else _PREAMBLE
        name = span.start + LENGTH_BYTES, span.name_end
        if path[0] == "tensors":
            return Region(*_tensor_field(span, path[2:]), name)
        value_start = span.name_end + _U32
        if path[2:] == ("type",):
            return Region(span.name_end, value_start, name)
        return Region(value_start, span.end, name)


def read_gguf(name: str, neighbours: Neighbours, payloads: str) -> Document:
    state = neighbours.state(name)
    if state.kind == "pointer":
        if _has_fetched_part(name, neighbours) and payloads != "skip":
            raise Skipped(f"a {state.keeper} pointer, which is checked with the rest of its set")
        return unfetched(state, payloads, "qlint.rules.dialects.gguf.model:UnfetchedGguf")
    head = neighbours.read(name, 0, _HEAD_BYTES)
    _check_magic(head)
    is_big_endian = head[4:6] == b"\0\0"
    cursor = Cursor(partial(neighbours.read, name), state.size, ">" if is_big_endian else "<")
    cursor.skip(len(MAGIC))
    version = cursor.number("I")
    if not 0 < version <= 0xFFFF:
        raise cursor.corrupt(f"the file claims to be of GGUF version {version}", len(MAGIC))
    if version not in _VERSIONS:
        skip = Skip("version", f"GGUF version {version} is not supported", "checks")
        raise Skipped(f"of GGUF version {version}", skip)
    byte_order = "big" if is_big_endian else "little"
    return _read_header(cursor, {"version": version, "byte_order": byte_order})


def read_all_values(gguf: Gguf, context: Context) -> dict[str, Any]:
    """Every key's value, those too that the first reading only measured."""
    read, size = partial(context.neighbours.read, context.name), gguf.header_bytes
    cursor = Cursor(read, size, ">" if gguf.is_big_endian else "<")
    cursor.skip(_PREAMBLE.end)
    values = {}
    for entry in gguf.metadata.entries.values():
        cursor.string()
        kind = entry["type"].removesuffix("[]")
        if "value" in entry or kind == "array":
            value = _read_value(cursor).get("value")
        elif _read_type(cursor) == "string":
            value = as_text(cursor.take(cursor.count("byte", 1)))
        else:
            cursor.skip(_U32 + _U64)
            if kind == "string":
                value = [as_text(raw or b"") for raw in cursor.strings(entry["length"])]
            else:
                cursor.admit(entry["length"])
                value = list(cursor.numbers(_CODES[kind], entry["length"]))
        if value is not None:
            values[entry["name"]] = value
    return values


def read_text(gguf: Gguf, key: str, context: Context) -> str:
    entry = gguf.metadata.entries[key]
    if "value" in entry:
        return str(entry["value"])
    return as_text(_cursor_at(entry, gguf, context).take(entry["length"]))


def read_strings(gguf: Gguf, key: str, context: Context) -> _Strings:
    entry = gguf.metadata.entries[key]
    return _cursor_at(entry, gguf, context).strings(entry["length"])


def read_numbers(gguf: Gguf, key: str, context: Context) -> Sequence[Any]:
    entry = gguf.metadata.entries[key]
    if "value" in entry:
        return list(entry["value"])
    code = _CODES[entry["type"].removesuffix("[]")]
    return _cursor_at(entry, gguf, context).numbers(code, entry["length"])


def _cursor_at(entry: Mapping[str, Any], gguf: Gguf, context: Context) -> Cursor:
    read = partial(context.neighbours.read, context.name)
    cursor = Cursor(read, gguf.header_bytes, ">" if gguf.is_big_endian else "<")
    cursor.skip(entry["start"])
    return cursor


def _has_fetched_part(name: str, neighbours: Neighbours) -> bool:
    part = parse_part_name(name)
    if part is None:
        return False
    return bool(part.fetched(neighbours))


def _check_magic(head: bytes) -> None:
    if head.startswith(MAGIC) and len(head) >= _VERSION_END:
        return
    advice = COPY_AGAIN
    if not head:
        message = "the file is empty"
    elif MAGIC.startswith(head[: len(MAGIC)]):
        message = f"the file is truncated: it has {plural(len(head), 'byte')}"
    elif not any(head):
        message = "the file begins with zeros, as when a download has only reserved its space"
    elif head.startswith(_PREDECESSORS):
        message = "the file is in one of the GGML formats that came before GGUF"
        advice = "convert the model again: llama.cpp no longer reads them"
    elif head.startswith(_SAVED_AS_TEXT):
        message = "the file was saved as text, by an editor or by a shell's redirection"
    elif other_kind := describe_other_kind(head) or _other_format(head):
        message = f"the file is {other_kind}, not GGUF"
    else:
        # The bytes are not shown: a link may point at any file.
        message = 'the file does not begin with "GGUF"'
        advice = "it is corrupt, in another format, or a later piece of a file that was cut up"
    raise Unreadable(message, help=advice, span=(0, min(len(head), len(MAGIC))))


def _other_format(head: bytes) -> str | None:
    if head[4:10] == b'\0\0\0\0{"':
        return "safetensors"
    if head.startswith(b"\x1f\x8b"):
        return "compressed with gzip"
    if head.isascii() and head.decode().translate(dict.fromkeys(b"\t\r\n")).isprintable():
        return "text, such as a server's error message"
    return None


def _read_header(cursor: Cursor, preamble: dict[str, Any]) -> _GgufDocument:
    """The cursor stands after the version. `preamble` is what has been read up to there."""
    tensor_count = cursor.count("tensor", _SMALLEST_TENSOR_BYTES)
    cursor.admit(tensor_count * _ENTRY_COST)
    key_count = cursor.count("key", _SMALLEST_KEY_BYTES)
    cursor.admit(key_count * _ENTRY_COST)
    header = _Header(cursor)
    for number in range(1, key_count + 1):
        header.read_key(f"key {number} of {key_count}")
    for number in range(1, tensor_count + 1):
        header.read_tensor(f"tensor {number} of {tensor_count}")
    data = {**preamble, **header.sections, "header_bytes": cursor.position}
    return _GgufDocument(data, header.spans)


class _Header:
    def __init__(self, cursor: Cursor) -> None:
        self.sections: dict[str, dict[str, Any]] = {"metadata": {}, "tensors": {}}
        self.spans: dict[Path, _EntrySpan] = {}
        self._cursor = cursor
        self._tokens: set[bytes | None] = set()

    def read_key(self, ordinal: str) -> None:
        cursor, start = self._cursor, self._cursor.position
        name = self._read_name(ordinal)
        name_end = cursor.position
        if not name:
            if not any(cursor.take(_SMALLEST_KEY_BYTES - (name_end - start))):
                raise self._zeros(ordinal, start)
            raise cursor.corrupt(f"{ordinal} has an empty name", start)
        # Once a length is wrong, a name is whatever bytes follow, and is no help to show.
        cursor.inside = f"the key {quote(name)}" if name.isprintable() else ordinal
        searches = {TOKENS: self._find_repeats, MERGES: self._find_broken_merges}
        entry = _read_value(cursor, searches.get(name))
        self._add("metadata", {"name": name, **entry}, _EntrySpan(start, name_end, cursor.position))

    def read_tensor(self, ordinal: str) -> None:
        cursor, start = self._cursor, self._cursor.position
        name = self._read_name(ordinal)
        name_end = cursor.position
        cursor.inside = f"the entry of {quote(name)}" if name.isprintable() else ordinal
        rank = cursor.number("I")
        if rank > _HIGHEST_RANK:
            raise cursor.corrupt(f"{cursor.inside} claims {rank} dimensions", name_end)
        shape = list(reversed(cursor.numbers("Q", rank)))
        kind, offset = cursor.number("I"), cursor.number("Q")
        if not (name or rank or kind or offset):
            raise self._zeros(ordinal, start)
        entry = {"name": name, "shape": shape, "type": type_name(kind), "offset": offset}
        self._add("tensors", entry, _EntrySpan(start, name_end, cursor.position))

    def _read_name(self, ordinal: str) -> str:
        cursor, start = self._cursor, self._cursor.position
        cursor.inside = f"the name of {ordinal}"
        raw = cursor.string()
        if raw is None:
            raise cursor.corrupt(f"{cursor.inside} is longer than the format allows", start)
        return as_text(raw)

    def _find_repeats(self, tokens: _Strings) -> dict[str, Any]:
        """How many repeat an earlier one, and the first that does. Empty ones do not count."""
        seen = self._tokens = set()
        repeats: dict[str, Any] | None = None
        for index, raw in enumerate(tokens):
            if not raw or raw not in seen:
                seen.add(raw)
            elif repeats:
                repeats["count"] += 1
            else:
                repeats = {"count": 1, "index": index, "text": as_text(raw[:LONGEST_KEPT])}
        return {"repeats": repeats} if repeats else {}

    def _find_broken_merges(self, merges: _Strings) -> dict[str, Any]:
        """llama.cpp merges texts and looks up only the result, so the parts need not be tokens."""
        tokens = self._tokens
        broken = (
            (index, raw)
            for index, raw in enumerate(merges)
            if tokens and raw and (b" " not in raw or raw.replace(b" ", b"", 1) not in tokens)
        )
        for index, raw in broken:
            count = 1 + sum(1 for _ in broken)
            return {"broken": {"count": count, "index": index, "text": as_text(raw[:LONGEST_KEPT])}}
        return {}

    def _add(self, section: str, entry: dict[str, Any], span: _EntrySpan) -> None:
        """An entry is listed under its name. One that repeats a name is kept too, for the rules."""
        entries, label = self.sections[section], entry["name"]
        while label in entries:
            label += f"@{span.start}"
        entries[label] = entry
        self.spans[section, label] = span

    def _zeros(self, ordinal: str, start: int) -> Unreadable:
        return Unreadable(
            f"the header has only zeros where {ordinal} should be",
            help=f"a download may have stopped early, or a count is too high: {COPY_AGAIN}",
            span=(start, self._cursor.position),
        )


def _read_value(cursor: Cursor, search: _Search | None = None) -> dict[str, Any]:
    """`search` reads all of an array of strings, and returns what to add to its entry."""
    kind = _read_type(cursor)
    if kind == "array":
        return _read_array(cursor, search, depth=1)
    if kind != "string":
        return {"type": kind, "value": cursor.number(_CODES[kind])}
    start = cursor.position + LENGTH_BYTES
    raw = cursor.string()
    if raw is None:
        return {"type": kind, "length": cursor.position - start, "start": start}
    return {"type": kind, "value": as_text(raw)}


def _read_type(cursor: Cursor) -> str:
    start = cursor.position
    number: int = cursor.number("I")
    if number >= len(_VALUE_TYPES):
        raise cursor.corrupt(f"{cursor.inside} has the unknown value type {number}", start)
    return _VALUE_TYPES[number]


def _read_array(cursor: Cursor, search: _Search | None, depth: int) -> dict[str, Any]:
    start = cursor.position
    kind = _read_type(cursor)
    if depth > _DEEPEST:
        raise cursor.corrupt(f"{cursor.inside} nests arrays over {_DEEPEST} deep", start)
    if kind in _CODES:
        return _read_numbers(cursor, kind)
    length = cursor.count("element", LENGTH_BYTES if kind == "string" else _EMPTY_ARRAY_BYTES)
    cursor.admit(length)
    entry: dict[str, Any] = {"type": f"{kind}[]", "length": length, "start": cursor.position}
    if kind == "array":
        for _ in range(length):
            _read_array(cursor, None, depth + 1)
    elif search:
        entry |= search(cursor.strings(length))
    else:
        deque(cursor.strings(length), maxlen=0)
    return entry


def _read_numbers(cursor: Cursor, kind: str) -> dict[str, Any]:
    code = _CODES[kind]
    width = calcsize(f"<{code}")
    length = cursor.count("element", width)
    entry: dict[str, Any] = {"type": f"{kind}[]", "length": length}
    if length <= _LONGEST_KEPT_ARRAY:
        entry["value"] = list(cursor.numbers(code, length))
    else:
        entry["start"] = cursor.position
        cursor.skip(length * width)
    return entry


def _tensor_field(span: _EntrySpan, field: Path) -> tuple[int, int]:
    offset_start = span.end - _U64
    type_start = offset_start - _U32
    match field:
        case ("name",):
            return span.start + LENGTH_BYTES, span.name_end
        case ("shape", int(axis)):  # the file has the axes in the opposite order
            return type_start - (axis + 1) * _U64, type_start - axis * _U64
        case ("shape",):
            return span.name_end, type_start
        case ("type",):
            return type_start, offset_start
        case ("offset",):
            return offset_start, span.end
    return span.start, span.end
