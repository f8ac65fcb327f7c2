"""Comparing and showing shapes whose axes may be dynamic."""

from qlint.api import Dimensions, quote


def show_shape(shape: Dimensions) -> str:
    """A dynamic axis is shown by its name."""
    sizes = ["?" if size is None else str(size)[:40] for size in shape[:12]]
    return f"[{', '.join(sizes)}{', ...' if len(shape) > 12 else ''}]"


def shaped(name: str, shape: Dimensions) -> str:
    return f"{quote(name)} of shape {show_shape(shape)}"


def differ(shape: Dimensions, other: Dimensions) -> bool:
    """Whether two shapes cannot be the same, whatever their dynamic axes turn out to be."""
    return len(shape) != len(other) or any(
        isinstance(size, int) and isinstance(other_size, int) and size != other_size
        for size, other_size in zip(shape, other, strict=True)
    )


def is_single(shape: Dimensions) -> bool:
    """Whether it may be [] or [1], which writers mix for a value of the whole tensor."""
    return shape == () or not differ(shape, (1,))


def blocked_shape(shape: Dimensions, axis: int, block_size: int) -> Dimensions:
    blocks = list(shape)
    length = shape[axis]
    blocks[axis] = -(-length // block_size) if isinstance(length, int) else None
    return tuple(blocks)
