"""How a model uses its tokenizer, by the `config.json` that travels with it in any format."""

import re
from typing import Any

from qlint.api import Context, Path, Setting, Tokenizer, value_at
from qlint.rules.checks.architecture.library import DEFAULT_SCHEME, read_built_in
from qlint.rules.checks.settings.reading import read_config, text_section
from qlint.rules.checks.settings.saved import GENERATIVE_CLASSES
from qlint.rules.checks.tokenizer.files import read_companion
from qlint.rules.companions import GENERATION_CONFIG, MODEL_CONFIG

_PLACEHOLDER_KEY = r"(?:image|img|video|audio|vision|speech)\w*_(?:id|index)"
#: A model with one of these may generate from another vocabulary than it reads, such as sound's.
_OWN_DECODERS = ("decoder", "decoder_config", "codec_config")
#: Remote code and further towers may keep the embeddings of added tokens elsewhere.
_OWN_EMBEDDINGS = ("auto_map", "vision_config", "audio_config", *_OWN_DECODERS)


def describe_by_config(context: Context, folder: str = "") -> Tokenizer:
    """`embeds_tokens` is what the config implies. Whoever sees the tensors knows better."""
    file = folder + MODEL_CONFIG.name
    config = context.neighbours.data(file, "config")
    if not isinstance(config, dict):
        config = {}
    settings = read_config("transformers", config, file)
    roots = (), text_section("transformers", config)
    classes = [name for root in roots for name in strings_at(config, (*root, "architectures"))]
    # sentence-transformers wraps language models too, and only encodes with them.
    only_encodes = "modules.json" in context.neighbours.names(folder)
    generates = not only_encodes and any(name.endswith(GENERATIVE_CLASSES) for name in classes)
    has_encoder = any(value_at(config, (*root, "is_encoder_decoder")) for root in roots)
    tokenizer = Tokenizer(
        settings,
        folder=folder,
        embeds_tokens=generates or _has_table(config),
        placeholders=placeholder_ids(config),
        severity="warning" if any(key in config for key in _OWN_EMBEDDINGS) else None,
        continues_prompts=generates and not has_encoder,
    )
    if not generates:
        return tokenizer
    generation_file = folder + GENERATION_CONFIG.name
    generation = read_companion(context, GENERATION_CONFIG, folder)
    is_unknown = generation is None and context.neighbours.state(generation_file).kind != "missing"
    if is_unknown or any(key in config for key in _OWN_DECODERS):
        return tokenizer
    end_ids = settings.end_ids
    if generation is not None:  # it replaces the config, also in what it leaves out
        end_ids = read_config("transformers", generation, generation_file).end_ids
    stop_strings = strings_at(generation, ("stop_strings",))
    names_none = generation is not None and generation.get("eos_token_id") in (None, [])
    return tokenizer._replace(
        file_without_stop_ids=generation_file if names_none and not stop_strings else None,
        stop_ids=[each for each in end_ids if key_path(each) == key_path(end_ids[0])],
        stop_strings=stop_strings,
    )


def _has_table(config: dict[str, Any]) -> bool:
    """In every architecture that has a table, vocab_size is that of a token embedding."""
    return read_built_in(DEFAULT_SCHEME, str(config.get("model_type"))) is not None


def key_path(setting: Setting) -> Path:
    """The place of the key that holds an id, alone or in a list."""
    return setting.at[:-1] if isinstance(setting.at[-1], int) else setting.at


def strings_at(config: Any, at: Path) -> list[str]:
    """A key holds one string or a list of them."""
    value = value_at(config, at)
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str)]


def placeholder_ids(config: Any) -> set[int]:
    if not isinstance(config, dict):
        return set()
    return {
        value
        for key, value in config.items()
        if type(value) is int and re.fullmatch(_PLACEHOLDER_KEY, key)
    }
