"""The `q3` and `q4` presets: `q_weight`, with a `q_scale` for each group of inputs."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from qlint.analysis.shapes import ceil_div
from qlint.analysis.voting import majority
from qlint.api import Dimensions, Expected, PackedWeight, Tensor
from qlint.rules.checks.tensors.parts import find_embedding
from qlint.rules.dialects.tensor_cache.layouts.parts import Parts, find_parts
from qlint.rules.dialects.tensor_cache.presets import GROUP_SIZES, WORDS_PER_GROUP, Preset
from qlint.rules.dialects.tensor_cache.settings import input_widths

_NAMES = ("q_weight", "q_scale")


class Pair(NamedTuple):
    weight: Tensor
    scale: Tensor


def _pair_of(parts: Parts) -> Pair | None:
    if len(parts.tensors) < len(_NAMES):
        return None
    return Pair(parts.tensors["q_weight"], parts.tensors["q_scale"])


def find_pairs(tensors: Sequence[Tensor]) -> list[Pair]:
    return [pair for parts in find_parts(tensors, _NAMES) if (pair := _pair_of(parts))]


def grouped_axis(weight: Tensor, scale: Tensor) -> int | None:
    """Which of the last two axes holds four words for each scale, if all the others match."""
    if scale.shape is None:
        return None
    for axis in (-1, -2):
        widened = list(scale.shape)
        if len(widened) >= -axis:
            widened[axis] *= WORDS_PER_GROUP
            if tuple(widened) == weight.shape:
                return axis
    return None


def grouped_weights(
    tensors: Sequence[Tensor], preset: Preset | None, config: Any
) -> Iterator[PackedWeight]:
    """Without a preset, whatever looks like these layouts is taken for them."""
    layers = find_parts(tensors, _NAMES)
    if not layers:
        return
    scheme = preset.name if preset else "group quantization"
    bits = preset.bits if preset and preset.bits else evident_bits(tensors)
    widths = input_widths(config) | ({_norm_width(tensors)} - {0})
    pairs = [pair for parts in layers if (pair := _pair_of(parts))]
    axes = [grouped_axis(*pair) for pair in pairs]
    usual_axis = -2 if axes.count(-2) > axes.count(-1) else -1
    is_typed = preset is not None and _has_its_dtypes(pairs, preset)
    for parts in layers:
        pair = _pair_of(parts)
        if pair is None:
            weight = parts.tensors.get("q_weight")
            is_integer = weight is not None and "int" in (weight.dtype or "")
            yield parts.weight(scheme, "q_weight", needed=["q_scale"] if is_integer else [])
        elif preset and is_typed and (odd := _odd_dtype(pair, preset)):
            yield parts.weight(scheme, "q_weight", expected=[odd], bits=bits)
        elif pair.weight.dtype == "uint32" and pair.scale.shape != (1,):
            axis = grouped_axis(*pair)
            is_misfit = axis is None and not parts.piece
            expected = [_scale_for(pair, usual_axis)] if is_misfit else []
            shape = _logical_shape(pair.scale, axis, bits, widths)
            yield parts.weight(scheme, "q_weight", expected=expected, shape=shape, bits=bits)
        elif preset and preset.variant == "ft" and pair.weight.dtype == "int8":
            yield _per_output_weight(parts, pair, preset)
        else:
            yield parts.weight(scheme, "q_weight")


def _has_its_dtypes(pairs: list[Pair], preset: Preset) -> bool:
    """Whether most weights have the preset's dtypes. If not, it is the preset that is wrong."""
    fitting = sum(_odd_dtype(pair, preset) is None for pair in pairs)
    return preset.layout == "grouped" and 2 * fitting > len(pairs)


def _odd_dtype(pair: Pair, preset: Preset) -> Expected | None:
    # Under `_ft`, the layers that its kernels cannot run are grouped as under `_1`.
    dtypes = ("int8", "uint32") if preset.variant == "ft" else ("uint32",)
    if pair.weight.dtype not in dtypes:
        return Expected(pair.weight, dtype=dtypes[0])
    if pair.scale.dtype != preset.dtype:
        return Expected(pair.scale, dtype=preset.dtype)
    return None


def _norm_width(tensors: Sequence[Tensor]) -> int:
    """The hidden size, as most norms have it. 0 if there are none."""
    widths = [
        tensor.shape[0]
        for tensor in tensors
        if tensor.shape and len(tensor.shape) == 1 and tensor.name.endswith(".weight")
    ]
    return majority(widths) if widths else 0


def evident_bits(tensors: Sequence[Tensor]) -> int | None:
    """Only the number of groups that the hidden size makes tells three bits from four."""
    embedding = find_embedding(tensors)
    if embedding is None or not embedding.shape or embedding.dtype != "uint32":
        return None
    width = _norm_width(tensors)
    fitting = [
        bits
        for bits, group in GROUP_SIZES.items()
        if embedding.shape[-1] == WORDS_PER_GROUP * ceil_div(width, group)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _logical_shape(
    scale: Tensor, axis: int | None, bits: int | None, widths: Collection[int]
) -> Dimensions | None:
    """Outputs, then inputs, whichever way round they are stored."""
    if axis is None or scale.shape is None:
        return None
    others = list(scale.shape)
    groups = others.pop(axis)
    return (*others, _inputs(groups, bits, widths) if bits else None)


def _inputs(groups: int, bits: int, widths: Collection[int]) -> int | None:
    """The last group may be padded, so only a width that the model is known to have is certain."""
    size = GROUP_SIZES[bits]
    fitting = [width for width in widths if ceil_div(width, size) == groups]
    if fitting:
        return fitting[0] if len(fitting) == 1 else None
    # Real widths are multiples of 32, but seldom of 40.
    return groups * size if bits == 4 else None


def _scale_for(pair: Pair, axis: int) -> Expected:
    shape = list(pair.weight.shape or [])
    if len(shape) < -axis or shape[axis] % WORDS_PER_GROUP:
        return Expected(pair.weight, objection=f"each group fills {WORDS_PER_GROUP} words")
    shape[axis] //= WORDS_PER_GROUP
    return Expected(pair.scale, tuple(shape))


def _per_output_weight(parts: Parts, pair: Pair, preset: Preset) -> PackedWeight:
    """The `_ft` presets pack two outputs into each int8, and keep one scale for each output."""
    shape, scales = pair.weight.shape, pair.scale.shape
    if shape is None or scales is None or parts.piece:
        return parts.weight(preset.name, "q_weight", bits=preset.bits)
    if len(shape) != 2:
        objection = Expected(pair.weight, objection="a weight has two axes")
        return parts.weight(preset.name, "q_weight", expected=[objection], bits=preset.bits)
    inputs, outputs = shape[0], 2 * shape[1]
    if scales[-1:] == (outputs - 1,):
        outputs -= 1
    expected = [Expected(pair.scale, (1, outputs))]
    return parts.weight(
        preset.name, "q_weight", expected=expected, shape=(outputs, inputs), bits=preset.bits
    )
