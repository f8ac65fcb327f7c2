"""How well the encoded ranges of a weight cover its values, on a sample of its channels."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.shapes import Shape
from qlint.api import Tile
from qlint.rules.checks.values.sampling import pick_rows
from qlint.rules.dialects.aimet.ranges import Ranges

_RUNS, _RUN_LENGTH = 8, 4
_VALUES_AT_ONCE = 1 << 18
#: Releases of AIMET widen a narrower range to as much as this, on either side of zero.
_LEAST_END = 0.0101


class Coverage(NamedTuple):
    #: The median of a block's peak over the end of its range. None if no block can tell.
    ratio: float | None
    #: The share of the values that lie over half a step outside their range.
    clipped: float


def count_reads(shape: Shape, ranges: Ranges) -> int:
    """How many values `measure` reads. Rows are read whole."""
    outer = zip(shape[:-1], ranges.block, strict=False)
    return shape[-1] * prod(min(length, _RUNS * _RUN_LENGTH * size) for length, size in outer)


def measure(
    name: str, shape: Shape, read: Callable[[Sequence[int], Sequence[int]], Tile], ranges: Ranges
) -> Coverage:
    """Each chosen block is read whole, since only then is its peak known."""
    block = ranges.block
    counts = tuple(length // size for length, size in zip(shape, block, strict=True))
    chosen = [_pick(name, count) for count in counts]
    *outer, columns = (
        (blocks[:, None] * size + np.arange(size)).ravel()
        for blocks, size in zip(chosen, block, strict=True)
    )
    rows = np.ravel_multi_index(np.ix_(*outer), shape[:-1]).ravel()
    # For each row, its place among the chosen blocks.
    places = [np.arange(len(each)) // size for each, size in zip(outer, block, strict=False)]
    homes = np.ravel_multi_index(np.ix_(*places), tuple(map(len, chosen[:-1]))).ravel()
    scales, offsets = (
        _of_blocks(numbers, counts, ranges.is_swapped)[np.ix_(*chosen)].reshape(-1, len(chosen[-1]))
        for numbers in (ranges.scales, ranges.offsets)
    )
    least, most, clipped = np.zeros_like(scales), np.zeros_like(scales), 0
    extremes: set[float] = set()
    step = max(_VALUES_AT_ONCE // shape[-1], 1)
    with np.errstate(all="ignore"):
        low, high = ((code + offsets) * scales for code in ranges.codes)
        floor, ceiling = (low - scales / 2)[..., None], (high + scales / 2)[..., None]
        for start in range(0, len(rows), step):
            home = homes[start : start + step]
            tile = read(rows[start : start + step].tolist(), columns.tolist())
            values = tile.values.reshape(len(home), -1, block[-1])
            clipped += int(np.count_nonzero((values < floor[home]) | (values > ceiling[home])))
            extremes |= {values.min(), values.max()}
            np.minimum.at(least, home, values.min(axis=-1))
            np.maximum.at(most, home, values.max(axis=-1))
        ratios = np.maximum(-least / np.maximum(-low, scales), most / np.maximum(high, scales))
        # A pruned or tiny channel has some range all the same.
        ratios = ratios[(ratios > 0) & (np.maximum(-low, high) > _LEAST_END)]
        ratio = float(np.median(ratios)) if ratios.size else None
    if len(extremes) == 1:
        return Coverage(None, 0)  # one value throughout is a placeholder, and no trained weight
    return Coverage(ratio, clipped / (len(rows) * len(columns)))


def _pick(name: str, count: int) -> NDArray[np.int64]:
    return np.array([each for run in pick_rows(name, count, _RUNS, _RUN_LENGTH) for each in run])


def _of_blocks(numbers: Any, counts: Shape, is_swapped: bool) -> NDArray[np.float64]:
    array = np.asarray(numbers, np.float64).ravel()
    if array.size == 1:
        return np.broadcast_to(array, counts)
    return array.reshape(counts, order="F" if is_swapped else "C")
