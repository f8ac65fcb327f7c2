"""Decoding Core ML's messages into the plain values that `coreml.schema.json` describes."""

from typing import Any

from qlint.rules.dialects.coreml.specification import TABLE, TYPE_BY_NUMBER
from qlint.rules.readers.protobuf import WireField
from qlint.rules.readers.protobuf_messages import Decoder, Entry, Field, by_tag

#: Room for an axis or a shape. A longer constant is data.
_LONGEST_INTEGERS = 128
_CHUNK = 1 << 20
_CONTINUED = bytes(range(0x80, 0x100))
_NAME_KEY = b"\x0a\x04name"
_INTEGER_TYPES, _INTEGER_BYTES = ("int32", "uint32"), 4


class CoreMlDecoder(Decoder):
    def element_type(self, entry: Entry, field: Field, found: WireField) -> None:
        entry[field.name] = TYPE_BY_NUMBER.get(found.varint, str(found.varint))

    def constant(self, entry: Entry, field: Field, found: WireField) -> None:
        """Protobuf leaves a size of 0 unwritten."""
        entry[field.name] = 0
        self.inline(entry, field, found)

    def operand(self, entry: Entry, field: Field, found: WireField) -> None:
        """Each operation has its own name as an attribute, which is a third of a program."""
        if self._wire.take(found.content_start, found.content_start + len(_NAME_KEY)) != _NAME_KEY:
            self.by_name(entry, field, found)

    def few_integers(self, entry: Entry, field: Field, found: WireField) -> None:
        is_short = found.end - found.content_start <= _LONGEST_INTEGERS
        if is_short and entry.get("dtype") in _INTEGER_TYPES:
            self.inline(entry, field, found)

    def fixed_integers(self, entry: Entry, field: Field, found: WireField) -> None:
        raw = self._wire.take(found.content_start, found.end)
        is_signed = entry["dtype"] == "int32"
        entry[field.name] = [
            int.from_bytes(raw[start : start + _INTEGER_BYTES], "little", signed=is_signed)
            for start in range(0, len(raw), _INTEGER_BYTES)
        ]

    def count_packed(self, entry: Entry, field: Field, found: WireField) -> None:
        """Each varint has one byte that ends it."""
        for start in range(found.content_start, found.end, _CHUNK):
            chunk = self._wire.take(start, min(start + _CHUNK, found.end))
            ends = len(chunk.translate(None, _CONTINUED))
            entry[field.name] = entry.get(field.name, 0) + ends


def _operation(entry: Entry) -> tuple[str, Any]:
    return next(iter(entry.get("outputs", ())), entry.get("type", "")), entry


CoreMlDecoder.keyed = {"Operation": _operation}
CoreMlDecoder.tables = {
    name: by_tag(fields, CoreMlDecoder) for name, fields in TABLE["messages"].items()
}
