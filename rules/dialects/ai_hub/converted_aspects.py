"""What of a bundle's settings and tokenizer must be those of its source."""

from collections.abc import Iterator

from qlint.api import Aspect, Context
from qlint.api.aspects import Aspects
from qlint.rules.checks.changes.conversions import kept_aspects, value_of, without_window
from qlint.rules.checks.settings.aspects import config_aspects
from qlint.rules.companions import MODEL_CONFIG
from qlint.rules.dialects.ai_hub import GENIE_CONFIG

_SCALING = ("rope_scaling", "rope_factor")


def converted_aspects(own: Aspects, source: Aspects, context: Context) -> Iterator[Aspect]:
    # The exporter leaves out or renames the other kinds.
    has_scaling = "llama3" in (value_of(each, "setting", "rope_scaling") for each in (own, source))
    copied = {
        aspect.name
        for aspect in config_aspects("transformers", context, MODEL_CONFIG.name)
        if aspect.setting.value == value_of(source, aspect.kind, aspect.name)
    }
    for aspect in kept_aspects(without_window(own), source):
        if aspect.setting.file != GENIE_CONFIG:
            yield aspect
            continue
        is_scaling = aspect.name in _SCALING
        # genie-setting-mismatch holds it against the bundle's faithful copy of the config.
        is_held = aspect.name in copied and (aspect.is_written or is_scaling)
        if not is_held and (has_scaling or not is_scaling):
            yield aspect
