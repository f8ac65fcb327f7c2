"""All of `model_config` in `mlc-chat-config.json`, flat, as MLC's tables name it."""

from typing import Any

from qlint.api import Path, value_at

MODEL_CONFIG = ("model_config",)
_TEXT_CONFIG = (*MODEL_CONFIG, "text_config")
_WIDTH_KEYS = (
    *("hidden_size", "n_embd"),
    *("intermediate_size", "n_inner"),
    *("moe_intermediate_size", "shared_expert_intermediate_size"),
)


def setting_places(config: Any) -> dict[str, Path]:
    """Where each setting is written. A model with towers nests those of its text model."""
    places: dict[str, Path] = {}
    for root in (MODEL_CONFIG, _TEXT_CONFIG):
        section = value_at(config, root)
        if not isinstance(section, dict):
            continue
        for key, value in section.items():
            # MLC reads 0 as "work it out from the others".
            is_unset = type(value) is int and value == 0
            if not is_unset:
                places[key] = (*root, key)
    return places


def table_settings(config: Any) -> dict[str, Any]:
    return {key: value_at(config, at) for key, at in setting_places(config).items()}


def input_widths(config: Any) -> set[int]:
    """How many inputs the model's linear layers may have."""
    sizes = {key: value for key, value in table_settings(config).items() if type(value) is int}
    widths = {sizes.get(key, 0) for key in _WIDTH_KEYS}
    widths.add(sizes.get("num_attention_heads", 0) * sizes.get("head_dim", 0))
    return {width for width in widths if width > 0}
