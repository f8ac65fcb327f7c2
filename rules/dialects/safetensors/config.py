"""A checkpoint against the quantization that `config.json` declares."""

from collections.abc import Iterator
from typing import Any

from qlint.api import (
    Cause,
    Context,
    Problem,
    Related,
    Severity,
    Tensor,
    quote,
    show,
    value_at,
)
from qlint.rules.checks.settings.configs import (
    Difference,
    disagreement,
)
from qlint.rules.checks.settings.rules import config_mismatch
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.quantization import (
    GPTQ_CONFIG_NAME,
    SURELY_PACKED,
    read_quantization,
)

AWQ_CONFIG_NAME = "quant_config.json"
# Names that only a quantized checkpoint has, and that every such checkpoint has.
_PACKED_NAMES = {
    "gptq": (".qweight", ".B"),
    "awq": (".qweight",),
    "mlx": (".scales",),
    "mxfp4": ("_blocks", ".blocks"),
    "bitsandbytes": (".SCB", ".absmax"),
    "fp8": ("_scale_inv", "scale", ".qscale_weight"),
    "compressed-tensors": ("_packed", "_scale", ".compressed"),
}
_SHARED_SETTINGS = ("bits", "group_size", "desc_act", "sym", "mode")


@config_mismatch.also(on=Checkpoint)
def model_config_mismatch(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    if not (checkpoint.is_whole_model and checkpoint.complete and checkpoint.tensors):
        return
    config = context.neighbours.data(CONFIG_NAME, "config")
    if isinstance(config, dict):
        quantization = _quantization_difference(checkpoint.tensors[0], checkpoint, context)
        # transformers loads packed tensors that nothing declares as noise, or not at all. The
        # first AWQ checkpoints declare theirs in a file for their own loader.
        is_undeclared = quantization is not None and not quantization.config_at
        is_unloadable = is_undeclared and AWQ_CONFIG_NAME not in context.neighbours.names()
        severity: Severity | None = "error" if is_unloadable else None
        yield from disagreement(CONFIG_NAME, [quantization], severity)
        yield from _copies_disagree(config, context)
    elif config is not None:
        context.skip("config", f"{CONFIG_NAME} is not an object", "config checks")


def _quantization_difference(
    first: Tensor, checkpoint: Checkpoint, context: Context
) -> Difference | None:
    if context.reported(Cause.setting("quantization_config")):
        return None
    declared = read_quantization(context)
    if declared is None:
        names = {each.name for each in checkpoint.tensors}
        for each in checkpoint.tensors:
            is_mlx = each.name.endswith(".biases") and f"{each.name[:-7]}.scales" in names
            if is_mlx or each.name.endswith(SURELY_PACKED):
                has = f"packed tensors such as {quote(each.name)}"
                return Difference("nothing of quantization", has, each.at, ())
        return None
    suffixes = _PACKED_NAMES.get(declared.method) if declared.at else None
    if not suffixes or any(each.name.endswith(suffixes) for each in checkpoint.tensors):
        return None
    says = f"{declared.method} quantization"
    return Difference(says, "no tensors packed that way", first.at, declared.at)


def _copies_disagree(config: dict[str, Any], context: Context) -> Iterator[Problem]:
    """GPTQ and MLX each write their settings twice, and loaders differ in which they read."""
    main = ("quantization_config",)
    copies = [
        (GPTQ_CONFIG_NAME, (), context.neighbours.data(GPTQ_CONFIG_NAME, "config")),
        (CONFIG_NAME, ("quantization",), config.get("quantization")),
    ]
    for file, at, copy in copies:
        for key in _SHARED_SETTINGS:
            ours, theirs = value_at(config, (*main, key)), value_at(copy, (key,))
            if None not in (ours, theirs) and ours != theirs:
                yield Problem(
                    (*main, key),
                    f"{key} is {show(ours)} here, but {show(theirs)} in {at[0] if at else file}",
                    related=(Related((*at, key), "the other copy", file),),
                    file=CONFIG_NAME,
                )
