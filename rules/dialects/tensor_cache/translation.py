"""A tensor cache in the terms that the shared checks ask for."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from qlint.api import (
    Aspect,
    Context,
    Description,
    Fidelity,
    ModelSettings,
    SavedFolder,
    Severity,
    ShownSizes,
    Tally,
    Tokenizer,
    Weight,
    value_at,
)
from qlint.api.aspects import Aspects
from qlint.rules.checks.architecture.description import skip_architecture
from qlint.rules.checks.changes.conversions import kept_aspects, without_window
from qlint.rules.checks.settings.aspects import config_aspects
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.checks.settings.shown import shown_by, sizes_by_name, text_embeddings
from qlint.rules.checks.tokenizer.aspects import tokenizer_aspects
from qlint.rules.checks.tokenizer.configs import placeholder_ids, strings_at
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.chat_config import (
    MODEL_CONFIG,
    place_of,
    preset_of,
    setting_places,
    table_settings,
)
from qlint.rules.dialects.tensor_cache.folder import original_of
from qlint.rules.dialects.tensor_cache.metadata import tally_of
from qlint.rules.dialects.tensor_cache.misfits import find_misfit
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.preset_rules import preset_difference
from qlint.rules.dialects.tensor_cache.quantization import piece_of

_TEMPLATE = "conv_template"


class TranslatedCache(TensorCache):
    def read_settings(self, context: Context) -> ModelSettings | None:
        if not isinstance(self.config, dict):
            return None
        settings = read_config("mlc", self.config, CONFIG_NAME)
        base = settings.rope_base
        if base and base.key == "position_embedding_base" and base.value == 0:
            return settings._replace(rope_base=None)  # MLC then takes its default
        return settings

    def saved_folder(self, context: Context) -> SavedFolder | None:
        return SavedFolder(config=CONFIG_NAME, within=("model_config",), is_foreign=True)

    def shown_sizes(self, context: Context) -> ShownSizes:
        settings, shown = context.model_settings(self), sizes_by_name(self, context)
        for item in text_embeddings(self, context):
            unpacked = item.packing.shape if item.packing else None
            if "width" in shown and unpacked and isinstance(width := unpacked[-1], int):
                shown["width"].append(shown_by(item, -1, width, self))
        if settings and settings.vocabulary and shown.get("vocabulary"):
            rows = shown["vocabulary"][0]
            # The engine checks the logits, and an unknown model may pad its embedding beyond those.
            inner = table_settings(self.config).get("vocab_size")
            is_certain = settings.vocabulary.value > rows.size or inner == rows.size
            severity: Severity | None = None if is_certain else "warning"
            shown["vocabulary"][0] = rows._replace(severity=severity, subject="vocab_size")
        return shown

    def describe_architecture(self, context: Context) -> Description | None:
        if self.architecture is None or not self.tensors:
            return None
        if obstacle := _obstacle(self):
            skip_architecture(context, obstacle)
            return None
        preset = preset_of(self.config)
        difference = context.derive(preset_difference, self)
        if difference or find_misfit(self.tensors, preset):
            return None  # the config is another export's, and that is reported
        return Description(
            "mlc",
            self.architecture,
            table_settings(self.config),
            file=CONFIG_NAME,
            place=partial(place_of, setting_places(self.config)),
            is_quantized=preset is None,
        )

    def aspects(self, context: Context) -> Iterator[Aspect]:
        yield from config_aspects("mlc", context, CONFIG_NAME)
        yield from tokenizer_aspects(context)

    def kept_aspects(self, own: Aspects, source: Aspects, context: Context) -> Iterator[Aspect]:
        """The engine has a conversation template of its own, and reads no other."""
        kept = kept_aspects(without_window(own), source)
        return (aspect for aspect in kept if aspect.kind != "template")

    def weights(self, context: Context) -> Sequence[Weight]:
        from qlint.rules.dialects.tensor_cache.weights import cache_weights

        return cache_weights(self, context)

    def compare_with_source(self, context: Context) -> Fidelity:
        from qlint.rules.checks.conversion.comparison.run import compare_by_name

        # Copies raise the problems of their original, so that a run reports each once.
        file = original_of(self, context)
        weights, differences = compare_by_name(self, context, "mlc", self.architecture)
        moved = [each._replace(problem=each.problem._replace(file=file)) for each in differences]
        return Fidelity(weights, moved)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        config, settings = self.config, context.model_settings(self) or ModelSettings()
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

    def tally(self, context: Context) -> Tally:
        return tally_of(self, context)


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


def _generates(config: Any) -> bool:
    """MLC writes a conversation template for its embedding models too."""
    if not isinstance(config, dict):
        return False
    kind = str(config.get("model_type"))
    is_encoder = kind.startswith("bert") or kind.endswith("embedding")
    return not is_encoder and config.get("model_task") != "embedding"
