"""Telling which of several values that should agree is the wrong one."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def majority(values: Iterable[T], elsewhere: Mapping[T, int] | None = None) -> T:
    """The commonest value. A tie goes to the one seen more `elsewhere`, and then to the first."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], (elsewhere or {}).get(value, 0)))


def lone_dissenter(values: Sequence[Hashable]) -> int | None:
    """The index of the one value that differs, if two or more others all agree."""
    counts = Counter(values).most_common()
    if len(counts) != 2 or counts[1][1] != 1 or counts[0][1] == 1:
        return None
    return values.index(counts[1][0])
