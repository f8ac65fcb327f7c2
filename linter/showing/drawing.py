"""A model's picture: a row for each module, a column for each layer, and a shade for each cell."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from math import isfinite, log
from statistics import median_low
from typing import NamedTuple

from qlint.analysis.names import (
    first_layer_aliases,
    is_counter,
    name_pattern,
    shared_length,
    split_name,
)
from qlint.analysis.sizes import as_float
from qlint.api import Item
from qlint.api.fidelity import WeightFidelity
from qlint.compare.properties import PORTS, maximum_of, number_text, scales_of, type_of
from qlint.showing.page import SHADES, Cell, Measure, Picture, Row, urgency

_OUTLIER_FACTOR, _NEIGHBOURS = 16, 3
#: Storing a float in fewer bits makes an error below the second, though the usual one is 0.
_ERROR_FACTOR, _LEAST_MARKED_ERROR = 3, 0.01
#: Fixed, so that the pictures of two conversions can be compared.
_ERROR_SCALE = 0.003, 1

#: The tensors of each column. Experts, ranks and graphs put several in one.
_Cells = dict[int, list[Item]]
#: By what follows the layer's number.
_Stack = dict[str, _Cells]

#: Rows that differ in a number, like experts, become one if there are more than this.
_MOST_ALIKE = 3
_KINDS_OF_LAYER, _NAMED_COLUMNS = 8, 5
#: A part of a model starts at a later layer than 0, but not this late.
_LAST_FIRST_LAYER = 128


class _GridRow(NamedTuple):
    label: str
    cells: _Cells
    #: The columns in which layers of the same kind suggest a tensor, and there is none.
    lost: frozenset[int] = frozenset()


class _Grid(NamedTuple):
    #: What the names of all rows start with.
    prefix: str
    #: The heading of each column, by its key in `_Cells`.
    columns: dict[int, str]
    rows: list[_GridRow]
    has_layers: bool


def type_label(item: Item) -> str | None:
    label, packing = type_of(item), item.packing
    if label and packing and packing.bits and item.dtype and packing.bits != item.dtype.bits:
        return f"{packing.bits}-bit in {label}"
    return label


def accessories(items: Sequence[Item]) -> set[int]:
    """The ids of the scales, zero points and the like. Those of activations are mere scalars."""
    if not any(item.packing for item in items):
        return set()
    return {
        id(item)
        for item in items
        if item.role not in PORTS
        if (not item.packing.is_values if item.packing else item.elements == 1)
    }


def draw(items: Sequence[Item], dtypes: list[str], most_rows: int | None) -> Picture | None:
    """`dtypes` gives the first shades their meaning."""
    if len(items) < 2:
        return None
    grid, minor = _arrange(items), accessories(items)
    if minor and most_rows is not None and not grid.has_layers:
        # Without layers they get no mark, and would take columns as well as rows.
        return draw([item for item in items if id(item) not in minor], dtypes, most_rows)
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
    return _picture(grid, measure, legend, shades, marks, most_rows, minor)


def draw_errors(weights: Sequence[WeightFidelity], most_rows: int | None) -> Picture | None:
    """A cell shows the worst of its weights. Those that are exact are left out."""
    weights = [each for each in weights if each.error]
    if len(weights) < 2:
        return None
    grid = _arrange([each.item for each in weights])
    errors = {id(each.item): each.error for each in sorted(weights, key=lambda each: each.error)}
    unusual = {
        id(each.item)
        for each in weights
        if each.usual is not None
        if each.error >= max(_ERROR_FACTOR * each.usual, _LEAST_MARKED_ERROR)
    }
    values = [_values(row, lambda item: errors[id(item)]) for row in grid.rows]
    marks = [
        {key: "+" for key, items in row.cells.items() if not unusual.isdisjoint(map(id, items))}
        for row in grid.rows
    ]
    legend, shades = _log_shades(values, *_ERROR_SCALE)
    return _picture(grid, "error", legend, shades, marks, most_rows)


def _picture(
    grid: _Grid,
    measure: Measure,
    legend: list[str],
    shades: list[dict[int, int]],
    marks: list[dict[int, str]],
    most_rows: int | None,
    minor: Set[int] = frozenset(),
) -> Picture | None:
    """None if all cells are alike. `minor` has the ids of the items that need not be drawn."""
    chosen = list(range(len(grid.rows)))
    if most_rows is not None:
        chosen = _most_telling(grid.rows, shades, marks, minor, most_rows)
    rows = [
        Row(
            grid.rows[index].label,
            [Cell(shades[index].get(key), marks[index].get(key, "")) for key in grid.columns],
        )
        for index in chosen
    ]
    # A gap says something of a layer, but not of a module that has no bias.
    cells = {cell for row in rows for cell in row.cells if grid.has_layers or cell != Cell()}
    if len(cells) < 2 and not any(marks):
        return None
    hidden_marked = sum(map(bool, marks)) - sum(bool(marks[index]) for index in chosen)
    columns, hidden = list(grid.columns.values()), len(grid.rows) - len(rows)
    return Picture(
        grid.prefix, measure, columns, grid.has_layers, rows, legend, hidden, hidden_marked
    )


def _measure(items: list[Item]) -> Measure:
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


def _values(row: _GridRow, value_of: Callable[[Item], float | None]) -> dict[int, float]:
    known = {
        column: [value for value in map(value_of, items) if value is not None]
        for column, items in sorted(row.cells.items())
    }
    return {column: max(values) for column, values in known.items() if values}


def _marks(row: _GridRow, ranges: dict[int, float]) -> dict[int, str]:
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


def _dtype_shades(rows: list[_GridRow], first: list[str]) -> tuple[list[str], list[dict[int, int]]]:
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
    return _log_shades(values, min(usual, default=1), max(usual, default=1))


def _log_shades(
    values: list[dict[int, float]], low: float, high: float
) -> tuple[list[str], list[dict[int, int]]]:
    def shade(value: float) -> int:
        if not value > low:
            return 0
        if value >= high:
            return SHADES - 1
        return min(int(SHADES * (log(value) - log(low)) / (log(high) - log(low))), SHADES - 1)

    shades = [{column: shade(value) for column, value in row.items()} for row in values]
    return [number_text(low), number_text(high)], shades


def _most_telling(
    rows: list[_GridRow],
    shades: list[dict[int, int]],
    marks: list[dict[int, str]],
    minor: Set[int],
    most: int,
) -> list[int]:
    """Rows with a mark come first, then those that vary, and then one of each shade."""
    palettes = [frozenset(each.values()) for each in shades]

    def is_worth_drawing(index: int) -> bool:
        ids = {id(item) for items in rows[index].cells.values() for item in items}
        is_odd = marks[index] or len(palettes[index]) > 1
        return bool(is_odd) or not ids <= minor

    candidates = list(filter(is_worth_drawing, range(len(rows))))
    first_with = {palettes[index]: index for index in reversed(candidates)}

    def interest(index: int) -> tuple[int, int, bool, int]:
        worst = max(map(urgency, marks[index].values()), default=0)
        is_repeat = first_with[palettes[index]] != index
        return -worst, -len(palettes[index]), is_repeat, -len(rows[index].cells)

    return sorted(sorted(candidates, key=interest)[:most])


def _arrange(items: Sequence[Item]) -> _Grid:
    stacks = _stacks(items)
    spans = {prefix: _layers_of(stack) for prefix, stack in stacks.items()}
    # Numbers with wide gaps between or before them name nodes, and not layers.
    spans = {prefix: span for prefix, span in spans.items() if span}
    if not spans:
        return _by_module(items)
    rows = []
    for prefix, span in sorted(spans.items()):
        stack = _with_experts_joined(stacks[prefix])
        # TensorFlow counts its nodes, as in `Cast_7`, and drops those that it folds away.
        counts_nodes = prefix.endswith("_") and len(stack) == 1
        lost = {} if counts_nodes else _lost(stack, span)
        rows += [
            _GridRow(f"{prefix}*{suffix}", cells, frozenset(lost.get(suffix, ())))
            for suffix, cells in sorted(stack.items())
        ]
    layers = sorted({layer for span in spans.values() for layer in span})
    return _without_prefix(_Grid("", {layer: str(layer) for layer in layers}, rows, True))


def _stacks(items: Sequence[Item]) -> dict[str, _Stack]:
    """A tensor's layer is the first number in its name that is not the same in all its like."""
    aliases = first_layer_aliases(item.name for item in items)
    places = {item.name: _numbers_in(aliases.get(item.name, item.name)) for item in items}
    seen: dict[str, set[int]] = defaultdict(set)
    for numbers in places.values():
        for prefix, number, _ in numbers:
            seen[prefix].add(number)
    stacks: dict[str, _Stack] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for item in items:
        for prefix, number, suffix in places[item.name]:
            if len(seen[prefix]) > 1:
                stacks[prefix][suffix][number].append(item)
                break
    return stacks


