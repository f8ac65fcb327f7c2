"""For the inventory: which weight each stored tensor is a part of."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from qlint.api import PackedWeight, Packing, Tensor, value_at
from qlint.rules.checks.quantizers.names import last_name
from qlint.rules.checks.quantizers.table import Scheme, module_names


def with_logical_shape(weight: PackedWeight, config: Any) -> PackedWeight:
    """With the shape that the architecture gives it, and none if its parts disagree."""
    packing = weight.packing
    if packing is None or packing.shape is None:
        return weight
    if weight.first_misfit():
        return weight._replace(packing=packing._replace(shape=None))
    if keeps_inputs_first(packing.weight, config):
        return weight._replace(packing=packing._replace(shape=packing.shape[::-1]))
    return weight


def keeps_inputs_first(weight: str, config: Any) -> bool:
    """Whether the architecture has it transposed until it is quantized, as a Conv1D."""
    transposed = module_names().transposed
    return (
        value_at(config, ("model_type",)) in transposed["model_types"]
        and last_name(weight.removesuffix(".weight")) in transposed["names"]
    )


def packings_of(weights: Iterable[PackedWeight]) -> dict[str, Packing]:
    """For each part of a packed weight, by its name, the weight that it belongs to."""
    packings: dict[str, Packing] = {}
    for weight in weights:
        if weight.packing:
            packings |= dict.fromkeys(weight.companions, Packing(weight.packing.weight))
            packings[weight.main.name] = weight.packing
    return packings


def unclaimed_parts(
    tensors: Mapping[str, Tensor], claimed: Mapping[str, Packing], method: str, scheme: Scheme
) -> Iterator[PackedWeight]:
    """The tensors that a layout does not require or does not know. Nothing is expected of them."""
    values, suffixes = tuple(scheme.values), (*scheme.companions, *scheme.attention)
    left = {
        name: tensor
        for name, tensor in tensors.items()
        if name not in claimed and (name.endswith(values) or name.endswith(suffixes))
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
        owners = [_weight_of(name, suffix) for suffix in filter(name.endswith, scheme.companions)]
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
