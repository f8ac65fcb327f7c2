"""Packed weights that nothing declares, and settings beside which nothing is packed."""

from collections.abc import Iterator, Sequence
from typing import Any

from qlint.api import (
    Cause,
    Context,
    Item,
    Model,
    Problem,
    Related,
    Severity,
    Stage,
    Tensor,
    quote,
    rule,
    value_at,
)
from qlint.rules.checks.architecture.whole_models import and_others
from qlint.rules.checks.quantizers.declared import (
    AWQ_CONFIG_NAME,
    CONFIG_NAME,
    Quantization,
    is_whole_checkpoint,
    quantization_of,
    read_quantization,
    state_dict_of,
)
from qlint.rules.checks.quantizers.overrides import members
from qlint.rules.checks.quantizers.table import packed_endings, schemes
from qlint.rules.checks.settings.rules import (
    Difference,
    config_disagreement,
    config_mismatch,
    disagreement,
)


@rule("weight-dtype-undeclared", "error", topic="quantizers", stage=Stage.RELATIONS)
def weight_dtype_undeclared(model: Model, context: Context) -> Iterator[Problem]:
    """A weight matrix is stored as integers or FP8, but `config.json` declares no quantization.

    transformers casts the stored numbers to floats, drops any scales, and gives wrong output. For
    FP8 without scales, which may be a plain cast, it is a warning. Integer buffers pass, and so
    does a folder in which another file or key describes the quantization.

    Example config.json:
        {"model_type": "acme"}
    Example model.safetensors:
      - {"head.weight": {"dtype": "I8", "shape": [2, 2], "data_offsets": [0, 4]}}
      + {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    state_dict, settings = state_dict_of(model, context), context.model_settings(model)
    if state_dict is None or state_dict.is_variant or settings is None or not settings.model_type:
        return
    config = context.neighbours.data(CONFIG_NAME, "config")
    if _mentions_quantization(config, context):
        return
    items = state_dict.items
    quantized = [item for item in items if _is_quantized_matrix(item)]
    # `config-mismatch` knows some packings from their names alone.
    if not quantized or _surely_packed(model.tensors):
        return
    first = min(quantized, key=lambda item: item.name)
    has_scales = _has_scales(quantized, items)
    is_plain_cast = not has_scales and all(i.dtype and i.dtype.kind == "float" for i in quantized)
    advice = "restore quantization_config, or store the weights as 16-bit floats"
    yield Problem(
        first.written.dtype_at,
        f"{quote(first.name)} is stored as {first.written.dtype}, "
        f"but {CONFIG_NAME} declares no quantization{and_others(len(quantized))}",
        help=f"its scales will be ignored: {advice}" if has_scales else advice,
        related=(Related((), "no quantization_config here", CONFIG_NAME),),
        severity="warning" if is_plain_cast else settings.severity,
        file=first.file,
        subject="weights",
        # The scales are surplus to the architecture for this one reason.
        covers=(Cause.NAMES,) if has_scales else tuple(Cause.misshapen(i.name) for i in quantized),
    )


def _is_quantized_matrix(item: Item) -> bool:
    dtype = item.dtype
    if dtype is None or (dtype.kind == "float" and dtype.bits > 8):
        return False
    is_matrix = item.shape is not None and len(item.shape) >= 2
    return is_matrix and dtype.kind not in ("bool", "complex") and item.name.endswith(".weight")


def _has_scales(quantized: Sequence[Item], items: Sequence[Item]) -> bool:
    endings = packed_endings().possible_scales
    scaled = {item.name.rpartition(".")[0] for item in items if item.name.endswith(endings)}
    return any(item.name.removesuffix(".weight") in scaled for item in quantized)


def _mentions_quantization(config: dict[str, Any], context: Context) -> bool:
    """Besides the usual keys, there are `quantization_bit`, `hf_quant_config.json` and the like."""
    sections = [config, *(members(config, key) for key in config if key.endswith("_config"))]
    keys = (key for section in sections for key, value in section.items() if value)
    files = (name for name in context.neighbours.names() if name.endswith(".json"))
    return any("quant" in name for name in (*keys, *files)) or bool(read_quantization(context))


@config_mismatch.also(on=Model, stage=Stage.CONSEQUENCES)
def nothing_is_packed(model: Model, context: Context) -> Iterator[Problem]:
    """The settings that are left over when a quantized model is merged or dequantized."""
    quantization = quantization_of(model, context)
    if not quantization or not quantization.at or not _promises_weights(quantization):
        return
    scheme = schemes().get(quantization.method)
    if scheme is None or scheme.if_plain is None:
        return
    marks = scheme.marks
    if any(tensor.name.endswith(marks) for tensor in model.tensors):
        return
    model_type = value_at(context.neighbours.data(CONFIG_NAME, "config"), ("model_type",))
    severity: Severity = "warning" if model_type in scheme.plain_types else scheme.if_plain
    says, first = f"{quantization.method} quantization", model.tensors[0]
    difference = Difference(says, "no tensors packed that way", first.at, quantization.at)
    for problem in disagreement(CONFIG_NAME, [difference], severity):
        yield problem._replace(
            help=f"if the weights were dequantized or merged, remove {quantization.at[-1]}",
            covers=(Cause.setting("quantization_config"),),
        )


def _promises_weights(quantization: Quantization) -> bool:
    """False where only activations or the KV cache are quantized, or only sparsity is applied."""
    settings = quantization.settings
    if quantization.method == "compressed-tensors":
        groups = members(settings, "config_groups").values()
        return any(value_at(each, ("weights",)) for each in groups)
    if quantization.method == "modelopt":
        return bool(settings.get("quant_algo"))
    return not settings.get("dequantize") and settings.get("packing_format") != "fake"


@config_mismatch.also(on=Model, stage=Stage.SETTINGS)
def packing_undeclared(model: Model, context: Context) -> Iterator[Problem]:
    if not is_whole_checkpoint(model, context) or read_quantization(context):
        return
    if context.reported(Cause.setting("quantization_config")):
        return
    if not isinstance(context.neighbours.data(CONFIG_NAME, "config"), dict):
        return
    if packed := _surely_packed(model.tensors):
        has = f"packed tensors such as {quote(packed.name)}"
        # transformers loads packed tensors that nothing declares as noise, or not at all. The
        # first AWQ checkpoints declare theirs in a file for their own loader.
        has_loader = AWQ_CONFIG_NAME in context.neighbours.names()
        difference = Difference("nothing of quantization", has, packed.at, ())
        yield from config_disagreement(model, context, difference, None if has_loader else "error")


def _surely_packed(tensors: Sequence[Tensor]) -> Tensor | None:
    names, telling = {each.name for each in tensors}, packed_endings().telling
    for each in tensors:
        module, _, last = each.name.rpartition(".")
        is_mlx = last == "biases" and f"{module}.scales" in names
        if is_mlx or each.name.endswith(telling):
            return each
    return None
