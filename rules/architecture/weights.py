"""A model's weights as they were before a quantizer split them up."""

from collections.abc import Iterable
from functools import lru_cache

from qlint.api import Item
from qlint.rules.architecture.shapes import Shape
from qlint.rules.architecture.stored import Stored


def gather_weights(items: Iterable[Item], *, is_quantized: bool) -> tuple[Stored, dict[str, Item]]:
    """The logical shapes, and for each weight the stored tensor that stands for it."""
    shapes: dict[str, Shape | None] = {}
    stands_for: dict[str, Item] = {}
    flattened = set()
    for item in items:
        if item.role != "weight":
            continue
        packing = item.packing
        if packing is None:
            is_opaque = is_quantized and _may_be_packed(item)
            shapes[item.name] = None if is_opaque else _sizes(item.shape)
            stands_for[item.name] = item
        elif packing.is_values:
            shapes[packing.weight] = _sizes(packing.shape)
            stands_for[packing.weight] = item
            if packing.shape is None and packing.bits and item.nbytes and _is_column(item):
                shapes[packing.weight] = (item.nbytes * 8 // packing.bits,)
                flattened.add(packing.weight)
        elif packing.weight not in shapes:
            # Values that are absent beside their scales are for the quantizer's rules to report.
            shapes[packing.weight] = None
            stands_for[packing.weight] = item
    return Stored(shapes, is_quantized=is_quantized, flattened=flattened), stands_for


@lru_cache(maxsize=1024)  # the layers of a model repeat a few shapes
def _sizes(shape: tuple[int | str | None, ...] | None) -> Shape | None:
    if shape is None:
        return None
    return tuple([size if isinstance(size, int) else None for size in shape])


def _is_column(item: Item) -> bool:
    """How bitsandbytes stores a weight, in whatever dtype."""
    return item.shape is not None and item.shape[1:] == (1,)


def _may_be_packed(item: Item) -> bool:
    """Whether a tensor that the inventory has not explained may hold several values in each."""
    return item.dtype is None or item.dtype.kind != "float" or _is_column(item)
