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

#: What may be decoded of one file. Each table counts for at least `_TABLE_COST` bytes.
MAX_DECODED_BYTES = 1 << 26
_TABLE_COST = 64
#: Offsets may be shared, so that a small file could stand for any amount of data.
_MOST_DECODED_PER_BYTE = 16
_MOST_NUMBERS_INLINE = 4
_PAGE_BYTES, _MOST_PAGES = 1 << 15, 256
_WIDTHS = {code: struct.calcsize(f"<{code}") for code in "bBHiIqQf"}
_I32, _U32, _VTABLE_HEAD = struct.Struct("<i"), struct.Struct("<I"), struct.Struct("<HH")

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


@lru_cache(1024)
def _array_of(count: int, code: str) -> struct.Struct:
    return struct.Struct(f"<{count}{code}")


class Pages:
    """A file through a small cache, since offsets jump back and forth."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        """`read` takes a start and a length."""
        self._read = read
        self.size = size
        self._may_decode = MAX_DECODED_BYTES
        self._may_refer_to = _MOST_DECODED_PER_BYTE * size
        self.page = lru_cache(_MOST_PAGES)(lambda number: read(number * _PAGE_BYTES, _PAGE_BYTES))

    def take(self, start: int, length: int) -> bytes:
        number, offset = divmod(start, _PAGE_BYTES)
        if offset + length <= _PAGE_BYTES:
            return self.page(number)[offset : offset + length]
        if offset + length <= 2 * _PAGE_BYTES:
            return (self.page(number)[offset:] + self.page(number + 1))[:length]
        return self._read(start, length)

    def numbers(self, vector: Any, code: str) -> Sequence[Any]:
        """The values of a `Numbers` field."""
        if isinstance(vector, list):
            return vector
        form = _array_of(vector["count"], code)
        return form.unpack(self.take(vector["start"], form.size))

    def spend(self, cost: int, position: int, is_decoded: bool = True) -> None:
        self._may_refer_to -= cost
        self._may_decode -= cost * is_decoded
        if self._may_refer_to < 0:
            raise Malformed("its offsets lead to the same data over and over", position)
        if self._may_decode < 0 or cost > MAX_DECODED_BYTES:
            raise TooLarge


class _Field(NamedTuple):
    #: From the start of the table.
    distance: int
    name: str
    kind: Any
    #: Takes the position that the field points at, and its kind. None for a scalar.
    decode: Callable[["FlatBuffer", int, Any], Any] | None


class _Vtable(NamedTuple):
    """Those of a layout's fields that a table has, and how to unpack them all at once."""

    fields: list[_Field]
    form: struct.Struct
    #: For each `Variant`, by name, the distance of its tag.
    tags: dict[str, int]


