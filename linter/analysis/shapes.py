"""Shape arithmetic."""

from collections.abc import Sequence
from typing import Any

from qlint.api import Path, Tensor

Shape = tuple[int, ...]


def ceil_div(length: int, step: int) -> int:
    return -(-length // step)


def broadcast_conflict(operands: Sequence[Shape], result: Shape) -> int | None:
    """The axis, counted from the end, on which the operands do not broadcast to the result."""
    for axis in range(-1, -1 - max(map(len, (*operands, result))), -1):
        sizes = {shape[axis] for shape in operands if -axis <= len(shape)} - {1}
        wanted = result[axis] if -axis <= len(result) else 1
        if (sizes or {1}) != {wanted}:
            return axis
    return None


def differing_axes(first: Shape, second: Shape) -> list[int]:
    return [
        axis for axis, sizes in enumerate(zip(first, second, strict=True)) if sizes[0] != sizes[1]
    ]


def place_of_difference(tensor: Tensor, expected: Shape) -> Path:
    """The one dimension that differs from `expected`, or else the whole shape."""
    shape = tensor.shape or ()
    axes = differing_axes(shape, expected) if len(shape) == len(expected) else []
    return tensor.dimension_at(axes[0]) if len(axes) == 1 else tensor.shape_at


def without_point(value: Any) -> Any:
    """16 for 16.0, so that it is compared like any other size. All else is left as it is."""
    return int(value) if type(value) is float and value.is_integer() else value
