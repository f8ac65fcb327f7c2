"""A checkpoint in the terms that the shared checks ask for."""

import re
from collections.abc import Iterator
from typing import Any

from qlint.analysis.settings import is_size
from qlint.analysis.shapes import without_point
from qlint.api import (
    Aspect,
    Context,
    Description,
    Doubt,
    Fidelity,
    Key,
    Model,
    ModelSettings,
    SavedFolder,
    ShownSizes,
    SourceKind,
    SourceRole,
    SpecialId,
    Tokenizer,
    Whole,
    value_at,
)
from qlint.api.aspects import Aspects
from qlint.rules.checks.architecture.description import skip_architecture
from qlint.rules.checks.changes.conversions import kept_aspects, with_needed
from qlint.rules.checks.conversion.rules import skip_weights
from qlint.rules.checks.quantizers.declared import (
    AWQ_CONFIG_NAME,
    quantization_name,
    read_quantization,
)
from qlint.rules.checks.quantizers.table import packed_endings
from qlint.rules.checks.settings.aspects import folder_aspects
from qlint.rules.checks.settings.reading import (
    TIE_KEYS,
    has_own_code,
    is_untied,
    read_config,
    text_section,
    tie_flags,
)
from qlint.rules.checks.settings.saved import GENERATIVE_CLASSES
from qlint.rules.checks.settings.shown import sizes_by_name
from qlint.rules.checks.tensors.parts import embeddings
from qlint.rules.checks.tokenizer.aspects import tokenizer_aspects
from qlint.rules.checks.tokenizer.configs import describe_by_config
from qlint.rules.checks.tokenizer.files import has_tokenizer
from qlint.rules.companions import MODEL_CONFIG, MODULES
from qlint.rules.dialects.checkpoints import ADAPTER_WEIGHTS, CONFIG_NAME
from qlint.rules.dialects.checkpoints.container import is_binary
from qlint.rules.dialects.checkpoints.model import Checkpoint, Header, Index, UnfetchedCheckpoint
from qlint.rules.dialects.checkpoints.peft.adapter import adapter_sets_apart
from qlint.rules.dialects.checkpoints.roles import (
    is_mlx,
    lacks_config,
    model_config,
    severity_under,
    transformers_config,
)
from qlint.rules.dialects.checkpoints.weight_names import (
    is_loaded_by_name,
    loaded_instead,
    variant_of,
)

#: By `model_type`, the rows that a class adds to its embedding without a setting that says so.
_SPARE_ROWS = {"moshi": 1}

_OWN_CODE = Doubt("The model brings its own code")
# MLX's loaders reorder convolutions, rename layers and drop towers, and refuse what else is wrong.
_MLX = Doubt("MLX has laid the model out in its own way", "error", drops_tensors=True)
# What a language model holds besides its layers: the embedding, the final norm and the head.
_TRUNK = r"(?:(?:model|language_model|transformer|decoder|gpt_neox|backbone)\.){0,4}\w+\.weight"
_TRUNK_WITHOUT_HEAD = rf"(?!.*lm_head){_TRUNK}"
# EAGLE's draft models name the architecture of the model that they serve, and borrow its parts.
_DRAFT = Doubt("The model is a draft for speculative decoding", drops_tensors=True)
_DRAFT_NAMES = ("fc.weight", "model.fc.weight")

#: The classes that use these names hand `pad_token_id` to torch, which checks it.
_PADDED_EMBEDDING = r"(?:.*\.)?(?:model\.embed_tokens|embeddings\.word_embeddings)\.weight"


