"""What is said of one model, before a format lays it out."""

from collections import Counter
from typing import Literal, NamedTuple

from qlint.analysis.sizes import as_float

Measure = Literal["dtype", "range", "elements", "error"]
SHADES = 7
#: What each mark means. Where two meet in a cell, the first one shows.
MARKS = {
    "X": "missing",
    "/": "partly missing",
    "!": "16 times its neighbours or more",
    "v": "a 16th of them or less",
    "?": "odd shape",
    "+": "3 times the usual error or more",
}


class Cell(NamedTuple):
    #: A dtype's place in the legend, or a step of the scale. None if there is nothing to show.
    shade: int | None = None
    mark: str = ""


class Row(NamedTuple):
    label: str
    cells: list[Cell]


class Picture(NamedTuple):
    prefix: str
    measure: Measure
    columns: list[str]
    has_layers: bool
    rows: list[Row]
    #: The dtype of each shade, or the two ends of the scale.
    legend: list[str]
    #: How many rows were left out, and how many of those have a mark.
    hidden: int
    hidden_marked: int
    #: More than 1 once the picture is narrowed.
    layers_per_cell: int = 1

    @property
    def caption(self) -> list[str]:
        measure = "dtype" if self.measure == "dtype" else f"{self.measure} (log scale)"
        title = f"{measure} by {'layer' if self.has_layers else 'module'}"
        step = f"{self.layers_per_cell} layers to a cell" if self.layers_per_cell > 1 else ""
        return [phrase for phrase in (title, self.prefix, step) if phrase]

    @property
    def marks(self) -> dict[str, str]:
        used = {cell.mark for row in self.rows for cell in row.cells}
        return {mark: meaning for mark, meaning in MARKS.items() if mark in used}

    @property
    def dtypes(self) -> dict[int, str]:
        used = {cell.shade for row in self.rows for cell in row.cells}
        return {shade: label for shade, label in enumerate(self.legend) if shade in used}

    @property
    def omission(self) -> str:
        return f"and {self.hidden:,} more, {self.hidden_marked or 'none'} with a mark: -v draws all"

    def narrowed(self, most_columns: int) -> "Picture":
        """With as many layers to a cell as it takes. No mark is lost."""
        step = -(-len(self.columns) // max(most_columns, 1))
        rows = [Row(label, self._merged(cells, step)) for label, cells in self.rows]
        return self._replace(columns=self.columns[::step], rows=rows, layers_per_cell=step)

    def _merged(self, cells: list[Cell], step: int) -> list[Cell]:
        """Of each few cells, the one with a mark, or else the rarest dtype or the highest value."""
        counts = Counter(cells)

        def interest(cell: Cell) -> tuple[int, bool, int]:
            rank = -counts[cell] if self.measure == "dtype" else cell.shade or 0
            return urgency(cell.mark), cell.shade is not None, rank

        return [max(cells[n : n + step], key=interest) for n in range(0, len(cells), step)]


class Share(NamedTuple):
    """One dtype's part of a model. Its place in the list is its colour in the picture."""

    label: str
    fraction: float
    amount: str


class PageTable(NamedTuple):
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    #: The column of the tensors' names, which is the one to shorten.
    names: int = 0
    #: How many rows were left out.
    hidden: int = 0

    def without_empty_columns(self) -> "PageTable":
        kept = [
            index
            for index in range(len(self.header))
            if index == self.names or any(row[index] for row in self.rows)
        ]
        header, *rows = (tuple(row[index] for index in kept) for row in [self.header, *self.rows])
        return PageTable(header, rows, kept.index(self.names), self.hidden)


class Page(NamedTuple):
    title: str
    #: Lines, each a list of short phrases.
    facts: list[list[str]]
    notes: list[str]
    shares: list[Share]
    tables: list[PageTable]
    picture: Picture | None = None


def count_text(count: int) -> str:
    return _scaled(count, ("", " K", " M", " B", " T"))


def bytes_text(count: int) -> str:
    return _scaled(count, (" B", " kB", " MB", " GB", " TB"))


def _scaled(count: int, units: tuple[str, ...]) -> str:
    value = as_float(count)
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{value:.3g}{unit}"
        value /= 1000
    return f"{value:.3g}{units[-1]}"


def more_rows(count: int) -> str:
    return f"and {count:,} more: -v lists all"


def urgency(mark: str) -> int:
    return len(MARKS) - list(MARKS).index(mark) if mark else 0
