"""An MLC folder as the host of the tokenizer in it."""

from typing import Any

from qlint.api import Context, Host, Path, Stops, value_at
from qlint.rules.checks.tokenizer.host import (
    first_stated,
    largest_embedding,
    listed,
    placeholder_ids,
)
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.model import TensorCache

_ROOTS: tuple[Path, ...] = ((), ("model_config",), ("model_config", "text_config"))
_TEMPLATE = "conv_template"


def describe_host(cache: TensorCache, context: Context) -> Host:
    config = context.neighbours.data(CONFIG_NAME, "config")
    generates = _generates(config)
    return Host(
        embedding=largest_embedding(context.inventory(cache).items),
        vocab_size=first_stated(config, CONFIG_NAME, _ROOTS, "vocab_size"),
        placeholders=placeholder_ids(value_at(config, ("model_config",))),
        may_embed_elsewhere=value_at(config, ("model_config", "vision_config")) is not None,
        stops=_stops(config) if generates else None,
        follows_chat_template=False,
        continues_prompts=generates,
        context_length=first_stated(config, CONFIG_NAME, _ROOTS, "context_window_size"),
    )


def _generates(config: Any) -> bool:
    """MLC writes a conversation template for its embedding models too."""
    if not isinstance(config, dict):
        return False
    kind = str(config.get("model_type"))
    is_encoder = kind.startswith("bert") or kind.endswith("embedding")
    return not is_encoder and config.get("model_task") != "embedding"


def _stops(config: Any) -> Stops | None:
    """The engine goes by the template, not by `eos_token_id`. Old configs only name theirs."""
    at = (_TEMPLATE, "stop_token_ids")
    ids = listed(value_at(config, at), int)
    strings = listed(value_at(config, (_TEMPLATE, "stop_str")), str)
    return Stops(ids, at, CONFIG_NAME, strings) if ids else None
