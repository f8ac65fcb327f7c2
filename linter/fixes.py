"""Planning the fixes of a file. All are tried together in memory, and all or none are kept."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from qlint.api import Path
from qlint.baseline.reading import Key
from qlint.findings.grading import Graded
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.results import Edit
from qlint.sources.source import Source
from qlint.syntax import lines
from qlint.syntax.text import TextDocument

_PLAIN_NUMBER = r"-?[0-9][0-9_]*(\.[0-9]*)?([eE][-+]?[0-9]+)?"

#: Each manifest of a file, with the problems that are to be reported for it.
Judged = Sequence[tuple[Manifest, list[Graded]]]


class Replacement(NamedTuple):
    """Offsets into the text."""

    start: int
    end: int
    text: str


class Repair(NamedTuple):
    path: str
    codec: str
    #: Of the text as it was checked.
    digest: bytes
    replacements: list[Replacement]
    #: What keeps it from being written, if anything.
    obstacle: str | None


class Plan(NamedTuple):
    repair: Repair | None
    #: For each manifest of the file. Empty unless the repair can be written.
    edits: list[dict[Path, Edit]]


def plan_fixes(
    job: Job, judged: Judged, source: Source, judge_again: Callable[[bytes], Judged]
) -> Plan:
    """`judge_again` checks the file as if it had other content."""
    nothing = Plan(None, [{} for _ in judged])
    document = judged[0][0].document
    if not isinstance(document, TextDocument):
        return nothing  # a binary header cannot change its length, and holds no lines to edit
    offered = [_replacements(manifest, problems) for manifest, problems in judged]
    replacements = list({each for found in offered for each in found.values()})
    if not replacements:
        return nothing
    after = judge_again(replaced(document.text, replacements).encode(document.codec))
    has_new_problem = bool(_keys(after) - _keys(judged))
    # One fix must never be the proof of another, not even in a second run.
    offers_more = any(_replacements(manifest, problems) for manifest, problems in after)
    if has_new_problem or offers_more:
        return nothing
    digest = digest_of(document.text)
    repair = Repair(job.path, document.codec, digest, replacements, _obstacle(job, source))
    if repair.obstacle:
        return nothing._replace(repair=repair)
    return Plan(repair, [_edits(document.text, found) for found in offered])


def _replacements(manifest: Manifest, problems: Iterable[Graded]) -> dict[Path, Replacement]:
    text = manifest.document.text or ""
    values = {
        each.problem.at: each.problem.fix
        for each in problems
        if each.problem.fix is not None and each.problem.file is None
    }
    found = {}
    for at, region in manifest.document.locate(values).items():
        # An anchored or tagged YAML value is no plain number, and may be shared.
        if written := re.fullmatch(_PLAIN_NUMBER, text[region.start : region.end]):
            is_float = written.lastindex is not None
            number = f"{values[at]}.0" if is_float else str(values[at])
            found[at] = Replacement(region.start, region.end, number)
    return found


def _keys(judged: Judged) -> Counter[Key]:
    return Counter(each.key for _, problems in judged for each in problems)


def _obstacle(job: Job, source: Source) -> str | None:
    if job.link_bound and source.leaves(job.path, job.link_bound):
        return "it is a link out of the checked tree"
    return source.why_unwritable(job.path)


def _edits(text: str, replacements: dict[Path, Replacement]) -> dict[Path, Edit]:
    positions = lines.positions(text, (each.start for each in replacements.values()))
    edits = {}
    for at, (start, end, number) in replacements.items():
        line, column = positions[start]
        edits[at] = Edit(line, column, line, column + end - start, number)
    return edits


def digest_of(text: str) -> bytes:
    import hashlib  # it loads OpenSSL

    return hashlib.sha256(text.encode()).digest()


def replaced(text: str, replacements: list[Replacement]) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(replacements):
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:]
