"""Pages for a terminal."""

import re
from collections.abc import Iterable, Iterator
from textwrap import wrap

from qlint.api.wording import printable, readable
from qlint.showing import style
from qlint.showing.page import SHADES, Cell, Page, PageTable, Picture, Share, more_rows
from qlint.showing.style import clipped, columns_of, fitted

# Each line of a page is indented, so that no name can open one, where CI runners look for commands.
_INDENT = "  "
_BAR, _LEAST_NAME = 24, 24
_NUMERIC = ("count", "size")
_COLOR_CODE = re.compile("\x1b\\[[0-9;]*m")


class Terminal:
    def __init__(self, width: int, *, has_color: bool = False, cuts_names: bool = True) -> None:
        self._width = max(width, 40) - len(_INDENT)
        self._has_color = has_color
        self._cuts_names = cuts_names

    def page(self, page: Page, title: str) -> str:
        facts = [line for phrases in page.facts for line in self._flow(map(readable, phrases))]
        notes = [line for note in page.notes for line in wrap(readable(note) + ".", self._width)]
        blocks = [facts + notes, self.shares(page.shares), *map(self._table, page.tables)]
        blocks.append(self.picture(page.picture) if page.picture else [])
        body = "\n\n".join("\n".join(_INDENT + line for line in each) for each in blocks if each)
        return f"{self._paint(title, '1')}\n{body}\n"

    def _paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._has_color and text else text

    def _flow(self, phrases: Iterable[str], gap: str = " · ") -> list[str]:
        """As many phrases to a line as fit."""
        lines: list[str] = []
        used = 0
        for phrase in phrases:
            size = columns_of(_COLOR_CODE.sub("", phrase))
            if lines and used + len(gap) + size <= self._width:
                lines[-1] += gap + phrase
                used += len(gap) + size
            else:
                lines.append(phrase if size <= self._width else fitted(phrase, self._width))
                used = size
        return lines

    def shares(self, shares: list[Share]) -> list[str]:
        labels = [fitted(share.label, self._width // 3) for share in shares]
        label_width = max(map(columns_of, labels), default=0)
        amount_width = max((len(share.amount) for share in shares), default=0)
        room = max(min(_BAR, self._width - label_width - amount_width - 13), 1)
        lines = []
        for index, (label, share) in enumerate(zip(labels, shares, strict=True)):
            shade = style.dtype_shade(index)
            bar = ("━" * max(round(share.fraction * room), 1)).ljust(room)
            sign, bar = (
                self._paint(each, f"38;5;{style.DTYPE_COLORS[shade]}")
                for each in (style.DTYPE_SIGNS[shade], bar)
            )
            figures = f"{share.fraction:6.1%}  {share.amount:>{amount_width}}"
            lines.append(f"{sign} {_padded(label, label_width)}  {bar} {figures}")
        return lines

    def _table(self, table: PageTable) -> list[str]:
        rows = [list(map(readable, row)) for row in [table.header, *table.rows]]
        widths = [max(map(columns_of, column)) for column in zip(*rows, strict=True)]
        if self._cuts_names:
            self._narrow(widths, table.names)
        lines = []
        for row in rows:
            cells = []
            for index, (text, width) in enumerate(zip(row, widths, strict=True)):
                short = fitted(text, width) if index == table.names else clipped(text, width)
                is_numeric = table.header[index] in _NUMERIC
                cells.append(short.rjust(width) if is_numeric else _padded(short, width))
            lines.append("  ".join(cells).rstrip())
        lines[0] = self._paint(lines[0], "1")
        return lines + [self._paint(more_rows(table.hidden), "2")] * bool(table.hidden)

    def _narrow(self, widths: list[int], names: int) -> None:
        """The names give way first, and then whichever column is widest."""
        room = self._width - 2 * (len(widths) - 1)
        widths[:] = [min(width, room) for width in widths]
        spare = max(widths[names] - max(_LEAST_NAME, 2 * room // 5), 0)
        widths[names] -= min(max(sum(widths) - room, 0), spare)
        while sum(widths) > room:
            widths[widths.index(max(widths))] -= 1

    def picture(self, picture: Picture) -> list[str]:
        longest = max(columns_of(printable(row.label)) for row in picture.rows)
        room = self._width - min(longest, _LEAST_NAME) - 2
        picture = picture.narrowed(room)
        count = len(picture.columns)
        if picture.has_layers:
            cell_width = 2 if 2 * count <= self._width - min(longest, 2 * _LEAST_NAME) - 2 else 1
        else:
            cell_width = min(max(map(len, picture.columns)) + 2, 10, room // count)
        label_width = min(longest, self._width - count * cell_width - 2)
        lines = [self._paint(line, "1") for line in self._flow(map(printable, picture.caption))]
        if axis := self._axis(picture, cell_width):
            lines.append(" " * (label_width + 2) + self._paint(axis, "2"))
        for label, cells in picture.rows:
            drawn = "".join(self._cell(cell, picture, cell_width) for cell in cells)
            lines.append(f"{_padded(fitted(label, label_width), label_width)}  {drawn}".rstrip())
        if picture.hidden:
            lines += [self._paint(line, "2") for line in wrap(picture.omission, self._width)]
        return lines + self._flow(self._legend(picture), "   ")

    def _axis(self, picture: Picture, cell_width: int) -> str:
        if not picture.has_layers:
            names = (fitted(name, max(cell_width - 1, 1)) for name in picture.columns)
            return "".join(_padded(name, cell_width) for name in names).rstrip()
        axis = ""
        for index in style.axis_labels(picture.columns, cell_width):
            longer = axis.ljust(index * cell_width) + picture.columns[index]
            axis = longer if len(longer) <= len(picture.columns) * cell_width else axis
        return axis

    def _cell(self, cell: Cell, picture: Picture, width: int) -> str:
        if cell.mark:
            return self._paint(cell.mark, f"1;38;5;231;48;5;{style.MARK_COLOR}") + " " * (width - 1)
        if cell.shade is None:
            return self._paint("·", "2") + " " * (width - 1)
        is_dtype = picture.measure == "dtype"
        sign = (style.DTYPE_SIGNS if is_dtype else style.SCALE_SIGNS)[cell.shade]
        color = (style.DTYPE_COLORS if is_dtype else style.SCALE_COLORS)[cell.shade]
        return self._paint(sign, f"38;5;{color}") + " " * (width - 1)

    def _legend(self, picture: Picture) -> Iterator[str]:
        if picture.measure == "dtype":
            entries = [(Cell(shade), fitted(name, 30)) for shade, name in picture.dtypes.items()]
        else:
            low, high = picture.legend
            ramp = "".join(self._cell(Cell(shade), picture, 1) for shade in range(SHADES))
            yield f"{low} {ramp} {high}"
            entries = []
        if any(Cell() in row.cells for row in picture.rows):
            entries.append((Cell(), "none"))
        entries += [(Cell(mark=mark), meaning) for mark, meaning in picture.marks.items()]
        for cell, meaning in entries:
            yield self._cell(cell, picture, 2) + meaning


def _padded(text: str, width: int) -> str:
    return text + " " * (width - columns_of(text))
