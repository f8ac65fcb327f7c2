"""The whole report as one JSON object. Keys may be added, and never removed."""

import json

from qlint.reports import View
from qlint.results import Finding, Report

_FINDING_KEYS = (
    *("path", "line", "column", "end_line", "end_column", "pointer"),
    *("rule", "severity", "message", "help", "occurrences", "fixable", "byte_range"),
)
_RELATED_KEYS = ("path", "line", "column", "message", "byte_range")


def render(report: Report, view: View) -> str:
    files = [
        {"path": file.path, "dialect": file.dialect, "skipped_checks": file.skipped_checks}
        for file in report.files
    ]
    findings = [_finding(each) for each in report.findings]
    whole = {
        "version": 1,
        "files": files,
        "findings": findings,
        "errors": report.errors,
        "unread": report.unread,
        "unchecked": [
            {"path": each.path, "skipped_checks": [each.skip.check]} for each in report.unchecked
        ],
    }
    return json.dumps(whole, indent=2) + "\n"


def _finding(finding: Finding) -> dict[str, object]:
    return {
        **{key: getattr(finding, key) for key in _FINDING_KEYS},
        "edits": [edit._asdict() for edit in finding.edits],
        "related": [{key: getattr(each, key) for key in _RELATED_KEYS} for each in finding.related],
    }
