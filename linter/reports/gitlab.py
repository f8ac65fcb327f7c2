"""A GitLab Code Quality report."""

import json

from qlint.reports import View
from qlint.reports.paths import RepositoryPaths, fingerprints
from qlint.results import Report

_SEVERITIES = {"error": "major", "warning": "minor", "note": "info"}


def render(report: Report, view: View) -> str:
    paths = RepositoryPaths()
    issues = [
        {
            "description": finding.message,
            "check_name": finding.rule,
            "fingerprint": fingerprint,
            "severity": _SEVERITIES[finding.severity],
            "location": {"path": paths.of(finding.path), "lines": {"begin": finding.line}},
        }
        for finding, fingerprint in zip(
            report.findings, fingerprints(report.findings, paths), strict=True
        )
    ]
    return json.dumps(issues, indent=2) + "\n"
