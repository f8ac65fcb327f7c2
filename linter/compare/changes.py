"""How one inventory differs from another. The rules and `--show` both go by this."""

from collections.abc import Iterable, Iterator
from math import inf, isclose, isfinite, isnan
from typing import NamedTuple

from qlint.analysis.sizes import as_float
from qlint.api import Inventory, Item, Path
from qlint.compare.properties import (
    PORTS,
    fixed_shape,
    maximum_of,
    numbers_in,
    scales_of,
    type_of,
    zero_points_of,
)
from qlint.compare.renames import Rename, find_renames


class Move(NamedTuple):
    """A scale or a maximum that has another value."""

    what: str
    before: float
    after: float
    #: Which of several scales it is.
    inside: Path = ()

    @property
    def factor(self) -> float:
        """At least 1, whichever way it went."""
        low, high = sorted((abs(self.before), abs(self.after)))
        return high / low if low else inf


class Pair(NamedTuple):
    """One tensor in both versions. What either leaves unknown has not changed."""

    before: Item
    after: Item

    @property
    def is_reshaped(self) -> bool:
        if self.before.shape == self.after.shape:
            return False
        return _differ(fixed_shape(self.before), fixed_shape(self.after))

    @property
    def is_retyped(self) -> bool:
        return _differ(type_of(self.before), type_of(self.after))

    @property
    def is_reencoded(self) -> bool:
        before, after = self
        if before.encoding is None or after.encoding is None:
            return after.role in PORTS and before.encoding is not after.encoding
        if not _are_close(scales_of(before), scales_of(after)):
            return True
        return not _are_close(zero_points_of(before) or [0], zero_points_of(after) or [0], 0)

    @property
    def is_remeasured(self) -> bool:
        before, after = self.before.measured, self.after.measured
        if before is None or after is None or before == after:
            return False
        return not _are_close(list(map(as_float, before)), list(map(as_float, after)))

    @property
    def is_changed(self) -> bool:
        return self.is_reshaped or self.is_retyped or self.is_reencoded or self.is_remeasured

    @property
    def move(self) -> Move | None:
        """The largest. Another dtype needs another scale, and from 0 there is no ratio."""
        if self.is_retyped or not (self.is_reencoded or self.is_remeasured):
            return None
        moves = [
            move
            for move in self._moves()
            if move.before and isfinite(move.before) and isfinite(move.after)
            if move.factor > 1
        ]
        # A scale and the maximum that it follows from move alike, so the first one speaks.
        return max(moves, key=lambda move: round(move.factor, 2), default=None)

    def _moves(self) -> Iterator[Move]:
        before, after = self
        old = scales_of(before)
        new = list(numbers_in(after.encoding.scale)) if after.encoding else []
        if len(old) == len(new):
            for was, (at, now) in zip(old, new, strict=True):
                yield Move("scale", was, now, at)
        elif old and new:
            yield Move("largest scale", max(old), max(now for _, now in new))
        old_maximum, new_maximum = maximum_of(before), maximum_of(after)
        if old_maximum is not None and new_maximum is not None:
            yield Move("maximum", old_maximum, new_maximum)


def _differ(before: object, after: object) -> bool:
    return before is not None and after is not None and before != after


def _are_close(before: list[float], after: list[float], tolerance: float = 1e-6) -> bool:
    """Writing a float32 with more or fewer digits changes nothing."""
    if before == after:
        return True
    if not before or not after:
        return False
    if len(before) == 1:  # one value for all channels
        before = before * len(after)
    elif len(after) == 1:
        after = after * len(before)
    return len(before) == len(after) and all(
        isclose(old, new, rel_tol=tolerance) or (isnan(old) and isnan(new))
        for old, new in zip(before, after, strict=True)
    )


class Changes(NamedTuple):
    #: Those that differ, renamed or not.
    changed: list[Pair]
    renames: list[Rename]
    removed: list[Item]
    added: list[Item]


def compare(old: Inventory, new: Inventory) -> Changes:
    """A tensor is not called absent from a version of which only a part is known."""
    # Some formats tell their inputs and outputs only if a second file is there.
    knows_ports = all(any(item.role in PORTS for item in each.items) for each in (old, new))
    before, after = (_by_key(each.items, knows_ports) for each in (old, new))
    pairs = [Pair(before[key], item) for key, item in after.items() if key in before]
    removed = [item for key, item in before.items() if key not in after and _is_whole(new)]
    added = [item for key, item in after.items() if key not in before and _is_whole(old)]
    renames = find_renames(removed, added)
    renamed = [Pair(*pair) for rename in renames for pair in rename.pairs]
    taken = {id(item) for pair in renamed for item in pair}
    return Changes(
        [pair for pair in pairs + renamed if pair.is_changed],
        renames,
        [item for item in removed if id(item) not in taken],
        [item for item in added if id(item) not in taken],
    )


def _is_whole(inventory: Inventory) -> bool:
    return inventory.complete and inventory.scope == "model"


def _by_key(items: Iterable[Item], knows_ports: bool) -> dict[tuple[str, str, str], Item]:
    keyed: dict[tuple[str, str, str], Item] = {}
    for item in items:
        role = item.role if knows_ports or item.role not in PORTS else "activation"
        keyed.setdefault((item.graph, role, item.name), item)
    return keyed
