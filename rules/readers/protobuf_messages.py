"""Decoding protobuf messages into plain values, by a table of their fields."""

import struct
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, NamedTuple

from qlint.api import Document, Path, Region, Unreadable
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
    """A format's subclass sets `tables`, and may add ways to store a field."""

    #: By message name, and then by tag. As in protobuf, a field of another wire type is unknown.
    tables: ClassVar[dict[str, dict[int, Field]]]
    #: For a repeated message that does not go by its name, the key and the value that are kept.
    keyed: ClassVar[Mapping[str, Callable[[Entry], tuple[str, Any]]]] = {}

    def __init__(self, wire: Wire, *, keeps_places: bool = False) -> None:
        """Only a finding needs to know where each value is written."""
        self._wire = wire
        self._keeps_places = keeps_places
        # Each container is kept beside its spans, so that its id cannot be reused.
        self._spans: dict[int, tuple[object, dict[str | int, Span]]] = {}
        self._depth = 0
        self._uses: dict[tuple[int, str], int] = {}
        #: Where the entries so far would end, had none been shorter than a real one.
        self._due = 0

    def decode(self, message: str, entry: Entry, start: int, end: int) -> Entry:
        """Add the fields in a range to an entry."""
        self._depth += 1
        if self._depth > _DEEPEST:
            raise Malformed(f"messages are nested more than {_DEEPEST} deep", start)
        table = self.tables[message]
        for found in self._wire.fields(start, end):
            if field := table.get(found.tag):
                field.store(self, entry, field, found)
                self.note(entry, field.name, found)
            elif found.content_start == found.end:
                self._admit(_ITEM_BYTES, found)
        self._depth -= 1
        return entry

    def note(self, container: object, step: str | int, found: WireField) -> None:
        if self._keeps_places:
            _, spans = self._spans.setdefault(id(container), (container, {}))
            start = spans[step][0] if step in spans else found.start
            spans[step] = start, found.end

    def span(self, container: object, step: str | int) -> Span | None:
        noted = self._spans.get(id(container))
        return noted[1].get(step) if noted else None

    def integer(self, entry: Entry, field: Field, found: WireField) -> None:
        entry[field.name] = found.varint

    def real(self, entry: Entry, field: Field, found: WireField) -> None:
        (entry[field.name],) = struct.unpack("<f", self._wire.take(found.content_start, found.end))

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
        child: Entry = {}
        self._append(entry, field, child, found)  # first, since entries are admitted in order
        self._nested(child, field, found)

    def inline(self, entry: Entry, field: Field, found: WireField) -> None:
        """A message whose fields count as those of its parent."""
        self._nested(entry, field, found)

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
        keyed = self.keyed.get(field.message)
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


_WIRE_TYPES = {
    "integer": (VARINT,),
    "element_type": (VARINT,),
    "real": (FOUR_BYTES,),
    "integers": (VARINT, SIZED),
    "presence": (VARINT, SIZED),
}
_ONE_AT_A_TIME = {"floats": FOUR_BYTES, "float_data": FOUR_BYTES, "double_data": EIGHT_BYTES}


def by_tag(fields: dict[str, dict[str, str]], decoder: type[Decoder]) -> dict[int, Field]:
    """From one message of a format's table, whose `store` names a method of `decoder`."""
    table = {}
    for number, written in fields.items():
        store = written["store"]
        field = Field(written["name"], getattr(decoder, store), written.get("message", ""))
        wire_types = _WIRE_TYPES.get(store, (SIZED,))
        if store == "runs":
            wire_types = SIZED, _ONE_AT_A_TIME.get(field.name, VARINT)
        table.update({int(number) << 3 | wire_type: field for wire_type in wire_types})
    return table


class ModelDocument(Document):
    """A file that is one `Model` message. It is decoded again to find places."""

    def __init__(self, data: Entry, decoder: type[Decoder], open_wire: Callable[[], Wire]) -> None:
        super().__init__(data)
        self._decoder = decoder
        self._open_wire = open_wire

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        wire = self._open_wire()
        decoder = self._decoder(wire, keeps_places=True)
        data = decoder.decode("Model", {}, 0, wire.size)
        return {path: _region(decoder, data, path, wire.size) for path in paths}


def _region(decoder: Decoder, value: Any, path: Path, size: int) -> Region:
    region = Region(0, size)
    for step in path:
        span = decoder.span(value, step)
        if span is None:
            break
        region = Region(*span)
        # A field can be written and yet leave no value, as an undefined type does.
        value = value.get(step) if isinstance(value, dict) else value[step]
    return region
