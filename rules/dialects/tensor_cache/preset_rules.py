"""A cache against the preset that `mlc-chat-config.json` names."""

import re
from collections.abc import Iterator

from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Problem, Related, Stage, Tensor, quote, rule
from qlint.rules.checks.settings.rules import Difference, config_mismatch, disagreement
from qlint.rules.checks.tensors.parts import find_embedding
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.chat_config import (
    PRESET_NAMES,
    Preset,
    preset_name,
    preset_of,
)
from qlint.rules.dialects.tensor_cache.misfits import find_misfit, first_grouped_weight
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.quantization import (
    Pair,
    evident_bits,
    find_pairs,
    grouped_axis,
)

# Forks and older releases have further presets, which they name in the same way.
_WELL_FORMED_PRESET = r"q\d(?:f16|bf16|f32)_(?:\d|awq|ft(?:_g\d+)?)"
_LEAST_LIKENESS = 0.8


@rule("preset-misspelled", "warning", topic="quantizers", on=TensorCache, needs="config")
def preset_misspelled(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """`quantization` in `mlc-chat-config.json` is nearly the name of one of MLC's presets.

    MLC looks the preset up by its exact name to compile the model, and fails. Any other unknown
    name may come from a fork, and passes. Weights in an unknown layout are a skipped check.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 8, "records": [
          {"name": "w", "shape": [4], "dtype": "float16", "format": "raw", "nbytes": 8,
           "byteOffset": 0}]}]}
    Example mlc-chat-config.json:
      - {"quantization": "Q0F16"}
      + {"quantization": "q0f16"}
    """
    declared = preset_name(cache.config)
    if cache.positional or declared is None:
        return
    if declared in PRESET_NAMES or re.fullmatch(_WELL_FORMED_PRESET, declared):
        return
    import difflib

    spelling = re.sub(r"[-. ]", "_", declared[:100].lower())
    if meant := difflib.get_close_matches(spelling, PRESET_NAMES, 1, _LEAST_LIKENESS):
        yield Problem(
            ("quantization",),
            f"MLC has no quantization preset {quote(declared)}",
            help=f"did you mean {quote(meant[0])}?",
            file=CONFIG_NAME,
        )


@rule(
    "preset-layout-mismatch",
    "error",
    topic="quantizers",
    on=TensorCache,
    stage=Stage.RELATIONS,
    needs="config",
)
def preset_layout_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """`mlc-chat-config.json` names a preset that stores weights in another way than the cache.

    MLC compiles the model for the preset, and then fails to find its tensors, or to read them.
    The usual causes are a config made with another `--quantization`, and fp8 weights that were
    never calibrated. Plain weights under a `q3` or `q4` preset, scales of another dtype, and
    grouped weights under an fp8 preset are a `config-mismatch`.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 8, "records": [
          {"name": "fc.q_weight", "shape": [2, 4], "dtype": "float8_e5m2", "format": "raw",
           "nbytes": 8, "byteOffset": 0}]}]}
    Example mlc-chat-config.json:
      - {"quantization": "e4m3_e4m3_f16"}
      + {"quantization": "e5m2_e5m2_f16"}
    """
    preset = preset_of(cache.config)
    if preset is None or cache.positional or not cache.complete:
        return
    misfit = find_misfit(cache.tensors, preset)
    if misfit is None or context.reported(Cause.NAMES):
        return
    if context.derive(preset_difference, cache):
        return  # config-mismatch reports it
    yield Problem(
        ("quantization",),
        f"quantization is {preset.name}, but the manifest has {misfit.has}",
        help="make the config and the weights with the same --quantization",
        related=(Related(misfit.at, "the weights"),),
        file=CONFIG_NAME,
        subject="quantization",
    )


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
