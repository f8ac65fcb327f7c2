"""Pairing the tensors that an exporter names by a counter, which moves between exports."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator

from qlint.analysis.names import is_counter, split_name
from qlint.api import Item
from qlint.compare.properties import PORTS, fixed_shape

#: Older exporters write the number alone, and quantizers add a word to it.
_BARE_NUMBER = re.compile(r"([0-9]{1,9})(_[A-Za-z]\w*)?")


def _counted(item: Item) -> tuple[Hashable, int] | None:
    """What stays of a generated name, and its number. An app knows inputs and outputs by name."""
    if item.role in PORTS:
        return None
    if bare := _BARE_NUMBER.fullmatch(item.name):
        return (item.graph, item.role, "", bare[2]), int(bare[1])
    parts = split_name(item.name)
    for index in range(1, len(parts), 2):
        head = "".join(parts[:index])
        if is_counter(head):
            return (item.graph, item.role, head, "".join(parts[index + 1 :])), int(parts[index])
    return None


def is_generated(item: Item) -> bool:
    return _counted(item) is not None


def pair_generated(old: Iterable[Item], new: Iterable[Item]) -> Iterator[tuple[Item, Item]]:
    earlier = _families(old)
    for family, members in _families(new).items():
        yield from _pair_family(earlier.get(family, []), members)


def _families(items: Iterable[Item]) -> dict[Hashable, list[Item]]:
    """Each in the order in which the exporter counted."""
    numbered: dict[Hashable, dict[int, Item]] = defaultdict(dict)
    for item in items:
        if counted := _counted(item):
            family, number = counted
            numbered[family][number] = item
    return {family: [each[n] for n in sorted(each)] for family, each in numbered.items()}


def _pair_family(old: list[Item], new: list[Item]) -> Iterable[tuple[Item, Item]]:
    by_name = {item.name: item for item in old}
    namesakes = [(by_name[item.name], item) for item in new if item.name in by_name]
    kept_shapes = sum(fixed_shape(before) == fixed_shape(after) for before, after in namesakes)
    if kept_shapes == min(len(old), len(new)):
        return namesakes
    if len(old) == len(new) and Counter(map(fixed_shape, old)) != Counter(map(fixed_shape, new)):
        return zip(old, new, strict=True)
    waiting: dict[Hashable, list[Item]] = defaultdict(list)
    for item in reversed(old):
        waiting[fixed_shape(item)].append(item)
    return [(alike.pop(), item) for item in new if (alike := waiting[fixed_shape(item)])]
