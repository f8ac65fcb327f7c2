"""The output formats. Each module has `render(report, view) -> str`."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from qlint.api import Rule
from qlint.api.problems import SEVERITIES
from qlint.api.wording import defused
from qlint.results import Finding, Report

FORMATS = ("text", "concise", "json", "sarif", "github", "gitlab")
SHOW_FORMATS = ("text", "markdown", "svg", "json")


class View(NamedTuple):
    rule: Callable[[str], Rule]
    color: bool = False
    #: Show every finding, however many there are.
    uncapped: bool = False
    #: The encoding of the stream, so that a frame can align what has to be escaped.
    encoding: str = "utf-8"


def render(format_name: str, report: Report, view: View) -> str:
    text: str = import_module(f"qlint.reports.{format_name}").render(report, view)
    return defused(text)  # a report file may be printed to a log later


def by_severity(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def most_severe(findings: list[Finding], limit: int | None) -> list[Finding]:
    """At most `limit` findings, errors before all others, in their usual order."""
    if limit is None or len(findings) <= limit:
        return findings
    chosen = set(map(id, by_severity(findings)[:limit]))
    return [finding for finding in findings if id(finding) in chosen]
