"""How far a conversion's weights lie from those of its source.

`context.fidelity(model)` measures it once, for the rules and for `--show`. It is empty unless
`context.source` is set.
"""

from collections.abc import Sequence
from typing import NamedTuple

from qlint.api.inventory import Item
from qlint.api.problems import Raised, Skip

#: The name of the skipped check.
WEIGHTS = "weights"


def uncompared(cause: str) -> Skip:
    return Skip(WEIGHTS, cause, "comparisons of weights with the source")


class WeightFidelity(NamedTuple):
    #: The stored values, as in the inventory.
    item: Item
    #: As in `Weight`.
    storage: str
    #: |converted - source| / |source|, over the sample. It is always finite.
    error: float
    #: The median error of healthy weights in that storage. None if qlint knows none.
    usual: float | None


class Fidelity(NamedTuple):
    """A weight whose values could not be compared is left out."""

    weights: Sequence[WeightFidelity] = ()
    #: What no healthy conversion shows, once for each cause.
    differences: Sequence[Raised] = ()
