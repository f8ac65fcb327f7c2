"""Dropping the problems that the configuration ignores, or that the baseline accepts."""

import os
from collections import Counter
from functools import cache

from qlint.api.paths import to_pointer
from qlint.baseline.keys import Key
from qlint.config.entries import Ignore
from qlint.config.settings import Config
from qlint.findings.grading import Graded


def suppress(
    problems: list[Graded], config: Config, baseline: Counter[Key]
) -> tuple[list[Graded], Counter[Key]]:
    """The problems that are left, and how many of each key the baseline accepted."""

    @cache
    def ignores_for(path: str) -> list[Ignore]:
        absolute = os.path.abspath(path)
        return [each for each in config.ignores if not each.paths or each.paths.matches(absolute)]

    kept = []
    accepted: Counter[Key] = Counter()
    for problem in problems:
        if any(_ignores(ignore, problem) for ignore in ignores_for(problem.path)):
            continue
        key = problem.full_key if problem.full_key in baseline else problem.key
        if accepted[key] < baseline[key]:
            accepted[key] += 1
        else:
            kept.append(problem)
    # An entry that a problem has under its own id is about that problem, and about no other.
    spare = baseline - accepted if any(each.former_keys for each in kept) else Counter()
    left = []
    migrated: set[Key] = set()
    for problem in kept:
        entries = [{key for key in keys if key in spare} for keys in problem.former_keys]
        if entries and all(entries):
            migrated.update(*entries)
        else:
            left.append(problem)
    accepted.update(migrated)
    return left, accepted


def _ignores(ignore: Ignore, graded: Graded) -> bool:
    if ignore.rules and graded.rule not in ignore.rules:
        return False
    return ignore.pointer is None or bool(ignore.pointer.match(to_pointer(graded.problem.at)))
