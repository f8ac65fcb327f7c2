"""Pages as one image that needs nothing else, for a model card."""

from html import escape

from qlint.api.wording import printable
from qlint.showing import style
from qlint.showing.page import SHADES, Cell, Page, PageTable, Picture, Share, more_rows
from qlint.showing.style import columns_of, fitted, hex_color

# In pixels. No common monospaced font is wider than `_CHAR` at this size.
_MARGIN, _LINE, _CHAR, _CELL, _BAR = 20, 18, 7.3, 14, 220
_LONGEST_TEXT, _MOST_COLUMNS = 72, 128
_STYLE = """
text{font:12px ui-monospace,Menlo,Consolas,monospace;fill:#1f2328;white-space:pre}
.card{fill:#fff;stroke:#d1d9e0}.track{fill:#eef1f4}.dim{fill:#59636e}.bold{font-weight:700}
.sign{fill:#fff;font-size:10px;font-weight:700;text-anchor:middle}
@media(prefers-color-scheme:dark){
text{fill:#e6edf3}.card{fill:#0d1117;stroke:#3d444d}.track{fill:#1c222b}.dim{fill:#9198a1}}
"""


def svg_image(pages: list[Page]) -> str:
    canvas = _Canvas()
    for page in pages:
        canvas.page(page)
    width, height = round(canvas.right + _MARGIN), canvas.top + _MARGIN - _LINE // 2
    title = escape(printable(", ".join(page.title for page in pages)))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" role="img">',
        f"<title>{title}</title>",
        f"<style>{_STYLE}</style>",
        f'<rect class="card" x=".5" y=".5" width="{width - 1}" height="{height - 1}" rx="8"/>',
        *canvas.elements,
        "</svg>\n",
    ]
    return "\n".join(lines).encode("ascii", "xmlcharrefreplace").decode()


class _Canvas:
    def __init__(self) -> None:
        self.elements: list[str] = []
        #: Of the line that is being drawn.
        self.top = _MARGIN
        self.right = 0.0

    def page(self, page: Page) -> None:
        self._line(page.title, "bold")
        for phrases in filter(None, page.facts):
            self._line(" · ".join(phrases), "dim")
        for note in page.notes:
            self._line(f"{note}.")
        self.top += _LINE // 2
        if page.shares:
            self._shares(page.shares)
        if page.picture:
            self._picture(page.picture)
        for table in page.tables:
            self._table(table)

    def _text(self, left: float, text: str, kind: str = "") -> float:
        """Returns where it ends."""
        text = printable(text)
        if text:
            attributes = f'x="{left:.0f}" y="{self.top + 11}"' + f' class="{kind}"' * bool(kind)
            self.elements.append(f"<text {attributes}>{escape(text)}</text>")
        end = left + columns_of(text) * _CHAR
        self.right = max(self.right, end)
        return end

    def _line(self, text: str, kind: str = "") -> None:
        self._text(_MARGIN, fitted(text, 2 * _LONGEST_TEXT), kind)
        self.top += _LINE

    def _box(self, left: float, width: float, color: int | None, height: float = _CELL) -> None:
        paint = 'class="track"' if color is None else f'fill="{hex_color(color)}"'
        place = f'x="{left:.0f}" y="{self.top + _CELL - height:g}"'
        self.elements.append(
            f'<rect {place} width="{width:.0f}" height="{height:g}" rx="2" {paint}/>'
        )
        self.right = max(self.right, left + width)

    def _cell(self, left: float, cell: Cell, is_dtype: bool, width: int = _CELL) -> None:
        """A sign or a height repeats what the colour says."""
        sign = cell.mark
        if cell.mark:
            self._box(left, width, style.MARK_COLOR)
        elif cell.shade is None:
            self._text(left + (width - _CHAR) / 2, "·", "dim")
        elif is_dtype:
            self._box(left, width, style.DTYPE_COLORS[cell.shade])
            sign = style.DTYPE_SIGNS[cell.shade] if cell.shade else ""
        else:
            self._box(left, width, None)
            height = _CELL * (cell.shade + 2) / (SHADES + 1)
            self._box(left, width, style.SCALE_COLORS[cell.shade], round(height))
        if sign:
            place = f'x="{round(left) + width / 2:g}" y="{self.top + 10.5}"'
            self.elements.append(f'<text {place} class="sign">{sign}</text>')

    def _shares(self, shares: list[Share]) -> None:
        labels = [fitted(share.label, _LONGEST_TEXT) for share in shares]
        left = _MARGIN + _LINE + (max(map(columns_of, labels)) + 2) * _CHAR
        for index, (label, share) in enumerate(zip(labels, shares, strict=True)):
            shade = style.dtype_shade(index)
            self._cell(_MARGIN, Cell(shade), is_dtype=True)
            self._text(_MARGIN + _LINE + 2, label)
            self._box(left, _BAR, None)
            self._box(left, max(_BAR * share.fraction, 2), style.DTYPE_COLORS[shade])
            self._text(left + _BAR + _CHAR, f"{share.fraction:6.1%}  {share.amount}")
            self.top += _LINE
        self.top += _LINE // 2

    def _table(self, table: PageTable) -> None:
        rows = [
            [fitted(text, _LONGEST_TEXT) for text in row] for row in [table.header, *table.rows]
        ]
        widths = [max(map(columns_of, column)) for column in zip(*rows, strict=True)]
        for index, row in enumerate(rows):
            left: float = _MARGIN
            for text, width in zip(row, widths, strict=True):
                self._text(left, text, "" if index else "bold")
                left += (width + 2) * _CHAR
            self.top += _LINE
        if table.hidden:
            self._line(more_rows(table.hidden), "dim")
        self.top += _LINE // 2

    def _picture(self, picture: Picture) -> None:
        picture = picture.narrowed(_MOST_COLUMNS)
        self._line(" · ".join(picture.caption), "bold")
        labels = [fitted(row.label, _LONGEST_TEXT) for row in picture.rows]
        left = round(_MARGIN + (max(map(columns_of, labels)) + 2) * _CHAR)
        columns = [fitted(name, 12) for name in picture.columns]
        pitch = _CELL + 2 if len(columns) <= 48 else 10
        if not picture.has_layers:
            pitch = round((max(map(columns_of, columns)) + 2) * _CHAR)
        for index in style.axis_labels(columns, pitch, _CHAR):
            self._text(left + index * pitch, columns[index], "dim")
        self.top += _LINE
        for label, row in zip(labels, picture.rows, strict=True):
            self._text(_MARGIN, label)
            for index, cell in enumerate(row.cells):
                self._cell(left + index * pitch, cell, picture.measure == "dtype", pitch - 2)
            self.top += _CELL + 2
        self.top += _LINE // 2
        if picture.hidden:
            self._line(picture.omission, "dim")
        self._legend(picture)
        self.top += _LINE + _LINE // 2

    def _legend(self, picture: Picture) -> None:
        left: float = _MARGIN
        entries = [(Cell(mark=mark), meaning) for mark, meaning in picture.marks.items()]
        if picture.measure == "dtype":
            entries[:0] = [
                (Cell(shade), fitted(name, 30)) for shade, name in picture.dtypes.items()
            ]
        else:
            left = self._text(left, picture.legend[0]) + _CHAR
            for shade in range(SHADES):
                self._cell(left, Cell(shade), is_dtype=False)
                left += _CELL + 2
            left = self._text(left + _CHAR, picture.legend[1]) + _LINE
        for cell, meaning in entries:
            self._cell(left, cell, is_dtype=True)
            left = self._text(left + _LINE + 2, meaning) + _LINE
