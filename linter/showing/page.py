"""What is said of one model, before a format lays it out."""

from typing import NamedTuple

from qlint.analysis.sizes import as_float
from qlint.showing.picture import Picture


class Share(NamedTuple):
    """One dtype's part of a model. Its place in the list is its colour in the picture."""

    label: str
    fraction: float
    amount: str


class Table(NamedTuple):
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    #: The column of the tensors' names, which is the one to shorten.
    names: int = 0
    #: How many rows were left out.
    hidden: int = 0

    def without_empty_columns(self) -> "Table":
        kept = [
            index
            for index in range(len(self.header))
            if index == self.names or any(row[index] for row in self.rows)
        ]
        header, *rows = (tuple(row[index] for index in kept) for row in [self.header, *self.rows])
        return Table(header, rows, kept.index(self.names), self.hidden)


class Page(NamedTuple):
    title: str
    #: Lines, each a list of short phrases.
    facts: list[list[str]]
    notes: list[str]
    shares: list[Share]
    tables: list[Table]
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
