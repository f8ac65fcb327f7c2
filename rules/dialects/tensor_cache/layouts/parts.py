"""Finding the tensors that belong to one quantized weight."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from qlint.api import Dimensions, Expected, PackedWeight, Packing, Tensor

#: A cache that is split for tensor parallelism ends the names of the pieces like this.
_PIECE = re.compile(r"_shard-\d+(?:-of-\d+)?\Z")


class Parts(NamedTuple):
    layer: str
    #: Which piece of the weight this is, as its names end. Empty for a whole weight.
    piece: str
    #: By the last step of their names, such as "q_scale".
    tensors: dict[str, Tensor]

    def name_of(self, part: str) -> str:
        return f"{self.layer}.{part}{self.piece}"

    def weight(
        self,
        scheme: str,
        values: str,
        *,
        needed: Sequence[str] = (),
        expected: Sequence[Expected] = (),
        shape: Dimensions | None = None,
        bits: int | None = None,
    ) -> PackedWeight:
        """`values` names the part with the packed values, and `needed` those that it needs."""
        main = self.tensors.get(values) or next(iter(self.tensors.values()))
        has_values = values in self.tensors
        absent = [part for part in (values, *needed) if part not in self.tensors]
        return PackedWeight(
            scheme,
            main,
            absent=tuple(self.name_of(part) for part in absent),
            expected=tuple(expected),
            packing=Packing(self.name_of("weight"), has_values, shape, bits),
            companions=tuple(each.name for each in self.tensors.values() if each is not main),
        )


def piece_of(name: str) -> str:
    match = _PIECE.search(name) if "_shard-" in name else None
    return match[0] if match else ""


def find_parts(tensors: Sequence[Tensor], names: Collection[str]) -> list[Parts]:
    """The layers that have a tensor with one of these names."""
    found: dict[tuple[str, str], dict[str, Tensor]] = {}
    for tensor in tensors:
        piece = piece_of(tensor.name)
        layer, _, part = tensor.name.removesuffix(piece).rpartition(".")
        if layer and part in names:
            found.setdefault((layer, piece), {})[part] = tensor
    # A scale for the whole tensor is not split, and serves all the pieces.
    split = {layer for layer, piece in found if piece}
    return [
        Parts(layer, piece, found.get((layer, ""), {}) | parts)
        for (layer, piece), parts in found.items()
        if piece or layer not in split
    ]
