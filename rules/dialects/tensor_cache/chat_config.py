"""A cache against the hidden size, the layer count and the preset of `mlc-chat-config.json`."""

from collections.abc import Iterator

from qlint.analysis.shapes import ceil_div
from qlint.analysis.voting import majority
from qlint.api import Context, Problem, Tensor
from qlint.rules.checks.settings.configs import (
    Difference,
    disagreement,
    hidden_size,
    layer_count_difference,
    weigh_differences,
)
from qlint.rules.checks.settings.rules import config_mismatch
from qlint.rules.checks.tensors.text_models import find_embedding
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.layouts.grouped import (
    Pair,
    find_pairs,
    grouped_axis,
    norm_width,
)
from qlint.rules.dialects.tensor_cache.layouts.misfits import first_grouped_weight
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.presets import (
    GROUP_SIZES,
    WORDS_PER_GROUP,
    Preset,
    preset_name,
    preset_of,
)
from qlint.rules.dialects.tensor_cache.settings import MODEL_CONFIG


@config_mismatch.also(on=TensorCache)
def chat_config_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    # Under positional names, the same presets stood for other layouts.
    if cache.config is None or cache.positional or not cache.tensors or not cache.complete:
        return
    if not isinstance(cache.config, dict):
        context.skip("config", f"{CONFIG_NAME} is not an object", "config checks")
        return
    sizes = context.derive(size_differences, cache)
    # A table that finds nothing clears no difference: a padded group hides a width from it.
    _, is_confirmed = weigh_differences(sizes, cache, context)
    differences = [*sizes, context.derive(preset_difference, cache)]
    yield from disagreement(CONFIG_NAME, differences, "error" if is_confirmed else None)


def size_differences(cache: TensorCache, context: Context) -> list[Difference | None]:
    """What the usual names and keys show, with no table."""
    return [
        _hidden_size_difference(cache, context),
        layer_count_difference(cache.tensors, cache.config, MODEL_CONFIG),
    ]


def _hidden_size_difference(cache: TensorCache, context: Context) -> Difference | None:
    declared = hidden_size(cache.config, MODEL_CONFIG)
    embedding = find_embedding(cache.tensors)
    if not declared or not embedding or not embedding.shape or context.reported(embedding.shape_at):
        return None
    width = fits = embedding.shape[-1]
    if embedding.name.endswith(".q_weight"):
        preset = preset_of(cache.config)
        if preset is None or preset.layout != "grouped" or embedding.dtype != "uint32":
            return None
        group = GROUP_SIZES[preset.bits]
        is_same = width == WORDS_PER_GROUP * ceil_div(declared.value, group)
        width = width // WORDS_PER_GROUP * group
        # The last group may be padded, and then the norms have the exact size.
        exact = norm_width(cache.tensors)
        fits = exact if width - group < exact <= width else width
    else:
        is_same = width == declared.value
    if is_same:
        return None
    says, has = f"hidden size {declared.value}", f"hidden size {width}"
    return Difference(says, has, embedding.dimension_at(-1), declared.at, fits=fits)


def preset_difference(cache: TensorCache, context: Context) -> Difference | None:
    name, preset = preset_name(cache.config) or "", preset_of(cache.config)
    if preset and preset.layout in ("plain", "grouped"):
        return _grouped_preset_difference(cache, preset, is_relabelled="-b16" in context.name)
    is_fp8 = name.startswith(("e4m3", "e5m2", "fp8"))
    if is_fp8 and (weight := first_grouped_weight(cache.tensors)):
        return _preset_differs(name, "weights quantized in groups", weight)
    return None


def _preset_differs(name: str, has: str, example: Tensor) -> Difference:
    return Difference(f"quantization {name}", has, example.dtype_at, ("quantization",))


def _grouped_preset_difference(
    cache: TensorCache, preset: Preset, *, is_relabelled: bool
) -> Difference | None:
    if not cache.tensors:
        return None
    pairs = find_pairs(cache.tensors)
    typed = [pair.scale for pair in pairs] or cache.tensors
    dtype = majority(tensor.dtype for tensor in typed)
    example = next(tensor for tensor in typed if tensor.dtype == dtype)
    is_packed = any(".q_weight" in tensor.name for tensor in cache.tensors)
    if is_packed != (preset.layout == "grouped"):
        has = "quantized weights" if is_packed else "no quantized weights"
    elif dtype != preset.dtype and not (is_relabelled and preset.dtype == "float32"):
        has = f"{dtype} {'scales' if pairs else 'weights'}"
    elif _is_transposed(pairs, preset):
        has = f"the layout of the {'_1' if preset.variant == '0' else '_0'} modes"
    else:
        return None
    return _preset_differs(preset.name, has, example)


def _is_transposed(pairs: list[Pair], preset: Preset) -> bool:
    """Whether most weights are grouped along the other axis than the preset's."""
    # Embeddings keep one layout in every preset.
    in_layers = [
        pair for pair in pairs if ".layers." in pair.weight.name or ".h." in pair.weight.name
    ]
    if not in_layers or preset.variant == "ft":
        return False
    other_axis = -1 if preset.variant == "0" else -2
    return majority(grouped_axis(*pair) for pair in in_layers) == other_axis
