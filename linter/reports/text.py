"""For people: findings with code frames, and the closing summary."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from qlint.api.problems import SEVERITIES, Skip
from qlint.api.wording import defused, listing, plural, printable, readable
from qlint.reports import View, most_severe
from qlint.reports.paths import terminal_path
from qlint.results import Finding, RelatedPlace, Report

_SHOWN = 200
_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "gutter": "1;34", "strong": "1"}

_SKIPS_SHOWN = 6
# True of a whole model, of one of its shards, and of a manifest that only describes it.
_COUNTED = "model file"


class Painter:
    def __init__(self, color: bool) -> None:
        self._color = color

    def __call__(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._color else text


def render(report: Report, view: View) -> str:
    shown = most_severe(report.findings, None if view.uncapped else _SHOWN)
    blocks = ["\n".join(_block(finding, view)) + "\n\n" for finding in shown]
    return "".join(blocks) + not_shown(len(report.findings) - len(shown))


def not_shown(count: int) -> str:
    return f"... and {plural(count, 'more finding')}. Use -v to see them all.\n" if count else ""


def binary_place(finding: Finding) -> str:
    """What a one-line format adds for a binary file, whose line and column say nothing."""
    if finding.byte_range is None:
        return ""
    pointer = f"{readable(finding.pointer)}, " if finding.pointer else ""
    return f" (at {pointer}byte {finding.byte_range[0]})"


def _block(finding: Finding, view: View) -> list[str]:
    paint = Painter(view.color)
    margin = " " * len(str(max([finding.line, *(each.line for each in finding.related)])))
    title = paint(f"{finding.severity}[{finding.rule}]", finding.severity)
    lines = [title + paint(f": {finding.message}", "strong")]
    lines += _frame(finding, margin, view)
    for place in finding.related:
        lines += _frame(place, margin, view)
    if finding.help:
        lines.append(f"{margin} {paint('=', 'gutter')} {paint('help', 'strong')}: {finding.help}")
    return lines


def _frame(place: Finding | RelatedPlace, margin: str, view: View) -> list[str]:
    paint = Painter(view.color)
    if isinstance(place, Finding):
        arrow, mark, style, label = "-->", "^", str(place.severity), ""
        pointer = f" at {readable(place.pointer)}" if place.pointer else ""
    else:
        arrow, mark, style, label, pointer = "...", "-", "gutter", f" {place.message}", ""
    heading = f"{margin}{paint(arrow, 'gutter')} {terminal_path(place.path)}"
    if place.excerpt is None:
        if place.byte_range:
            pointer += f", byte {place.byte_range[0]}"
        elif place.end_column > place.column:  # a line that is not to be quoted
            heading += f":{place.line}:{place.column}"
        return [f"{heading}{pointer}{':' if label else ''}{label}"]
    text, start, end = place.excerpt
    # The escapes lengthen the line, and the underline must move with it.
    start, end = len(defused(text[:start])), len(defused(text[:end]))
    text = defused(text)
    before, marked, after = (
        _displayable(part, view.encoding) for part in (text[:start], text[start:end], text[end:])
    )
    bar = paint("|", "gutter")
    underline = paint(mark * max(_width(marked), 1) + label, style)
    return [
        f"{heading}:{place.line}:{place.column}",
        f"{margin} {bar}",
        f"{paint(str(place.line).rjust(len(margin)), 'gutter')} {bar} {before}{marked}{after}",
        f"{margin} {bar} {' ' * _width(before)}{underline}",
    ]


def _displayable(text: str, encoding: str) -> str:
    text = printable(text.replace("\t", "    "))
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _width(text: str) -> int:
    """Terminal cells: two for CJK and emoji, and none for a combining mark."""
    return sum(
        0 if unicodedata.category(char) in ("Mn", "Me") else 1 + (wide in "WF")
        for char, wide in zip(text, map(unicodedata.east_asian_width, text), strict=True)
    )


def summary(report: Report, uncapped: bool) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    found = ", ".join(plural(counts[level], level) for level in SEVERITIES if counts[level])
    sentences = [f"{plural(len(report.files), _COUNTED)} checked: {found or 'no findings'}."]
    compared = Counter(file.compared_with for file in report.files if file.compared_with)
    for counterpart, count in sorted(compared.items()):
        whose = f"its {counterpart}" if count == 1 else f"their {counterpart}s"
        sentences.append(f"{count} compared with {whose}.")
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
    if sampled := sum(file.is_sampled for file in report.files):
        files = plural(sampled, _COUNTED)
        notes.append(f"Weight values were sampled for {files}: --deep reads them all.")
    if shallow := sum(file.has_unread_values for file in report.files) - sampled:
        notes.append(f"Weight values were not read for {plural(shallow, _COUNTED)}: use --deep.")
    if links := sum(each.suffix is None for each in report.unchecked):
        notes.append(f"Not checked: {plural(links, 'linked folder')}. Name a link to walk it.")
    if report.unread:
        notes.append(_unread_note(report.unread))
    # The dash keeps a file name from opening a line, where CI runners look for commands.
    return defused("\n  - ".join([" ".join(sentences), *notes]))


def skip_note(skip: Skip, count: int) -> str:
    consequence = f"so {'its' if count == 1 else 'their'} {skip.what} were skipped"
    return readable(f"{skip.cause} for {plural(count, _COUNTED)}, {consequence}.")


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
    total = plural(sum(counts.values()), _COUNTED)
    return f"Not checked: {total} in a format that qlint does not read ({kinds})."
