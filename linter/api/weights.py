"""A model's weights as numbers, however they are packed, for holding them against a source."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from qlint.api.inventory import Item

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray


class Tile(NamedTuple):
    """The values where some rows and some columns of a weight cross."""

    values: "NDArray[float32]"
    #: For integer codes, the scale of each value, with its sign.
    steps: "NDArray[float32] | None" = None


class Weight(NamedTuple):
    """Its columns are its last axis, and its rows are all the others. A vector is one row."""

    #: The stored values, which a finding points at.
    item: Item
    #: What the format calls the weight when it is not packed.
    name: str
    shape: tuple[int, ...]
    #: How it is stored, as users know it: "bfloat16", "Q4_K", "int4", "nf4".
    storage: str
    #: Given rows and columns, in any order. None if qlint cannot decode this storage. It raises
    #: `Skipped` if the bytes cannot be had.
    read: Callable[[Sequence[int], Sequence[int]], Tile] | None
    #: Up to so many of the last columns may only fill the last group.
    padding: int = 0
