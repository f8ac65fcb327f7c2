"""Findings with code frames, for people."""

import unicodedata

from qlint.api.wording import defused, plural, printable
from qlint.reports import View, most_severe
from qlint.reports.paths import terminal_path
from qlint.results import Finding, RelatedPlace, Report

_SHOWN = 200
_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "gutter": "1;34", "strong": "1"}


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
    pointer = f"{printable(finding.pointer)}, " if finding.pointer else ""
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
        pointer = f" at {printable(place.pointer)}" if place.pointer else ""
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
