"""Where a mapped value comes from: the entry, an object around it, or the declaration."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from qlint.api import Path


class FromRoot(tuple[str | int, ...]):
    """A path for `Fields` that does not start at the entry: `entry + FromRoot(at)` is `at`."""

    __slots__ = ()

    def __radd__(self, entry: Path) -> Path:
        return tuple(self)


class Value(NamedTuple):
    value: Any
    #: None for a constant.
    at: Path | None


class Source(NamedTuple):
    steps: tuple[str, ...] | None
    is_inherited: bool = False
    constant: Any = None

    @property
    def is_own(self) -> bool:
        return self.steps is not None and not self.is_inherited

    def find(self, at: Path, lineage: tuple[Any, ...]) -> Value | None:
        """`lineage` holds the value at each prefix of `at`, from the root to the entry."""
        if self.steps is None:
            return Value(self.constant, None)
        for depth in range(len(at), -1 if self.is_inherited else len(at) - 1, -1):
            found = _follow(lineage[depth], self.steps, at[:depth])
            # A key may have the name of a container that the entry itself lies in.
            if found and found.at != at[: depth + len(self.steps)]:
                return found
        return None


def parse_source(written: str | dict[str, Any]) -> Source:
    if isinstance(written, str):
        return Source(split_key(written))
    if "inherit" in written:
        return Source(split_key(written["inherit"]), is_inherited=True)
    return Source(None, constant=written["value"])


def split_key(key: str) -> tuple[str, ...]:
    """The steps of a JSON pointer, or a plain key as one step."""
    if key and not key.startswith("/"):
        return (key,)
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in key.split("/")[1:])


def _follow(value: Any, steps: tuple[str, ...], at: Path) -> Value | None:
    for step in steps:
        if isinstance(value, dict):
            value, at = value.get(step), (*at, step)
        elif isinstance(value, list) and _is_index(step, value):
            value, at = value[int(step)], (*at, int(step))
        else:
            return None
    return None if value is None else Value(value, at)


def _is_index(step: str, items: list[Any]) -> bool:
    return step.isdecimal() and len(step) < 10 and int(step) < len(items)


def find_entries(
    each: tuple[str, ...], excepted: Container[str], lineage: tuple[Any, ...], at: Path = ()
) -> Iterator[tuple[Path, tuple[Any, ...]]]:
    """The places that match a pointer with `*` in it, and the lineage of each."""
    value = lineage[-1]
    if len(at) == len(each):
        yield at, lineage
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if each[len(at)] == str(step) or (each[len(at)] == "*" and step not in excepted):
                yield from find_entries(each, excepted, (*lineage, child), (*at, step))
