"""Decoding ONNX's messages into the plain values that `onnx.schema.json` describes."""

import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from qlint.api import Unreadable
from qlint.rules.dialects.onnx.specification import TABLE, domain_name, type_name
from qlint.rules.readers.file_kinds import COPY_AGAIN
from qlint.rules.readers.protobuf import (
    EIGHT_BYTES,
    FOUR_BYTES,
    SIZED,
    VARINT,
    Malformed,
    Wire,
    WireField,
    read_varint,
)

Entry = dict[str, Any]
Span = tuple[int, int]

_DEEPEST = 100  # protobuf's own limit
_LONGEST_TEXT = 1 << 20
_LONGEST_DIMS = 1 << 12
#: A real model spends more bytes than this on a repeated message, and on a name or a size.
_MESSAGE_BYTES, _ITEM_BYTES = 12, 4
_LARGEST_SHORTFALL = 1 << 18


class Field(NamedTuple):
    name: str
    #: A method of `Decoder`, which stores the field in its message's entry.
    store: Callable[["Decoder", Entry, "Field", WireField], None]
    #: For a field that is a message, the name of its table.
    message: str


class Decoder:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._depth = 0
        self._uses: dict[tuple[int, str], int] = {}
        #: Where the entries so far would end, had none been shorter than a real one.
        self._due = 0

    def decode(self, message: str, entry: Entry, start: int, end: int) -> Entry:
        """Add the fields in a range to an entry."""
        self._depth += 1
        if self._depth > _DEEPEST:
            raise Malformed(f"messages are nested more than {_DEEPEST} deep", start)
        table, note = _TABLES[message], self.note
        for found in self._wire.fields(start, end):
            if field := table.get(found.tag):
                field.store(self, entry, field, found)
                note(entry, field.name, found)
            elif found.content_start == found.end:
                self._admit(_ITEM_BYTES, found)
        self._depth -= 1
        return entry

    def note(self, container: object, step: str | int, found: WireField) -> None:
        """Called with the place of each value, for a subclass that keeps them."""

    def integer(self, entry: Entry, field: Field, found: WireField) -> None:
        entry[field.name] = found.varint

    def real(self, entry: Entry, field: Field, found: WireField) -> None:
        (entry[field.name],) = struct.unpack("<f", self._wire.take(found.content_start, found.end))

    def element_type(self, entry: Entry, field: Field, found: WireField) -> None:
        if found.varint:
            entry[field.name] = type_name(found.varint) or str(found.varint)

    def text(self, entry: Entry, field: Field, found: WireField) -> None:
        entry[field.name] = self._text(found)

    def texts(self, entry: Entry, field: Field, found: WireField) -> None:
        self._append(entry, field, self._text(found), found)

    def integers(self, entry: Entry, field: Field, found: WireField) -> None:
        tag, value, start, content, end = found
        if tag & 7 == VARINT:
            self._append(entry, field, value, found)
            return
        if end - content > _LONGEST_DIMS:
            raise Malformed(f"a shape takes more than {_LONGEST_DIMS} bytes", start)
        packed, index = self._wire.take(content, end), 0
        while index < len(packed):
            try:
                value, index = read_varint(packed, index)
            except IndexError:
                raise Malformed("a number in a shape does not end", start) from None
            self._append(entry, field, value, found)

    def count(self, entry: Entry, field: Field, found: WireField) -> None:
        entry[field.name] = entry.get(field.name, 0) + 1

    def presence(self, entry: Entry, field: Field, found: WireField) -> None:
        entry[field.name] = True

    def extent(self, entry: Entry, field: Field, found: WireField) -> None:
        """Where some bytes are. They are not read."""
        entry[field.name] = {
            "offset": found.content_start,
            "length": found.end - found.content_start,
        }

    def runs(self, entry: Entry, field: Field, found: WireField) -> None:
        """Where repeated numbers are. Those written one at a time make one run, tags included."""
        tag, _, start, content, end = found
        runs = entry.setdefault(field.name, [])
        if tag & 7 == SIZED:
            self._admit(_MESSAGE_BYTES, found)
            runs.append({"offset": content, "length": end - content, "packed": True})
            return
        start = content - 1  # the last byte of a tag stands for it, however long it is written
        last = runs[-1] if runs else None
        if last and not last["packed"] and last["offset"] + last["length"] == start:
            last["length"] = end - last["offset"]
        else:
            self._admit(_MESSAGE_BYTES, found)
            runs.append({"offset": start, "length": end - start, "packed": False})

    def child(self, entry: Entry, field: Field, found: WireField) -> None:
        """As in protobuf, a message that is written twice is merged."""
        self._admit(_ITEM_BYTES, found)
        self._nested(entry.setdefault(field.name, {}), field, found)

    def children(self, entry: Entry, field: Field, found: WireField) -> None:
        self._admit(_MESSAGE_BYTES, found)
        self._append(entry, field, self._nested({}, field, found), found)

    def inline(self, entry: Entry, field: Field, found: WireField) -> None:
        """A message whose fields count as those of its parent."""
        self._nested(entry, field, found)

    def tensor_type(self, entry: Entry, field: Field, found: WireField) -> None:
        entry["is_tensor"] = True
        self.inline(entry, field, found)

    def shape(self, entry: Entry, field: Field, found: WireField) -> None:
        entry.setdefault(field.name, [])  # an empty shape is a scalar's, and none is unknown
        self.inline(entry, field, found)

    def dimension(self, entry: Entry, field: Field, found: WireField) -> None:
        dimension = self._nested({}, field, found)
        self._append(entry, field, dimension.get("size"), found)

    def by_name(self, entry: Entry, field: Field, found: WireField) -> None:
        """A name that is taken gets a number: "w", "w#2"."""
        self._admit(_MESSAGE_BYTES, found)
        child = self._nested({}, field, found)
        keyed = _KEYED.get(field.message)
        name, value = keyed(child) if keyed else (child.get("name", ""), child)
        members = entry.setdefault(field.name, {})
        key = name
        while key in members:
            uses = self._uses[id(members), name] = self._uses.get((id(members), name), 1) + 1
            key = f"{name}#{uses}"
        members[key] = value
        self.note(members, key, found)

    def _nested(self, entry: Entry, field: Field, found: WireField) -> Entry:
        return self.decode(field.message, entry, found.content_start, found.end)

    def _append(self, entry: Entry, field: Field, value: object, found: WireField) -> None:
        self._admit(_ITEM_BYTES, found)
        values = entry.setdefault(field.name, [])
        self.note(values, len(values), found)
        values.append(value)

    def _admit(self, least_bytes: int, found: WireField) -> None:
        """Bound the work: an empty entry takes two bytes of the file, and hundreds of memory."""
        self._due = max(self._due, found.start) + least_bytes
        if self._due - found.start > _LARGEST_SHORTFALL:
            raise Unreadable(
                "the file holds many thousands of entries that are empty, or nearly so",
                rule="input-too-large",
                help=f"it is probably corrupt: {COPY_AGAIN}",
                span=(found.start, found.end),
            )

    def _text(self, found: WireField) -> str:
        if found.end - found.content_start > _LONGEST_TEXT:
            raise Malformed(f"a name is longer than {_LONGEST_TEXT} bytes", found.start)
        return self._wire.take(found.content_start, found.end).decode(errors="backslashreplace")


