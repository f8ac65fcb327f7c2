"""What `mlc-chat-config.json` says that a cache is, for the rules that hold it to its table."""

from qlint.api import Context, Description, value_at
from qlint.rules.checks.architecture.description import skip_architecture
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.chat_config import preset_difference
from qlint.rules.dialects.tensor_cache.layouts.misfits import find_misfit
from qlint.rules.dialects.tensor_cache.layouts.parts import piece_of
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.presets import preset_of
from qlint.rules.dialects.tensor_cache.settings import MODEL_CONFIG, setting_places, table_settings


def describe_cache(cache: TensorCache, context: Context) -> Description | None:
    if cache.architecture is None or not cache.tensors:
        return None
    if obstacle := _obstacle(cache):
        skip_architecture(context, obstacle)
        return None
    preset = preset_of(cache.config)
    if context.derive(preset_difference, cache) or (preset and find_misfit(cache.tensors, preset)):
        return None  # the config is another export's, and that is reported
    places = setting_places(cache.config)
    return Description(
        "mlc",
        cache.architecture,
        table_settings(cache.config),
        file=CONFIG_NAME,
        place=lambda key: places.get(key[0], MODEL_CONFIG) if key else MODEL_CONFIG,
        is_quantized=preset is None,
    )


def _obstacle(cache: TensorCache) -> str | None:
    if not isinstance(value_at(cache.config, MODEL_CONFIG), dict):
        return f"{CONFIG_NAME} has no model_config"
    if any(at[:1] == MODEL_CONFIG for at in cache.config_faults):
        return f"{CONFIG_NAME} has an invalid model_config"
    if cache.positional:
        return "The tensors have numbers for names"
    if any(piece_of(tensor.name) for tensor in cache.tensors):
        return "The tensors are split for tensor parallelism"
    return None
