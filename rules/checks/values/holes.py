"""Runs of zeros that take no notice of where a tensor or a row ends.

Padding and pruning leave zeros too. Padding fills whole rows at one end of a matrix, and pruning
leaves zeros all over it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from qlint.api import Values
from qlint.rules.checks.tensors.parts import is_part, weight_name
from qlint.rules.checks.values.kinds import kind_of
from qlint.rules.checks.values.scan import Scanned

#: How many bytes of weights a hole takes at least.
_SHORTEST_HOLE = 512
#: The values beside a run may have this many bytes of zeros by chance.
_SLACK = 16
#: A matrix is sparse if it has further zeros that come to this share of the run.
_SPARSE_SHARE = 0.25


class Cut(NamedTuple):
    """The zeros at one end of a weight matrix that has hardly any elsewhere."""

    values: Values
    start: int
    length: int

    @property
    def row_bytes(self) -> int:
        rows = prod(size for size in (self.values.item.shape or ())[:-1] if isinstance(size, int))
        return max(self.values.nbytes // rows, 1)

    @property
    def splits_a_row(self) -> bool:
        return self.length % self.row_bytes > _SLACK

    @property
    def lies_in_first_row(self) -> bool:
        return self.start == 0 and self.length < self.row_bytes

    @property
    def takes_rows(self) -> bool:
        """Tokens that are never used have rows of zeros, at either end."""
        module = weight_name(self.values.item).removesuffix(".weight")
        has_tokens = is_part(module, "embedding") or is_part(module, "head")
        return self.length >= 2 * self.row_bytes and not has_tokens


def find_holes(tensors: Sequence[Scanned]) -> Iterator[list[Cut]]:
    """The ends of each hole. One that takes a whole weight or scale is known by that tensor."""
    solid = [
        each
        for each in tensors
        if each.values.ranges
        if not each.facts.is_blank or kind_of(each.values) in ("weight", "scale")
    ]
    for cuts in _long_runs(sorted(solid, key=lambda each: each.values.ranges[0])):
        if len(cuts) == 1 and cuts[0].lies_in_first_row:
            continue  # a sinusoidal table starts with the sines of 0
        if _joins_two_weights(cuts) or any(cut.splits_a_row for cut in cuts):
            yield cuts
    # safetensors and llama-quantize write tensors by name. A file that is made from theirs
    # inherits a hole, though it may put the tensors in another order.
    by_name = sorted(solid, key=lambda each: each.values.item.name)
    yield from filter(_joins_two_weights, _long_runs(by_name))


def _joins_two_weights(cuts: list[Cut]) -> bool:
    return len(cuts) == 2 and all(cut.takes_rows for cut in cuts)


def _long_runs(tensors: list[Scanned]) -> Iterator[list[Cut]]:
    for before, after in pairwise([None, *tensors, None]):
        if any(each and each.facts.may_be_blank for each in (before, after)):
            continue
        cuts: list[Cut] = []
        if before:
            length = before.facts.trailing_zeros
            cuts += _cut(before, before.values.nbytes - length, length)
        if after:
            cuts += _cut(after, 0, after.facts.leading_zeros)
        if sum(cut.length for cut in cuts) >= _SHORTEST_HOLE:
            yield cuts


def _cut(tensor: Scanned, start: int, length: int) -> Iterator[Cut]:
    if length <= _SLACK or kind_of(tensor.values) != "weight":
        return
    cut = Cut(tensor.values, start, length)
    has_a_row_left = tensor.values.nbytes - length >= cut.row_bytes
    is_sparse = tensor.facts.zeros - length > _SPARSE_SHARE * length
    if has_a_row_left and not is_sparse:
        yield cut
