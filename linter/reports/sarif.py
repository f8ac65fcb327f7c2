"""SARIF 2.1.0, within what GitHub code scanning accepts."""

import json
import os
from collections import defaultdict
from typing import Any
from urllib.parse import quote

from qlint.api import Rule
from qlint.api.problems import Skip
from qlint.api.wording import printable, shorten
from qlint.plugins.docs import describe
from qlint.reports import View, most_severe
from qlint.reports.paths import RepositoryPaths, fingerprints
from qlint.reports.text import skip_note
from qlint.results import Finding, RelatedPlace, Report
from qlint.sources.places import REMOTE_PREFIX
from qlint.version import __version__

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
# GitHub keeps the 5,000 most severe results, and rejects a run with more than 25,000.
MAX_RESULTS = 5000
_LONGEST_DESCRIPTION = 1024
_MOST_LOCATIONS = 100


def render(report: Report, view: View) -> str:
    paths = RepositoryPaths()
    findings = most_severe(report.findings, MAX_RESULTS)
    rule_ids = sorted({finding.rule for finding in findings})
    notifications = [_notification("error", error) for error in report.errors]
    if left_out := len(report.findings) - len(findings):
        notifications.append(_notification("warning", f"{left_out} more findings were left out."))
    notifications += _skipped_checks(report, paths)
    driver = {
        "name": "qlint",
        "version": __version__,
        "semanticVersion": __version__,
        # Validators want one, and a package URL holds wherever the repository is hosted.
        "informationUri": f"pkg:generic/qlint-manifests@{__version__}",
        "rules": [_rule(view.rule(rule_id)) for rule_id in rule_ids],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [
            {"executionSuccessful": not report.errors, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(finding, rule_ids.index(finding.rule), fingerprint, paths)
            for finding, fingerprint in zip(findings, fingerprints(findings, paths), strict=True)
        ],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _literal(text: str) -> str:
    """Braces would be placeholders, and `[text](1)` a link."""
    return text.replace("{", "{{").replace("}", "}}").replace("](", "]\\(")


def _notification(level: str, text: str) -> dict[str, Any]:
    return {"level": level, "message": {"text": _literal(printable(text))}}


def _skipped_checks(report: Report, paths: RepositoryPaths) -> list[dict[str, Any]]:
    """One notification for each reason, located at the files that it holds for."""
    manifests: dict[Skip, list[str]] = defaultdict(list)
    for file in report.files:
        for skip in file.skips:
            manifests[skip].append(file.path)
    others: dict[Skip, list[str]] = defaultdict(list)
    for each in report.unchecked:
        others[each.skip].append(each.path)
    reasons = [(skip, skip_note(skip, len(files)), files) for skip, files in manifests.items()]
    reasons += [(skip, f"Not checked: {skip.cause}.", files) for skip, files in others.items()]
    return [
        {
            **_notification("note", text),
            "locations": [
                {"physicalLocation": {"artifactLocation": {"uri": _uri(paths.of(file))}}}
                for file in files[:_MOST_LOCATIONS]
            ],
            "properties": {"skippedCheck": skip.check},
        }
        for skip, text, files in reasons
    ]


def _rule(rule: Rule) -> dict[str, Any]:
    doc = describe(rule)
    full = " ".join([doc.summary, *doc.paragraphs[:1]])
    return {
        "id": rule.id,
        "name": rule.id.title().replace("-", ""),
        "shortDescription": {"text": shorten(doc.summary, _LONGEST_DESCRIPTION)},
        "fullDescription": {"text": shorten(full, _LONGEST_DESCRIPTION)},
        "help": {"text": doc.text(), "markdown": doc.markdown()},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": list(dict.fromkeys(["correctness", rule.topic]))},
    }


def _result(
    finding: Finding, rule_index: int, fingerprint: str, paths: RepositoryPaths
) -> dict[str, Any]:
    sentences = [_literal(finding.message)]
    if finding.help:
        sentences.append(f"Help: {_literal(finding.help)}")
    related = []
    for number, place in enumerate(finding.related, start=1):
        label = _literal(place.message)
        related.append({"id": number, **_location(place, paths), "message": {"text": label}})
        link_text = label.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
        sentences.append(f"See: [{link_text}]({number})")
    location = _location(finding, paths)
    if finding.pointer:
        name = shorten(finding.pointer, _LONGEST_DESCRIPTION)
        location["logicalLocations"] = [{"fullyQualifiedName": name, "kind": "value"}]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": {"text": " ".join(s if s.endswith("?") else f"{s}." for s in sentences)},
        "locations": [location],
        **({"relatedLocations": related} if related else {}),
        # GitHub's own key, primaryLocationLineHash, is left for its upload action to fill in.
        "partialFingerprints": {"qlint/v1": fingerprint},
    }


def _uri(path: str) -> str:
    if path.startswith(REMOTE_PREFIX):
        return quote(path, safe="/:@")
    if os.path.isabs(path):
        return "file:///" + quote(os.fsencode(path.lstrip("/")), safe="/:")
    return quote(os.fsencode(path))


def _location(place: Finding | RelatedPlace, paths: RepositoryPaths) -> dict[str, Any]:
    uri = _uri(paths.of(place.path))
    region = {
        "startLine": place.line,
        "startColumn": place.column,
        "endLine": place.end_line,
        "endColumn": place.end_column,
    }
    if place.byte_range:
        start, end = place.byte_range
        region |= {"byteOffset": start, "byteLength": end - start}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
