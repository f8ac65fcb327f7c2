"""What a file's name says: `<prefix>_hooks_<observer>[_<METHOD>][_<rank>_<world>].json`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NAME = re.compile(
    r"(.*_hooks_(maxabs_per_channel|maxabs|shape|save))"
    r"(?:_([A-Z][A-Z0-9]*(?:_[A-Z][A-Z0-9]*)*))?(?:_(-1|\d{1,9})_(\d{1,9}))?\.json"
)


class FileName(NamedTuple):
    text: str
    run: str
    observer: str
    #: Only a Scale file has one.
    method: str | None
    rank: int | None
    world: int | None

    @property
    def stem(self) -> str:
        return self.text.removesuffix(".json")

    @property
    def measurement(self) -> str:
        """The name of the measurement that a Scale file was made from."""
        return self.run + ("" if self.world is None else f"_{self.rank}_{self.world}") + ".json"

    @property
    def set_key(self) -> tuple[str, str | None, int | None]:
        return self.run, self.method, self.world

    @property
    def has_valid_rank(self) -> bool:
        return self.rank is not None and 0 <= self.rank < (self.world or 0)


def parse_file_name(text: str) -> FileName | None:
    match = _NAME.fullmatch(text)
    if match is None:
        return None
    rank, world = (int(match[4]), int(match[5])) if match[4] else (None, None)
    return FileName(text, match[1], match[2], match[3], rank, world)


def rank_sets(names: Iterable[str]) -> dict[object, list[FileName]]:
    """The files of a folder that are ranks of one run, in rank order."""
    sets: dict[object, list[FileName]] = {}
    parsed = (name for name in map(parse_file_name, names) if name and name.has_valid_rank)
    for name in sorted(parsed, key=lambda each: (each.rank, each.text)):
        sets.setdefault(name.set_key, []).append(name)
    return sets
