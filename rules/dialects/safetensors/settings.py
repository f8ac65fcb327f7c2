"""What `config.json` says of a checkpoint, and what its tensors show of that."""

import re
from collections.abc import Iterator
from typing import Any

from qlint.analysis.settings import is_size
from qlint.api import (
    Cause,
    Context,
    ModelSettings,
    Problem,
    Setting,
    ShownSizes,
    Stage,
    plural,
    rule,
    value_at,
)
from qlint.rules.checks.settings.reading import read_config, text_section
from qlint.rules.checks.settings.rules import contradiction
from qlint.rules.checks.settings.shown import sizes_by_name
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.roles import severity_under, transformers_config

_LAYER_LISTS = ("layer_types", "mlp_layer_types")
#: By `model_type`, the rows that a class adds to its embedding without a setting that says so.
_SPARE_ROWS = {"moshi": 1}


def checkpoint_settings(checkpoint: Checkpoint, context: Context) -> ModelSettings | None:
    if not checkpoint.is_whole_model:
        return None
    values = context.neighbours.data(CONFIG_NAME, "config")
    if not isinstance(values, dict):
        return None
    text = read_config("transformers", values, CONFIG_NAME)
    if transformers_config(checkpoint, context) is None:
        # Other loaders borrow the keys of transformers, and agree with it only on these.
        return ModelSettings(layers=text.layers, extra_layers=text.extra_layers, width=text.width)
    nested = [key for key in values if key.endswith("_config") and isinstance(values[key], dict)]
    towers = [
        read_config("transformers", values, CONFIG_NAME, section=section)
        for section in [(), *((key,) for key in nested)]
        if section != text_section("transformers", values)
    ]
    return text._replace(towers=towers, severity=severity_under(values))


def checkpoint_sizes(checkpoint: Checkpoint, context: Context) -> ShownSizes:
    """An embedding shows nothing where another setting gives its size."""
    settings, shown = context.model_settings(checkpoint), sizes_by_name(checkpoint, context)
    if settings is None:
        return {}
    config = context.neighbours.data(CONFIG_NAME, "config")
    text = value_at(config, text_section("transformers", config))
    own_widths = _sizes_named(text, r"embed\w*_(?:size|dim)")
    if any(each.size in own_widths for each in shown.get("width", ())):
        del shown["width"]
    if settings.vocabulary and shown.get("vocabulary"):
        declared, rows = settings.vocabulary.value, shown["vocabulary"][0].size
        has_spare_rows = rows - declared == _SPARE_ROWS.get(str(config["model_type"]))
        if has_spare_rows or _is_padded(text, declared, rows):
            del shown["vocabulary"]
    return shown


def _sizes_named(text: dict[str, Any], pattern: str) -> list[int]:
    return [value for key, value in text.items() if re.search(pattern, key) and is_size(value)]


def _is_padded(text: dict[str, Any], declared: int, rows: int) -> bool:
    """Whether a setting gives the padded size, the number of extra rows, or a multiple."""
    others = {key: value for key, value in text.items() if key != "vocab_size"}
    return any(
        rows in (value, declared + value, declared + -declared % value)
        for value in _sizes_named(others, "vocab|embedding_size")
    )


@rule("layer-types-mismatch", "error", topic="settings", on=Checkpoint, stage=Stage.LAST)
def layer_types_mismatch(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """`layer_types` in `config.json` does not have one entry for each layer.

    transformers refuses the config. It happens when layers are pruned or stacked, and only
    `num_hidden_layers` is updated. Entries for multi-token prediction layers are allowed.

    Example config.json:
        {"model_type": "acme", "num_hidden_layers": 1,
      -  "layer_types": ["sliding_attention", "full_attention"]}
      +  "layer_types": ["full_attention"]}
    Example model.safetensors:
        {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    config, settings = transformers_config(checkpoint, context), context.model_settings(checkpoint)
    if config is None or settings is None:
        return
    for tower in (settings, *settings.towers):
        layers = tower.layers
        if layers is None or (tower is settings and context.reported(Cause.setting(layers.key))):
            continue
        extra = tower.extra_layers.value if tower.extra_layers else 0
        section = layers.at[:-1]
        for key in _LAYER_LISTS:
            entries = value_at(config, (*section, key))
            if isinstance(entries, list) and len(entries) - layers.value not in (0, extra):
                listed = Setting(entries, (*section, key), CONFIG_NAME)
                has = f"has {plural(len(entries), 'entry')}, but {layers.key} is {layers.value}"
                yield contradiction(listed, layers, has, settings.severity)._replace(group=section)
