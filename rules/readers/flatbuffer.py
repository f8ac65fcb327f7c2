"""FlatBuffers as plain data, by a layout that names the slots of interest.

A kind is a `struct` code for a scalar, `STRING`, `BYTES`, a `Layout` for a table, or one of the
classes below.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from qlint.api import Path, Region

STRING = "string"
#: A vector of bytes is not read, and becomes its place: {"start": 96, "count": 4}.
BYTES = "bytes"

#: What may be decoded of one file. Each table counts for `_TABLE_COST` bytes.
MAX_DECODED_BYTES = 1 << 26
_TABLE_COST = 64
#: Offsets may be shared, so that a small file could stand for any amount of data.
_MOST_DECODED_PER_BYTE = 16
_MOST_NUMBERS_INLINE = 4
_PAGE_BITS, _MOST_PAGES = 15, 256
_SCALARS = {code: struct.Struct("<" + code) for code in "bBHiIqQf"}
_I32, _U32 = _SCALARS["i"], _SCALARS["I"]
_VTABLE_HEAD = struct.Struct("<HH")

#: The name and the kind of each slot. A slot that is not written is left out of the data.
Layout = Mapping[int, tuple[str, Any]]


class Vector(NamedTuple):
    #: A scalar or a table.
    kind: Any


class Numbers(NamedTuple):
    """A vector that may grow with the weights. Unless it is short, it becomes its place."""

    code: str


class Variant(NamedTuple):
    """The table of a union, whose tag is in the slot before it. Other tags leave no value."""

    tag: int
    layout: Layout


class Malformed(Exception):
    def __init__(self, reason: str, position: int, claimed_end: int | None = None) -> None:
        super().__init__(reason)
        self.position = position
        #: Where the data would end, if its fault is that it does not fit.
        self.claimed_end = claimed_end


class TooLarge(Exception):
    """Past `MAX_DECODED_BYTES`."""


class Pages:
    """A file through a small cache, since offsets jump back and forth."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        """`read` takes a start and a length."""
        self._read = read
        self.size = size
        self._decoded = self._referred = 0

        @lru_cache(_MOST_PAGES)
        def page(number: int) -> bytes:
            """With a little of the next, so that no scalar is split."""
            return read(number << _PAGE_BITS, (1 << _PAGE_BITS) + 8)

        self.page = page

    def take(self, start: int, length: int) -> bytes:
        number, offset = divmod(start, 1 << _PAGE_BITS)
        if offset + length <= 1 << _PAGE_BITS:
            return self.page(number)[offset : offset + length]
        if offset + length <= 2 << _PAGE_BITS:
            joined = self.page(number)[offset : 1 << _PAGE_BITS] + self.page(number + 1)
            return joined[:length]
        return self._read(start, length)

    def numbers(self, vector: Any, code: str) -> Sequence[Any]:
        """The values of a `Numbers` field."""
        if isinstance(vector, list):
            return vector
        form = f"<{vector['count']}{code}"
        return struct.unpack(form, self.take(vector["start"], struct.calcsize(form)))

    def spend(self, cost: int, position: int, *, is_decoded: bool = True) -> None:
        self._referred += cost
        self._decoded += cost * is_decoded
        if self._referred > _MOST_DECODED_PER_BYTE * self.size:
            raise Malformed("its offsets lead to the same data over and over", position)
        if self._decoded > MAX_DECODED_BYTES or cost > MAX_DECODED_BYTES:
            raise TooLarge


class _Field(NamedTuple):
    name: str
    kind: Any
    #: From the start of the table.
    distance: int
    tag_distance: int


class FlatBuffer:
    """One buffer, in a range of a file. Positions count from the start of the file."""

    def __init__(self, pages: Pages, layout: Layout, start: int, end: int) -> None:
        self._pages = pages
        self._layout = layout
        self.start, self.end = start, end
        self._vtables: dict[tuple[int, int], tuple[int, list[_Field]]] = {}

    def decode(self) -> dict[str, Any]:
        """Raises `Malformed` or `TooLarge`."""
        self._pages.spend(_TABLE_COST, self.start)
        return self._table(self._follow(self.start), self._layout)

    def locate(self, path: Path) -> Region:
        """Of a path in the decoded data, or of its deepest ancestor that is written."""
        kind: Any = self._layout
        position = self.start
        for step in path:
            if isinstance(kind, Vector | Numbers) and isinstance(step, int):
                first, count = self._vector(position, _width(kind[0]))
                if step >= count:
                    break
                kind, position = kind[0], first + step * _width(kind[0])
            elif isinstance(kind, dict):
                table = self._follow(position)
                fields = [each for each in self._fields(table, kind)[1] if each.name == step]
                if not fields:
                    break
                kind, position = fields[0].kind, table + fields[0].distance
                kind = kind.layout if isinstance(kind, Variant) else kind
            else:
                break
        return self._region(position, kind)

    def _region(self, position: int, kind: Any) -> Region:
        if isinstance(kind, dict):
            table = self._follow(position)
            return Region(table, table + self._fields(table, kind)[0])
        if kind in (STRING, BYTES) or isinstance(kind, Vector | Numbers):
            width = 1 if isinstance(kind, str) else _width(kind[0])
            first, count = self._vector(position, width)
            return Region(first - 4, first + count * width)
        return Region(position, position + _width(kind))

    def _require(self, position: int, length: int) -> None:
        if position < self.start:
            raise Malformed("an offset points before the start", self.start)
        if position + length > self.end:
            raise Malformed("it points past the end", position, position + length)

    def _scalar(self, position: int, form: struct.Struct) -> Any:
        if position < self.start or position + form.size > self.end:
            self._require(position, form.size)
        page = self._pages.page(position >> _PAGE_BITS)
        return form.unpack_from(page, position & (1 << _PAGE_BITS) - 1)[0]

    def _follow(self, position: int) -> int:
        offset: int = self._scalar(position, _U32)
        if not offset:
            raise Malformed("an offset is 0", position)
        return position + offset

    def _vector(self, position: int, width: int) -> tuple[int, int]:
        """Where its first element is, and how many it has."""
        first = self._follow(position) + 4
        count = self._scalar(first - 4, _U32)
        self._require(first, count * width)
        return first, count

    def _fields(self, table: int, layout: Layout) -> tuple[int, list[_Field]]:
        """The size of a table, and those of the layout's fields that it has."""
        vtable = table - self._scalar(table, _I32)
        key = vtable, id(layout)
        if key not in self._vtables:
            self._require(vtable, _VTABLE_HEAD.size)
            length, size = _VTABLE_HEAD.unpack(self._pages.take(vtable, _VTABLE_HEAD.size))
            if length < _VTABLE_HEAD.size or length % 2:
                raise Malformed("a table has no valid list of its fields", table)
            self._require(vtable, length)
            count = min(length // 2 - 2, max(layout, default=-1) + 1)
            slots = struct.unpack(f"<{count}H", self._pages.take(vtable + 4, 2 * count))
            fields = [
                _Field(name, kind, slots[slot], slots[slot - 1])
                for slot, (name, kind) in layout.items()
                if slot < count and slots[slot]
            ]
            self._vtables[key] = size, fields
        size, fields = self._vtables[key]
        self._require(table, size)
        return size, [f for f in fields if type(f.kind) is not Variant or self._is_chosen(table, f)]

    def _is_chosen(self, table: int, field: _Field) -> bool:
        tag = self._scalar(table + field.tag_distance, _SCALARS["B"]) if field.tag_distance else 0
        return bool(tag == field.kind.tag)

    def _table(self, table: int, layout: Layout) -> dict[str, Any]:
        fields = self._fields(table, layout)[1]
        return {name: self._value(table + distance, kind) for name, kind, distance, _ in fields}

    def _value(self, position: int, kind: Any) -> Any:
        if isinstance(kind, str):
            if kind in _SCALARS:
                return self._scalar(position, _SCALARS[kind])
            first, count = self._vector(position, 1)
            if kind == BYTES:
                return {"start": first, "count": count}
            self._require(first, count + 1)  # a string ends in a zero
            self._pages.spend(count, position)
            return self._pages.take(first, count).decode(errors="replace")
        if isinstance(kind, (Vector, Numbers)):
            return self._elements(position, kind)
        self._pages.spend(_TABLE_COST, position)
        layout = kind.layout if isinstance(kind, Variant) else kind
        return self._table(self._follow(position), layout)

    def _elements(self, position: int, vector: Vector | Numbers) -> Any:
        kind = vector[0]
        width = _width(kind)
        first, count = self._vector(position, width)
        if isinstance(kind, dict):
            self._pages.spend(count * _TABLE_COST, position)
            return [self._table(self._follow(first + 4 * n), kind) for n in range(count)]
        is_deferred = isinstance(vector, Numbers) and count > _MOST_NUMBERS_INLINE
        self._pages.spend(count * width, position, is_decoded=not is_deferred)
        place = {"start": first, "count": count}
        return place if is_deferred else list(self._pages.numbers(place, kind))


def _width(kind: Any) -> int:
    """Of an element in a vector, where a table is an offset."""
    return _SCALARS[kind].size if isinstance(kind, str) else 4
