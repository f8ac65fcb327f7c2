"""Identities that survive reformatting, for platforms that track findings between runs."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator

from qlint.reports.paths import RepositoryPaths
from qlint.results import Finding


def fingerprints(findings: list[Finding], paths: RepositoryPaths) -> Iterator[str]:
    seen: Counter[tuple[str, str, str]] = Counter()
    for finding in findings:
        identity = finding.rule, paths.of(finding.path), finding.subject
        seen[identity] += 1
        yield hashlib.sha256(json.dumps([*identity, seen[identity]]).encode()).hexdigest()[:32]
