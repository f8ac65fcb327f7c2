"""The weights of a checkpoint, in any container."""

from collections.abc import Iterator, Mapping

from qlint.api import Context, Item, Model, PackedWeight, Skipped, Values, Weight
from qlint.rules.checks.quantizers.blame import is_faulty
from qlint.rules.checks.quantizers.declared import read_quantization, state_dict_of
from qlint.rules.checks.quantizers.kinds import lay_out_singly
from qlint.rules.checks.quantizers.layouts.bitsandbytes import FOUR_BITS
from qlint.rules.checks.quantizers.modules import UnknownLayout
from qlint.rules.checks.quantizers.packings import keeps_inputs_first
from qlint.rules.checks.quantizers.survey import UNKNOWN_LAYOUT, find_quantized, survey
from qlint.rules.checks.quantizers.table import packed_endings
from qlint.rules.checks.quantizers.unpacking.bitsandbytes import FourBits
from qlint.rules.checks.quantizers.unpacking.codings import Decoder
from qlint.rules.checks.values.grids import MISFIT, Scaled, swapped
from qlint.rules.checks.values.rows import is_decodable, plain_weight, require_file, values_to_read


def checkpoint_weights(model: Model, context: Context) -> list[Weight]:
    """Raises `Skipped` unless the name and the shape of every weight are known."""
    inventory = context.inventory(model)
    if inventory.scope != "model":
        return []
    unread = [item for item in inventory.items if not _is_sound(item)]
    if unread or not inventory.complete:
        for name in dict.fromkeys(item.payload for item in unread) or [None]:
            require_file(name or context.name, context)
        raise Skipped("A weight file is damaged")
    items = {item.name: item for item in inventory.items}
    packed = {weight.name: weight for weight in _packed_weights(model, items, context)}
    weights = []
    for item in items.values():
        if item.packing is None and item.name.endswith(packed_endings().quantized):
            raise Skipped(UNKNOWN_LAYOUT)
        if item.packing is None:
            weights.append(_plain(item, context))
        elif item.packing.weight not in packed:
            # Scales for activations and caches leave a float weight as it is.
            owner = items.get(item.packing.weight)
            if owner is None or not _is_wide_float(owner):
                raise Skipped(UNKNOWN_LAYOUT)
        elif item.packing.is_values:
            weights.append(packed[item.packing.weight])
    return weights


def _is_sound(item: Item) -> bool:
    """Whether its header was read, and its shape fits its bytes."""
    if item.elements is None:
        return False
    return item.dtype is None or item.dtype.nbytes(item.elements) == item.nbytes


def _is_wide_float(item: Item) -> bool:
    return item.dtype is not None and item.dtype.kind == "float" and item.dtype.bits > 8


def _plain(item: Item, context: Context) -> Weight:
    shape = item.written.shape or ()
    if item.dtype is None:
        return Weight(item, item.name, shape, item.written.dtype or "", None)
    return plain_weight(values_to_read(item), shape, context)


def _packed_weights(model: Model, items: Mapping[str, Item], context: Context) -> Iterator[Weight]:
    quantization = read_quantization(context) if state_dict_of(model, context) else None
    if quantization is None:
        return
    stored, four_bits = context.derive(survey, model).stored, FourBits(context)
    if stored is None:
        raise Skipped(UNKNOWN_LAYOUT)
    try:
        modules = find_quantized(quantization, stored)
    except UnknownLayout:
        raise Skipped(UNKNOWN_LAYOUT) from None
    for (quantized,), weight in lay_out_singly(modules):
        if weight is None or weight.packing is None:
            raise Skipped(UNKNOWN_LAYOUT)
        if is_faulty(weight):
            raise Skipped(MISFIT)
        parts = {
            name.removeprefix(quantized.module.prefix): values_to_read(items[name])
            for name in (weight.main.name, *weight.companions)
        }
        name, item = weight.packing.weight, items[weight.main.name]
        storage, shape, scaled = _decode(weight, parts, four_bits, context)
        if quantized.module.get(".pre_quant_scale"):
            scaled = None  # its inputs are scaled to make up for its columns
        if keeps_inputs_first(name, stored.config) and len(shape) == 2:
            shape, scaled = shape[::-1], scaled and _transposed(scaled)
        yield Weight(item, name, shape, storage, scaled.read if scaled else None)


def _decode(
    weight: PackedWeight, parts: Mapping[str, Values], four_bits: FourBits, context: Context
) -> tuple[str, tuple[int, ...], Scaled | None]:
    if weight.coding == FOUR_BITS and all(is_decodable(p.dtype) for p in parts.values()):
        scaled = four_bits.scaled(parts)
        return four_bits.storage(parts), scaled.shape, scaled
    sizes = weight.packing.shape if weight.packing else None
    shape = tuple(size for size in sizes or () if isinstance(size, int))
    if shape != sizes:
        raise Skipped("The shape of a quantized weight is not recorded")
    try:
        decoder = Decoder(weight, shape, parts, context)
        return decoder.storage(), shape, decoder.scaled()
    except UnknownLayout:
        return weight.scheme, shape, None


def _transposed(scaled: Scaled) -> Scaled:
    shape, codes, scales, zeros, biases = scaled
    others = (swapped(grid) if grid else None for grid in (zeros, biases))
    return Scaled(shape[::-1], swapped(codes), swapped(scales), *others)