def _numbers_in(name: str) -> list[tuple[str, int, str]]:
    parts = split_name(name)
    return [
        ("".join(parts[:index]), int(parts[index]), "".join(parts[index + 1 :]))
        for index in range(1, len(parts), 2)
        if not parts[index - 1].endswith("[") and not is_counter(parts[index - 1])
    ]


def _layers_of(stack: _Stack) -> range:
    present = {layer for cells in stack.values() for layer in cells}
    span = range(min(present), max(present) + 1)
    is_dense = 1 < len(span) <= 3 * len(present)
    return span if is_dense and span.start <= _LAST_FIRST_LAYER else range(0)


def _with_experts_joined(stack: _Stack) -> _Stack:
    alike = Counter(map(name_pattern, stack))
    joined: _Stack = defaultdict(lambda: defaultdict(list))
    for suffix, cells in stack.items():
        pattern = name_pattern(suffix)
        for layer, items in cells.items():
            joined[pattern if alike[pattern] > _MOST_ALIKE else suffix][layer] += items
    return joined


def _lost(stack: _Stack, span: range) -> dict[str, list[int]]:
    """A layer has lost what a commoner kind of layer has, if it has nothing in its place."""
    modules: dict[int, set[str]] = {layer: set() for layer in span}
    for suffix, cells in stack.items():
        for layer in cells:
            modules[layer].add(suffix)
    kinds = Counter(map(frozenset, modules.values()))
    commonest = kinds.most_common(_KINDS_OF_LAYER)
    lost = defaultdict(list)
    for layer, own in modules.items():
        count = kinds[frozenset(own)]
        fuller = [kind for kind, others in commonest if others > 2 * count and kind > own]
        for suffix in fuller[0] - own if fuller else ():
            lost[suffix].append(layer)
    return lost


