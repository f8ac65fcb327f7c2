"""Weights in a quantized dtype, in a model that declares no quantization."""

from collections.abc import Iterator, Sequence

from qlint.api import Cause, Context, Item, Problem, Related, Stage, quote, rule
from qlint.rules.checks.architecture.whole_models import and_others
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.quantization import SURELY_PACKED, read_quantization
from qlint.rules.dialects.safetensors.roles import ModelConfig, transformers_config
from qlint.rules.dialects.safetensors.weight_names import variant_of

_SCALES = (".weight_scale", ".scale_weight", ".scale", ".scales", ".weight_scales")
#: `config-mismatch` knows these from their names alone.
_PACKED_NAMES = (*SURELY_PACKED, ".biases")


@rule("weight-dtype-undeclared", "error", topic="quantizers", on=Checkpoint, stage=Stage.RELATIONS)
def weight_dtype_undeclared(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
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
    config = transformers_config(checkpoint, context)
    # A variant such as `model.int8.safetensors` shares the config of the main file.
    if config is None or variant_of(context.name) or _mentions_quantization(config, context):
        return
    items = context.inventory(checkpoint).items
    quantized = [item for item in items if _is_quantized_matrix(item)]
    if not quantized or any(item.name.endswith(_PACKED_NAMES) for item in items):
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
        severity="warning" if is_plain_cast else config.severity,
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
    scaled = {item.name.rpartition(".")[0] for item in items if item.name.endswith(_SCALES)}
    return any(item.name.removesuffix(".weight") in scaled for item in quantized)


def _mentions_quantization(config: ModelConfig, context: Context) -> bool:
    """Besides the usual keys, there are `quantization_bit`, `hf_quant_config.json` and the like."""
    keys = (key for values in config.sections().values() for key, value in values.items() if value)
    files = (name for name in context.neighbours.names() if name.endswith(".json"))
    return any("quant" in name for name in (*keys, *files)) or bool(read_quantization(context))
