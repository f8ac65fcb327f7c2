"""The layouts of compressed-tensors."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from qlint.analysis.names import module_pattern
from qlint.analysis.settings import is_size
from qlint.analysis.shapes import Shape, ceil_div
from qlint.api import Expected, PackedWeight, Path, value_at
from qlint.rules.checks.quantizers.modules import (
    Module,
    Quantized,
    Settings,
    Stored,
    UnknownLayout,
    block_shape,
    find_modules,
    group_size,
    last_size_within,
    one_per_block,
    unpadded,
    widened,
)
from qlint.rules.checks.quantizers.overrides import Groups, members, only_group

_FP4_GROUPS = {"nvfp4-pack-quantized": 16, "mxfp4-pack-quantized": 32}
_UNPACKED_FORMATS = ("float-quantized", "int-quantized", "naive-quantized", "mxfp8-quantized")


def compressed_tensors(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    if (value_at(settings, ("sparsity_config", "format")) or "dense") != "dense":
        raise UnknownLayout
    groups, fallback = Groups(settings), only_group(settings)
    inputs_of: dict[tuple[str, Shape], int | None] = {}
    layouts: dict[tuple[Path, int | None], partial[PackedWeight]] = {}
    anchors = (".weight_packed", ".weight_scale")
    for module in find_modules(stored, *anchors, or_weight_of=["float8_e4m3fn", "int8"]):
        at, group = groups.of(module.prefix) or fallback
        group = group or {}
        # One read serves for all the layers, since the files may be remote.
        kind = module_pattern(module.prefix), module.shape(".weight_packed")
        if kind not in inputs_of:
            inputs_of[kind] = _recorded_inputs(module, stored)
        inputs = inputs_of[kind]
        # Modules are of one kind only if they share this very object.
        if (at, inputs) not in layouts:
            layout = group.get("format") or settings.get("format")
            activations = members(group, "input_activations")
            layouts[at, inputs] = partial(_weight, layout, activations, inputs)
        yield Quantized(module, members(group, "weights"), layouts[at, inputs], [(*at, "weights")])


def _recorded_inputs(module: Module, stored: Stored) -> int | None:
    packed = module.shape(".weight_packed")
    sizes = stored.integers(f"{module.prefix}.weight_shape") if len(packed) == 2 else None
    return sizes[1] if sizes and len(sizes) == 2 and sizes[0] == packed[0] else None


def _weight(
    layout: Any, activations: Settings, inputs: int | None, module: Module, weights: Settings
) -> PackedWeight:
    if layout not in ("pack-quantized", *_FP4_GROUPS, *_UNPACKED_FORMATS):
        raise UnknownLayout
    values = ".weight" if layout in _UNPACKED_FORMATS else ".weight_packed"
    required = [values, *_scales(layout, weights), *_input_scales(activations)]
    scheme, stored = f"compressed-tensors {layout}", module.shape(values)
    bits = weights.get("num_bits")
    bits = bits if type(bits) is int and 1 <= bits <= 8 else None
    if len(stored) != 2 or (layout == "pack-quantized" and bits is None):
        return module.packed(scheme, required, bits=bits)
    shape: tuple[int | None, ...] | None = stored
    if layout in _FP4_GROUPS:
        shape, expected = widened(stored, 2), _fp4_shapes(module, _FP4_GROUPS[layout], bits)
    elif layout == "pack-quantized" and bits:
        expected = _packed_shapes(module, inputs, bits, weights)
        # Older releases left the rest of a word empty where the bits do not divide it.
        room = unpadded(stored[1] * 32 // bits, None) if 32 % bits == 0 else None
        shape = stored[0], inputs or room
    else:
        is_narrowed = module.dtype(values) == "float8_e4m3fn" and bits not in (None, 8)
        expected = [
            module.expect(values, objection=f"values have {bits} bits" if is_narrowed else None),
            module.expect(".weight_scale", _scale_shape(module, stored, stored[1], weights)),
        ]
    coding = "scaled" if layout in _UNPACKED_FORMATS else layout
    return module.packed(
        scheme, required, expected, shape=shape, bits=bits, coding=coding, block=_block(weights)
    )


def _block(weights: Settings) -> tuple[int, int]:
    if weights.get("strategy") == "block":
        return block_shape(weights.get("block_structure"))
    size = weights.get("group_size")
    return 1, size if is_size(size) else 0


def _scales(layout: str, weights: Settings) -> Iterator[str]:
    yield ".weight_scale"
    if layout == "pack-quantized":
        yield ".weight_shape"
    if weights.get("symmetric") is False:
        yield ".weight_zero_point"
    if weights.get("strategy") == "tensor_group":
        yield ".weight_global_scale"
    if weights.get("actorder") == "group":
        yield ".weight_g_idx"


def _input_scales(activations: Settings) -> Iterator[str]:
    """`dynamic` is true, false, or "local" where only a global scale is stored."""
    dynamic = activations.get("dynamic", False)
    if activations.get("strategy") == "tensor_group" and dynamic is not True:
        yield ".input_global_scale"
    if activations and dynamic is False:
        yield ".input_scale"
        if activations.get("symmetric") is False:
            yield ".input_zero_point"


def _fp4_shapes(module: Module, group: int, bits: int | None) -> list[Expected | None]:
    outputs, width = module.shape(".weight_packed")
    objection = f"groups of {group} must divide the inputs" if width * 2 % group else None
    if bits not in (None, 4):
        objection = f"values have 4 bits, not {bits}"
    return [
        module.expect(".weight_packed", dtype="uint8", objection=objection),
        module.expect(".weight_scale", (outputs, width * 2 // group)),
    ]


def _packed_shapes(
    module: Module, inputs: int | None, bits: int, weights: Settings
) -> list[Expected | None]:
    outputs, words = module.shape(".weight_packed")
    # The last word may be partly filled.
    fewest, most = (words - 1) * (32 // bits) + 1, words * 32 // bits
    objection = None
    if inputs and fewest <= inputs <= most:
        fewest = most = inputs
    elif inputs:
        objection = f"{inputs} inputs of {bits} bits take {ceil_div(inputs * bits, 32)} words"
    scale = _scale_shape(module, (outputs, most), fewest, weights)
    return [
        module.expect(".weight_packed", dtype="int32", objection=objection),
        module.expect(".weight_scale", scale),
        module.expect(".weight_shape", (2,)),
        _zero_points(module, scale, bits, weights),
    ]


def _zero_points(
    module: Module, scale: Shape | None, bits: int, weights: Settings
) -> Expected | None:
    """Older releases did not pack them, and wrote them for symmetric weights too."""
    suffix = ".weight_zero_point"
    is_packed = module.dtype(suffix) == "int32" and weights.get("strategy") in ("group", "channel")
    if weights.get("symmetric") is not False:
        objection = "symmetric weights have no zero points" if is_packed else None
        return module.expect(suffix, objection=objection)
    if scale and len(scale) == 2 and is_packed:
        least, most = ceil_div(scale[0] * bits, 32), ceil_div(scale[0], 32 // bits)
        scale = last_size_within(module.shape(suffix)[:1], least, most), scale[1]
    return module.expect(suffix, scale)


def _scale_shape(
    module: Module, shape: Shape, fewest_inputs: int, weights: Settings
) -> Shape | None:
    strategy, actual = weights.get("strategy"), module.shape(".weight_scale")
    if strategy == "tensor":
        return (1,) if actual else None
    if strategy == "channel":
        return shape[:1] if len(actual) == 1 else (shape[0], 1)
    if strategy == "block":
        return one_per_block(shape, block_shape(weights.get("block_structure")))
    if strategy in ("group", "tensor_group"):
        group = group_size(weights) or max(shape[1], 1)
        least, most = ceil_div(fewest_inputs, group), ceil_div(shape[1], group)
        return shape[0], last_size_within(actual, least, most)
    return None
