"""Laying out every packed weight of a checkpoint."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from qlint.api import Context, PackedWeight, Packing, Tensor, plural, value_at
from qlint.rules.checks.quantizers.packed_weights import packings_of
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.quantization import read_quantization
from qlint.rules.dialects.safetensors.schemes import (
    bitsandbytes,
    compressed_tensors,
    floats,
    gptq,
    mlx,
    torchao,
)
from qlint.rules.dialects.safetensors.schemes.blame import (
    Correction,
    LaidOut,
    find_corrections,
    is_faulty,
)
from qlint.rules.dialects.safetensors.schemes.kinds import (
    Kind,
    lay_out_by_kind,
    lay_out_singly,
    packings_of_others,
)
from qlint.rules.dialects.safetensors.schemes.kv_cache import lacking_kv_scales
from qlint.rules.dialects.safetensors.schemes.modules import Layout, Settings, UnknownLayout
from qlint.rules.dialects.safetensors.schemes.names import last_name
from qlint.rules.dialects.safetensors.schemes.parts import unclaimed_parts
from qlint.rules.dialects.safetensors.schemes.stored import Stored
from qlint.rules.dialects.safetensors.schemes.table import module_names, schemes

_LAYOUTS: dict[str, Layout] = {
    "gptq": gptq.gptq,
    "awq": gptq.awq,
    "auto-round": gptq.auto_round,
    "mlx": mlx.mlx,
    "bitsandbytes": bitsandbytes.bitsandbytes,
    "compressed-tensors": compressed_tensors.compressed_tensors,
    "fp8": floats.fp8,
    "mxfp4": floats.mxfp4,
    "modelopt": floats.modelopt,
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


def survey(tensors: Mapping[str, Tensor], context: Context) -> Survey:
    quantization = read_quantization(context)
    if quantization is None:
        return Survey()
    method, settings = quantization.method, quantization.settings
    modules, kinds = _known_modules(method, settings, Stored(tensors, context), context)
    scheme = schemes().get(method)
    if scheme is None:
        return Survey()
    config = context.neighbours.data(CONFIG_NAME, "config")
    hidden = read_config("transformers", config, CONFIG_NAME).width
    laid_out = [LaidOut(members[0], weight) for members, weight in kinds if weight]
    corrections = list(
        find_corrections(laid_out, settings, scheme, hidden.value if hidden else None)
    )
    corrected = {index: weight for each in corrections for index, weight in each.weights.items()}
    weights = [
        _as_it_was(corrected.get(index, each.weight), config) for index, each in enumerate(laid_out)
    ]
    if modules:
        context.verified(f"{plural(len(modules), 'packed weight')} against {method}")
    packings = packings_of(weights)
    for kind, weight in zip(kinds, weights, strict=True):
        packings.update(packings_of_others(kind.members, weight))
    unclaimed = list(unclaimed_parts(tensors, packings, method, scheme))
    packings |= packings_of(unclaimed)
    lacking = lacking_kv_scales(tensors, settings, scheme.kv_cache, layer_count(config))
    return Survey([*weights, *unclaimed, *lacking], corrections, modules, packings)


def layer_count(config: Any) -> int | None:
    count = read_config("transformers", config, CONFIG_NAME).layers
    return count.value if count else None


def _known_modules(
    method: str, settings: Settings, stored: Stored, context: Context
) -> tuple[list[str], list[Kind]]:
    """The names and the kinds of the modules whose layout is known."""
    try:
        modules = list(_LAYOUTS.get(method, _unknown_layout)(stored, settings))
    except UnknownLayout:
        _skip(context)
        return [], []
    kinds = list(lay_out_by_kind(modules))
    if all(kind.weight and not is_faulty(kind.weight) for kind in kinds):
        return [each.module.prefix for each in modules], kinds
    # Findings name each weight, and the blame for them goes by their numbers.
    known = [kind for kind in lay_out_singly(modules) if kind.weight]
    if len(known) < len(modules):
        _skip(context)
    return [kind.members[0].module.prefix for kind in known], known


def _unknown_layout(stored: Stored, settings: Settings) -> NoReturn:
    raise UnknownLayout


def _skip(context: Context) -> None:
    context.skip("quantization", "The quantization layout is unknown", "packed weight checks")


def _as_it_was(weight: PackedWeight, config: Any) -> PackedWeight:
    """With the logical shape that the architecture gives it, and none if its parts disagree."""
    packing, transposed = weight.packing, module_names().transposed
    if packing is None or packing.shape is None:
        return weight
    if weight.first_misfit():
        return weight._replace(packing=packing._replace(shape=None))
    if (
        value_at(config, ("model_type",)) in transposed["model_types"]
        and last_name(packing.weight.removesuffix(".weight")) in transposed["names"]
    ):
        return weight._replace(packing=packing._replace(shape=packing.shape[::-1]))
    return weight