def _by_module(items: Sequence[Item]) -> _Grid:
    """Without layers, the columns are the common last words, such as `weight` and `bias`."""
    names = [re.fullmatch(r"(?:(.+)[./:])?(.*)", item.name, re.DOTALL) for item in items]
    parts = [(name[1], name[2]) if name else (None, "") for name in names]
    counts = Counter(last for module, last in set(parts) if module)
    ranked = sorted(counts, key=lambda word: (-counts[word], word))[:_NAMED_COLUMNS]
    words = {word: index for index, word in enumerate(sorted(w for w in ranked if counts[w] > 1))}
    rows: dict[str, _Cells] = defaultdict(lambda: defaultdict(list))
    for item, (module, last) in zip(items, parts, strict=True):
        if module and last in words:
            rows[module][words[last]].append(item)
        else:
            rows[item.name][len(words)].append(item)
    used = {column for cells in rows.values() for column in cells}
    columns = {index: word for index, word in enumerate([*words, ""]) if index in used}
    return _without_prefix(_Grid("", columns, [_GridRow(*row) for row in rows.items()], False))


def _without_prefix(grid: _Grid) -> _Grid:
    """Without layers, a few stray names do not keep the rest from being shortened."""
    labels = sorted(row.label for row in grid.rows)
    strays = 0 if grid.has_layers else len(labels) // 10
    shared = labels[strays][: shared_length([labels[strays], labels[-1 - strays]])]
    end = max(shared.rfind(separator) + 1 for separator in "./:")
    prefix = shared if shared.endswith("*") and len(labels) > 1 else shared[:end]
    rows = [row._replace(label=row.label.removeprefix(prefix) or row.label) for row in grid.rows]
    return grid._replace(prefix=prefix, rows=rows)
