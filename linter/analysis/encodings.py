"""Reading and comparing scales and zero points."""

from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import Any

from qlint.api import Context, Encoding, Path, show

_ASPECTS = ("dtype", "scale", "zero_point")


def count_numbers(value: Any) -> int:
    return sum(map(count_numbers, value)) if isinstance(value, list) else 1


def failing_numbers(
    value: Any, passes: Callable[[float], bool], at: Path = ()
) -> Iterator[tuple[Path, float]]:
    """The numbers in a number or a nested list that fail a test, with their relative paths."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, list) or not passes(item):
                yield from failing_numbers(item, passes, (*at, index))
    elif value is not None and not passes(value):
        yield at, value


def is_positive(number: float) -> bool:
    return 0 < number < inf


def signature(encoding: Encoding) -> tuple[object, ...]:
    return encoding.dtype, _frozen(encoding.scale), _frozen(encoding.zero_point)


def _frozen(value: Any) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def aspect_at(encoding: Encoding, aspect: str) -> Path:
    """The place of "dtype", "scale" or "zero_point", or of the entry if it has no such value."""
    field: Path = getattr(encoding.fields, aspect)
    return encoding.at if getattr(encoding, aspect) is None else encoding.at + field


def is_reported(encoding: Encoding, context: Context, peers: Sequence[Encoding] = ()) -> bool:
    """Whether some part of the encoding, or the key that should hold it, has a fault already.

    A dtype that all the peers share explains no difference between them, even if it is unknown.
    """
    fields = encoding.fields
    shares_dtype = {peer.dtype for peer in peers} == {encoding.dtype}
    aspects = ("scale", "zero_point") if shares_dtype else _ASPECTS
    return context.reported(*(encoding.at + getattr(fields, each)[:1] for each in aspects))


def contrast(odd: Encoding, usual: Encoding) -> tuple[str, str, str]:
    """The first aspect in which two encodings differ, and a description of each."""
    differing = [each for each in _ASPECTS if getattr(odd, each) != getattr(usual, each)]

    def describe(encoding: Encoding) -> str:
        parts = [
            f"{aspect_label(encoding, each)} {show(value)}"
            for each in differing
            if (value := getattr(encoding, each)) is not None
        ]
        return " and ".join(parts) or "no quantization parameters"

    return differing[0], describe(odd), describe(usual)


def aspect_label(encoding: Encoding, aspect: str) -> str:
    return str([aspect, *getattr(encoding.fields, aspect)][-1])
