"""Writing GGUF files byte by byte, faulty ones included, which the real writer refuses to."""

import struct
from math import prod
from typing import NamedTuple

from qlint.rules.dialects.gguf.ggml_types import TYPES
from tests.support import DELETE

_VALUE_TYPES = ["u8", "i8", "u16", "i16", "u32", "i32", "f32", "bool", "string", "array"]
_VALUE_TYPES += ["u64", "i64", "f64"]
_CODES = dict(zip(_VALUE_TYPES, "BbHhIif?--Qqd", strict=True))
_USUAL_TYPES = {bool: "bool", int: "u32", float: "f32", str: "string", bytes: "string"}


class Typed(NamedTuple):
    """A value with another type than the usual one. For a list, that of its elements."""

    type: str
    value: object


class Weight(NamedTuple):
    #: Outermost first.
    shape: tuple
    #: A name, or a bare id.
    type: str | int = "F32"
    #: By default, small finite values that fill the shape.
    data: bytes | None = None
    #: Written in place of the true offset.
    offset: int | None = None

    def content(self):
        if self.data is not None:
            return self.data
        # Read as any float of ggml's, in either byte order, these bytes are small and finite.
        return b"\x2c" * TYPES[self.type].dtype.nbytes(prod(self.shape))


def _string(text, order):
    raw = text.encode() if isinstance(text, str) else text
    return struct.pack(f"{order}Q", len(raw)) + raw


def _tag(kind, order):
    return struct.pack(f"{order}I", _VALUE_TYPES.index(kind))


def _encoded(value, order, kind=None):
    """The name of a value's type, and its bytes."""
    if isinstance(value, Typed):
        return _encoded(value.value, order, value.type)
    if isinstance(value, list):
        if kind is None and all(type(each) is int for each in value):
            kind = "i32"
        elements = [_encoded(each, order, kind) for each in value]
        head = _tag(elements[0][0] if elements else kind, order)
        head += struct.pack(f"{order}Q", len(value))
        return "array", head + b"".join(raw for _, raw in elements)
    kind = kind or _USUAL_TYPES[type(value)]
    if kind == "string":
        return kind, _string(value, order)
    return kind, struct.pack(order + _CODES[kind], value)


def _pairs(entries):
    """A list of pairs can repeat a name."""
    pairs = entries.items() if isinstance(entries, dict) else entries
    return [(name, value) for name, value in pairs if value is not DELETE]


def gguf_file(keys=(), tensors=(), *, order="<", version=3, alignment=None):
    """The data is laid out by `alignment`, which by default is the one that the keys state."""
    keys, tensors = _pairs(keys), _pairs(tensors)
    alignment = alignment or dict(keys).get("general.alignment", 32)
    header = [b"GGUF", struct.pack(f"{order}IQQ", version, len(tensors), len(keys))]
    for name, value in keys:
        kind, raw = _encoded(value, order)
        header += [_string(name, order), _tag(kind, order), raw]
    data = bytearray()
    for name, weight in tensors:
        kind = TYPES[weight.type].id if isinstance(weight.type, str) else weight.type
        offset = len(data) if weight.offset is None else weight.offset
        rank, axes = len(weight.shape), reversed(weight.shape)
        header += [
            _string(name, order),
            struct.pack(f"{order}I{rank}QIQ", rank, *axes, kind, offset),
        ]
        data += weight.content()
        data += bytes(-len(data) % alignment)
    head = b"".join(header)
    return head + bytes(-len(head) % alignment) + data if tensors else head


def split_keys(number, count, tensors):
    """`number` counts from 1, as in the file's name."""
    return {
        "split.no": Typed("u16", number - 1),
        "split.count": Typed("u16", count),
        "split.tensors.count": Typed("i32", tensors),
    }
