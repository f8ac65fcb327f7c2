"""Tensors that only one version has, summed up by graph, by layer, or by pattern."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from qlint.analysis.names import fold, name_pattern, split_name
from qlint.api import Item


class Batch(NamedTuple):
    #: As in `layers.{30..31}.*`, or the name of a graph.
    label: str
    #: The same without its numbers.
    pattern: str
    items: list[Item]
    is_graph: bool = False


def batches(items: Sequence[Item], other_version: Sequence[Item]) -> Iterator[Batch]:
    if not items:
        return
    graphs = {item.graph for item in other_version}
    known = {(item.graph, head) for item in other_version for head in _heads(item.name)}
    by_graph: dict[str, list[Item]] = defaultdict(list)
    by_layer: dict[str, list[tuple[str, Item]]] = defaultdict(list)
    by_pattern: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        layer = next((head for head in _heads(item.name) if (item.graph, head) not in known), None)
        if item.graph and item.graph not in graphs:
            by_graph[item.graph].append(item)
        elif layer:
            by_layer[name_pattern(layer)].append((layer, item))
        else:
            by_pattern[name_pattern(item.name)].append(item)
    for graph, members in by_graph.items():
        yield Batch(graph, graph, members, is_graph=True)
    for pattern, layers in by_layer.items():
        members = [item for _, item in layers]
        if len({name_pattern(item.name) for item in members}) > 1:
            yield Batch(fold(layer for layer, _ in layers) + "*", pattern + "*", members)
        else:
            by_pattern[name_pattern(members[0].name)] += members
    for pattern, members in by_pattern.items():
        yield Batch(fold(item.name for item in members), pattern, members)


def _heads(name: str) -> list[str]:
    """The name up to each of its numbers, with the separator that follows."""
    ends = list(accumulate(map(len, split_name(name))))
    return [name[: end + 1] for end in ends[1::2]]
