"""Telling by their names which weight each of a quantizer's tensors belongs to."""

from collections.abc import Iterator, Mapping
from itertools import filterfalse

from qlint.api import PackedWeight, Packing, Tensor
from qlint.rules.dialects.safetensors.schemes.table import Scheme


def unclaimed_parts(
    tensors: Mapping[str, Tensor], claimed: Mapping[str, Packing], method: str, scheme: Scheme
) -> Iterator[PackedWeight]:
    """The tensors that a layout does not require or does not know. Nothing is expected of them."""
    values, suffixes = tuple(scheme.values), (*scheme.parts, *scheme.attention)
    left = {
        name: tensors[name]
        for name in filterfalse(claimed.__contains__, tensors)
        if name.endswith(values) or name.endswith(suffixes)
    }
    if not left:
        return
    weights = dict.fromkeys(name for name in tensors if name.endswith((".weight", "_proj")))
    weights |= dict.fromkeys(claimed[name].weight for name in tensors if name in claimed)
    for name, tensor in left.items():
        if name.endswith(values):
            weight = _weight_of(name, next(filter(name.endswith, values)))
            weights[weight] = None
            yield PackedWeight(method, tensor, packing=Packing(weight, is_values=True))
    first_of_block = {name.rsplit(".", 2)[0]: name for name in reversed(weights)}
    for name, tensor in left.items():
        if name.endswith(values):
            continue
        owners = [_weight_of(name, suffix) for suffix in filter(name.endswith, scheme.parts)]
        for suffix in filter(name.endswith, scheme.attention):
            block = name.removesuffix(suffix)
            owners += [f"{block}{suffix[:2]}_proj.weight", f"{block}.qkv_proj.weight"]
            owners.append(first_of_block.get(block, ""))
        if owner := next(filter(weights.__contains__, owners), None):
            yield PackedWeight(method, tensor, packing=Packing(owner))


def _weight_of(name: str, suffix: str) -> str:
    """Fused experts are parameters and not modules, so their parts extend their own name."""
    prefix = name.removesuffix(suffix)
    return f"{prefix}.weight" if suffix.startswith(".") else prefix
