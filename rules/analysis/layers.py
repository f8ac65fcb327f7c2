"""Sorting a model's tensors into families: the same tensor in each layer."""

import re
from collections import defaultdict
from typing import NamedTuple

from qlint.api import Context, Model, Tensor
from qlint.rules.analysis.name_runs import runs_of

#: By layer number.
Family = dict[int, Tensor]

_LAYER_NUMBER = re.compile(r"(?<![^._/:-])(0|[1-9][0-9]{0,5})(?![^._/:-])")
#: What exporters put before the number that they give to a nameless value.
_COUNTER = re.compile(r"(?:onnx::[A-Za-z]+|(?:^|/)(?:val|_v|unknown|Constant|Const))_$")


class Layers(NamedTuple):
    #: Families by what stands before the first number in their names, and by what follows it.
    stacks: dict[str, dict[str, Family]]
    complete: bool


def find_layers(model: Model, context: Context) -> Layers:
    """From the `layered` view if the model sets it, and else from the whole model's inventory."""
    if model.layered:
        return Layers(_stacks(list(model.layered)), model.complete)
    if not model.has_uniform_layers:
        return Layers({}, complete=True)
    inventory = context.inventory(model)
    items = inventory.items if inventory.scope == "model" else ()
    return Layers(_stacks([item.written for item in items]), inventory.complete)


def files_of_layers(model: Model, context: Context) -> dict[str, str]:
    """By name, the neighbour that a tensor's paths lie in, if it is not the manifest itself."""
    items = () if model.layered else context.inventory(model).items
    return {item.name: item.file for item in items if item.file}


def is_counter(before: str) -> bool:
    """Whether the number after this text counts a graph's values, and so is no layer."""
    return _COUNTER.search(before) is not None


def _stacks(tensors: list[Tensor]) -> dict[str, dict[str, Family]]:
    stacks: dict[str, dict[str, Family]] = defaultdict(lambda: defaultdict(dict))
    unnumbered = {}
    names = [tensor.name for tensor in tensors]
    for number, run in runs_of(names, _LAYER_NUMBER.search):
        if number is None:
            unnumbered[names[run.start]] = tensors[run.start]
            continue
        families = stacks[number.string[: number.start()]]
        layer, end = int(number[0]), number.end()
        for name, tensor in zip(names[run], tensors[run], strict=True):
            families[name[end:]][layer] = tensor
    for prefix, families in stacks.items():
        if not prefix.endswith("_"):
            continue
        for suffix, family in families.items():
            # Keras numbers its layers "block", "block_1", "block_2".
            if first := unnumbered.get(prefix[:-1] + suffix):
                family.setdefault(0, first)
    return {prefix: families for prefix, families in stacks.items() if not is_counter(prefix)}
