"""Telling tensors that were renamed from those that were removed and added."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from qlint.analysis.names import shared_length, split_name
from qlint.api import Item
from qlint.compare.properties import PORTS, fixed_shape, type_of

_WORD = re.compile(r"[^\W_]+|.", re.DOTALL)
# These bound the search, which is then linear.
_ROUNDS, _GUESSES, _SAMPLE = 12, 24, 64


class Rename(NamedTuple):
    #: As in `model.*` and `transformer.*`, or two whole names.
    old: str
    new: str
    pairs: list[tuple[Item, Item]]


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


def find_renames(removed: Sequence[Item], added: Sequence[Item]) -> list[Rename]:
    if not removed or not added:
        return []
    gone, come = ({_key(item, item.name): item for item in side} for side in (removed, added))
    alike = _grouped(added, _likeness)
    renames, hopeless = [], set()
    for _ in range(_ROUNDS):
        untried = (item for item in gone.values() if _words(item) not in hopeless)
        first = next((item for item in untried if _likeness(item) in alike), None)
        if first is None:
            break
        sample = list(gone.values())[:: len(gone) // _SAMPLE + 1]
        free = [each for each in alike.get(_likeness(first), ()) if _key(each, each.name) in come]
        edits = [_edit(first.name, each.name) for each in _likeliest(first, free)]
        edit = max(edits, key=lambda each: len(_pairs(each, sample, come)), default=None)
        pairs = _pairs(edit, gone.values(), come) if edit else []
        if edit is None or len({before.name for before, _ in pairs}) < 2:
            hopeless.add(_words(first))
            continue
        renames.append(Rename(edit.shown(edit.old), edit.shown(edit.new), pairs))
        for before, after in pairs:
            del gone[_key(before, before.name)], come[_key(after, after.name)]
    return renames + _lone_renames(gone.values(), come.values())


def _key(item: Item, name: str | None) -> Hashable:
    return item.graph, item.role, fixed_shape(item), name


def _words(item: Item) -> tuple[str, ...]:
    return tuple(split_name(item.name)[::2])


def _likeness(item: Item) -> Hashable:
    """A tensor that is renamed stays in its layer."""
    return _key(item, None), tuple(split_name(item.name)[1::2])


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Hashable, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _likeliest(item: Item, candidates: list[Item]) -> list[Item]:
    words = set(_WORD.findall(item.name))
    return sorted(candidates, key=lambda each: len(words ^ set(_WORD.findall(each.name))))[
        :_GUESSES
    ]


def _edit(old_name: str, new_name: str) -> _Edit:
    """The least change of whole words that makes one name of the other."""
    old, new = _WORD.findall(old_name), _WORD.findall(new_name)
    tail = shared_length([old[::-1], new[::-1]])
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    head = shared_length([old, new])
    if head in (len(old), len(new)):  # an insertion needs a word to hold on to
        head = max(head - 2, 0)
    return _Edit("".join(old[head:]), "".join(new[head:]), head == 0, tail == 0)


def _pairs(
    edit: _Edit, gone: Iterable[Item], come: dict[Hashable, Item]
) -> list[tuple[Item, Item]]:
    by_new_key = {_key(item, edit.apply(item.name)): item for item in gone}
    return [(item, come[key]) for key, item in by_new_key.items() if key in come]


def _lone_renames(gone: Iterable[Item], come: Iterable[Item]) -> list[Rename]:
    """One tensor has gone and one has come, and nothing but their names tells them apart."""

    def traits(item: Item) -> Hashable:
        return _key(item, None) if item.role in PORTS else _likeness(item), type_of(item)

    arrivals = _grouped(come, traits)
    pairs: dict[tuple[str, str], list[tuple[Item, Item]]] = defaultdict(list)
    for key, (before, *others) in _grouped(gone, traits).items():
        if not others and before.shape is not None and len(arrivals.get(key, ())) == 1:
            pairs[before.name, arrivals[key][0].name].append((before, arrivals[key][0]))
    return [Rename(old, new, alike) for (old, new), alike in pairs.items()]
