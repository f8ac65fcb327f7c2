"""Sorting a model's entries into families, whose names differ in the layer alone."""

import re
from collections import defaultdict
from itertools import islice

from qlint.analysis.names import NUMBER, is_counter, runs_of
from qlint.api import Context, Item, Model
from qlint.rules.checks.quantizers.declared import state_dict_of

SMALLEST_FAMILY = 6
_LAYER_CONTAINER = re.compile(r"(?i)(?:layer|block|blk|(?:^|\.)h)[^./]*[._/]$")
_END_OF_SCOPE = re.compile(r"[./:]|$")
_DEEPEST_SCOPE = 8

#: By layer number.
Family = dict[int, Item]


class Stack:
    """The entries of one graph whose names agree up to their first number."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        #: By what follows the number.
        self.families: dict[str, Family] = defaultdict(dict)
        #: The same entries by layer, and then by what follows the number.
        self.layers: dict[int, dict[str, Item]] = defaultdict(dict)
        #: True if the first layer has no number, as in Keras: "block", "block_1", "block_2".
        self.starts_bare = False

    def add(self, layer: int, suffix: str, item: Item) -> None:
        self.families[suffix][layer] = self.layers[layer][suffix] = item

    def name(self, layer: int, suffix: str) -> str:
        if layer == 0 and self.starts_bare:
            return self.prefix[:-1] + suffix
        return f"{self.prefix}{layer}{suffix}"

    @property
    def is_named_for_layers(self) -> bool:
        """In any other list, an index with no tensors may be an activation function."""
        return _LAYER_CONTAINER.search(self.prefix) is not None

    def own_entries(self, layer: int) -> list[Item]:
        """Those that no other layer has."""
        entries = self.layers.get(layer, {})
        return [item for suffix, item in entries.items() if len(self.families[suffix]) == 1]

    def large_families(self) -> dict[str, Family]:
        return {
            suffix: family
            for suffix, family in self.families.items()
            if len(family) >= SMALLEST_FAMILY
        }


def find_stacks(model: Model, context: Context) -> list[Stack]:
    graphs: dict[tuple[str, int], list[Item]] = defaultdict(list)
    for item in context.derive(type(model).siblings, model).items:
        graphs[item.graph, item.written.namespace].append(item)
    return [stack for items in graphs.values() for stack in _stacks(items)]


def _stacks(items: list[Item]) -> list[Stack]:
    stacks: dict[str, Stack] = {}
    unnumbered = []
    for number, run in runs_of([item.name for item in items], NUMBER.search):
        if number is None:
            unnumbered += items[run]
            continue
        prefix = number.string[: number.start()]
        if prefix not in stacks:
            stacks[prefix] = Stack(prefix)
        stack, layer, end = stacks[prefix], int(number[0]), number.end()
        for item in items[run]:
            stack.add(layer, item.name[end:], item)
    for item in unnumbered:
        _add_to_bare_layer(item, stacks)
    return [stack for prefix, stack in stacks.items() if not is_counter(prefix)]


def _add_to_bare_layer(item: Item, stacks: dict[str, Stack]) -> None:
    for end in islice(_END_OF_SCOPE.finditer(item.name), _DEEPEST_SCOPE):
        stack = stacks.get(f"{item.name[: end.start()]}_")
        if stack and (stack.starts_bare or 0 not in stack.layers):
            stack.starts_bare = True
            stack.add(0, item.name[end.start() :], item)
            return


def is_set_apart(model: Model, name: str, context: Context) -> bool:
    if model.sets_apart(name, context):
        return True
    if state_dict_of(model, context) is None:
        return False
    # Most dialects have no state dict, and so do without the quantizers' layouts.
    from qlint.rules.checks.quantizers.skip_lists import quantizer_sets_apart

    return quantizer_sets_apart(model, name, context)
