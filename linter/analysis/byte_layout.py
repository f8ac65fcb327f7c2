"""How the tensors of each shard lie, and which number is wrong if they do not line up."""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate
from typing import Literal, NamedTuple

from qlint.analysis.sizes import taken_bytes
from qlint.api import Context, Model, Path, Shard, Tensor

# Any hole may be a stray tensor's place, but trying them all is quadratic.
_MOST_HOLES_TRIED = 32


class _Range:
    """The bytes that a tensor is taken to hold. The analysis corrects them as it learns more.

    `start` counts from the place of the first tensor, and `size` includes the padding, so that
    sound ranges lie back to back from 0 in every shard.
    """

    __slots__ = ("has_sure_size", "size", "start", "tensor", "unpadded")

    def __init__(self, tensor: Tensor, size: int | None, shard: Shard, origin: int) -> None:
        self.tensor = tensor
        self.start = (tensor.offset or 0) - origin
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


class ShardLayout(NamedTuple):
    shard: Shard
    breaks: list[Break]
    last: Tensor | None
    #: Where the tensors end, without the last one's padding. None if that is in dispute.
    end: int | None

    @property
    def has_holes(self) -> bool:
        """Whether bytes are unaccounted for, as when a tensor's entry is lost."""
        if any(each.kind in ("gap", "overlap") for each in self.breaks):
            return True
        if self.end is None or self.shard.size is None:
            return False
        return self.shard.padded(self.end) < self.shard.size


class ByteLayout(NamedTuple):
    shards: list[ShardLayout]
    #: For a tensor whose nbytes and shape disagree: which of the two its neighbours confirm.
    confirmed: dict[Path, int]
    #: Tensors whose size is only off because their start is.
    misplaced: set[Path]

    @property
    def has_holes(self) -> bool:
        return any(each.has_holes for each in self.shards)


class _WrittenEdges:
    """Where the manifest says that a shard's tensors start and end."""

    def __init__(self, ranges: list[_Range], shard: Shard, total: int | None) -> None:
        self._starts = Counter(each.start for each in ranges)
        if total is not None:
            self._starts[total] += 1
        self._ordered_starts = sorted(self._starts)
        self._ends = {0}
        self._ends.update(
            each.start + shard.padded(each.tensor.nbytes) for each in ranges if each.tensor.nbytes
        )

    def start_implied_by_end(self, each: _Range, declared: int) -> int | None:
        """In a format that records a start and an end, a wrong start looks like a wrong size."""
        if not each.tensor.fields.nbytes_is_end or each.start in self._ends:
            return None
        start = each.start + declared - each.unpadded
        return start if start in self._ends else None

    def confirmed_size(self, each: _Range, declared: int) -> int | None:
        """Whichever of the needed and the declared size ends where another tensor starts."""
        fitting = [size for size in (each.size, declared) if self._meets_a_start(each, size)]
        # If both do, the nearest start is the real neighbour.
        index = bisect_right(self._ordered_starts, each.start)
        if index < len(self._ordered_starts):
            room = self._ordered_starts[index] - each.start
            if room in fitting:
                return room
        return fitting[0] if fitting else None

    def _meets_a_start(self, each: _Range, size: int) -> bool:
        if size == 0:
            return self._starts[each.start] > 1  # one of them is its own
        return size > 0 and self._starts[each.start + size] > 0


class _Edges:
    """The positions at which a range has no neighbour."""

    def __init__(self, ranges: list[_Range], total: int | None) -> None:
        # Positive where more ranges end than start, and negative where more start than end.
        self._balance = Counter([0, *(each.end for each in ranges)])
        self._balance.subtract(each.start for each in ranges)
        if total is not None:
            self._balance[total] -= 1
        self._boundaries = {0, *(each.end for each in ranges if each.size)}

    def hole_starts(self) -> list[int]:
        return [position for position, balance in self._balance.items() if balance > 0]

    def belongs_at(self, each: _Range, start: int) -> bool:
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

    def move(self, each: _Range, start: int) -> None:
        self._balance.update([each.start, start + each.size])
        self._balance.subtract([start, each.end])
        each.start = start
        each.has_sure_size = True


def analyse_layout(model: Model, context: Context) -> ByteLayout:
    layout = ByteLayout([], {}, set())
    for shard in model.shards:
        if shard.complete:
            layout.shards.append(analyse_shard(shard, model, layout))
    return layout


