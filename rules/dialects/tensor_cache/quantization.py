"""A cache's quantized weights, read as its preset lays them out."""

from collections.abc import Iterator, Sequence
from typing import Any

from qlint.api import Context, PackedWeight, Tensor, value_at
from qlint.rules.checks.quantizers.survey import skip_unknown_layout
from qlint.rules.dialects.tensor_cache.layouts.awq import awq_weights
from qlint.rules.dialects.tensor_cache.layouts.fp8 import block_scale_weights, per_tensor_weights
from qlint.rules.dialects.tensor_cache.layouts.grouped import grouped_weights
from qlint.rules.dialects.tensor_cache.layouts.misfits import find_misfit
from qlint.rules.dialects.tensor_cache.layouts.parts import find_parts
from qlint.rules.dialects.tensor_cache.presets import preset_of

_PACKED_NAMES = ("q_weight", "q_scale", "qweight", "weight_scale_inv")


def read_weights(
    tensors: Sequence[Tensor], config: Any, context: Context
) -> Iterator[PackedWeight]:
    preset = preset_of(config)
    if preset is None and value_at(config, ("quantization",)) is not None:
        if find_parts(tensors, _PACKED_NAMES):
            skip_unknown_layout(context)
        yield from _unchecked(tensors)
    elif preset is None or preset.layout in ("plain", "grouped"):
        yield from grouped_weights(tensors, preset, config)
    elif find_misfit(tensors, preset):
        yield from _unchecked(tensors)
    elif preset.layout == "awq":
        yield from awq_weights(tensors, preset)
    elif preset.layout == "per-tensor":
        yield from per_tensor_weights(tensors, preset)
    else:
        yield from block_scale_weights(tensors, preset, config)


def _unchecked(tensors: Sequence[Tensor]) -> Iterator[PackedWeight]:
    """Whatever the layout, the names say which tensors make one weight."""
    for parts in find_parts(tensors, ("q_weight", "q_scale", "q_calibration_scale")):
        if "q_weight" in parts.tensors:
            yield parts.weight("an unknown layout", "q_weight")
