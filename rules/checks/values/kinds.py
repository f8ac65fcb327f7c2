"""Which tensors are weights and scales, by their use and by the names in the tables."""

import re
from functools import cache
from typing import Literal

from qlint.api import Item, Values
from qlint.rules.checks.quantizers.table import packed_endings
from qlint.rules.checks.tensors.parts import weight_name
from qlint.rules.checks.values.facts import Facts
from qlint.rules.tables import read_data_file

_TensorKind = Literal["adapter", "scale", "weight"]
#: A handful of values may all be zero by chance.
_FEWEST_VALUES = 16


@cache
def _scale_endings() -> tuple[str, ...]:
    endings = packed_endings()
    return *endings.scales, *endings.activation_scales


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    texts, endings = read_data_file("zeros.toml"), packed_endings()
    texts["scale"] = _ending_in(*_scale_endings())
    texts["weight"] += "|" + _ending_in(*endings.values)
    return {key: re.compile(text) for key, text in texts.items()}


def _ending_in(*endings: str) -> str:
    return f"(?:{'|'.join(map(re.escape, endings))})$"


def _is_named(key: str, item: Item) -> bool:
    is_packed = item.packing is not None and item.packing.is_values
    names = {item.name, weight_name(item)} if is_packed else {item.name}
    return any(map(_patterns()[key].search, names))


def is_adapter(item: Item) -> bool:
    """Whether it is the factor of a low-rank update that training starts at zero."""
    return _is_named("adapter", item)


def has_scale_ending(item: Item) -> bool:
    return item.name.endswith(_scale_endings())


def kind_of(values: Values) -> _TensorKind | None:
    """None for a tensor that may well be all zeros."""
    item = values.item
    if is_adapter(item):
        return "adapter"
    if _is_named("spared", item):
        return None
    if values.is_scale or _is_named("scale", item):
        return "scale"
    if _is_matrix(values) and (values.is_weight or _is_named("weight", item)):
        return "weight"
    return None


def is_weight_or_scale(values: Values) -> bool:
    """Of any shape, and so the weight of a norm too."""
    is_named = any(_is_named(key, values.item) for key in ("weight", "scale", "adapter"))
    return is_named or values.is_weight or values.is_scale or bool(values.dtype.scales)


def can_be_faulty(values: Values) -> bool:
    return values.dtype.has_floats or kind_of(values) is not None


def has_overflow(values: Values, facts: Facts) -> bool:
    """Whether it has values that are not finite, and is no mask.

    A mask has -Infinity, to shut out attention or tokens. An overflow hits a few values of many,
    and in a mask they are at least half of what is not zero. A sample cannot tell the share.
    """
    if facts.minus_infinities < facts.non_finite:
        return True
    is_rare = facts.is_whole and 2 * facts.minus_infinities < facts.non_zeros
    return facts.non_finite > 0 and (is_rare or kind_of(values) is not None)


def _is_matrix(values: Values) -> bool:
    shape, elements = values.item.shape or (), values.item.elements or 0
    is_packed_column = shape[1:] == (1,) and values.dtype.name == "uint8"
    long_axes = sum(size != 1 for size in shape)
    return elements >= _FEWEST_VALUES and (long_axes > 1 or is_packed_column)
