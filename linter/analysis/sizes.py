"""How many bytes a tensor needs."""

from functools import lru_cache
from math import inf, prod

from qlint.api import DTYPES, DType, Model, Tensor


def blocked_elements(shape: tuple[int, ...], dtype: DType) -> int:
    """The number of elements that the blocks of a dtype must divide."""
    return prod(shape) if dtype.block_axis is None or not shape else shape[dtype.block_axis]


def has_partial_block(shape: tuple[int, ...], dtype: DType) -> bool:
    return dtype.block_elements > 1 and blocked_elements(shape, dtype) % dtype.block_elements > 0


def stored_type(tensor: Tensor, model: Model) -> DType | None:
    if tensor.stored_as:
        return DTYPES[tensor.stored_as]
    return model.dtypes.get(tensor.dtype or "")


def stated_shape(tensor: Tensor) -> tuple[int, ...] | None:
    """The shape, or else a flat one from the count of elements."""
    if tensor.shape is None and tensor.elements is not None:
        return (tensor.elements,)
    return tensor.shape


def needed_bytes(tensor: Tensor, model: Model) -> int | None:
    """None if the size is unknown, or if the shape leaves a block of its dtype partly filled."""
    return _bytes_of(stored_type(tensor, model), stated_shape(tensor))


@lru_cache(maxsize=1024)  # the layers of a model repeat a few shapes
def _bytes_of(dtype: DType | None, shape: tuple[int, ...] | None) -> int | None:
    if dtype is None or shape is None or has_partial_block(shape, dtype):
        return None
    return dtype.nbytes(prod(shape))


def taken_bytes(tensor: Tensor, model: Model) -> int | None:
    """What the tensor needs, or else what it declares."""
    needed = needed_bytes(tensor, model)
    return tensor.nbytes if needed is None else needed


def has_right_size(tensor: Tensor, model: Model) -> bool:
    return tensor.nbytes is not None and tensor.nbytes == needed_bytes(tensor, model)


def as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return inf if number > 0 else -inf
