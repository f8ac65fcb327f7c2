"""Searching many names, of which those that stand together mostly begin alike."""

import re
from collections.abc import Callable, Iterator, Sequence

Search = Callable[[str], re.Match[str] | None]


def runs_of(names: Sequence[str], search: Search) -> Iterator[tuple[re.Match[str] | None, slice]]:
    """Each match, with the run of names that agree up to the character after it.

    The pattern must look no further than that character, and so match the whole run alike.
    """
    start = 0
    while start < len(names):
        match, end = search(names[start]), start + 1
        if match and match.end() < len(match.string):
            head = match.string[: match.end() + 1]
            end = _first_without(head, names, end)
        yield match, slice(start, end)
        start = end


def _first_without(head: str, names: Sequence[str], start: int) -> int:
    for place in range(start, len(names)):
        if not names[place].startswith(head):
            return place
    return len(names)
