"""From the bytes of a header to the data that `gguf.schema.json` describes."""

from typing import Any

from qlint.api import Path, Unreadable, quote
from qlint.rules.dialects.gguf.ggml_types import type_name
from qlint.rules.dialects.gguf.keys import TOKENS
from qlint.rules.dialects.gguf.reader.cursor import Cursor, as_text
from qlint.rules.dialects.gguf.reader.document import Extent, GgufDocument
from qlint.rules.dialects.gguf.reader.values import read_value
from qlint.rules.readers.file_kinds import COPY_AGAIN

_SMALLEST_KEY_BYTES = 13
_SMALLEST_TENSOR_BYTES = 24
# A key or a tensor costs this many times the memory of a token.
_ENTRY_COST = 16
_HIGHEST_RANK = 64


def read_header(cursor: Cursor, preamble: dict[str, Any]) -> GgufDocument:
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
    return GgufDocument(data, header.extents)


class _Header:
    def __init__(self, cursor: Cursor) -> None:
        self.sections: dict[str, dict[str, Any]] = {"metadata": {}, "tensors": {}}
        self.extents: dict[Path, Extent] = {}
        self._cursor = cursor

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
        entry = read_value(cursor, find_repeats=name == TOKENS)
        self._add("metadata", {"name": name, **entry}, Extent(start, name_end, cursor.position))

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
        self._add("tensors", entry, Extent(start, name_end, cursor.position))

    def _read_name(self, ordinal: str) -> str:
        cursor, start = self._cursor, self._cursor.position
        cursor.inside = f"the name of {ordinal}"
        raw = cursor.string()
        if raw is None:
            raise cursor.corrupt(f"{cursor.inside} is longer than the format allows", start)
        return as_text(raw)

    def _add(self, section: str, entry: dict[str, Any], extent: Extent) -> None:
        """An entry is listed under its name. One that repeats a name is kept too, for the rules."""
        entries, label = self.sections[section], entry["name"]
        while label in entries:
            label += f"@{extent.start}"
        entries[label] = entry
        self.extents[section, label] = extent

    def _zeros(self, ordinal: str, start: int) -> Unreadable:
        return Unreadable(
            f"the header has only zeros where {ordinal} should be",
            help=f"a download may have stopped early, or a count is too high: {COPY_AGAIN}",
            span=(start, self._cursor.position),
        )
