"""How the tensors of each shard lie, and which number is wrong if they do not line up."""

from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from qlint.analysis.breaks import Break, Range, find_breaks
from qlint.analysis.sizes import needed_bytes
from qlint.api import Context, Model, Path, Shard, Tensor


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


class Layout(NamedTuple):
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

    def __init__(self, ranges: list[Range], shard: Shard, total: int | None) -> None:
        self._starts = Counter(each.start for each in ranges)
        if total is not None:
            self._starts[total] += 1
        self._ordered_starts = sorted(self._starts)
        self._ends = {0}
        self._ends.update(
            each.start + shard.padded(each.tensor.nbytes) for each in ranges if each.tensor.nbytes
        )

    def start_implied_by_end(self, each: Range, declared: int) -> int | None:
        """In a format that records a start and an end, a wrong start looks like a wrong size."""
        if not each.tensor.fields.nbytes_is_end or each.start in self._ends:
            return None
        start = each.start + declared - each.unpadded
        return start if start in self._ends else None

    def confirmed_size(self, each: Range, declared: int) -> int | None:
        """Whichever of the needed and the declared size ends where another tensor starts."""
        fitting = [size for size in (each.size, declared) if self._meets_a_start(each, size)]
        # If both do, the nearest start is the real neighbour.
        index = bisect_right(self._ordered_starts, each.start)
        if index < len(self._ordered_starts):
            room = self._ordered_starts[index] - each.start
            if room in fitting:
                return room
        return fitting[0] if fitting else None

    def _meets_a_start(self, each: Range, size: int) -> bool:
        if size == 0:
            return self._starts[each.start] > 1  # one of them is its own
        return size > 0 and self._starts[each.start + size] > 0


def analyse_layout(model: Model, context: Context) -> Layout:
    layout = Layout([], {}, set())
    for shard in model.shards:
        if shard.complete:
            layout.shards.append(analyse_shard(shard, model, layout))
    return layout


def analyse_shard(shard: Shard, model: Model, layout: Layout) -> ShardLayout:
    if not shard.tensors:
        return ShardLayout(shard, [], None, shard.first_offset)
    ranges = []
    for tensor in shard.tensors:
        needed = needed_bytes(tensor, model)
        ranges.append(Range(tensor, tensor.nbytes if needed is None else needed, shard))
    if shard.shares_ranges:
        ranges = _without_repeats(ranges)

    origin = shard.padded(shard.first_offset)
    total = None if shard.size is None else shard.padded(shard.size) - origin
    breaks = _settle_sizes(ranges, shard, total, layout)
    breaks += find_breaks(ranges, total)
    breaks = [each._replace(expected=origin + each.expected) for each in breaks]
    last = max(reversed(ranges), key=lambda each: (each.end, each.start))
    end = origin + last.start + last.unpadded if last.has_sure_size else None
    return ShardLayout(shard, breaks, last.tensor, end)


def _without_repeats(ranges: list[Range]) -> list[Range]:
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
    ranges: list[Range], shard: Shard, total: int | None, layout: Layout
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
