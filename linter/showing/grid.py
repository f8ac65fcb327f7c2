"""Arranging tensors by their names: a row for each module, and a column for each layer."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from qlint.analysis.names import (
    first_layer_aliases,
    is_counter,
    name_pattern,
    shared_length,
    split_name,
)
from qlint.api import Item

#: The tensors of each column. Experts, ranks and graphs put several in one.
Cells = dict[int, list[Item]]
#: By what follows the layer's number.
_Stack = dict[str, Cells]

#: Rows that differ in a number, like experts, become one if there are more than this.
_MOST_ALIKE = 3
_KINDS_OF_LAYER, _NAMED_COLUMNS = 8, 5
#: A part of a model starts at a later layer than 0, but not this late.
_LAST_FIRST_LAYER = 128


class GridRow(NamedTuple):
    label: str
    cells: Cells
    #: The columns in which layers of the same kind suggest a tensor, and there is none.
    lost: frozenset[int] = frozenset()


class Grid(NamedTuple):
    #: What the names of all rows start with.
    prefix: str
    #: The heading of each column, by its key in `Cells`.
    columns: dict[int, str]
    rows: list[GridRow]
    has_layers: bool


def arrange(items: Sequence[Item]) -> Grid:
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
            GridRow(f"{prefix}*{suffix}", cells, frozenset(lost.get(suffix, ())))
            for suffix, cells in sorted(stack.items())
        ]
    layers = sorted({layer for span in spans.values() for layer in span})
    return _without_prefix(Grid("", {layer: str(layer) for layer in layers}, rows, True))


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


def _by_module(items: Sequence[Item]) -> Grid:
    """Without layers, the columns are the common last words, such as `weight` and `bias`."""
    names = [re.fullmatch(r"(?:(.+)[./:])?(.*)", item.name, re.DOTALL) for item in items]
    parts = [(name[1], name[2]) if name else (None, "") for name in names]
    counts = Counter(last for module, last in set(parts) if module)
    ranked = sorted(counts, key=lambda word: (-counts[word], word))[:_NAMED_COLUMNS]
    words = {word: index for index, word in enumerate(sorted(w for w in ranked if counts[w] > 1))}
    rows: dict[str, Cells] = defaultdict(lambda: defaultdict(list))
    for item, (module, last) in zip(items, parts, strict=True):
        if module and last in words:
            rows[module][words[last]].append(item)
        else:
            rows[item.name][len(words)].append(item)
    used = {column for cells in rows.values() for column in cells}
    columns = {index: word for index, word in enumerate([*words, ""]) if index in used}
    return _without_prefix(Grid("", columns, [GridRow(*row) for row in rows.items()], False))


def _without_prefix(grid: Grid) -> Grid:
    """Without layers, a few stray names do not keep the rest from being shortened."""
    labels = sorted(row.label for row in grid.rows)
    strays = 0 if grid.has_layers else len(labels) // 10
    shared = labels[strays][: shared_length([labels[strays], labels[-1 - strays]])]
    end = max(shared.rfind(separator) + 1 for separator in "./:")
    prefix = shared if shared.endswith("*") and len(labels) > 1 else shared[:end]
    rows = [row._replace(label=row.label.removeprefix(prefix) or row.label) for row in grid.rows]
    return grid._replace(prefix=prefix, rows=rows)
