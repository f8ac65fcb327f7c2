"""A quantized weight that is stored as several tensors."""

from collections.abc import Iterable, Mapping

from qlint.api import Context, Item, Model, PackedWeight, Packing


def find_packed_weights(model: Model, context: Context) -> list[PackedWeight]:
    return list(model.packed_weights(context))


def packings_of(weights: Iterable[PackedWeight]) -> dict[str, Packing]:
    """For each part of a packed weight, by its name, the weight that it belongs to."""
    packings: dict[str, Packing] = {}
    for weight in weights:
        if weight.packing:
            packings |= dict.fromkeys(weight.companions, Packing(weight.packing.weight))
            packings[weight.main.name] = weight.packing
    return packings


def with_packing(items: list[Item], packings: Mapping[str, Packing]) -> list[Item]:
    if not packings:
        return items
    return [item._replace(packing=packings.get(item.name)) for item in items]
