"""The values of a graph, for a manifest of another dialect that refers to them by name."""

from collections.abc import Sequence
from typing import NamedTuple

from qlint.api.inventory import Dimensions, Role
from qlint.api.paths import Path


class Operand(NamedTuple):
    """One place where an operation reads a value."""

    #: Such as "Conv" or "MatMul".
    operator: str
    position: int
    #: The names of the operation's results.
    results: Sequence[str]
    #: True if the operation swaps the value's last two axes.
    is_transposed: bool = False


class GraphValue(NamedTuple):
    name: str
    at: Path
    role: Role
    #: Known for weights and inputs.
    shape: Dimensions | None
    is_float: bool
    uses: Sequence[Operand]
