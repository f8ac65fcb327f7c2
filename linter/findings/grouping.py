"""A fault that repeats over many entries becomes one finding with a count."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from qlint.api.problems import Related
from qlint.findings.grading import Graded

#: Problems that differ only in names and numbers stay apart up to this many.
FOLD_ABOVE = 25
_RELATED_SHOWN = 2
_PARTICULARS = r'"(?:[^"\\]|\\.)*"|\[[^\]]*\]|-?\d[\d.e+-]*(?: x \d+)*|s\b'


class Group(NamedTuple):
    """A problem to report, and all those that it stands for, itself included."""

    shown: Graded
    members: list[Graded]


def group(problems: list[Graded]) -> Iterator[Group]:
    groups: dict[Hashable, list[Graded]] = {}
    is_flood = len(problems) > FOLD_ABOVE
    for index, each in enumerate(problems):
        likeness = each.problem.group
        if likeness is None:
            likeness = re.sub(_PARTICULARS, "", each.problem.message) if is_flood else index
        groups.setdefault((each.rule, each.severity, each.path, likeness), []).append(each)
    for members in groups.values():
        if len(members) > (FOLD_ABOVE if members[0].problem.group is None else 1):
            yield Group(_representative(members), members)
        else:
            yield from ungrouped(members)


def ungrouped(problems: list[Graded]) -> Iterator[Group]:
    return (Group(each, [each]) for each in problems)


def _representative(members: list[Graded]) -> Graded:
    first, *others = members
    if first.problem.sums_up:
        return first
    also = [
        Related(each.problem.at, "also here", each.problem.file, each.problem.span)
        for each in others[:_RELATED_SHOWN]
    ]
    problem = first.problem._replace(
        message=f"{first.problem.message} (and {len(others)} more like it)",
        related=(*first.problem.related, *also),
    )
    return first._replace(problem=problem)