class FlatBuffer:
    """One buffer, in a range of a file. Positions count from the start of the file."""

    def __init__(self, pages: Pages, layout: Layout, start: int, end: int) -> None:
        self._pages = pages
        self._layout = layout
        self.start, self.end = start, end
        self._vtables: dict[tuple[int, int], _Vtable] = {}

    def decode(self) -> dict[str, Any]:
        """Raises `Malformed` or `TooLarge`."""
        return self._table(self._follow(self.start), self._layout)

    def locate(self, path: Path) -> Region:
        """Of a path in the decoded data, or of its deepest ancestor that is written."""
        kind: Any = self._layout
        position = self.start
        for step in path:
            if isinstance(kind, Vector | Numbers) and isinstance(step, int):
                vector, width = self._follow(position), _width(kind[0])
                if step >= self._count(vector, width):
                    break
                kind, position = kind[0], vector + 4 + step * width
            elif isinstance(kind, dict):
                table = self._follow(position)
                vtable = self._vtable_of(table, kind)
                field = next((each for each in vtable.fields if each.name == step), None)
                if field is None or not self._is_chosen(table, vtable, field.name, field.kind):
                    break
                kind, position = field.kind, table + field.distance
                kind = kind.layout if isinstance(kind, Variant) else kind
            else:
                break
        return self._region(position, kind)

    def _region(self, position: int, kind: Any) -> Region:
        if _decoder(kind) is None:
            return Region(position, position + _width(kind))
        target = self._follow(position)
        if isinstance(kind, dict):
            return Region(target, target + self._vtable_of(target, kind).form.size)
        width = 1 if isinstance(kind, str) else _width(kind[0])
        return Region(target, target + 4 + self._count(target, width) * width)

    def _require(self, position: int, length: int) -> None:
        if position < self.start:
            raise Malformed("an offset points before the start", self.start)
        if position + length > self.end:
            raise Malformed("it points past the end", position, position + length)

    def _unpack(self, form: struct.Struct, position: int) -> tuple[Any, ...]:
        """Offsets only lead forward, so the position is not before the start."""
        if position + form.size > self.end:
            self._require(position, form.size)
        offset = position % _PAGE_BYTES
        if offset + form.size > _PAGE_BYTES:
            return form.unpack(self._pages.take(position, form.size))
        return form.unpack_from(self._pages.page(position // _PAGE_BYTES), offset)

    def _follow(self, position: int) -> int:
        offset: int = self._unpack(_U32, position)[0]
        return position + offset

    def _count(self, vector: int, width: int) -> int:
        count: int = self._unpack(_U32, vector)[0]
        if vector + 4 + count * width > self.end:
            self._require(vector + 4, count * width)
        return count

    def _vtable_of(self, table: int, layout: Layout) -> _Vtable:
        position = table - self._unpack(_I32, table)[0]
        key = position, id(layout)
        if key not in self._vtables:
            self._vtables[key] = self._read_vtable(position, layout)
        return self._vtables[key]

    def _read_vtable(self, position: int, layout: Layout) -> _Vtable:
        self._require(position, _VTABLE_HEAD.size)
        length, size = self._unpack(_VTABLE_HEAD, position)
        if length < _VTABLE_HEAD.size or length % 2:
            raise Malformed("a table has no valid list of its fields", position)
        self._require(position, length)
        count = min(length // 2 - 2, max(layout, default=-1) + 1)
        distances = self._unpack(_array_of(count, "H"), position + _VTABLE_HEAD.size)
        slots = {slot: each for slot, each in layout.items() if slot < count and distances[slot]}
        fields = sorted(
            _Field(distances[slot], name, kind, _decoder(kind))
            for slot, (name, kind) in slots.items()
        )
        form, end = "<4x", 4
        for distance, _, kind, decode in fields:
            if distance < end:
                raise Malformed("two fields of a table overlap", position)
            form += f"{distance - end}x{'I' if decode else kind}"
            end = distance + (4 if decode else _width(kind))
        tags = {
            name: distances[slot - 1]
            for slot, (name, kind) in slots.items()
            if isinstance(kind, Variant)
        }
        return _Vtable(fields, struct.Struct(f"{form}{max(size - end, 0)}x"), tags)

    def _is_chosen(self, table: int, vtable: _Vtable, name: str, kind: Any) -> bool:
        if name not in vtable.tags:
            return True
        distance = vtable.tags[name]
        return distance > 0 and self._unpack(_array_of(1, "B"), table + distance) == (kind.tag,)

    def _table(self, table: int, layout: Layout) -> dict[str, Any]:
        vtable = self._vtable_of(table, layout)
        self._pages.spend(max(vtable.form.size, _TABLE_COST), table)
        values = self._unpack(vtable.form, table)
        data = {}
        for (distance, name, kind, decode), value in zip(vtable.fields, values, strict=True):
            if decode is None:
                data[name] = value
            elif not value:
                raise Malformed("an offset is 0", table + distance)
            elif not vtable.tags or self._is_chosen(table, vtable, name, kind):
                data[name] = decode(self, table + distance + value, kind)
        return data

    def _variant(self, table: int, kind: Variant) -> dict[str, Any]:
        return self._table(table, kind.layout)

    def _string(self, position: int, _: str) -> str:
        count = self._count(position, 1)
        self._require(position + 4, count + 1)  # a string ends in a zero
        self._pages.spend(count, position)
        return self._pages.take(position + 4, count).decode(errors="replace")

    def _bytes(self, position: int, _: str) -> dict[str, int]:
        return {"start": position + 4, "count": self._count(position, 1)}

    def _scalars(self, position: int, kind: Vector | Numbers) -> Any:
        width = _WIDTHS[kind[0]]
        count = self._count(position, width)
        is_decoded = count <= _MOST_NUMBERS_INLINE or isinstance(kind, Vector)
        self._pages.spend(count * width, position, is_decoded)
        if is_decoded:
            return list(self._unpack(_array_of(count, kind[0]), position + 4))
        return {"start": position + 4, "count": count}

    def _tables(self, position: int, kind: Vector) -> list[dict[str, Any]]:
        first, count = position + 4, self._count(position, 4)
        if count * _TABLE_COST > MAX_DECODED_BYTES:
            raise TooLarge
        offsets = self._unpack(_array_of(count, "I"), first)
        return [self._table(first + 4 * n + offset, kind.kind) for n, offset in enumerate(offsets)]


def _decoder(kind: Any) -> Callable[[FlatBuffer, int, Any], Any] | None:
    if isinstance(kind, str):
        return {STRING: FlatBuffer._string, BYTES: FlatBuffer._bytes}.get(kind)
    if isinstance(kind, Vector | Numbers):
        return FlatBuffer._scalars if isinstance(kind[0], str) else FlatBuffer._tables
    return FlatBuffer._variant if isinstance(kind, Variant) else FlatBuffer._table


def _width(kind: Any) -> int:
    """Of a scalar, or of the offset of a table."""
    return _WIDTHS[kind] if isinstance(kind, str) else 4
