"""How one inventory differs from another. The rules and `--show` both go by this."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from math import inf, isclose, isfinite, isnan
from typing import NamedTuple

from qlint.analysis.names import fold, name_pattern, shared_length, split_name
from qlint.analysis.sizes import as_float
from qlint.api import Inventory, Item, Path
from qlint.compare.counters import is_generated, pair_generated
from qlint.compare.properties import (
    PORTS,
    fixed_shape,
    maximum_of,
    numbers_in,
    scales_of,
    type_of,
    zero_points_of,
)

_WORD = re.compile(r"[^\W_]+|.", re.DOTALL)
# These bound the search, which is then linear.
_ROUNDS, _GUESSES, _SAMPLE = 12, 24, 64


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


class Rename(NamedTuple):
    #: As in `model.*` and `transformer.*`, or two whole names.
    old: str
    new: str
    pairs: list[tuple[Item, Item]]


class Changes(NamedTuple):
    #: Those that differ, renamed or not.
    changed: list[Pair]
    renames: list[Rename]
    removed: list[Item]
    added: list[Item]


class _Edit(NamedTuple):
    old: str
    new: str
    is_at_start: bool
    is_at_end: bool

    def apply(self, name: str) -> str | None:
        if self.is_at_start:
            return self.new + name[len(self.old) :] if name.startswith(self.old) else None
        if self.is_at_end:
            return name.removesuffix(self.old) + self.new if name.endswith(self.old) else None
        return name.replace(self.old, self.new, 1) if self.old in name else None

    def shown(self, text: str) -> str:
        return "*" * (not self.is_at_start) + text + "*" * (not self.is_at_end)


class Batch(NamedTuple):
    #: As in `layers.{30..31}.*`, or the name of a graph.
    label: str
    #: The same without its numbers.
    pattern: str
    items: list[Item]
    is_graph: bool = False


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


def compare(old: Inventory, new: Inventory) -> Changes:
    """A tensor is not called absent from a version of which only a part is known."""
    # Some formats tell their inputs and outputs only if a second file is there.
    knows_ports = all(any(item.role in PORTS for item in each.items) for each in (old, new))
    before, after = (_by_key(each.items, knows_ports) for each in (old, new))
    # A generated name counts only where neither version takes the tensor for an input or output.
    named = [
        key
        for key, item in after.items()
        if key in before and not (is_generated(item) and is_generated(before[key]))
    ]
    pairs = [Pair(before.pop(key), after.pop(key)) for key in named]
    pairs += map(Pair._make, pair_generated(before.values(), after.values()))
    paired = {id(item) for pair in pairs for item in pair}
    removed = [item for item in before.values() if id(item) not in paired and _is_whole(new)]
    added = [item for item in after.values() if id(item) not in paired and _is_whole(old)]
    renames = _find_renames(removed, added)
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


def _find_renames(removed: Sequence[Item], added: Sequence[Item]) -> list[Rename]:
    if not removed or not added:
        return []
    gone, come = (
        {_rename_key(item, item.name): item for item in side} for side in (removed, added)
    )
    alike = _grouped(added, _likeness)
    renames, hopeless = [], set()
    for _ in range(_ROUNDS):
        untried = (item for item in gone.values() if _words(item) not in hopeless)
        first = next((item for item in untried if _likeness(item) in alike), None)
        if first is None:
            break
        sample = list(gone.values())[:: len(gone) // _SAMPLE + 1]
        free = [
            each for each in alike.get(_likeness(first), ()) if _rename_key(each, each.name) in come
        ]
        edits = [_least_edit(first.name, each.name) for each in _likeliest(first, free)]
        edit = max(edits, key=lambda each: len(_renamed_pairs(each, sample, come)), default=None)
        pairs = _renamed_pairs(edit, gone.values(), come) if edit else []
        if edit is None or len({before.name for before, _ in pairs}) < 2:
            hopeless.add(_words(first))
            continue
        renames.append(Rename(edit.shown(edit.old), edit.shown(edit.new), pairs))
        for before, after in pairs:
            del gone[_rename_key(before, before.name)], come[_rename_key(after, after.name)]
    return renames + _lone_renames(gone.values(), come.values())


def _rename_key(item: Item, name: str | None) -> Hashable:
    return item.graph, item.role, fixed_shape(item), name


def _words(item: Item) -> tuple[str, ...]:
    return tuple(split_name(item.name)[::2])


def _likeness(item: Item) -> Hashable:
    """A tensor that is renamed stays in its layer."""
    return _rename_key(item, None), tuple(split_name(item.name)[1::2])


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Hashable, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _likeliest(item: Item, candidates: list[Item]) -> list[Item]:
    words = set(_WORD.findall(item.name))
    ranked = sorted(candidates, key=lambda each: len(words ^ set(_WORD.findall(each.name))))
    return ranked[:_GUESSES]


def _least_edit(old_name: str, new_name: str) -> _Edit:
    """The least change of whole words that makes one name of the other."""
    old, new = _WORD.findall(old_name), _WORD.findall(new_name)
    tail = shared_length([old[::-1], new[::-1]])
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    head = shared_length([old, new])
    if head in (len(old), len(new)):  # an insertion needs a word to hold on to
        head = max(head - 2, 0)
    return _Edit("".join(old[head:]), "".join(new[head:]), head == 0, tail == 0)


def _renamed_pairs(
    edit: _Edit, gone: Iterable[Item], come: dict[Hashable, Item]
) -> list[tuple[Item, Item]]:
    by_new_key = {_rename_key(item, edit.apply(item.name)): item for item in gone}
    return [(item, come[key]) for key, item in by_new_key.items() if key in come]


def _lone_renames(gone: Iterable[Item], come: Iterable[Item]) -> list[Rename]:
    """One tensor has gone and one has come, and nothing but their names tells them apart."""

    def all_but_name(item: Item) -> Hashable:
        return _rename_key(item, None) if item.role in PORTS else _likeness(item), type_of(item)

    arrivals = _grouped(come, all_but_name)
    pairs: dict[tuple[str, str], list[tuple[Item, Item]]] = defaultdict(list)
    for key, (before, *others) in _grouped(gone, all_but_name).items():
        if not others and before.shape is not None and len(arrivals.get(key, ())) == 1:
            pairs[before.name, arrivals[key][0].name].append((before, arrivals[key][0]))
    return [Rename(old, new, alike) for (old, new), alike in pairs.items()]


def batches(items: Sequence[Item], other_version: Sequence[Item]) -> Iterator[Batch]:
    """Tensors that only one version has, summed up by graph, by layer, or by pattern."""
    if not items:
        return
    graphs = {item.graph for item in other_version}
    known = {(item.graph, head) for item in other_version for head in _heads(item.name)}
    by_graph: dict[str, list[Item]] = defaultdict(list)
    by_layer: dict[str, list[tuple[str, Item]]] = defaultdict(list)
    by_pattern: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        layer = next((head for head in _heads(item.name) if (item.graph, head) not in known), None)
        if item.graph and item.graph not in graphs:
            by_graph[item.graph].append(item)
        elif layer:
            by_layer[name_pattern(layer)].append((layer, item))
        else:
            by_pattern[name_pattern(item.name)].append(item)
    for graph, members in by_graph.items():
        yield Batch(graph, graph, members, is_graph=True)
    for pattern, layers in by_layer.items():
        members = [item for _, item in layers]
        if len({name_pattern(item.name) for item in members}) > 1:
            yield Batch(fold(layer for layer, _ in layers) + "*", pattern + "*", members)
        else:
            by_pattern[name_pattern(members[0].name)] += members
    for pattern, members in by_pattern.items():
        yield Batch(fold(item.name for item in members), pattern, members)


def _heads(name: str) -> list[str]:
    """The name up to each of its numbers, with the separator that follows."""
    ends = list(accumulate(map(len, split_name(name))))
    return [name[: end + 1] for end in ends[1::2]]