def analyse_shard(shard: Shard, model: Model, layout: ByteLayout) -> ShardLayout:
    if not shard.tensors:
        return ShardLayout(shard, [], None, shard.first_offset)
    origin = shard.padded(shard.first_offset)
    ranges = [_Range(each, taken_bytes(each, model), shard, origin) for each in shard.tensors]
    if shard.shares_ranges:
        ranges = _without_repeats(ranges)

    total = None if shard.size is None else shard.padded(shard.size) - origin
    breaks = _settle_sizes(ranges, shard, total, layout)
    breaks += _find_breaks(ranges, total)
    breaks = [each._replace(expected=origin + each.expected) for each in breaks]
    last = max(reversed(ranges), key=lambda each: (each.end, each.start))
    end = origin + last.start + last.unpadded if last.has_sure_size else None
    return ShardLayout(shard, breaks, last.tensor, end)


def _without_repeats(ranges: list[_Range]) -> list[_Range]:
    """One of each set of tied tensors. Either of a tensor's two sizes shows that it is tied."""
    seen: set[tuple[int, int]] = set()
    kept = []
    for each in ranges:
        places = {(each.start, size) for size in (each.unpadded, each.tensor.nbytes) if size}
        if seen.isdisjoint(places):
            kept.append(each)
        seen |= places
    return kept


def _settle_sizes(
    ranges: list[_Range], shard: Shard, total: int | None, layout: ByteLayout
) -> list[Break]:
    """Where nbytes and shape disagree, ask the neighbours. Returns the starts found to be wrong."""
    disputed = [
        each for each in ranges if each.tensor.nbytes not in (None, each.unpadded, each.size)
    ]
    if not disputed:
        return []
    neighbours = _WrittenEdges(ranges, shard, total)
    breaks = []
    for each in disputed:
        declared = each.tensor.nbytes or 0
        room = shard.padded(declared)
        if (start := neighbours.start_implied_by_end(each, declared)) is not None:
            each.start = start
            layout.misplaced.add(each.tensor.at)
            breaks.append(Break("stray", each.tensor, start))
        elif room != each.size and (size := neighbours.confirmed_size(each, room)) is not None:
            if size == room:
                each.resize(declared, shard)
            layout.confirmed[each.tensor.at] = each.unpadded
        else:
            each.has_sure_size = False
    return breaks


def _find_breaks(ranges: list[_Range], total: int | None) -> list[Break]:
    """The breaks among ranges in listed order. Strays and swaps are moved to where they fit."""
    if _is_back_to_back(ranges) or _is_back_to_back(_in_offset_order(ranges)):
        return []
    if swap := _undo_swap(ranges):
        return [swap]
    strays = _return_strays(ranges, total)
    return strays + _gaps_and_overlaps(_in_offset_order(ranges))


def _in_offset_order(ranges: list[_Range]) -> list[_Range]:
    return sorted(ranges, key=lambda each: (each.start, each.size))


def _packed_starts(ranges: list[_Range]) -> list[int]:
    """Where a writer would put each of them."""
    return list(accumulate((each.size for each in ranges), initial=0))[:-1]


def _is_back_to_back(ranges: list[_Range]) -> bool:
    return [each.start for each in ranges] == _packed_starts(ranges)


def _undo_swap(ranges: list[_Range]) -> Break | None:
    starts = _packed_starts(ranges)
    moved = [index for index, each in enumerate(ranges) if each.start != starts[index]]
    if len(moved) != 2:
        return None
    first, second = (ranges[index] for index in moved)
    if [second.start, first.start] != [starts[index] for index in moved]:
        return None
    first.start, second.start = second.start, first.start
    return Break("swap", first.tensor, first.start, second.tensor)


def _return_strays(ranges: list[_Range], total: int | None) -> list[Break]:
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


def _gaps_and_overlaps(ordered: list[_Range]) -> list[Break]:
    breaks = []
    previous: _Range | None = None
    furthest: _Range | None = None
    sound_end = 0  # what follows there is in place, whatever intruder lies across it
    for each in ordered:
        expected = furthest.end if furthest else 0
        is_in_place = each.start in (expected, sound_end) or _may_follow(each, previous)
        if is_in_place or each.start > expected:
            sound_end = each.end
        if not is_in_place:
            other = furthest.tensor if furthest else None
            kind: Literal["gap", "overlap"] = "gap" if each.start > expected else "overlap"
            breaks.append(Break(kind, each.tensor, expected, other))
        previous = each
        if furthest is None or each.end >= furthest.end or not furthest.has_sure_size:
            furthest = each
    return breaks


def _may_follow(each: _Range, previous: _Range | None) -> bool:
    if previous is None:
        return False
    return each.start == previous.end or not previous.has_sure_size
