"""Which rules saw all of which files, so that their silence means that a fault is mended.

Nothing here depends on a rule's author: the context counts what was withheld while a rule ran.
"""

from collections import defaultdict
from collections.abc import Set

from qlint.baseline.reading import Key, anchored
from qlint.loading.manifest import Manifest
from qlint.plugins.runner import RuleRun

_EVERY_RULE = "*"


class Coverage:
    def __init__(self) -> None:
        #: For each file, the rules that looked at it, and those that some check of it doubts.
        self._examined: dict[str, set[str]] = defaultdict(set)
        self._doubted: dict[str, set[str]] = defaultdict(set)

    def record(self, manifest: Manifest, run: RuleRun) -> None:
        skipped = {skip.check for skip in manifest.neighbours.skips}
        doubted = run.doubted | {rule.id for rule in run.rules if rule.needs in skipped}
        if not manifest.context.valid(()):  # the entries that failed were left out of the model
            doubted |= {rule.id for rule in run.rules if rule.check}
        explained = {rule.needs for rule in run.rules}
        if manifest.model is None or not manifest.skipped_in_build <= explained:
            doubted.add(_EVERY_RULE)
        self._add(manifest.job.path, {_EVERY_RULE}, doubted)
        if manifest.skipped_in_build:
            doubted = {_EVERY_RULE}
        examined = {rule.id for rule in run.rules}
        for path in manifest.neighbours.consulted:
            self._add(path, examined, doubted)

    def _add(self, path: str, examined: Set[str], doubted: Set[str]) -> None:
        file = anchored(path)
        self._examined[file] |= examined
        self._doubted[file] |= doubted

    def merge(self, other: "Coverage") -> None:
        for file, rules in other._examined.items():
            self._examined[file] |= rules
            self._doubted[file] |= other._doubted[file]

    def would_have_found(self, key: Key) -> bool:
        rules = {key.rule, _EVERY_RULE}
        was_examined = not rules.isdisjoint(self._examined.get(key.file, ()))
        return was_examined and rules.isdisjoint(self._doubted[key.file])
