"""A cache's quantized weights, read as its preset lays them out.

- `q3` and `q4`: `q_weight`, with a `q_scale` for each group of inputs.
- `q4f16_autoawq`: `qweight` of [inputs, outputs / 8], with `scales` and `qzeros` by group.
- fp8: one byte for each value, and a scale for each tensor or for each block.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from qlint.analysis.shapes import Shape, ceil_div
from qlint.analysis.voting import majority
from qlint.api import Context, Dimensions, Expected, PackedWeight, Packing, Tensor, value_at
from qlint.rules.checks.quantizers.modules import UnknownLayout, block_shape, one_per_block
from qlint.rules.checks.quantizers.survey import skip_unknown_layout
from qlint.rules.checks.tensors.parts import find_embedding
from qlint.rules.dialects.tensor_cache.chat_config import Preset, preset_of, table_settings
from qlint.rules.dialects.tensor_cache.dtypes import RETIRED

_PACKED_NAMES = ("q_weight", "q_scale", "qweight", "weight_scale_inv")
#: A cache that is split for tensor parallelism ends the names of the pieces like this.
_PIECE = re.compile(r"_shard-\d+(?:-of-\d+)?\Z")
_GROUPED_PARTS = ("q_weight", "q_scale")
_AWQ_GROUP_SIZE = 128
_AWQ_VALUES_PER_WORD = 8
_AWQ_COMPANIONS = ("scales", "qzeros")
INPUT_SCALES = {"per-tensor": "q_calibration_scale", "block-scale": "activation_scale"}
_TENSOR_SCALE, _BLOCK_SCALES = "q_scale", "weight_scale_inv"
#: By bits. A group of 32 four-bit or 40 three-bit weights fills four uint32 words.
GROUP_SIZES = {3: 40, 4: 32}
_WORDS_PER_GROUP = 4
_WIDTH_KEYS = (
    *("hidden_size", "n_embd"),
    *("intermediate_size", "n_inner"),
    *("moe_intermediate_size", "shared_expert_intermediate_size"),
)


class _Parts(NamedTuple):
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


class Pair(NamedTuple):
    weight: Tensor
    scale: Tensor


def read_weights(
    tensors: Sequence[Tensor], config: Any, context: Context, *, fits_preset: bool
) -> Iterator[PackedWeight]:
    preset = preset_of(config)
    if preset is None and value_at(config, ("quantization",)) is not None:
        if find_parts(tensors, _PACKED_NAMES):
            skip_unknown_layout(context)
        yield from _unchecked(tensors)
    elif preset is None or preset.layout in ("plain", "grouped"):
        yield from _grouped_weights(tensors, preset, config)
    elif not fits_preset:
        yield from _unchecked(tensors)
    elif preset.layout == "awq":
        yield from _awq_weights(tensors, preset)
    elif preset.layout == "per-tensor":
        yield from _per_tensor_weights(tensors, preset)
    else:
        yield from _block_scale_weights(tensors, preset, config)


def _unchecked(tensors: Sequence[Tensor]) -> Iterator[PackedWeight]:
    """Whatever the layout, the names say which tensors make one weight."""
    for parts in find_parts(tensors, ("q_weight", "q_scale", "q_calibration_scale")):
        if "q_weight" in parts.tensors:
            yield parts.weight("an unknown layout", "q_weight")


def piece_of(name: str) -> str:
    match = _PIECE.search(name) if "_shard-" in name else None
    return match[0] if match else ""


def find_parts(tensors: Sequence[Tensor], names: Collection[str]) -> list[_Parts]:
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
        _Parts(layer, piece, found.get((layer, ""), {}) | parts)
        for (layer, piece), parts in found.items()
        if piece or layer not in split
    ]


def _pair_of(parts: _Parts) -> Pair | None:
    if len(parts.tensors) < len(_GROUPED_PARTS):
        return None
    return Pair(parts.tensors["q_weight"], parts.tensors["q_scale"])


def find_pairs(tensors: Sequence[Tensor]) -> list[Pair]:
    return [pair for parts in find_parts(tensors, _GROUPED_PARTS) if (pair := _pair_of(parts))]


def grouped_axis(weight: Tensor, scale: Tensor) -> int | None:
    """Which of the last two axes holds four words for each scale, if all the others match."""
    if scale.shape is None:
        return None
    for axis in (-1, -2):
        widened = list(scale.shape)
        if len(widened) >= -axis:
            widened[axis] *= _WORDS_PER_GROUP
            if tuple(widened) == weight.shape:
                return axis
    return None


def _grouped_weights(
    tensors: Sequence[Tensor], preset: Preset | None, config: Any
) -> Iterator[PackedWeight]:
    """Without a preset, whatever looks like these layouts is taken for them."""
    layers = find_parts(tensors, _GROUPED_PARTS)
    if not layers:
        return
    scheme = preset.name if preset else "group quantization"
    bits = preset.bits if preset and preset.bits else evident_bits(tensors)
    widths = _input_widths(config) | ({_norm_width(tensors)} - {0})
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
        if embedding.shape[-1] == _WORDS_PER_GROUP * ceil_div(width, group)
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
    transposed = pair.weight._replace(shape=(*shape[:-2], *reversed(shape[-2:])))
    if grouped_axis(transposed, pair.scale) == axis:
        return Expected(pair.weight, objection="it fits its scales only when transposed")
    if len(shape) < -axis or shape[axis] % _WORDS_PER_GROUP:
        return Expected(pair.weight, objection=f"each group fills {_WORDS_PER_GROUP} words")
    shape[axis] //= _WORDS_PER_GROUP
    return Expected(pair.scale, tuple(shape))


def _per_output_weight(parts: _Parts, pair: Pair, preset: Preset) -> PackedWeight:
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


def _awq_weights(tensors: Sequence[Tensor], preset: Preset) -> Iterator[PackedWeight]:
    for parts in find_parts(tensors, ("qweight", *_AWQ_COMPANIONS)):
        weight = parts.tensors.get("qweight")
        expected, shape, bits = [], None, None
        if weight and weight.shape and len(weight.shape) == 2:
            inputs, words = weight.shape
            groups, outputs = inputs // _AWQ_GROUP_SIZE, words * _AWQ_VALUES_PER_WORD
            shape, bits = (outputs, inputs), preset.bits
            expected.append(Expected(weight, dtype="uint32"))
            if scales := parts.tensors.get("scales"):
                expected.append(Expected(scales, (groups, outputs), preset.dtype))
            if zeros := parts.tensors.get("qzeros"):
                expected.append(Expected(zeros, (groups, words), "uint32"))
        elif weight:
            expected.append(Expected(weight, objection="a weight has two axes"))
        yield parts.weight(
            preset.name,
            "qweight",
            needed=_AWQ_COMPANIONS,
            expected=expected,
            shape=shape,
            bits=bits,
        )


def fp8_dtype(tensor: Tensor) -> str | None:
    """The tensor's dtype as TVM spells it today, if that is a float of one byte."""
    dtype = RETIRED.get(tensor.dtype or "", tensor.dtype)
    return dtype if dtype and dtype.startswith("float8_") else None


def _per_tensor_weights(tensors: Sequence[Tensor], preset: Preset) -> Iterator[PackedWeight]:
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


def _block_scale_weights(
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
    parts: _Parts, shape: Shape, block: tuple[int, int] | None
) -> Iterator[Expected]:
    blocks = one_per_block(shape, block) if block and not parts.piece else None
    if scales := parts.tensors.get(_BLOCK_SCALES):
        yield Expected(scales, blocks, "float32")
    if input_scale := parts.tensors.get(INPUT_SCALES["block-scale"]):
        yield Expected(input_scale, blocks[-1:] if blocks else None, "float32")


def _input_widths(config: Any) -> set[int]:
    """How many inputs the model's linear layers may have."""
    sizes = {key: value for key, value in table_settings(config).items() if type(value) is int}
    widths = {sizes.get(key, 0) for key in _WIDTH_KEYS}
    widths.add(sizes.get("num_attention_heads", 0) * sizes.get("head_dim", 0))
    return {width for width in widths if width > 0}
