"""Working out which number is wrong when a shard's byte ranges do not line up.

One wrong value upsets several sums. The analysis corrects each value that it can pin down
before it looks at the next relation, so that every cause is reported once.
"""

from bisect import bisect_right
from collections import Counter
from math import prod
from typing import NamedTuple

from qlint.api import DTYPES, Context, DType, Model, Path, Shard, Tensor

# Any hole may be a stray tensor's place, but trying them all is quadratic.
_MOST_HOLES_TRIED = 32


class Range:
    __slots__ = ("size", "start", "sure", "tensor")

    def __init__(self, tensor: Tensor, start: int, size: int | None) -> None:
        self.tensor = tensor
        self.start = start
        self.size = size or 0
        #: False if the tensor's length is unknown or in dispute.
        self.sure = size is not None

    @property
    def end(self) -> int:
        return self.start + self.size


class Break(NamedTuple):
    """A tensor that does not start where it should."""

    tensor: Tensor
    expected: int
    previous: Tensor | None
    #: True if it fits a hole at `expected` exactly, so that only its offset is wrong.
    is_stray: bool = False


class ShardLayout(NamedTuple):
    shard: Shard
    breaks: list[Break]
    last: Tensor | None
    #: Where the tensors end. None if that is in dispute.
    end: int | None


class Layout(NamedTuple):
    shards: list[ShardLayout]
    #: For a tensor whose nbytes and shape disagree: which of the two its neighbours confirm.
    confirmed: dict[Path, int]
    #: Tensors whose size is only off because their start is.
    misplaced: set[Path]

    @property
    def has_holes(self) -> bool:
        """Whether bytes are unaccounted for, as when a tensor's entry is lost."""
        return any(
            any(not each.is_stray for each in layout.breaks)
            or (layout.end is not None and layout.end < (layout.shard.size or 0))
            for layout in self.shards
        )


def stored_type(tensor: Tensor, model: Model) -> DType | None:
    return DTYPES[tensor.stored_as] if tensor.stored_as else model.dtypes.get(tensor.dtype or "")


def needed_bytes(tensor: Tensor, model: Model) -> int | None:
    dtype = stored_type(tensor, model)
    return dtype.nbytes(prod(tensor.shape)) if dtype and tensor.shape is not None else None


def analyse_layout(model: Model, context: Context) -> Layout:
    layout = Layout([], {}, set())
    for shard in model.shards:
        if shard.complete:
            ranges = _sized_ranges(shard, model, layout)
            breaks = [
                Break(each.tensor, each.start, None, is_stray=True)
                for each in ranges
                if each.tensor.at in layout.misplaced
            ]
            if not _is_back_to_back(ranges):
                breaks += _return_strays(ranges, shard.size)
                ranges.sort(key=lambda each: (each.start, each.size))
                breaks += _gaps_and_overlaps(ranges)
            last = max(reversed(ranges), key=lambda each: each.end, default=None)
            end = 0 if last is None else last.end if last.sure else None
            layout.shards.append(ShardLayout(shard, breaks, last.tensor if last else None, end))
    return layout


def _sized_ranges(shard: Shard, model: Model, layout: Layout) -> list[Range]:
    ranges, disputed = [], []
    for tensor in shard.tensors:
        needed = needed_bytes(tensor, model)
        ranges.append(
            Range(tensor, tensor.offset or 0, tensor.nbytes if needed is None else needed)
        )
        if needed is not None and tensor.nbytes is not None and needed != tensor.nbytes:
            disputed.append((ranges[-1], tensor.nbytes))
    if not disputed:
        return ranges
    starts = Counter([each.start for each in ranges] + [shard.size] * (shard.size is not None))
    ordered = sorted(start for start in starts if start is not None)
    ends = {0, *(each.start + each.tensor.nbytes for each in ranges if each.tensor.nbytes)}
    for each, declared in disputed:
        start_if_end_holds = each.start + declared - each.size
        is_adrift = each.tensor.fields.nbytes_is_end and each.start not in ends
        if is_adrift and start_if_end_holds in ends:
            each.start = start_if_end_holds
            layout.misplaced.add(each.tensor.at)
            continue
        index = bisect_right(ordered, each.start)
        following = ordered[index : index + 1]
        fitting = [
            size
            for size in (each.size, declared)
            if starts[each.start + size] > (size == 0) and size >= 0
        ]
        # If both sizes end where some tensor starts, the nearer start is the real neighbour.
        fitting.sort(key=lambda size: [each.start + size] != following)
        if fitting:
            each.size = layout.confirmed[each.tensor.at] = fitting[0]
        else:
            each.sure = False
    return ranges


def _is_back_to_back(ranges: list[Range]) -> bool:
    position = 0
    for each in ranges:
        if each.start != position:
            return False
        position += each.size
    return True


def _return_strays(ranges: list[Range], total: int | None) -> list[Break]:
    """Move back each tensor that touches no neighbour and exactly fits a hole."""
    # Positive where more ranges end than start, and negative where more start than end.
    balance = Counter([0, *(each.end for each in ranges)])
    balance.subtract(each.start for each in ranges)
    if total is not None:
        balance[total] -= 1
    strays: list[Break] = []

    def try_move(each: Range, start: int, previous: Tensor | None) -> bool:
        if each.size == 0:
            fits = start != each.start and each.start not in boundaries and start in boundaries
        else:
            is_loose = balance[each.start] < 0 < balance[each.end]
            fits = is_loose and balance[start + each.size] < 0 < balance[start]
        if fits:
            balance.update([each.start, start + each.size])
            balance.subtract([start, each.end])
            each.start, each.sure = start, True
            strays.append(Break(each.tensor, start, previous, is_stray=True))
        return fits

    boundaries = {0, *(each.end for each in ranges if each.size)}
    for previous, each in zip([None, *ranges], ranges, strict=False):
        if each.sure or each.size:
            try_move(each, previous.end if previous else 0, previous.tensor if previous else None)
    holes = [position for position, count in balance.items() if count > 0]
    if total is not None and len(holes) <= _MOST_HOLES_TRIED:
        for each in ranges:
            if each.size and each.sure:
                any(try_move(each, start, None) for start in holes)
    return strays


def _gaps_and_overlaps(ordered: list[Range]) -> list[Break]:
    breaks = []
    previous: Range | None = None
    furthest: Range | None = None
    for each in ordered:
        expected = furthest.end if furthest else 0
        follows_previous = previous is not None and (
            each.start == previous.end or not previous.sure
        )
        if each.start != expected and not follows_previous:
            breaks.append(Break(each.tensor, expected, furthest.tensor if furthest else None))
        previous = each
        if furthest is None or each.end >= furthest.end or not furthest.sure:
            furthest = each
    return breaks
