"""Rules about the preset that `mlc-chat-config.json` names."""

import re
from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Related, Stage, quote, rule
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.chat_config import preset_difference
from qlint.rules.dialects.tensor_cache.layouts.misfits import find_misfit
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.presets import PRESET_NAMES, preset_name, preset_of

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
