"""The typed values of a header's keys."""

from collections import deque
from struct import calcsize
from typing import Any

from qlint.rules.dialects.gguf.reader.cursor import LENGTH_BYTES, LONGEST_KEPT, Cursor, as_text

#: By id.
_TYPES = (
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


def read_value(cursor: Cursor, *, find_repeats: bool) -> dict[str, Any]:
    """With `find_repeats`, an array of strings is searched for those that occur twice."""
    kind = _read_type(cursor)
    if kind == "array":
        return _read_array(cursor, find_repeats, depth=1)
    if kind != "string":
        return {"type": kind, "value": cursor.number(_CODES[kind])}
    start = cursor.position + LENGTH_BYTES
    raw = cursor.string()
    if raw is None:
        return {"type": kind, "length": cursor.position - start}
    return {"type": kind, "value": as_text(raw)}


def _read_type(cursor: Cursor) -> str:
    start = cursor.position
    number: int = cursor.number("I")
    if number >= len(_TYPES):
        raise cursor.corrupt(f"{cursor.inside} has the unknown value type {number}", start)
    return _TYPES[number]


def _read_array(cursor: Cursor, find_repeats: bool, depth: int) -> dict[str, Any]:
    start = cursor.position
    kind = _read_type(cursor)
    if depth > _DEEPEST:
        raise cursor.corrupt(f"{cursor.inside} nests arrays over {_DEEPEST} deep", start)
    if kind in _CODES:
        return _read_numbers(cursor, kind)
    length = cursor.count("element", LENGTH_BYTES if kind == "string" else _EMPTY_ARRAY_BYTES)
    cursor.admit(length)
    entry: dict[str, Any] = {"type": f"{kind}[]", "length": length}
    if kind == "array":
        for _ in range(length):
            _read_array(cursor, False, depth + 1)
    elif not find_repeats:
        deque(cursor.strings(length), maxlen=0)
    elif repeats := _find_repeats(cursor, length):
        entry["repeats"] = repeats
    return entry


def _read_numbers(cursor: Cursor, kind: str) -> dict[str, Any]:
    code = _CODES[kind]
    width = calcsize(f"<{code}")
    length = cursor.count("element", width)
    entry: dict[str, Any] = {"type": f"{kind}[]", "length": length}
    if length <= _LONGEST_KEPT_ARRAY:
        entry["value"] = list(cursor.numbers(code, length))
    else:
        cursor.skip(length * width)
    return entry


def _find_repeats(cursor: Cursor, length: int) -> dict[str, Any] | None:
    """How many strings repeat an earlier one, and the first that does. Empty ones do not count."""
    seen = set()
    repeats: dict[str, Any] | None = None
    for index, raw in enumerate(cursor.strings(length)):
        if not raw or raw not in seen:
            seen.add(raw)
        elif repeats:
            repeats["count"] += 1
        else:
            repeats = {"count": 1, "index": index, "text": as_text(raw[:LONGEST_KEPT])}
    return repeats
