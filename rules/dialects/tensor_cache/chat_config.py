"""A cache against the preset and the sizes of `mlc-chat-config.json`."""

from collections.abc import Iterator

from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Problem, Severity, ShownSizes, Stage, Tensor
from qlint.rules.checks.settings.configs import Difference, disagreement
from qlint.rules.checks.settings.rules import config_mismatch
from qlint.rules.checks.settings.shown import shown_by, sizes_by_name, text_embeddings
from qlint.rules.checks.tensors.parts import find_embedding
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.layouts.grouped import (
    Pair,
    evident_bits,
    find_pairs,
    grouped_axis,
)
from qlint.rules.dialects.tensor_cache.layouts.misfits import first_grouped_weight
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.presets import Preset, preset_name, preset_of
from qlint.rules.dialects.tensor_cache.settings import table_settings


@config_mismatch.also(on=TensorCache, stage=Stage.LAST)
def chat_config_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    # Under positional names, the same presets stood for other layouts.
    if cache.config is None or cache.positional or not cache.tensors or not cache.complete:
        return
    if not isinstance(cache.config, dict):
        context.skip("config", f"{CONFIG_NAME} is not an object", "config checks")
        return
    if not context.reported(Cause.CONFIG):
        yield from disagreement(CONFIG_NAME, [context.derive(preset_difference, cache)])


def cache_sizes(cache: TensorCache, context: Context) -> ShownSizes:
    settings, shown = context.model_settings(cache), sizes_by_name(cache, context)
    for item in text_embeddings(cache, context):
        unpacked = item.packing.shape if item.packing else None
        if cache.complete and unpacked and isinstance(width := unpacked[-1], int):
            shown["width"].append(shown_by(item, -1, width, cache))
    if settings and settings.vocabulary and shown["vocabulary"]:
        rows = shown["vocabulary"][0]
        # The engine checks the logits, and an unknown model may pad its embedding beyond those.
        inner = table_settings(cache.config).get("vocab_size")
        is_certain = settings.vocabulary.value > rows.size or inner == rows.size
        severity: Severity | None = None if is_certain else "warning"
        shown["vocabulary"][0] = rows._replace(severity=severity, subject="vocab_size")
    return shown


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
        return _bits_difference(cache, preset)
    return _preset_differs(preset.name, has, example)


def _bits_difference(cache: TensorCache, preset: Preset) -> Difference | None:
    bits, embedding = evident_bits(cache.tensors), find_embedding(cache.tensors)
    if embedding is None or bits is None or bits == preset.bits:
        return None
    difference = _preset_differs(preset.name, f"{bits}-bit weights", embedding)
    return difference._replace(at=embedding.dimension_at(-1))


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
