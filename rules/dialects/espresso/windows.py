"""The heights and widths that a convolution or a pooling can give.

Each function returns all the sizes that are possible, and none if the layer is not understood.
"""

from collections.abc import Callable
from typing import NamedTuple

from qlint.analysis.shapes import ceil_div
from qlint.rules.dialects.espresso.net import Layer

_EXPLICIT, _SAME, _VALID, _SAME_OTHER_SIDE = 0, 1, 2, 4


class Direction(NamedTuple):
    """How a layer's keys end, for one axis."""

    letter: str
    sides: str


ACROSS, DOWN = Direction("x", "lr"), Direction("y", "tb")
SizesAfter = Callable[[Layer, int, Direction], set[int]]


def convolved_sizes(layer: Layer, size: int, direction: Direction) -> set[int]:
    letter = direction.letter
    kernel, dilation = layer.number(f"N{letter}"), layer.number(f"dilation_{letter}", 1)
    if not (kernel and dilation):
        return set()
    return _sizes(layer, size, direction, dilation * (kernel - 1) + 1)


def pooled_sizes(layer: Layer, size: int, direction: Direction) -> set[int]:
    if layer.raw.get("is_global"):
        return {1}
    window, stride = (layer.number(f"{key}_{direction.letter}") for key in ("size", "stride"))
    if not (window and stride):
        return set()
    sizes = _sizes(layer, size, direction, window)
    if sizes and layer.number("top_shape_style", 0) != 0:
        # As in Caffe, a last window that hangs over the edge may count too.
        sizes.add(ceil_div(size + _padding(layer, direction) - window, stride) + 1)
    return sizes


def _sizes(layer: Layer, size: int, direction: Direction, window: int) -> set[int]:
    stride, mode = layer.number(f"stride_{direction.letter}", 1), layer.number("pad_mode", 0)
    if not stride:
        return set()
    padding = _padding(layer, direction)
    if mode == _EXPLICIT or (mode, padding) == (_VALID, 0):
        return {(size + padding - window) // stride + 1}
    if mode == _SAME or (mode, stride) == (_SAME_OTHER_SIDE, 1):
        return {ceil_div(size, stride)}
    return set()


def _padding(layer: Layer, direction: Direction) -> int:
    return sum(layer.number(f"pad_{side}") or 0 for side in direction.sides)
