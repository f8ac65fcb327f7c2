"""The closing line: what was checked, what was found, and what could not be checked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from qlint.api.problems import SEVERITIES, Skip
from qlint.api.wording import defused, listing, plural, printable
from qlint.results import Report

_SKIPS_SHOWN = 6


def summary(report: Report, uncapped: bool) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    found = ", ".join(plural(counts[level], level) for level in SEVERITIES if counts[level])
    sentences = [f"{plural(len(report.files), 'manifest')} checked: {found or 'no findings'}."]
    if fixable := sum(finding.fixable for finding in report.findings):
        sentences.append(f"{fixable} can be fixed with --fix.")
    if report.baselined:
        sentences.append(f"{report.baselined} accepted by the baseline.")
    if report.unmatched:
        verb = "matches" if report.unmatched == 1 else "match"
        sentences.append(f"{plural(report.unmatched, 'baseline entry')} no longer {verb}.")
    skips = Counter(skip for file in report.files for skip in _by_cause(file.skips)).most_common()
    notes = [skip_note(skip, count) for skip, count in skips[: None if uncapped else _SKIPS_SHOWN]]
    if hidden := len(skips) - len(notes):
        notes.append(f"Checks were skipped for {plural(hidden, 'more reason')}: see -v.")
    if shallow := sum(file.has_unread_values for file in report.files):
        notes.append(f"Weight values were not read for {plural(shallow, 'manifest')}: use --deep.")
    if links := sum(each.suffix is None for each in report.unchecked):
        notes.append(f"Not checked: {plural(links, 'linked folder')}. Name a link to walk it.")
    if report.unread:
        notes.append(_unread_note(report.unread))
    # The dash keeps a file name from opening a line, where CI runners look for commands.
    return defused("\n  - ".join([" ".join(sentences), *notes]))


def skip_note(skip: Skip, count: int) -> str:
    consequence = f"so {'its' if count == 1 else 'their'} {skip.what} were skipped"
    return printable(f"{skip.cause} for {plural(count, 'manifest')}, {consequence}.")


def _by_cause(skips: Iterable[Skip]) -> list[Skip]:
    """One cause gets one line, however many checks it stopped."""
    stopped: dict[str, dict[str, Skip]] = defaultdict(dict)
    for skip in skips:
        stopped[skip.cause][skip.what] = skip
    return [
        next(iter(by_what.values()))._replace(what=listing(list(by_what), limit=len(by_what)))
        for by_what in stopped.values()
    ]


def _unread_note(counts: Mapping[str, int]) -> str:
    kinds = listing([f"{count} {suffix}" for suffix, count in counts.items()], limit=len(counts))
    total = plural(sum(counts.values()), "model file")
    return f"Not checked: {total} in a format that qlint does not read ({kinds})."
