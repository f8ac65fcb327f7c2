"""Findings as the protocol's diagnostics and quick fixes.

qlint's positions count code points from 1, and the protocol's count code units from 0.
"""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from lsprotocol import types

from qlint.api.wording import readable
from qlint.lsp.checker import Trouble
from qlint.results import Edit, Finding, RelatedPlace
from qlint.syntax.lines import LINE_BREAK

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


class Text:
    """Only LF, CRLF and CR end a line, for the protocol as for qlint."""

    def __init__(self, content: str, encoding: str) -> None:
        self.content = content
        #: qlint does not count a byte-order mark, and an editor that sends one does.
        self.mark_length = int(content.startswith("\ufeff"))
        self._encoding = encoding
        self._codec, self._unit = _CODECS[encoding]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_BREAK.finditer(self.content))]

    def _line(self, number: int) -> str:
        starts = self._line_starts
        if number >= len(starts):
            return ""
        end = starts[number + 1] if number + 1 < len(starts) else None
        return self.content[starts[number] : end].rstrip("\r\n")

    def position(self, line: int, column: int) -> types.Position:
        if self.content.isascii():
            return types.Position(line - 1, column - 1)
        hidden = self.mark_length if line == 1 else 0
        before = self._line(line - 1)[: hidden + column - 1]
        return types.Position(
            line - 1, len(before.encode(self._codec, "surrogatepass")) // self._unit
        )

    def range(self, line: int, column: int, end_column: int) -> types.Range:
        return types.Range(self.position(line, column), self.position(line, end_column))

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self._line_starts):
            return len(self.content)
        units = self._line(position.line).encode(self._codec, "surrogatepass")
        before = units[: position.character * self._unit].decode(self._codec, "ignore")
        return self._line_starts[position.line] + len(before)

    def changed(self, change: types.TextDocumentContentChangeEvent) -> "Text":
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return Text(change.text, self._encoding)
        start, end = self.offset(change.range.start), self.offset(change.range.end)
        return Text(self.content[:start] + change.text + self.content[end:], self._encoding)


def uri_of(path: str) -> str:
    return Path(os.path.abspath(path)).as_uri()


def _range(place: Finding | RelatedPlace, text_of: Callable[[str], Text]) -> types.Range:
    if place.end_column == 1:  # so a binary file, which may be huge, is never read for its text
        start = types.Position(place.line - 1, 0)
        return types.Range(start, start)
    return text_of(place.path).range(place.line, place.column, place.end_column)


def diagnostic(finding: Finding, text_of: Callable[[str], Text]) -> types.Diagnostic:
    related = [
        types.DiagnosticRelatedInformation(
            types.Location(uri_of(place.path), _range(place, text_of)),
            place.message,
        )
        for place in finding.related
    ]
    return types.Diagnostic(
        range=_range(finding, text_of),
        message=finding.message + (f"\nhelp: {finding.help}" if finding.help else ""),
        severity=_SEVERITIES[finding.severity],
        code=finding.rule,
        source="qlint",
        related_information=related or None,
    )


def trouble_diagnostic(trouble: Trouble, text: Text) -> types.Diagnostic:
    return types.Diagnostic(
        range=text.range(trouble.line, trouble.column, trouble.column + 1),
        message=readable(trouble.message),
        severity=types.DiagnosticSeverity.Error,
        source="qlint",
    )


def quick_fixes(
    findings: list[Finding], asked: types.Range, uri: str, text_of: Callable[[str], Text]
) -> list[types.CodeAction]:
    """One for each fixable finding on the lines that were asked about, and one for the file."""
    fixable = [finding for finding in findings if finding.edits]
    near = [each for each in fixable if asked.start.line < each.line <= asked.end.line + 1]
    actions = [
        types.CodeAction(
            title=f"qlint: change to {finding.edits[0].replacement}",
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[diagnostic(finding, text_of)],
            edit=_workspace_edit(uri, finding.edits, text_of(finding.path)),
            is_preferred=True,
        )
        for finding in near
    ]
    if near and len(fixable) > 1:
        edits = tuple(edit for finding in fixable for edit in finding.edits)
        everything = _workspace_edit(uri, edits, text_of(fixable[0].path))
        title = f"qlint: fix all {len(edits)} values in this file"
        actions.append(types.CodeAction(title, types.CodeActionKind.QuickFix, edit=everything))
    return actions


def _workspace_edit(uri: str, edits: tuple[Edit, ...], text: Text) -> types.WorkspaceEdit:
    changes = [
        types.TextEdit(text.range(edit.line, edit.column, edit.end_column), edit.replacement)
        for edit in edits
    ]
    return types.WorkspaceEdit(changes={uri: changes})
