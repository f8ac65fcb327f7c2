"""The results of checking some files, in a form that adds up and crosses processes."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Literal

from qlint.api import Skip, Skipped, plural
from qlint.api.problems import SEVERITIES
from qlint.baseline.coverage import Coverage
from qlint.baseline.reading import Key
from qlint.fixes import Repair
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.loading.reading import SkippedManifest
from qlint.options import FailOn
from qlint.plugins.runner import RuleRun
from qlint.privacy import Censor
from qlint.results import CheckedFile, Finding, Report, UncheckedPath
from qlint.sources.paths import beside
from qlint.workspace import Workspace

_UNPARSED = Skip("content", "Content could not be read", "content checks")
_order = attrgetter("path", "line", "column", "rule", "pointer", "message")


class Outcome:
    """Paths are as reports show them, except in jobs, repairs and keys."""

    def __init__(self) -> None:
        self.files: dict[tuple[str, str], CheckedFile] = {}
        self.findings: list[Finding] = []
        self.errors: list[str] = []
        self.failed = False
        #: Each file that is not a manifest or was not read, with the reason.
        self.passed_over: dict[str, str] = {}
        #: Each file that a manifest read as its neighbour, and that manifest.
        self.companions: dict[str, str] = {}
        self.unchecked: list[UncheckedPath] = []
        self.payloads: set[str] = set()
        #: Files that these ones led to.
        self.follow_ups: list[Job] = []
        self.repairs: list[Repair] = []
        self.reported: Counter[Key] = Counter()
        self.accepted: Counter[Key] = Counter()
        self.baselines: set[str] = set()
        self.unmatched = 0
        self.coverage = Coverage()

    @property
    def model_files(self) -> list[str]:
        return [*(path for path, _ in self.files), *self.companions, *self.payloads]

    def add_skipped(self, path: str, skipped: Skipped) -> None:
        if isinstance(skipped, SkippedManifest) and skipped.skip:
            self._add_file(CheckedFile(path, skipped.dialect.name, (skipped.skip,)))
        else:
            self.passed_over[path] = str(skipped)

    def add_run(
        self, workspace: Workspace, manifest: Manifest, run: RuleRun, censor: Censor
    ) -> None:
        label = workspace.source.label
        path = label(manifest.job.path)
        self.errors += map(censor.message, run.errors)
        self.companions |= dict.fromkeys(map(label, manifest.neighbours.consulted), path)
        if manifest.model:
            names = {payload.path for payload in manifest.model.payloads}
            self.payloads.update(beside(path, name) for name in names if "\0" not in name)
        if not manifest.job.anchor_of or run.raised:
            skips = [_UNPARSED] if manifest.model is None else manifest.neighbours.skips
            skips = [skip._replace(cause=censor.message(skip.cause)) for skip in skips]
            verified = tuple(map(censor.message, _verified(manifest)))
            sampled = manifest.context.has_sampled
            unread = sampled or _has_unread_values(manifest)
            file = CheckedFile(path, manifest.dialect.name, tuple(skips), verified, unread, sampled)
            self._add_file(file._replace(compared_with=_counterpart(manifest)))
        if manifest.config.baseline:
            self.baselines.add(manifest.config.baseline)
        if workspace.keeps_coverage(manifest.config):
            self.coverage.record(manifest, run)

    def _add_file(self, file: CheckedFile) -> None:
        earlier = self.files.get((file.path, file.dialect))
        skips = dict.fromkeys((*earlier.skips, *file.skips) if earlier else file.skips)
        self.files[file.path, file.dialect] = file._replace(skips=tuple(skips))

    def add_findings(self, findings: list[Finding], fail_on: FailOn) -> None:
        failing = () if fail_on == "never" else SEVERITIES[: SEVERITIES.index(fail_on) + 1]
        self.findings += findings
        self.failed |= any(finding.severity in failing for finding in findings)

    def count(self, *, reported: Iterable[Key], accepted: Iterable[Key]) -> None:
        """Every member of a set raises the set's problems, so counts do not add up."""
        for total, part in ((self.reported, reported), (self.accepted, accepted)):
            for key, count in Counter(part).items():
                total[key] = max(total[key], count)

    def require_a_manifest(self, paths: Sequence[str]) -> None:
        """A run that checked nothing must not pass."""
        if not self.files and not self.errors:
            self.errors.append(nothing_found(paths))

    def merge(self, other: "Outcome") -> None:
        for file in other.files.values():
            self._add_file(file)
        self.findings += other.findings
        self.errors += other.errors
        self.failed |= other.failed
        self.passed_over |= other.passed_over
        self.companions |= other.companions
        self.unchecked += other.unchecked
        self.payloads |= other.payloads
        self.follow_ups += other.follow_ups
        self.repairs += other.repairs
        self.count(reported=other.reported, accepted=other.accepted)
        self.baselines |= other.baselines
        self.coverage.merge(other.coverage)

    @property
    def report(self) -> Report:
        absolute = cache(os.path.abspath)
        distinct: dict[object, Finding] = {}
        for each in sorted(self.findings, key=_order):
            distinct.setdefault((absolute(each.path), *_order(each)[1:]), each)
        unread = Counter(each.suffix for each in self.unchecked if each.suffix)
        return Report(
            files=sorted(self.files.values()),
            findings=list(distinct.values()),
            errors=sorted(set(self.errors)),
            failed=self.failed or bool(self.errors),
            baselined=self.accepted.total(),
            unmatched=self.unmatched,
            unread=dict(sorted(unread.items())),
            unchecked=sorted(self.unchecked),
        )


def nothing_found(paths: Sequence[str]) -> str:
    where = ", ".join(paths[:5]) or "an empty list of paths"
    return f"no model found in {where} (--allow-empty accepts that)"


def _has_unread_values(manifest: Manifest) -> bool:
    model, config = manifest.model, manifest.config
    if model is None or not model.tensors or config.deep or config.payloads == "skip":
        return False
    return any(
        all(manifest.neighbours.state(name).kind == "file" for name, _, _ in values.ranges)
        for values in model.locate_values(manifest.context)
    )


def _counterpart(manifest: Manifest) -> Literal["source", "old version"] | None:
    if manifest.context._source is not None:
        return "source"
    return None if manifest.context._earlier is None else "old version"


def _verified(manifest: Manifest) -> tuple[str, ...]:
    model = manifest.model
    if model is None:
        return ()
    entries = len(model.tensors)
    schema = f"the schema and {plural(entries, 'entry')}" if entries else "the schema"
    return schema, *manifest.context._verified
