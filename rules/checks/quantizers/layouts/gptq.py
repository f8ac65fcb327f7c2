"""The layouts of GPTQ and AWQ, and of auto-round, which writes either."""

from collections.abc import Iterator
from functools import partial

from qlint.analysis.shapes import ceil_div
from qlint.api import PackedWeight
from qlint.rules.checks.quantizers.modules import (
    Module,
    Quantized,
    Settings,
    Stored,
    UnknownLayout,
    choice,
    find_modules,
    group_size,
    last_size_within,
    unpadded,
)
from qlint.rules.checks.quantizers.overrides import with_overrides
from qlint.rules.checks.quantizers.table import schemes

_TRIPLE = (".qweight", ".qzeros", ".scales")
#: By its packing format. They differ in whether a zero point is stored less one.
_AUTO_ROUND_CODINGS = {
    "auto_round": "gptq-v2",
    "auto_round:gptqmodel": "gptq-v2",
    "auto_round:auto_gptq": "gptq",
}


def gptq(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    layout = settings.get("checkpoint_format") or settings.get("format") or "gptq"
    is_repacked = settings.get("is_marlin_format") or settings.get("pack_dtype", "int32") != "int32"
    if layout not in ("gptq", "gptq_v2") or is_repacked:
        raise UnknownLayout
    modules = find_modules(stored, ".qweight", ".qzeros", ".g_idx")
    # The oldest checkpoints have no g_idx at all.
    required = (*_TRIPLE, ".g_idx") if any(each.get(".g_idx") for each in modules) else _TRIPLE
    lay_out = partial(_gptq_weight, required, layout.replace("_", "-"))
    return with_overrides(modules, settings, "dynamic", lay_out)


def awq(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    if settings.get("backend") == "llm-awq":
        raise UnknownLayout
    modules = find_modules(stored, ".qweight", ".qzeros")
    return with_overrides(modules, settings, "dynamic", _awq_weight)


def auto_round(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    packing = str(settings.get("packing_format") or settings.get("backend") or "auto_round")
    is_gptq = packing in ("auto", "auto_round") or "gptq" in packing or "exllama" in packing
    if "marlin" in packing or not (is_gptq or "awq" in packing):
        raise UnknownLayout

    def lay_out(module: Module, own: Settings) -> PackedWeight:
        if not str(own.get("data_type", "int")).startswith("int"):
            raise UnknownLayout
        if "awq" in packing:
            return _awq_weight(module, own)
        return _gptq_weight(_TRIPLE, _AUTO_ROUND_CODINGS.get(packing), module, own)

    modules = find_modules(stored, ".qweight", ".qzeros")
    return with_overrides(modules, settings, "extra_config", lay_out)


def _gptq_weight(
    required: tuple[str, ...], coding: str | None, module: Module, settings: Settings
) -> PackedWeight:
    bits, group = choice(settings, "bits", (2, 3, 4, 8)), group_size(settings, -1)
    scheme = f"{bits}-bit GPTQ"
    if len(stored := module.shape(".qweight")) != 2:
        return module.packed(scheme, required, bits=bits)
    words, outputs = stored
    # The last word of either axis may be partly filled, so `g_idx` tells the number of inputs.
    fewest, most = (words - 1) * 32 // bits + 1, words * 32 // bits
    order = module.shape(".g_idx")
    inputs = last_size_within(order, fewest, most)
    groups = 1
    if group:
        fewest = inputs if order else fewest
        rows = module.shape(".scales")[:1]
        groups = last_size_within(rows, ceil_div(fewest, group), ceil_div(inputs, group))
    expected = [
        module.expect(".qweight", dtype="int32"),
        module.expect(".scales", (groups, outputs)),
        module.expect(".qzeros", (groups, ceil_div(outputs * bits, 32)), "int32"),
        module.expect(".g_idx", (inputs,)),
    ]
    shape = outputs, inputs if order else unpadded(most, group)
    return module.packed(
        scheme, required, expected, shape=shape, bits=bits, coding=coding, block=(1, group or 0)
    )


def _awq_weight(module: Module, settings: Settings) -> PackedWeight:
    spellings = (settings.get(key) for key in schemes()["awq"].spellings["version"])
    version = str(next(filter(None, spellings), "gemm")).lower()
    if version not in ("gemm", "gemv"):
        raise UnknownLayout
    bits, group = choice(settings, "bits", (2, 4, 8), 4), group_size(settings, 128)
    scheme, per_word = f"AWQ {version}", 32 // bits
    if len(stored := module.shape(".qweight")) != 2:
        return module.packed(scheme, _TRIPLE, bits=bits)
    rows, values = stored[0], stored[1] * per_word
    outputs, inputs = (values, rows) if version == "gemm" else (rows, values)
    groups, rest = divmod(inputs, group) if group else (1, 0)
    if version == "gemm":
        scales, zeros = (groups, outputs), (groups, stored[1])
    else:
        multiple = {64: 2, 32: 4}.get(group or 0, 1)
        words = ceil_div(ceil_div(groups, per_word), multiple) * multiple
        scales, zeros = (outputs, words * per_word), (outputs, words)
    objection = f"groups of {group} must divide {inputs} inputs" if rest else None
    expected = [
        module.expect(".qweight", dtype="int32", objection=objection),
        module.expect(".scales", scales),
        module.expect(".qzeros", zeros, "int32"),
    ]
    coding = "awq-gemm" if version == "gemm" else None
    return module.packed(
        scheme, _TRIPLE, expected, shape=(outputs, inputs), bits=bits, coding=coding
    )
