"""Laying out every packed weight of a checkpoint."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from qlint.api import Context, Former, Item, Model, PackedWeight, Packing, plural
from qlint.rules.checks.quantizers.blame import Correction, LaidOut, find_corrections, is_faulty
from qlint.rules.checks.quantizers.declared import Quantization, read_quantization, state_dict_of
from qlint.rules.checks.quantizers.kinds import (
    ModuleKind,
    lay_out_by_kind,
    lay_out_singly,
    packings_of_others,
)
from qlint.rules.checks.quantizers.kv_cache import lacking_kv_scales
from qlint.rules.checks.quantizers.layouts import (
    bitsandbytes,
    compressed_tensors,
    floats,
    gptq,
    regular,
    torchao,
)
from qlint.rules.checks.quantizers.modules import Quantized, Settings, Stored, UnknownLayout
from qlint.rules.checks.quantizers.packings import packings_of, unclaimed_parts, with_logical_shape
from qlint.rules.checks.quantizers.table import schemes

UNKNOWN_LAYOUT = "The quantization layout is unknown"

#: The quantizers that need more than their row of the table.
_LAYOUTS: dict[str, Callable[[Stored, Settings], Iterable[Quantized]]] = {
    "gptq": gptq.gptq,
    "awq": gptq.awq,
    "auto-round": gptq.auto_round,
    "mlx": regular.mlx,
    "bitsandbytes": bitsandbytes.bitsandbytes,
    "compressed-tensors": compressed_tensors.compressed_tensors,
    "fp8": floats.fp8,
    "mxfp4": floats.mxfp4,
    "modelopt": regular.modelopt,
    "torchao": torchao.torchao,
}


class Survey(NamedTuple):
    #: As they are once the corrections are made, so that nothing else is reported for those.
    #: If all are sound, one stands for all of its kind.
    weights: Sequence[PackedWeight] = ()
    corrections: Sequence[Correction] = ()
    #: The names of the modules that a layout knows to be quantized.
    modules: Sequence[str] = ()
    packings: Mapping[str, Packing] = {}
    #: None if no known quantizer is declared.
    stored: Stored | None = None


def survey(model: Model, context: Context) -> Survey:
    state_dict = state_dict_of(model, context)
    quantization = read_quantization(context) if state_dict else None
    if state_dict is None or quantization is None:
        return Survey()
    method, settings = quantization.method, quantization.settings
    scheme = schemes().get(method)
    if scheme is None:
        skip_unknown_layout(context)
        return Survey()
    stored = Stored(state_dict, model, context)
    modules, kinds = _known_modules(quantization, stored, context)
    laid_out = [LaidOut(members[0], weight) for members, weight in kinds if weight]
    width = stored.model_settings.width
    corrections, corrected = [], {}
    for found in find_corrections(laid_out, settings, scheme, width.value if width else None):
        if found.value in scheme.unsupported.get(str(found.at[-1]), ()):
            # The tensors are the fault, and baselines may have it under the setting.
            former = Former("quant-setting-mismatch", found.subject, (quantization.file,))
            for index in found.mended:
                corrected[index] = laid_out[index].weight._replace(formerly=(former,))
        else:
            corrections.append(found)
            corrected |= found.weights
    weights = [
        with_logical_shape(corrected.get(index, each.weight), stored.config)
        for index, each in enumerate(laid_out)
    ]
    if modules:
        context.verified(f"{plural(len(modules), 'packed weight')} against {method}")
    packings = packings_of(weights)
    for kind, weight in zip(kinds, weights, strict=True):
        packings.update(packings_of_others(kind, weight))
    unclaimed = list(unclaimed_parts(stored.tensors, packings, method, scheme))
    packings |= packings_of(unclaimed)
    lacking = lacking_kv_scales(stored, settings, scheme.kv_cache)
    return Survey([*weights, *unclaimed, *lacking], corrections, modules, packings, stored)


def find_quantized(quantization: Quantization, stored: Stored) -> list[Quantized]:
    """The modules of a quantizer that the table has. Raises UnknownLayout."""
    method = quantization.method
    find = _LAYOUTS.get(method, partial(regular.regular, schemes()[method]))
    return list(find(stored, quantization.settings))


def _known_modules(
    quantization: Quantization, stored: Stored, context: Context
) -> tuple[list[str], list[ModuleKind]]:
    """The names and the kinds of the modules whose layout is known."""
    try:
        modules = find_quantized(quantization, stored)
    except UnknownLayout:
        skip_unknown_layout(context)
        return [], []
    kinds = list(lay_out_by_kind(modules))
    if all(kind.weight and not is_faulty(kind.weight) for kind in kinds):
        return [each.module.prefix for each in modules], kinds
    # Findings name each weight, and the blame for them goes by their numbers.
    known = [kind for kind in lay_out_singly(modules) if kind.weight]
    if len(known) < len(modules):
        skip_unknown_layout(context)
    return [kind.members[0].module.prefix for kind in known], known


def skip_unknown_layout(context: Context) -> None:
    context.skip("quantization", UNKNOWN_LAYOUT, "packed weight checks")


def with_packing(items: Sequence[Item], model: Model, context: Context) -> Sequence[Item]:
    """For a dialect's inventory."""
    own = packings_of(context.derive(type(model).packed_weights, model))
    surveyed = context.derive(survey, model).packings
    packings = {**own, **surveyed} if own else surveyed
    if not packings:
        return items
    return [item._replace(packing=packings.get(item.name)) for item in items]
