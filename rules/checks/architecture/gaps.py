"""Finding the numbers that are left out of a list of layers or experts."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qlint.analysis.names import INDEX
from qlint.api import Item

_LIST = r"(?:^|\.)(?:layers?|h|blk|blocks?|(?:single_)?transformer_blocks|(?:local_)?experts)\.$"
#: Greedy, and so up to the last number of a name.
_NUMBERED = rf".*\.{INDEX.pattern}\."
_SUBMODULE = r"[^.]*(?:\.[0-9]+)?(?=\.)"
_DEEPEST = 6


class Gap(NamedTuple):
    #: What stands before the number, such as "model.layers.".
    prefix: str
    #: The tensors of each member that is there.
    members: dict[int, list[Item]]

    @property
    def is_of_experts(self) -> bool:
        return self.prefix.endswith("experts.")

    @property
    def first_absent(self) -> int:
        return next(number for number in range(max(self.members)) if number not in self.members)

    @property
    def following(self) -> int:
        """The first member after the gap."""
        absent = self.first_absent
        return min(number for number in self.members if number > absent)

    def suffixes(self, number: int) -> list[str]:
        start = len(f"{self.prefix}{number}.")
        return [item.name[start:] for item in self.members[number]]


def find_gaps(items: Sequence[Item]) -> Iterator[Gap]:
    """In the order of their prefixes."""
    broken = {prefix: numbers for prefix, numbers in _lists(items).items() if _has_gap(numbers)}
    if not broken:
        return
    ordered = sorted(items, key=lambda item: item.name)
    names = [item.name for item in ordered]

    def under(module: str) -> list[Item]:
        # "/" is the character after ".".
        return ordered[bisect_left(names, f"{module}.") : bisect_left(names, f"{module}/")]

    for prefix in sorted(broken):
        gap = Gap(prefix, {number: under(f"{prefix}{number}") for number in broken[prefix]})
        if gap.is_of_experts or _holds_only_blocks(gap):
            yield gap


def _lists(items: Sequence[Item]) -> dict[str, set[int]]:
    """From the inside out, so that each name is matched once, however many experts there are."""
    match_numbered = re.compile(_NUMBERED).match
    lists: dict[str, set[int]] = defaultdict(set)
    names: Iterable[str] = (item.name for item in items)
    for _level in range(_DEEPEST):
        containers = set()
        for member in {found[0] for found in map(match_numbered, names) if found}:
            container, _, number = member[:-1].rpartition(".")
            lists[f"{container}."].add(int(number))
            containers.add(container)
        names = containers
    return {prefix: numbers for prefix, numbers in lists.items() if re.search(_LIST, prefix)}


def _has_gap(numbers: set[int]) -> bool:
    absent = max(numbers) + 1 - len(numbers)
    # A draft model keeps the high numbers that its layers have in the main one.
    is_excerpt = 0 not in numbers and absent > len(numbers)
    return absent > 0 and not is_excerpt


def _holds_only_blocks(gap: Gap) -> bool:
    """A chain of single modules numbers its activations too, and those have no tensors."""
    match_submodule = re.compile(_SUBMODULE).match
    for number in gap.members:
        submodules = {found[0] for found in map(match_submodule, gap.suffixes(number)) if found}
        if len(submodules) < 2:
            return False
    return True
