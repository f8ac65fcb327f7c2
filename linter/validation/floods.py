"""Listing the errors of a large document without running out of memory.

The native validator makes all its errors, about 2 kB each, before it hands over the first. So they
are counted in one portion of the document after another, and listed only as far as the limit.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import Any

from qlint.api.paths import value_at
from qlint.syntax.limits import MAX_SCHEMA_ERRORS

_PORTION = 50_000
#: A container with fewer values than this is never split.
_LARGE = 1_000
#: An object with no more members than this is a record, whose small members may select a schema.
_RECORD = 32


def bounded_errors(validator: Any, instance: Any) -> tuple[Any, list[Any]]:
    """The instance and its errors, or the start of it that has more of them than the limit."""
    portions = _Portions(instance)
    estimate = 0
    for stop in range(_PORTION, portions.total, _PORTION):
        estimate += sum(1 for _ in validator.iter_errors(portions.between(stop - _PORTION, stop)))
        if estimate > MAX_SCHEMA_ERRORS:
            start = portions.between(0, stop)
            errors = [
                each for each in validator.iter_errors(start) if _is_whole(each, start, instance)
            ]
            if len(errors) > MAX_SCHEMA_ERRORS:
                return start, errors
            estimate = len(errors)
    return instance, list(validator.iter_errors(instance))


def _is_whole(error: Any, start: Any, instance: Any) -> bool:
    """A container that was cut may lack a key or an item only because of the cut."""
    at = tuple(error.instance_path)
    return value_at(start, at) is value_at(instance, at)


class _Portions:
    """A document's values, numbered in the order in which they are written."""

    def __init__(self, root: Any) -> None:
        self._root = root
        #: For each large container, by its id: its steps, and the number of each child.
        self._large: dict[int, tuple[list[Any], list[int]]] = {}
        self.total = self._measure(root)

    def _measure(self, value: Any) -> int:
        if not isinstance(value, dict | list):
            return 1
        children = value.values() if isinstance(value, dict) else value
        sizes = [self._measure(each) if isinstance(each, dict | list) else 1 for each in children]
        total = 1 + sum(sizes)
        if total >= _LARGE:
            steps = list(value if isinstance(value, dict) else range(len(value)))
            self._large[id(value)] = steps, list(accumulate(sizes, initial=0))
        return total

    def between(self, start: int, stop: int) -> Any:
        return self._portion(self._root, start, stop)

    def _portion(self, value: Any, start: int, stop: int) -> Any:
        if id(value) not in self._large:
            return value
        steps, numbers = self._large[id(value)]
        if start <= 0 and stop >= numbers[-1]:
            return value
        first = max(bisect_right(numbers, start) - 1, 0)
        last = min(bisect_left(numbers, stop), len(steps))
        kept = {
            steps[index]: self._portion(value[steps[index]], start - number, stop - number)
            for index, number in enumerate(numbers[first:last], start=first)
        }
        if isinstance(value, list):
            return list(kept.values())
        if len(value) > _RECORD:
            return kept
        return {key: each for key, each in value.items() if id(each) not in self._large} | kept
