"""Giving each cell of the grid its shade, and a mark to those that stand out."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from math import isfinite, log
from statistics import median_low
from typing import Literal

from qlint.analysis.sizes import as_float
from qlint.api import Item
from qlint.compare.properties import PORTS, maximum_of, number_text, scales_of, type_of
from qlint.showing.grid import GridRow, arrange
from qlint.showing.picture import SHADES, Cell, Picture, Row, urgency

_OUTLIER_FACTOR, _NEIGHBOURS = 16, 3


def type_label(item: Item) -> str | None:
    label, packing = type_of(item), item.packing
    if label and packing and packing.bits and item.dtype and packing.bits != item.dtype.bits:
        return f"{packing.bits}-bit in {label}"
    return label


def draw(items: Sequence[Item], dtypes: list[str], most_rows: int | None) -> Picture | None:
    """`dtypes` gives the first shades their meaning."""
    if len(items) < 2:
        return None
    grid = arrange(items)
    drawn = [item for row in grid.rows for cell in row.cells.values() for item in cell]
    measure = _measure(drawn)
    value_of = _reach if measure == "range" else _elements
    values = [{} if measure == "dtype" else _values(row, value_of) for row in grid.rows]
    marks = [
        _marks(row, each if measure == "range" else {}) if grid.has_layers else {}
        for row, each in zip(grid.rows, values, strict=True)
    ]
    if measure == "dtype":
        legend, shades = _dtype_shades(grid.rows, dtypes)
    else:
        legend, shades = _scale_shades(values, marks)
    chosen = _most_telling(grid.rows, shades, marks, most_rows)
    rows = [
        Row(
            grid.rows[index].label,
            [Cell(shades[index].get(key), marks[index].get(key, "")) for key in grid.columns],
        )
        for index in chosen
    ]
    hidden_marked = sum(map(bool, marks)) - sum(bool(marks[index]) for index in chosen)
    columns, hidden = list(grid.columns.values()), len(grid.rows) - len(rows)
    return Picture(
        grid.prefix, measure, columns, grid.has_layers, rows, legend, hidden, hidden_marked
    )


def _measure(items: list[Item]) -> Literal["dtype", "range", "elements"]:
    """Stored weights go by their dtype, even if they have scales."""
    unstored = (item for item in items if item.role in PORTS or item.nbytes is None)
    if 2 * sum(bool(item.measured or item.encoding) for item in unstored) >= len(items):
        return "range"
    has_sizes_only = not any(map(type_of, items)) and any(item.elements for item in items)
    return "elements" if has_sizes_only else "dtype"


def _reach(item: Item) -> float | None:
    """The measured maximum, or half of what an integer encoding spans, or else the scale."""
    if item.measured:
        return maximum_of(item)
    is_integer = item.dtype is not None and item.dtype.kind in ("int", "uint")
    steps = 2 ** (min(item.dtype.bits, 64) - 1) if item.dtype and is_integer else 1
    return max((abs(scale) * steps for scale in scales_of(item)), default=None)


def _elements(item: Item) -> float | None:
    return None if item.elements is None else as_float(item.elements)


def _values(row: GridRow, value_of: Callable[[Item], float | None]) -> dict[int, float]:
    known = {
        column: [value for value in map(value_of, items) if value is not None]
        for column, items in sorted(row.cells.items())
    }
    return {column: max(values) for column, values in known.items() if values}


def _marks(row: GridRow, ranges: dict[int, float]) -> dict[int, str]:
    shapes = {
        column: frozenset(item.shape for item in items) for column, items in row.cells.items()
    }
    counts = {column: len(items) for column, items in row.cells.items()}
    marks = dict.fromkeys(_odd_ones(shapes), "?")
    marks.update(_outliers(ranges))
    usual = median_low(counts.values())
    marks.update({column: "/" for column in _odd_ones(counts) if counts[column] < usual})
    return marks | dict.fromkeys(row.lost, "X")


def _odd_ones(values: Mapping[int, Hashable]) -> list[int]:
    """The columns that differ from a value which three quarters of them share."""
    ((usual, count),) = Counter(values.values()).most_common(1)
    is_settled = 4 * count >= 3 * len(values)
    return [column for column, value in values.items() if is_settled and value != usual]


def _outliers(ranges: dict[int, float]) -> Iterator[tuple[int, str]]:
    """Ranges drift with depth, so a layer is held against those around it."""
    values = list(ranges.values())
    for index, (column, value) in enumerate(ranges.items()):
        start = max(min(index - _NEIGHBOURS, len(values) - 2 * _NEIGHBOURS - 1), 0)
        usual = median_low(values[start : start + 2 * _NEIGHBOURS + 1])
        if not isfinite(value) or (len(values) > 2 and value >= usual * _OUTLIER_FACTOR > 0):
            yield column, "!"
        elif len(values) > 2 and value * _OUTLIER_FACTOR <= usual > 0:
            yield column, "v"


def _dtype_shades(rows: list[GridRow], first: list[str]) -> tuple[list[str], list[dict[int, int]]]:
    """A cell of several dtypes shows the one that is rarest in its row."""
    places = {label: index for index, label in enumerate(first)}
    shades = []
    for row in rows:
        labels = {
            column: sorted({type_label(item) or "unknown" for item in items})
            for column, items in row.cells.items()
        }
        counts = Counter(label for each in labels.values() for label in each)
        rarest = {column: min(each, key=counts.__getitem__) for column, each in labels.items()}
        shades.append(
            {
                column: min(places.setdefault(label, len(places)), SHADES - 1)
                for column, label in rarest.items()
            }
        )
    legend = list(places)
    return legend if len(legend) <= SHADES else [*legend[: SHADES - 1], "others"], shades


def _scale_shades(
    values: list[dict[int, float]], marks: list[dict[int, str]]
) -> tuple[list[str], list[dict[int, int]]]:
    """Outliers have their mark, and do not get to flatten the rest."""
    usual = [
        value
        for row, marked in zip(values, marks, strict=True)
        for column, value in row.items()
        if column not in marked and value > 0 and isfinite(value)
    ]
    low, high = min(usual, default=1), max(usual, default=1)

    def shade(value: float) -> int:
        if not value > low:
            return 0
        if value >= high:
            return SHADES - 1
        return min(int(SHADES * (log(value) - log(low)) / (log(high) - log(low))), SHADES - 1)

    shades = [{column: shade(value) for column, value in row.items()} for row in values]
    return [number_text(low), number_text(high)], shades


def _most_telling(
    rows: list[GridRow], shades: list[dict[int, int]], marks: list[dict[int, str]], most: int | None
) -> list[int]:
    """Rows with a mark come first, and then those that vary."""

    def interest(index: int) -> tuple[int, int, int]:
        worst = max(map(urgency, marks[index].values()), default=0)
        return -worst, -len(set(shades[index].values())), -len(rows[index].cells)

    return sorted(sorted(range(len(rows)), key=interest)[:most])
