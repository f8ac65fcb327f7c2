"""The layouts of fp8 and MXFP4."""

from collections.abc import Iterator
from functools import partial

from qlint.api import PackedWeight
from qlint.rules.checks.quantizers.modules import (
    Module,
    Quantized,
    Settings,
    Stored,
    UnknownLayout,
    block_shape,
    find_modules,
    one_per_block,
    widened,
)
from qlint.rules.checks.quantizers.table import module_names

_BLOCK_SCALES = (".weight_scale_inv", ".qscale_weight")
_WEIGHT_SCALES = (*_BLOCK_SCALES, ".weight_scale", ".scale")
_INPUT_SCALES = (".activation_scale", ".input_scale", ".qscale_act")
#: How many four-bit values a stored element holds.
_FP4_VALUES = {"int8": 2, "uint8": 2, "float4_e2m1fn": 1}


def fp8(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    modules = find_modules(stored, *_BLOCK_SCALES, ".weight_scale", or_weight_of=["float8_e4m3fn"])

    def usual(suffixes: tuple[str, ...]) -> str | None:
        return next((name for module in modules for name in suffixes if module.get(name)), None)

    # Writers differ in their names for the scales.
    if scale := usual(_WEIGHT_SCALES):
        is_static = settings.get("activation_scheme") == "static"
        input_scale = usual(_INPUT_SCALES) if is_static else None
        lay_out = partial(_fp8_weight, scale, input_scale or _INPUT_SCALES[0])
        yield from (Quantized(module, settings, lay_out) for module in modules)
    elif modules:
        raise UnknownLayout


def _fp8_weight(
    usual_scale: str, input_scale: str, module: Module, settings: Settings
) -> PackedWeight:
    scale = next(filter(module.get, _WEIGHT_SCALES), usual_scale)
    required = [".weight", scale]
    is_linear = module.name in module_names().linear
    if settings.get("activation_scheme") == "static" and is_linear:
        required.append(input_scale)
    stored, dtype = module.shape(".weight"), module.dtype(".weight")
    scheme, bits, per_element, block = "fp8", 8, 1, None
    is_fp4_expert = settings.get("expert_dtype") == "fp4" and module.is_expert
    if is_fp4_expert and dtype in _FP4_VALUES:
        per_element = _FP4_VALUES[dtype]
        scheme, bits, block = "fp4 in blocks of 32", 4, (1, 32 // per_element)
    elif (declared := settings.get("weight_block_size")) is not None:
        block = block_shape(declared)
        scheme = f"fp8 in blocks of {block[0]} x {block[1]}"
    scales = one_per_block(stored, block) if block and scale in _BLOCK_SCALES else None
    return module.packed(
        scheme,
        required,
        [module.expect(scale, scales)],
        shape=None if bits == 8 and dtype in _FP4_VALUES else widened(stored, per_element),
        bits=bits,
        severity=None if is_linear else "warning",
        misfit_severity="warning",
        coding="scaled" if dtype and dtype.startswith("float8") else None,
        block=block or (1, 0),
    )


def mxfp4(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    for module in find_modules(stored, "_blocks", "_scales"):
        yield Quantized(module, settings, _mxfp4_weight)


def _mxfp4_weight(module: Module, settings: Settings) -> PackedWeight:
    stored = module.shape("_blocks")
    objection = "a block of 32 values takes 16 bytes" if stored[-1:] != (16,) else None
    expected = [
        module.expect("_blocks", dtype="uint8", objection=objection),
        module.expect("_scales", stored[:-1] if stored else None, "uint8"),
    ]
    # The experts of gpt-oss have their inputs first until they are packed.
    shape = (stored[0], stored[2] * 32, stored[1]) if len(stored) == 4 else None
    return module.packed(
        "MXFP4", ("_blocks", "_scales"), expected, shape=shape, bits=4, coding="mxfp4-experts"
    )
