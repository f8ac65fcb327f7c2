"""Finding values in JSON text that is known to be valid."""

import json
import re
from collections.abc import Collection
from itertools import islice
from typing import Any

from qlint.api import Region
from qlint.api.paths import Path

_decode = json.JSONDecoder().raw_decode
_BLANK = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")
_CHARACTER = r"(?is)\\ud[89ab]..\\ud[c-f]..|\\u....|\\?."


class _Wanted:
    """One step in the tree of paths to find."""

    __slots__ = ("children", "span")

    def __init__(self) -> None:
        self.children: dict[str | int, _Wanted] = {}
        self.span: Region | None = None

    def forget_below(self) -> None:
        for child in self.children.values():
            if child.span:
                child.span = None
                child.forget_below()


def find_regions(text: str, paths: Collection[Path]) -> dict[Path, Region]:
    root = _Wanted()
    for path in paths:
        node = root
        for step in path:
            node = node.children.get(step) or node.children.setdefault(step, _Wanted())
    start = _skip(_BLANK, text, 0)
    end = _scan(text, start, root) if root.children else len(text.rstrip(" \t\r\n"))
    spans = {}
    for path in paths:
        node, span = root, Region(start, end)
        for step in path:
            node = node.children[step]
            span = node.span or span
        spans[path] = span
    return spans


def find_in_string(text: str, string: Region, part: tuple[int, int]) -> tuple[int, int]:
    """Where a part of a string's value is written. An escape is longer than what it stands for."""
    characters = re.compile(_CHARACTER).finditer(text, string.start + 1, string.end)
    starts = [each.start() for each in islice(characters, part[1] + 1)]
    return starts[min(part[0], len(starts) - 1)], starts[-1]


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _scan(text: str, start: int, wanted: _Wanted | None) -> int:
    """Record the wanted spans in the value at `start`, and return where it ends."""
    opener = text[start]
    if wanted is None or not wanted.children or opener not in "[{":
        return _decode(text, start)[1]
    position = _skip(_BLANK, text, start + 1)
    step: Any = -1
    while text[position] not in "]}":
        key = None
        if opener == "{":
            step, key_end = _decode(text, position)
            key = (position, key_end)
            position = _skip(_SEPARATOR, text, key_end)
        else:
            step += 1
        child = wanted.children.get(step)
        earlier = child.span if child else None
        if child and earlier:
            child.forget_below()  # of a repeated key, only the last value is in the data
        end = _scan(text, position, child)
        if child:
            child.span = Region(position, end, key, earlier and (earlier.first_key or earlier.key))
        position = _skip(_SEPARATOR, text, end)
    return position + 1
