"""The hole that a tensor leaves in its shard when its entry is deleted."""

from collections import defaultdict

from qlint.analysis.names import name_pattern
from qlint.api import Cause, Context, Model


def holes_left_by(name: str, model: Model, context: Context) -> tuple[str, ...]:
    """It was as large as in another layer, or else as some tensor with the same last word."""
    holes = context.derive(_holes_by_likeness, model)
    return holes.get(name_pattern(name)) or holes.get(_last_word(name), ())


def _holes_by_likeness(model: Model, context: Context) -> dict[str, tuple[str, ...]]:
    sizes = defaultdict(set)
    for tensor in model.tensors:
        if tensor.nbytes:
            sizes[name_pattern(tensor.name)].add(tensor.nbytes)
            sizes[_last_word(tensor.name)].add(tensor.nbytes)
    return {likeness: tuple(map(Cause.hole, sorted(each))) for likeness, each in sizes.items()}


def _last_word(name: str) -> str:
    return name.rpartition(".")[2]
