"""Offsets to lines and columns. LF, CRLF and a lone CR each end a line."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from qlint.results import Excerpt

LINE_BREAK = re.compile(r"\r\n?|\n")
_CONTEXT = 50
_LONGEST_UNDERLINE = 140


class Position(NamedTuple):
    line: int
    column: int


class Extent(NamedTuple):
    """The part of a file's text that one of its documents takes, and where that part starts."""

    start: int
    end: int
    position: Position = Position(1, 1)


def positions(
    text: str, offsets: Iterable[int], within: Extent | None = None
) -> dict[int, Position]:
    """The position of each offset, in one pass. `within` saves counting from the file's start."""
    ordered = sorted(set(offsets))
    line, line_start, done = 1, 0, 0
    if within and ordered and ordered[0] >= within.start:
        line, done = within.position.line, within.start
        line_start = done - within.position.column + 1
    found = {}
    for offset in ordered:
        last_break = max(text.rfind("\n", done, offset), text.rfind("\r", done, offset))
        if last_break >= 0:
            line += text.count("\n", done, offset) + text.count("\r", done, offset)
            line -= text.count("\r\n", max(done - 1, 0), offset)
            line_start = last_break + 1
        found[offset] = Position(line, offset - line_start + 1)
        done = offset
    return found


def first_line_end(text: str, start: int, end: int) -> int:
    line_break = LINE_BREAK.search(text, start, end)
    return line_break.start() if line_break else end


def excerpt(text: str, start: int, end: int, column: int) -> Excerpt:
    """The line around a one-line span, cut short on either side if it is long."""
    end = min(end, start + _LONGEST_UNDERLINE)
    before = text[start - min(column - 1, 2 * _CONTEXT + 1) : start]
    if len(before) > 2 * _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    after = text[end : first_line_end(text, end, end + _CONTEXT + 1)]
    if len(after) > _CONTEXT:
        after = after[: _CONTEXT - 3] + "..."
    return Excerpt(before + text[start:end] + after, len(before), len(before) + end - start)
