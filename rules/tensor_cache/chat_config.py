"""A cache against `mlc-chat-config.json`."""

from collections.abc import Iterator
from typing import Any

from qlint.api import Context, Problem, value_at
from qlint.rules.common.configs import (
    Difference,
    config_mismatch,
    disagreement,
    find_embedding,
    hidden_size,
    layer_count_difference,
)
from qlint.rules.common.shapes import ceil_div
from qlint.rules.common.voting import majority
from qlint.rules.tensor_cache import CONFIG_NAME
from qlint.rules.tensor_cache.model import TensorCache
from qlint.rules.tensor_cache.quantization import (
    GROUP_SIZES,
    WORDS_PER_GROUP,
    Mode,
    find_pairs,
    grouped_axis,
    parse_mode,
    read_config,
)

_MODEL = ("model_config",)


@config_mismatch.also(on=TensorCache)
def chat_config_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    config = read_config(context)
    # Under positional names, the same mode names stood for other layouts.
    if config is None or cache.positional or not cache.tensors or not cache.complete:
        return
    if not isinstance(config, dict):
        context.skip("config", f"{CONFIG_NAME} is not an object", "config checks")
        return
    mode = parse_mode(value_at(config, ("quantization",)))
    differences = [
        _hidden_size_difference(cache, config, mode, context),
        layer_count_difference(cache.tensors, config, _MODEL),
        _mode_difference(cache, mode, "-b16" in context.name)
        if mode
        else _fp8_difference(cache, config),
    ]
    yield from disagreement(CONFIG_NAME, differences)


def _hidden_size_difference(
    cache: TensorCache, config: Any, mode: Mode | None, context: Context
) -> Difference | None:
    declared, embedding = hidden_size(config, _MODEL), find_embedding(cache.tensors)
    if not declared or not embedding or not embedding.shape or context.reported(embedding.shape_at):
        return None
    width = embedding.shape[-1]
    if embedding.name.endswith(".q_weight"):
        if not mode or mode.bits == "0" or embedding.dtype != "uint32":
            return None
        group = GROUP_SIZES[mode.bits]
        fits = width == WORDS_PER_GROUP * ceil_div(declared.value, group)
        width = width // WORDS_PER_GROUP * group
    else:
        fits = width == declared.value
    says, has = f"hidden size {declared.value}", f"hidden size {width}"
    return None if fits else Difference(says, has, embedding.dimension_at(-1), declared.at)


def _fp8_difference(cache: TensorCache, config: Any) -> Difference | None:
    declared = config.get("quantization")
    if isinstance(declared, str) and declared.startswith(("e4m3", "e5m2", "fp8")):
        for weight, scale in find_pairs(cache.tensors):
            if weight and scale and weight.dtype == "uint32" and grouped_axis(weight, scale):
                says = f"quantization {declared}"
                return Difference(
                    says, "weights quantized in groups", weight.dtype_at, ("quantization",)
                )
    return None


def _mode_difference(cache: TensorCache, mode: Mode, is_relabelled: bool) -> Difference | None:
    pairs = [(weight, scale) for weight, scale in find_pairs(cache.tensors) if weight and scale]
    typed = [scale for _, scale in pairs] or cache.tensors
    dtype = majority(tensor.dtype for tensor in typed)
    example = next(tensor for tensor in typed if tensor.dtype == dtype)
    # Embeddings keep one layout in every mode.
    axes = [
        grouped_axis(*pair) for pair in pairs if ".layers." in pair[0].name or ".h." in pair[0].name
    ]
    is_packed = any(".q_weight" in tensor.name for tensor in cache.tensors)
    if is_packed != (mode.bits != "0"):
        has = "quantized weights" if is_packed else "no quantized weights"
    elif dtype != mode.dtype and not (is_relabelled and mode.dtype == "float32"):
        has = f"{dtype} {'scales' if pairs else 'weights'}"
    elif axes and mode.variant != "ft" and majority(axes) == (-1 if mode.variant == "0" else -2):
        has = f"the layout of the {'_1' if mode.variant == '0' else '_0'} modes"
    else:
        return None
    return Difference(f"quantization {mode.name}", has, example.dtype_at, ("quantization",))
