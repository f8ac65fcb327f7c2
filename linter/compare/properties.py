"""A tensor's type, shape and range, in forms that can be compared and printed."""

from collections.abc import Iterator
from math import nan
from typing import Any

from qlint.analysis.sizes import as_float
from qlint.api import Dimensions, Item, Path

PORTS = ("input", "output")


def type_of(item: Item) -> str | None:
    """The type that the values are stored in, or the file's own word for an unknown one."""
    if item.block_format:
        return item.block_format
    return item.written.stored_as or (item.dtype.name if item.dtype else item.written.dtype)


def fixed_shape(item: Item) -> Dimensions | None:
    """What a dynamic axis is called makes no difference."""
    if item.shape is None:
        return None
    return tuple([size if isinstance(size, int) else None for size in item.shape])


def shape_text(shape: Dimensions | None) -> str:
    if shape is None:
        return ""
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def type_and_shape(item: Item) -> str:
    return " ".join(filter(None, [type_of(item), shape_text(item.shape)]))


def numbers_in(value: Any, at: Path = ()) -> Iterator[tuple[Path, float]]:
    """Those of a number or a nested list, with their relative paths."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from numbers_in(each, (*at, index))
    elif value is not None:
        yield at, as_float(value) if isinstance(value, int | float) else nan


def scales_of(item: Item) -> list[float]:
    return [n for _, n in numbers_in(item.encoding.scale)] if item.encoding else []


def zero_points_of(item: Item) -> list[float]:
    return [n for _, n in numbers_in(item.encoding.zero_point)] if item.encoding else []


def maximum_of(item: Item) -> float | None:
    """The greatest magnitude that calibration saw."""
    return max(abs(as_float(each)) for each in item.measured) if item.measured else None


def number_text(number: float, digits: int = 3) -> str:
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e7 else f"{number:.{digits}g}"


def _span_text(numbers: list[float], digits: int = 3) -> str:
    low, high = (number_text(each, digits) for each in (min(numbers), max(numbers)))
    return low if low == high else f"{low}..{high}"


def encoding_text(items: list[Item], digits: int = 3) -> str:
    """The scales and zero points of some tensors, or else their measured maxima."""
    scales = [scale for item in items for scale in scales_of(item)]
    zeros = [zero for item in items for zero in zero_points_of(item)]
    words = [f"scale {_span_text(scales, digits)}"] if scales else []
    words += [f"{_zero_label(items)} {_span_text(zeros, 10)}"] if zeros else []
    maxima = [maximum for maximum in map(maximum_of, items) if maximum is not None]
    return ", ".join(words) or (f"max {_span_text(maxima, digits)}" if maxima else "")


def _zero_label(items: list[Item]) -> str:
    """An offset has the opposite sign of a zero point, so it keeps its own name."""
    keys = {item.encoding.fields.zero_point[-1:] for item in items if item.encoding}
    return "offset" if ("offset",) in keys else "zero point"


def full_name(item: Item) -> str:
    return f"{item.graph}: {item.name}" if item.graph else item.name
