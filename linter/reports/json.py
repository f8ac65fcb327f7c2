"""The whole report as one JSON object. Keys may be added, and never removed."""

import json

from qlint.reports import View
from qlint.results import Finding, Report

_FINDING_KEYS = (
    *("path", "line", "column", "end_line", "end_column", "pointer"),
    *("rule", "severity", "message", "help", "occurrences", "fixable"),
)


def render(report: Report, view: View) -> str:
    files = [
        {"path": file.path, "dialect": file.dialect, "skipped_checks": file.skipped_checks}
        for file in report.files
    ]
    findings = [_finding(each) for each in report.findings]
    whole = {"version": 1, "files": files, "findings": findings, "errors": report.errors}
    return json.dumps(whole, indent=2) + "\n"


def _finding(finding: Finding) -> dict[str, object]:
    related = [
        {"path": each.path, "line": each.line, "column": each.column, "message": each.message}
        for each in finding.related
    ]
    return {**{key: getattr(finding, key) for key in _FINDING_KEYS}, "related": related}
