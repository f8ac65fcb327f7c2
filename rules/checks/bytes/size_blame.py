"""Telling whether the dtype or a dimension is wrong, once nbytes is known to be right."""

from collections import defaultdict
from math import prod
from typing import NamedTuple

from qlint.analysis.names import name_pattern
from qlint.analysis.shapes import Shape, differing_axes
from qlint.analysis.sizes import needed_bytes, stored_type
from qlint.api import Context, Model, Path, Tensor, dims, quote

_MOST_LOOKALIKES = 50


class Blame(NamedTuple):
    at: Path
    why: str


class SoundTensors:
    """What the tensors whose sizes add up look like."""

    def __init__(self, model: Model, context: Context) -> None:
        self.by_pattern: dict[tuple[str, int | None], Tensor] = {}
        self.by_size: dict[int | None, dict[tuple[Shape, str], Tensor]] = defaultdict(dict)
        self.by_dtype: dict[str, Tensor] = {}
        self.dimensions: set[int] = set()
        for tensor in model.tensors:
            if tensor.nbytes == needed_bytes(tensor, model) and tensor.shape and tensor.dtype:
                self.by_pattern.setdefault((name_pattern(tensor.name), tensor.nbytes), tensor)
                if len(self.by_size[tensor.nbytes]) < _MOST_LOOKALIKES:
                    self.by_size[tensor.nbytes].setdefault((tensor.shape, tensor.dtype), tensor)
                self.by_dtype.setdefault(tensor.dtype, tensor)
                self.dimensions.update(tensor.shape)


def blame_shape_or_dtype(tensor: Tensor, model: Model, context: Context) -> Blame | None:
    sound = context.derive(SoundTensors, model)
    shape = tensor.shape or ()
    sibling = sound.by_pattern.get((name_pattern(tensor.name), tensor.nbytes))
    if sibling and (blame := _one_difference(tensor, sibling)):
        return blame
    if tensor.dtype not in sound.by_dtype:
        for other in sound.by_dtype.values():
            if needed_bytes(other._replace(shape=shape), model) == tensor.nbytes:
                return Blame(tensor.dtype_at, f"{other.dtype} would fit")
    for other in sound.by_size[tensor.nbytes].values():
        if blame := _one_difference(tensor, other):
            return blame
    return _solve_dimension(tensor, model, sound)


def _one_difference(tensor: Tensor, other: Tensor) -> Blame | None:
    shape, other_shape = tensor.shape or (), other.shape or ()
    why = f"{quote(other.name)} has that size as {other.dtype} {dims(other_shape)}"
    if shape == other_shape:
        return Blame(tensor.dtype_at, why) if tensor.dtype != other.dtype else None
    if tensor.dtype != other.dtype or len(shape) != len(other_shape):
        return None
    axes = differing_axes(shape, other_shape)
    return Blame(tensor.dimension_at(axes[0]), why) if len(axes) == 1 else None


def _solve_dimension(tensor: Tensor, model: Model, sound: SoundTensors) -> Blame | None:
    shape, dtype = tensor.shape or (), stored_type(tensor, model)
    if dtype is None:
        return None
    bits = 8 * (tensor.nbytes or 0) * dtype.block_elements
    solutions = {}
    for axis in range(len(shape)):
        step = prod(shape[:axis] + shape[axis + 1 :]) * dtype.block_bits
        if step and bits % step == 0:
            solutions[axis] = bits // step
    if len(solutions) > 1:
        solutions = {a: size for a, size in solutions.items() if shape[a] not in sound.dimensions}
    if len(solutions) != 1:
        return None
    ((axis, size),) = solutions.items()
    return Blame(tensor.dimension_at(axis), f"{size} would fit here")
