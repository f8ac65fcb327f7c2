"""Between qlint's positions, in code points from 1, and the protocol's, in code units from 0."""

from functools import cached_property

from lsprotocol import types

from qlint.syntax.lines import LINE_BREAK

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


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
