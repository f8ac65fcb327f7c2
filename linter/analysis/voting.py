"""Telling which of several values that should agree is the wrong one."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def majority(values: Iterable[T], elsewhere: Mapping[T, int] | None = None) -> T:
    """The commonest value. A tie goes to the one seen more `elsewhere`, and then to the first."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], (elsewhere or {}).get(value, 0)))
