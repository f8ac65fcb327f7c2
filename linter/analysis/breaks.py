"""Finding the tensors that do not start where they should, and how each one is out of place."""

from collections import Counter
from typing import Literal, NamedTuple

from qlint.api import Shard, Tensor

# Any hole may be a stray tensor's place, but trying them all is quadratic.
_MOST_HOLES_TRIED = 32


class Range:
    """The bytes that a tensor is taken to hold. The analysis corrects them as it learns more.

    `start` counts from the place of the first tensor, and `size` includes the padding, so that
    sound ranges lie back to back from 0 in every shard.
    """

    __slots__ = ("has_sure_size", "size", "start", "tensor", "unpadded")

    def __init__(self, tensor: Tensor, size: int | None, shard: Shard) -> None:
        self.tensor = tensor
        self.start = (tensor.offset or 0) - shard.padded(shard.first_offset)
        self.resize(size or 0, shard)
        #: False if the tensor's length is unknown or in dispute.
        self.has_sure_size = size is not None

    def resize(self, size: int, shard: Shard) -> None:
        self.unpadded = size
        self.size = shard.padded(size)

    @property
    def end(self) -> int:
        return self.start + self.size


class Break(NamedTuple):
    """A tensor that does not start where it should."""

    #: A stray fits a hole at `expected` exactly, and a swap is two tensors at each other's offsets.
    kind: Literal["gap", "overlap", "stray", "swap"]
    tensor: Tensor
    expected: int
    #: The other half of a swap, or else the tensor that ends at `expected`.
    other: Tensor | None = None


def find_breaks(ranges: list[Range], total: int | None) -> list[Break]:
    """The breaks among ranges in listed order. Strays and swaps are moved to where they fit."""
    if _is_back_to_back(ranges) or _is_back_to_back(in_offset_order(ranges)):
        return []
    if swap := _undo_swap(ranges):
        return [swap]
    strays = _return_strays(ranges, total)
    return strays + _gaps_and_overlaps(in_offset_order(ranges))


def in_offset_order(ranges: list[Range]) -> list[Range]:
    return sorted(ranges, key=lambda each: (each.start, each.size))


def packed_starts(sizes: list[int]) -> list[int]:
    """Where a writer puts tensors of these sizes, followed by where the last one ends."""
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size)
    return starts


def _is_back_to_back(ranges: list[Range]) -> bool:
    starts = packed_starts([each.size for each in ranges])
    return [each.start for each in ranges] == starts[:-1]


def _undo_swap(ranges: list[Range]) -> Break | None:
    starts = packed_starts([each.size for each in ranges])
    moved = [index for index, each in enumerate(ranges) if each.start != starts[index]]
    if len(moved) != 2:
        return None
    first, second = (ranges[index] for index in moved)
    if [second.start, first.start] != [starts[index] for index in moved]:
        return None
    first.start, second.start = second.start, first.start
    return Break("swap", first.tensor, first.start, second.tensor)


class _Edges:
    """The positions at which a range has no neighbour."""

    def __init__(self, ranges: list[Range], total: int | None) -> None:
        # Positive where more ranges end than start, and negative where more start than end.
        self._balance = Counter([0, *(each.end for each in ranges)])
        self._balance.subtract(each.start for each in ranges)
        if total is not None:
            self._balance[total] -= 1
        self._boundaries = {0, *(each.end for each in ranges if each.size)}

    def hole_starts(self) -> list[int]:
        return [position for position, balance in self._balance.items() if balance > 0]

    def belongs_at(self, each: Range, start: int) -> bool:
        """Whether a range touches no neighbour where it is, and would touch two at `start`."""
        if each.size == 0:
            return each.start not in self._boundaries and start in self._boundaries
        if not self._balance[each.start] < 0 < self._balance[each.end]:
            return False
        # The range's own edges are no neighbours of its new place.
        end = start + each.size
        ending_before = self._balance[start] - (start == each.end)
        starting_after = -self._balance[end] - (end == each.start)
        return ending_before > 0 and starting_after > 0

    def move(self, each: Range, start: int) -> None:
        self._balance.update([each.start, start + each.size])
        self._balance.subtract([start, each.end])
        each.start = start
        each.has_sure_size = True


def _return_strays(ranges: list[Range], total: int | None) -> list[Break]:
    """Move back each tensor that touches no neighbour and exactly fits a hole."""
    edges = _Edges(ranges, total)
    strays = []

    # The likeliest place is right after the tensor that is listed before it.
    start, previous = 0, None
    for each in ranges:
        has_size = each.has_sure_size or each.size > 0
        if has_size and edges.belongs_at(each, start):
            edges.move(each, start)
            strays.append(Break("stray", each.tensor, start, previous))
        start, previous = each.end, each.tensor

    holes = edges.hole_starts()
    if len(holes) > _MOST_HOLES_TRIED:
        return strays
    # Without a total, the last tensor touches nothing after it even where it belongs.
    open_end = max(each.end for each in ranges) if total is None else None
    for each in ranges:
        if each.size == 0 or not each.has_sure_size or each.end == open_end:
            continue
        for start in holes:
            if edges.belongs_at(each, start):
                edges.move(each, start)
                strays.append(Break("stray", each.tensor, start))
                break
    return strays


def _gaps_and_overlaps(ordered: list[Range]) -> list[Break]:
    breaks = []
    previous: Range | None = None
    furthest: Range | None = None
    sound_end = 0  # what follows there is in place, whatever intruder lies across it
    for each in ordered:
        expected = furthest.end if furthest else 0
        is_in_place = each.start in (expected, sound_end) or _may_follow(each, previous)
        if is_in_place or each.start > expected:
            sound_end = each.end
        if not is_in_place:
            other = furthest.tensor if furthest else None
            breaks.append(
                Break("gap" if each.start > expected else "overlap", each.tensor, expected, other)
            )
        previous = each
        if furthest is None or each.end >= furthest.end or not furthest.has_sure_size:
            furthest = each
    return breaks


def _may_follow(each: Range, previous: Range | None) -> bool:
    if previous is None:
        return False
    return each.start == previous.end or not previous.has_sure_size
