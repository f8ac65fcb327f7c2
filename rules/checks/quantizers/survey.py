"""Laying out every packed weight of a checkpoint."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from qlint.analysis.names import layer_of, module_pattern
from qlint.api import (
    Context,
    Former,
    Item,
    Model,
    PackedWeight,
    Packing,
    Tensor,
    plural,
    value_at,
)
from qlint.rules.checks.quantizers.blame import (
    Correction,
    LaidOut,
    find_corrections,
    is_faulty,
)
from qlint.rules.checks.quantizers.declared import (
    Quantization,
    read_quantization,
    state_dict_of,
)
from qlint.rules.checks.quantizers.kinds import (
    Kind,
    lay_out_by_kind,
    lay_out_singly,
    packings_of_others,
)
from qlint.rules.checks.quantizers.layouts import (
    bitsandbytes,
    compressed_tensors,
    floats,
    gptq,
    regular,
    torchao,
)
from qlint.rules.checks.quantizers.modules import Quantized, Settings, Stored, UnknownLayout
from qlint.rules.checks.quantizers.names import last_name
from qlint.rules.checks.quantizers.table import KvCache, Scheme, module_names, schemes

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


_KV_SCALES = (".k_proj.k_scale", ".v_proj.v_scale", ".k_scale", ".v_scale")
_KV_CACHE = "a quantized KV cache"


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
    modules, kinds = _known_modules(quantization, scheme, stored, context)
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
        _with_logical_shape(corrected.get(index, each.weight), stored.config)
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


def _known_modules(
    quantization: Quantization, scheme: Scheme, stored: Stored, context: Context
) -> tuple[list[str], list[Kind]]:
    """The names and the kinds of the modules whose layout is known."""
    find = _LAYOUTS.get(quantization.method, partial(regular.regular, scheme))
    try:
        modules = list(find(stored, quantization.settings))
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
    context.skip("quantization", "The quantization layout is unknown", "packed weight checks")


def _with_logical_shape(weight: PackedWeight, config: Any) -> PackedWeight:
    """With the shape that the architecture gives it, and none if its parts disagree."""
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


def find_packed_weights(model: Model, context: Context) -> list[PackedWeight]:
    own = context.derive(type(model).packed_weights, model)
    return [*own, *context.derive(survey, model).weights]


def packings_of(weights: Iterable[PackedWeight]) -> dict[str, Packing]:
    """For each part of a packed weight, by its name, the weight that it belongs to."""
    packings: dict[str, Packing] = {}
    for weight in weights:
        if weight.packing:
            packings |= dict.fromkeys(weight.companions, Packing(weight.packing.weight))
            packings[weight.main.name] = weight.packing
    return packings


def with_packing(items: Sequence[Item], model: Model, context: Context) -> Sequence[Item]:
    """For a dialect's inventory."""
    own = packings_of(context.derive(type(model).packed_weights, model))
    packings = {**own, **context.derive(survey, model).packings}
    if not packings:
        return items
    return [item._replace(packing=packings.get(item.name)) for item in items]


def unclaimed_parts(
    tensors: Mapping[str, Tensor], claimed: Mapping[str, Packing], method: str, scheme: Scheme
) -> Iterator[PackedWeight]:
    """The tensors that a layout does not require or does not know. Nothing is expected of them."""
    values, suffixes = tuple(scheme.values), (*scheme.companions, *scheme.attention)
    left = {
        name: tensor
        for name, tensor in tensors.items()
        if name not in claimed and (name.endswith(values) or name.endswith(suffixes))
    }
    if not left:
        return
    weights = dict.fromkeys(name for name in tensors if name.endswith((".weight", "_proj")))
    weights |= dict.fromkeys(claimed[name].weight for name in tensors if name in claimed)
    for name, tensor in left.items():
        if name.endswith(values):
            weight = _weight_of(name, next(filter(name.endswith, values)))
            weights[weight] = None
            yield PackedWeight(method, tensor, packing=Packing(weight, is_values=True))
    first_of_block = {name.rsplit(".", 2)[0]: name for name in reversed(weights)}
    for name, tensor in left.items():
        if name.endswith(values):
            continue
        owners = [_weight_of(name, suffix) for suffix in filter(name.endswith, scheme.companions)]
        for suffix in filter(name.endswith, scheme.attention):
            block = name.removesuffix(suffix)
            owners += [f"{block}{suffix[:2]}_proj.weight", f"{block}.qkv_proj.weight"]
            owners.append(first_of_block.get(block, ""))
        if owner := next(filter(weights.__contains__, owners), None):
            yield PackedWeight(method, tensor, packing=Packing(owner))


def _weight_of(name: str, suffix: str) -> str:
    """Fused experts are parameters and not modules, so their parts extend their own name."""
    prefix = name.removesuffix(suffix)
    return f"{prefix}.weight" if suffix.startswith(".") else prefix


def lacking_kv_scales(
    stored: Stored, settings: Settings, kv_cache: KvCache
) -> Iterator[PackedWeight]:
    """The attention blocks without the scales that their like in other layers have."""
    declared = next(filter(None, map(settings.get, kv_cache.keys)), None)
    if not declared or value_at(declared, ("dynamic",)) or "kv_cache_quantized_layers" in settings:
        return
    tensors = stored.tensors
    pairs: dict[str, tuple[str, ...]] = {}
    blocks: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        if name.endswith(_KV_SCALES):
            suffix = next(filter(name.endswith, _KV_SCALES))
            pair = _KV_SCALES[:2] if suffix in _KV_SCALES[:2] else _KV_SCALES[2:]
            pairs[module_pattern(name.removesuffix(suffix))] = pair
        elif name.endswith((".weight", ".weight_packed")):
            block, _, module = name.rpartition(".")[0].rpartition(".")
            if module in ("k_proj", "qkv_proj"):
                blocks[block] = tensor
    if not pairs and kv_cache.severity == "error":
        # The oldest checkpoints keep them as the output scales of the projections.
        if blocks and not any(name.endswith(".output_scale") for name in tensors):
            block, tensor = next(iter(blocks.items()))
            absent = tuple(block + suffix for suffix in _KV_SCALES[2:])
            yield PackedWeight(_KV_CACHE, tensor, absent, severity="warning")
        return
    for block, tensor in blocks.items():
        layer = layer_of(block)
        if layer and stored.is_counted(layer.number):
            wanted = (block + suffix for suffix in pairs.get(module_pattern(block), ()))
            if absent := tuple(name for name in wanted if name not in tensors):
                yield PackedWeight(_KV_CACHE, tensor, absent, severity=kv_cache.severity)
