"""Giving each problem its severity and its key, and dropping those that the user has accepted."""

import os
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from qlint.api import Model, Path, Problem, Severity, Shard, Tensor
from qlint.api.paths import to_pointer
from qlint.api.problems import Raised
from qlint.baseline.reading import Key, anchored, storable
from qlint.config.settings import Config, Ignore
from qlint.loading.manifest import Manifest
from qlint.plugins.registry import Registry
from qlint.privacy import Censor, public_pointer


class Graded(NamedTuple):
    rule: str
    severity: Severity
    path: str
    key: Key
    problem: Problem
    #: For each entry of `Problem.formerly`, the keys that it may have.
    former_keys: list[set[Key]]
    #: As reports show it.
    pointer: str
    #: With nothing withheld, as in a baseline that was written where the file is no link.
    full_key: Key


def grade(
    manifest: Manifest, raised: list[Raised], registry: Registry, censor: Censor
) -> list[Graded]:
    """The problems of rules that are turned off are dropped. The rest is made fit to show."""
    if not raised:
        return []
    config = manifest.config
    of_dialect = manifest.model.severities if manifest.model else {}
    subject_of = _subjects(manifest.model)
    path_of, anchor_of = cache(manifest.neighbours.path), cache(anchored)
    is_private = cache(manifest.is_private_file)
    graded = []
    for rule_id, problem in raised:
        if not config.is_enabled(rule_id):
            continue
        severity = (
            config.severities.get(rule_id)
            or problem.severity
            or of_dialect.get(rule_id)
            or registry.rule(rule_id, config.policies).severity
        )
        path = path_of(problem.file)
        former_keys = [
            {Key(anchor_of(path_of(file)), old.rule, storable(old.subject)) for file in old.files}
            for old in problem.formerly
        ]
        if problem.stand_ins:
            others = (problem._replace(at=at, subject=name) for at, name in problem.stand_ins)
            subjects = (storable(subject_of(other)) for other in others)
            former_keys.append({Key(anchor_of(path), rule_id, each) for each in subjects})
        subject, pointer = subject_of(problem), to_pointer(problem.at)
        shown_pointer = public_pointer(problem.at) if is_private(problem.file) else pointer
        shown_subject = shown_pointer if subject == pointer else censor.subject(subject)
        full_key = Key(anchor_of(path), rule_id, storable(subject))
        key = full_key._replace(subject=storable(shown_subject))
        shown = _censored(problem, censor)
        graded.append(
            Graded(rule_id, severity, path, key, shown, former_keys, shown_pointer, full_key)
        )
    return _without_consequences(_join_misspellings(graded))


def _without_consequences(graded: list[Graded]) -> list[Graded]:
    """Only an error stands for another problem, so a rule that is turned down hides none."""
    errors = (each.problem for each in graded if each.severity == "error")
    causes = Counter(cause for problem in errors for cause in problem.covers)
    kept = []
    for each in graded:
        if cause := next((cause for cause in each.problem.follows_from if causes[cause]), None):
            causes[cause] -= 1
        else:
            kept.append(each)
    return kept


def _join_misspellings(graded: list[Graded]) -> list[Graded]:
    """A misspelled key, and its object's problem that follows from the absent key, are one fault.

    That problem keeps its rule, severity and subject, and moves to the misspelled key.
    """
    slips: dict[tuple[str, Path], list[int]] = {}
    for index, each in enumerate(graded):
        if each.rule == "misspelled-key" and each.problem.covers:
            slips.setdefault((each.path, each.problem.at[:-1]), []).append(index)
    joined = dict(enumerate(graded))
    for index, each in enumerate(graded):
        for other in slips.get((each.path, each.problem.at), ()):
            slip = graded[other]
            if each.severity == "note" or slip.problem.covers[0] not in each.problem.follows_from:
                continue
            if other in joined:
                del joined[other]
                at, advice = slip.problem.at, slip.problem.help
                moved = each.problem._replace(at=at, help=advice, on_key=True, follows_from=())
                joined[index] = each._replace(problem=moved, pointer=slip.pointer)
            elif each.severity == "warning":
                del joined[index]  # an earlier problem stands for the fault
            break
    return list(joined.values())


def _censored(problem: Problem, censor: Censor) -> Problem:
    return problem._replace(
        message=censor.message(problem.message),
        help=problem.help and censor.message(problem.help),
        related=tuple(
            each._replace(message=censor.message(each.message)) for each in problem.related
        ),
    )


def _subjects(model: Model | None) -> Callable[[Problem], str]:
    """Entries of an array are known by name, since their indexes move."""
    entries: list[Shard | Tensor] = [*model.shards, *model.tensors] if model else []
    names = {entry.at: entry.name for entry in entries if entry.at and type(entry.at[-1]) is int}

    def subject_of(problem: Problem) -> str:
        if problem.subject is not None:
            return problem.subject
        if problem.file is None:
            for length in range(len(problem.at), 0, -1):
                if (name := names.get(problem.at[:length])) is not None:
                    return name
        return to_pointer(problem.at)

    return subject_of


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