class LocatingDecoder(Decoder):
    """Also keeps where each value is written, which only a finding needs."""

    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        # Each container is kept beside its spans, so that its id cannot be reused.
        self._spans: dict[int, tuple[object, dict[str | int, Span]]] = {}

    def note(self, container: object, step: str | int, found: WireField) -> None:
        _, spans = self._spans.setdefault(id(container), (container, {}))
        start = spans[step][0] if step in spans else found.start
        spans[step] = start, found.end

    def span(self, container: object, step: str | int) -> Span | None:
        noted = self._spans.get(id(container))
        return noted[1].get(step) if noted else None


_WIRE_TYPES: dict[object, tuple[int, ...]] = {
    Decoder.integer: (VARINT,),
    Decoder.element_type: (VARINT,),
    Decoder.real: (FOUR_BYTES,),
    Decoder.integers: (VARINT, SIZED),
    Decoder.presence: (VARINT, SIZED),
}
_ONE_AT_A_TIME = {"floats": FOUR_BYTES, "float_data": FOUR_BYTES, "double_data": EIGHT_BYTES}


def _by_tag(fields: dict[str, dict[str, str]]) -> dict[int, Field]:
    table = {}
    for number, written in fields.items():
        field = Field(
            written["name"], getattr(Decoder, written["store"]), written.get("message", "")
        )
        wire_types = _WIRE_TYPES.get(field.store, (SIZED,))
        if field.store is Decoder.runs:
            wire_types = SIZED, _ONE_AT_A_TIME.get(field.name, VARINT)
        table.update({int(number) << 3 | wire_type: field for wire_type in wire_types})
    return table


def _opset(entry: Entry) -> tuple[str, Any]:
    return domain_name(entry.get("domain", "")), entry.get("version", 0)


def _node(entry: Entry) -> tuple[str, Any]:
    """A node need not have a name. What it makes identifies it as well."""
    return entry.get("name") or entry.get("output", [""])[0] or entry.get("op_type", ""), entry


def _sparse(entry: Entry) -> tuple[str, Any]:
    return entry.get("values", {}).get("name", ""), entry


def _external(entry: Entry) -> tuple[str, Any]:
    key, value = entry.get("key", ""), entry.get("value", "")
    is_number = key in ("offset", "length") and re.fullmatch(r"-?[0-9]{1,30}", value)
    return key, int(value) if is_number else value


#: For a repeated message that does not go by its name, the key and the value that are kept.
_KEYED = {
    "OperatorSetId": _opset,
    "Node": _node,
    "SparseTensor": _sparse,
    "StringStringEntry": _external,
}

#: By message name, and then by tag. As in protobuf, a field of another wire type is unknown.
_TABLES = {message: _by_tag(fields) for message, fields in TABLE["messages"].items()}
