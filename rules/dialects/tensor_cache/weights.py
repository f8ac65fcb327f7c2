"""A cache's weights as numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.shapes import Shape
from qlint.api import Context, Item, Skipped, Weight, quote
from qlint.rules.checks.values.grids import MISFIT, Grid, Scaled, spread, stored, swapped
from qlint.rules.checks.values.rows import Indexes, plain_weight, values_to_read
from qlint.rules.dialects.tensor_cache.chat_config import Preset, preset_name, preset_of
from qlint.rules.dialects.tensor_cache.misfits import find_misfit
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.quantization import GROUP_SIZES, grouped_axis, piece_of

_CODES, _SCALES = ".q_weight", ".q_scale"
_WORD_BITS = 32
#: If one of these is wrong, other bytes would be taken for the tensor's.
_PLACING_KEYS = ("byteOffset", "nbytes", "shape", "dtype", "format")


def cache_weights(cache: TensorCache, context: Context) -> list[Weight]:
    inventory, preset = context.inventory(cache), preset_of(cache.config)
    if preset is None or preset.layout not in ("plain", "grouped") or preset.variant == "ft":
        raise Skipped(f"qlint cannot decode the preset {quote(preset_name(cache.config) or '')}")
    if any(piece_of(item.name) for item in inventory.items):
        raise Skipped("The tensors are split for tensor parallelism")
    is_faulty = context.reported(
        *((*item.written.at, key) for item in inventory.items for key in _PLACING_KEYS)
    )
    if not inventory.complete or is_faulty:
        raise Skipped("A tensor's record is damaged")
    if find_misfit(cache.tensors, preset):
        raise Skipped(MISFIT)
    items = {item.name: item for item in inventory.items}
    weights = []
    for name, item in items.items():
        if name.endswith(_CODES):
            scales = items.get(name.removesuffix(_CODES) + _SCALES)
            weights.append(_grouped(item, scales, preset, context))
        elif not name.endswith(_SCALES):
            weights.append(plain_weight(values_to_read(item), item.written.shape or (), context))
    return weights


def _grouped(codes: Item, scales: Item | None, preset: Preset, context: Context) -> Weight:
    """A word holds as many whole codes as fit, from its lowest bits, and zero is their middle."""
    axis = grouped_axis(codes.written, scales.written) if scales else None
    bits, size = preset.bits, GROUP_SIZES.get(preset.bits)
    if scales is None or axis is None or size is None or codes.written.dtype != "uint32":
        raise Skipped(MISFIT)

    def outputs_first(item: Item) -> tuple[Grid, Shape]:
        shape = item.written.shape or ()
        grid = stored(values_to_read(item), shape, context)
        return (grid, shape) if axis == -1 else (swapped(grid), (*shape[:-2], shape[-1], shape[-2]))

    (words, _), (steps, counts) = outputs_first(codes), outputs_first(scales)
    per_word, middle = _WORD_BITS // bits, 2 ** (bits - 1) - 1

    def centered(at: Sequence[Indexes]) -> NDArray[Any]:
        word, place = divmod(at[-1], per_word)
        fields: NDArray[Any] = words([*at[:-1], word]).astype(np.int64) >> place * bits
        return np.asarray(fields % 2**bits - middle)

    shape = (*counts[:-1], counts[-1] * size)
    scaled = Scaled(shape, centered, spread(steps, (*[1] * (len(shape) - 1), size)))
    name = codes.name.removesuffix(_CODES) + ".weight"
    return Weight(codes, name, shape, f"int{bits}", scaled.read, padding=size - 1)
