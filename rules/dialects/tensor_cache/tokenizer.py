"""How MLC's engine uses the tokenizer in a model's folder."""

from typing import Any

from qlint.api import Context, ModelSettings, Tokenizer, value_at
from qlint.rules.checks.tokenizer.configs import placeholder_ids, strings_at
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.settings import MODEL_CONFIG

_TEMPLATE = "conv_template"


def describe_tokenizer(cache: TensorCache, context: Context) -> Tokenizer:
    config, settings = cache.config, context.model_settings(cache) or ModelSettings()
    generates = _generates(config)
    if not generates:
        settings = settings._replace(start_ids=(), end_ids=())
    has_vision = value_at(config, (*MODEL_CONFIG, "vision_config")) is not None
    return Tokenizer.from_settings(settings)._replace(
        placeholders=placeholder_ids(value_at(config, MODEL_CONFIG)),
        severity="warning" if has_vision else None,
        # The engine goes by the template, not by `eos_token_id`. Old configs only name theirs.
        stop_ids=[each for each in settings.end_ids if each.at[0] == _TEMPLATE],
        stop_strings=strings_at(config, (_TEMPLATE, "stop_str")),
        follows_chat_template=False,
        continues_prompts=generates,
    )


def _generates(config: Any) -> bool:
    """MLC writes a conversation template for its embedding models too."""
    if not isinstance(config, dict):
        return False
    kind = str(config.get("model_type"))
    is_encoder = kind.startswith("bert") or kind.endswith("embedding")
    return not is_encoder and config.get("model_task") != "embedding"
