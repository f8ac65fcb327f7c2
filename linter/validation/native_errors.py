"""The errors of the native validator, bounded in number and with their true paths.

The native validator makes all its errors, about 2 kB each, before it hands over the first. So they
are counted in one portion of the document after another, and listed only as far as the limit.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from qlint.api.paths import Path, split_pointer, value_at
from qlint.syntax.limits import MAX_SCHEMA_ERRORS

_PORTION = 50_000
#: A container with fewer values than this is never split.
_LARGE = 1_000
#: An object with no more members than this is a record, whose small members may select a schema.
_RECORD = 32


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


class ErrorPaths:
    """The library drops empty keys from a path, and turns keys such as "007" into integers."""

    def __init__(self, validator: Any, instance: Any) -> None:
        self._validator = validator
        self._instance = instance

    @cached_property
    def _exact(self) -> dict[Path, list[Path]]:
        """The failing places by their lossy paths. This report is exact, but far slower."""
        places: dict[Path, list[Path]] = {}
        errors = self._validator.evaluate(self._instance).errors()
        for pointer in dict.fromkeys(error["instanceLocation"] for error in errors):
            value = self._instance
            at: list[str | int] = []
            for key in split_pointer(pointer):
                at.append(int(key) if isinstance(value, list) else key)
                value = value[at[-1]]
            places.setdefault(_lossy(at), []).append(tuple(at))
        return places

    def of(self, error: Any) -> list[Path]:
        """One path, unless several places that the library cannot tell apart fail alike."""
        if self._is_unambiguous(error.instance_path):
            return [tuple(error.instance_path)]
        places = self._exact.get(_lossy(error.instance_path), [()])
        return [at for at in places if value_at(self._instance, at) == error.instance] or places

    def _is_unambiguous(self, steps: Sequence[str | int]) -> bool:
        value = self._instance
        for step in steps:
            if isinstance(value, dict) and ("" in value or isinstance(step, int)):
                return False
            value = value[step]
        return not (isinstance(value, dict) and "" in value)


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


def _lossy(steps: Sequence[str | int]) -> Path:
    """Integers stay text here, since a key may have more digits than Python converts."""
    return tuple(re.sub(r"\A\+?0*(?=[0-9]+\Z)", "", str(step)) for step in steps if step != "")


def failing_subschema(error: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """The schema that holds the failing keyword. Empty if that lies in another file."""
    found: Any = schema
    for step in error.schema_path[:-1]:
        found = value_at(found, (str(step) if isinstance(found, dict) else step,))
    return found if isinstance(found, dict) else {}
