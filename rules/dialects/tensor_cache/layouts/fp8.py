"""The fp8 presets: one byte for each value, and a scale for each tensor or for each block."""

from collections.abc import Iterator, Sequence
from typing import Any

from qlint.analysis.shapes import Shape
from qlint.api import Expected, PackedWeight, Tensor, value_at
from qlint.rules.checks.quantizers.modules import UnknownLayout, block_shape, one_per_block
from qlint.rules.dialects.tensor_cache.dtypes import RETIRED
from qlint.rules.dialects.tensor_cache.layouts.parts import Parts, find_parts
from qlint.rules.dialects.tensor_cache.presets import Preset

INPUT_SCALES = {"per-tensor": "q_calibration_scale", "block-scale": "activation_scale"}
_TENSOR_SCALE, _BLOCK_SCALES = "q_scale", "weight_scale_inv"


def fp8_dtype(tensor: Tensor) -> str | None:
    """The tensor's dtype as TVM spells it today, if that is a float of one byte."""
    dtype = RETIRED.get(tensor.dtype or "", tensor.dtype)
    return dtype if dtype and dtype.startswith("float8_") else None


def per_tensor_weights(tensors: Sequence[Tensor], preset: Preset) -> Iterator[PackedWeight]:
    input_scale = INPUT_SCALES[preset.layout]
    # e5m2 has the range to do without a scale.
    scales = [] if preset.dtype == "float8_e5m2" else [_TENSOR_SCALE]
    for parts in find_parts(tensors, ("q_weight", _TENSOR_SCALE, input_scale)):
        weight = parts.tensors.get("q_weight")
        # The first fp8 releases packed their values in uint32, and calibrated nothing.
        if weight is None or weight.dtype == "uint32":
            yield parts.weight(preset.name, "q_weight", needed=scales, bits=preset.bits)
            continue
        expected = _expected_values(weight, preset)
        scale_dtype = None if weight.dtype in RETIRED else "float32"
        for name in (_TENSOR_SCALE, input_scale):
            if name in parts.tensors:
                expected.append(Expected(parts.tensors[name], (1,), scale_dtype))
        yield parts.weight(
            preset.name,
            "q_weight",
            needed=[*scales, input_scale] if preset.is_calibrated else scales,
            expected=expected,
            shape=weight.shape,
            bits=preset.bits,
        )


def _expected_values(weight: Tensor, preset: Preset) -> list[Expected]:
    return [] if fp8_dtype(weight) == preset.dtype else [Expected(weight, dtype=preset.dtype)]


def block_scale_weights(
    tensors: Sequence[Tensor], preset: Preset, config: Any
) -> Iterator[PackedWeight]:
    input_scale = INPUT_SCALES[preset.layout]
    block = _block_size(config)
    for parts in find_parts(tensors, ("weight", _BLOCK_SCALES, input_scale)):
        weight = parts.tensors.get("weight")
        if weight is None or weight.shape is None:
            yield parts.weight(preset.name, "weight")
            continue
        is_plain = len(parts.tensors) == 1 and not fp8_dtype(weight)
        if is_plain:
            continue
        # Experts, which have a third axis, scale their inputs as they run.
        is_calibrated = preset.is_calibrated and len(weight.shape) == 2
        yield parts.weight(
            preset.name,
            "weight",
            needed=[_BLOCK_SCALES, input_scale] if is_calibrated else [_BLOCK_SCALES],
            expected=[
                *_expected_values(weight, preset),
                *_expected_scales(parts, weight.shape, block),
            ],
            shape=weight.shape,
            bits=preset.bits,
        )


def _block_size(config: Any) -> tuple[int, int] | None:
    try:
        return block_shape(value_at(config, ("model_config", "weight_block_size")))
    except UnknownLayout:
        return None


def _expected_scales(
    parts: Parts, shape: Shape, block: tuple[int, int] | None
) -> Iterator[Expected]:
    blocks = one_per_block(shape, block) if block and not parts.piece else None
    if scales := parts.tensors.get(_BLOCK_SCALES):
        yield Expected(scales, blocks, "float32")
    if input_scale := parts.tensors.get(INPUT_SCALES["block-scale"]):
        yield Expected(input_scale, blocks[-1:] if blocks else None, "float32")
