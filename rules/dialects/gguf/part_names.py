"""The names of a split model's files, from which a loader finds the other parts."""

import re
from typing import NamedTuple

from qlint.api import Neighbours

_PATTERN = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})\.gguf", re.DOTALL)


class PartName(NamedTuple):
    prefix: str
    #: From 1.
    number: int
    of: int

    def sibling(self, number: int) -> str:
        return f"{self.prefix}-{number:05d}-of-{self.of:05d}.gguf"

    def siblings(self) -> list[str]:
        """The whole set in order, this part included."""
        return [self.sibling(number) for number in range(1, self.of + 1)]

    def present(self, neighbours: Neighbours) -> list[str]:
        def find() -> list[str]:
            names = neighbours.names()
            return [name for name in self.siblings() if name in names]

        return neighbours.remember((PartName, self.prefix, self.of), find)


def parse_part_name(name: str) -> PartName | None:
    match = _PATTERN.fullmatch(name)
    return PartName(match[1], int(match[2]), int(match[3])) if match else None