class TranslatedCheckpoint(Checkpoint):
    def read_settings(self, context: Context) -> ModelSettings | None:
        if not self.is_whole_model:
            return None
        values = context.neighbours.data(CONFIG_NAME, "config")
        if not isinstance(values, dict):
            return None
        text = read_config("transformers", values, CONFIG_NAME)
        if transformers_config(self, context):
            return text._replace(towers=_towers(values), severity=severity_under(values))
        # Other loaders borrow the keys of transformers, and agree with it only on these.
        return ModelSettings(layers=text.layers, extra_layers=text.extra_layers, width=text.width)

    def saved_folder(self, context: Context) -> SavedFolder | None:
        if not self.is_whole_model or not is_loaded_by_name(context):
            return None
        return SavedFolder(is_foreign=is_mlx(self, context))

    def shown_sizes(self, context: Context) -> ShownSizes:
        """An embedding shows nothing where another setting gives its size."""
        settings, shown = context.model_settings(self), sizes_by_name(self, context)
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

    def loaded_as(self, context: Context) -> Whole | None:
        if re.fullmatch(ADAPTER_WEIGHTS, context.name):
            return "adapter" if context.inventory(self).scope == "model" else None
        return "model" if context.derive(model_config, self) else None

    def as_source(self, context: Context) -> SourceRole | None:
        if re.fullmatch(ADAPTER_WEIGHTS, context.name):
            return None
        is_default = variant_of(context.name) == "" and not loaded_instead(context)
        return SourceRole("checkpoint", is_default)

    def converted_from(self, context: Context) -> SourceKind | None:
        return None if re.fullmatch(ADAPTER_WEIGHTS, context.name) else "checkpoint"

    def compare_with_source(self, context: Context) -> Fidelity:
        from qlint.rules.checks.conversion.comparison.run import compare_by_name

        quantization = read_quantization(context)
        if quantization and quantization.settings.get("transform_config"):
            skip_weights(context, "The config declares a rotation")
            return Fidelity()
        return compare_by_name(self, context, "checkpoint", quantization_name(context))

    def describe_architecture(self, context: Context) -> Description | None:
        if not self.is_whole_model or not is_loaded_by_name(context):
            return None
        if lacks_config(self, context):
            context.skip("config", f"There is no {CONFIG_NAME}", "config and architecture checks")
        config = context.neighbours.data(CONFIG_NAME, "config")
        if not isinstance(config, dict) or loaded_instead(context):
            return None
        is_diffusers = isinstance(config.get("_class_name"), str) and (
            context.name.startswith("diffusion_") or "model_type" not in config
        )
        architecture = config.get("_class_name" if is_diffusers else "model_type")
        if not isinstance(architecture, str):
            skip_architecture(context, f"{CONFIG_NAME} has no model_type")
            return None
        return Description(
            "diffusers" if is_diffusers else "transformers",
            architecture,
            config,
            file=CONFIG_NAME,
            classes=[architecture] if is_diffusers else _classes(config),
            needs_head=MODULES.name not in context.neighbours.names(),  # sentence-transformers
            is_quantized=_is_quantized(self, context),
            doubt=_doubt(self, config, context),
            invalid=_invalid_settings(config, context),
            disputed=TIE_KEYS if True in tie_flags(config) else (),
        )

    def aspects(self, context: Context) -> Iterator[Aspect]:
        yield from folder_aspects(context)
        yield from tokenizer_aspects(context)

    def kept_aspects(self, own: Aspects, source: Aspects, context: Context) -> Iterator[Aspect]:
        return kept_aspects(with_needed(own, own.get(("setting", "layers"))), source)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        if context.inventory(self).scope != "model":
            return None
        if not self.is_whole_model:
            return Tokenizer(is_whole=False)
        special_ids = _special_ids(self, context)
        if not has_tokenizer(context):
            settings = context.model_settings(self)
            if settings is None:
                return None
            file = describe_by_config(context).file_without_stop_ids
            return Tokenizer(settings, special_ids=special_ids, file_without_stop_ids=file)
        tokenizer = describe_by_config(context)._replace(special_ids=special_ids)
        if isinstance(self, UnfetchedCheckpoint):
            return tokenizer
        return tokenizer._replace(embeds_tokens=bool(context.derive(embeddings, self)))

    def sets_apart(self, name: str, context: Context) -> bool:
        return adapter_sets_apart(self, name, context)


class TranslatedPointer(TranslatedCheckpoint, UnfetchedCheckpoint):
    pass


