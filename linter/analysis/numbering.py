"""Files and graphs that carry their place in a set in their names."""

import re
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from qlint.api import listing


class Numbered(NamedTuple):
    series: str
    number: int
    of: int


def parse_numbered(path: str) -> Numbered | None:
    match = re.search(r"(?<!\d)(\d{1,9})-?of-?(\d{1,9})(?!\d)", path)
    if match is None:
        return None
    return Numbered(path[: match.start()] + path[match.end() :], int(match[1]), int(match[2]))


def list_absent(wanted: range, present: Collection[int | None], limit: int) -> str:
    """The first absent numbers in prose, or "". A name can claim a range of a billion."""
    count = len(wanted) - sum(number in wanted for number in present if number is not None)
    first = islice((str(number) for number in wanted if number not in present), limit)
    return listing(list(first), limit, count)
