"""Which tensors cannot be all zeros, by the names in `zeros.toml`."""

import re
from functools import cache
from math import prod
from typing import Literal

from qlint.api import Tensor
from qlint.rules.tables import read_data_file

Kind = Literal["adapter", "scale", "weight"]
#: A handful of values may all be zero by chance.
_FEWEST_VALUES = 16


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    return {key: re.compile(text) for key, text in read_data_file("zeros.toml").items()}


def kind_of(tensor: Tensor) -> Kind | None:
    """None for a tensor that may well be all zeros."""
    patterns, shape = _patterns(), tensor.shape or ()
    if patterns["adapter"].search(tensor.name):
        return "adapter"
    if patterns["spared"].search(tensor.name):
        return None
    if patterns["scale"].search(tensor.name):
        return "scale"
    is_matrix = sum(size > 1 for size in shape) > 1 or (shape[1:] == (1,) and tensor.dtype == "U8")
    if is_matrix and prod(shape) >= _FEWEST_VALUES and patterns["weight"].search(tensor.name):
        return "weight"
    return None