class TranslatedHeader(TranslatedCheckpoint, Header):
    pass


class TranslatedIndex(TranslatedCheckpoint, Index):
    pass


def build(context: Context) -> Model:
    if is_binary(context.name, context.neighbours):
        return TranslatedHeader(context)
    return TranslatedIndex(context)


def _towers(config: dict[str, Any]) -> list[ModelSettings]:
    nested = [(key,) for key in config if key.endswith("_config") and isinstance(config[key], dict)]
    sections = [at for at in [(), *nested] if at != text_section("transformers", config)]
    return [read_config("transformers", config, CONFIG_NAME, section=at) for at in sections]


def _sizes_named(text: dict[str, Any], pattern: str) -> list[int]:
    return [value for key, value in text.items() if re.search(pattern, key) and is_size(value)]


def _is_padded(text: dict[str, Any], declared: int, rows: int) -> bool:
    """Whether a setting gives the padded size, the number of extra rows, or a multiple."""
    others = {key: value for key, value in text.items() if key != "vocab_size"}
    return any(
        rows in (value, declared + value, declared + -declared % value)
        for value in _sizes_named(others, "vocab|embedding_size")
    )


def _invalid_settings(config: dict[str, Any], context: Context) -> list[Key]:
    """A size that is only written with a point, as `4096.0`, still says what it means."""
    places = context.neighbours.validate(MODEL_CONFIG)
    values = {at: without_point(value_at(config, at)) for at in places}
    return [tuple(map(str, at)) for at, value in values.items() if not is_size(value)]


def _classes(config: dict[str, Any]) -> list[str]:
    names = config.get("architectures")
    if not names:
        # Release 4.57 wrote the class of the whole model here. Others write the text model's.
        nested = value_at(config, ("text_config", "architectures"))
        return [name for name in _strings(nested) if name.endswith("ForConditionalGeneration")]
    return _strings(names)


def _strings(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _is_quantized(checkpoint: Checkpoint, context: Context) -> bool:
    if read_quantization(context) or AWQ_CONFIG_NAME in context.neighbours.names():
        return True
    # Packed tensors that nothing declares are one fault, and not many absent and surplus tensors.
    endings = packed_endings().quantized
    return any(tensor.name.endswith(endings) for tensor in checkpoint.tensors)


def _doubt(checkpoint: Checkpoint, config: dict[str, Any], context: Context) -> Doubt | None:
    if has_own_code(config) or has_own_code(config.get("text_config")):
        return _OWN_CODE
    has_draft_layer = any(each.name in _DRAFT_NAMES for each in checkpoint.tensors)
    if has_draft_layer or "draft_vocab_size" in config:
        return _DRAFT
    if not is_mlx(checkpoint, context):
        return None
    # Where the config does not say, many of MLX's classes tie a head that transformers does not.
    return _MLX._replace(keeps=_TRUNK if is_untied(config) else _TRUNK_WITHOUT_HEAD)


def _special_ids(checkpoint: Checkpoint, context: Context) -> list[SpecialId]:
    config, settings = transformers_config(checkpoint, context), context.model_settings(checkpoint)
    if config is None or settings is None:
        return []
    section = text_section("transformers", config)
    # Models of audio codes keep their special tokens just past the codebook.
    if value_at(config, (*section, "num_codebooks")) is not None:
        return []
    names = (item.name for item in context.derive(embeddings, checkpoint))
    checks_padding = any(re.fullmatch(_PADDED_EMBEDDING, name) for name in names)
    ids = []
    for setting in settings.padding_ids:
        is_fatal = checks_padding and setting.at == (*section, "pad_token_id")
        ids.append(SpecialId(setting, (settings.severity or "error") if is_fatal else "warning"))
    # A class that does not generate never reads the start and end ids that it inherits.
    classes = config.get("architectures")
    if not classes or any(ending in str(classes) for ending in GENERATIVE_CLASSES):
        ids += map(SpecialId, (*settings.start_ids, *settings.end_ids))
    return ids
