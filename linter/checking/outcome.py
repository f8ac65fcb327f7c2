"""The results of checking some files, in a form that adds up and crosses processes."""

import os
from collections import Counter
from functools import cache

from qlint.config.baseline import Key
from qlint.discovery.job import Job
from qlint.results import CheckedFile, Finding, Report


class Outcome:
    def __init__(self) -> None:
        self.files: dict[tuple[str, str], CheckedFile] = {}
        self.findings: list[Finding] = []
        self.errors: list[str] = []
        self.failed = False
        #: Each file that is not a manifest or was not read, with the reason.
        self.passed_over: list[tuple[str, str]] = []
        self.consulted: set[str] = set()
        #: Files that these ones led to.
        self.follow_ups: list[Job] = []
        self.reported: Counter[Key] = Counter()
        self.accepted: Counter[Key] = Counter()

    def add_file(self, file: CheckedFile) -> None:
        earlier = self.files.get(file[:2])
        skips = dict.fromkeys((*earlier.skips, *file.skips) if earlier else file.skips)
        self.files[file.path, file.dialect] = file._replace(skips=tuple(skips))

    def count(self, *, reported: Counter[Key], accepted: Counter[Key]) -> None:
        """Every member of a set raises the set's problems, so counts do not add up."""
        for total, part in ((self.reported, reported), (self.accepted, accepted)):
            for key, count in part.items():
                total[key] = max(total[key], count)

    def merge(self, other: "Outcome") -> None:
        for file in other.files.values():
            self.add_file(file)
        self.findings += other.findings
        self.errors += other.errors
        self.failed |= other.failed
        self.passed_over += other.passed_over
        self.consulted |= other.consulted
        self.follow_ups += other.follow_ups
        self.count(reported=other.reported, accepted=other.accepted)

    @property
    def report(self) -> Report:
        absolute = cache(os.path.abspath)
        distinct: dict[object, Finding] = {}
        for each in sorted(self.findings, key=_order):
            distinct.setdefault((absolute(each.path), *_order(each)[1:]), each)
        return Report(
            files=sorted(self.files.values()),
            findings=list(distinct.values()),
            errors=sorted(set(self.errors)),
            failed=self.failed,
            baselined=self.accepted.total(),
        )


def _order(finding: Finding) -> tuple[str, int, int, str, str, str]:
    return (
        finding.path,
        finding.line,
        finding.column,
        finding.rule,
        finding.pointer,
        finding.message,
    )
