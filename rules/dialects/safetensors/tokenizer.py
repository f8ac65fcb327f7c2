"""A checkpoint as the host of the tokenizer beside it."""

from typing import Any

from qlint.api import Context, Host, Path, Stops, value_at
from qlint.rules.checks.tokenizer.host import (
    first_stated,
    largest_embedding,
    listed,
    placeholder_ids,
)
from qlint.rules.checks.tokenizer.vocabulary import read_companion
from qlint.rules.companions import GENERATION_CONFIG
from qlint.rules.dialects.safetensors.model import Checkpoint, UnfetchedCheckpoint

_CONFIG = "config.json"
_GENERATION = GENERATION_CONFIG.name
_TEXT_MODELS: tuple[Path, ...] = (("text_config",), ("llm_config",), ("language_config",), ())
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_GENERATIVE_HEADS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
#: A model with one of these may generate from another vocabulary than it reads, such as sound's.
_OWN_DECODERS = ("decoder", "decoder_config", "codec_config")
#: Remote code and further towers may keep the embeddings of added tokens elsewhere.
_OWN_EMBEDDINGS = ("auto_map", "vision_config", "audio_config", *_OWN_DECODERS)


def describe_host(checkpoint: Checkpoint, context: Context) -> Host | None:
    inventory = context.inventory(checkpoint)
    if inventory.scope != "model":
        return None
    if not checkpoint.is_whole_model:
        return Host(is_whole=False)
    config = context.neighbours.data(_CONFIG, "config")
    if not isinstance(config, dict):
        config = {}
    embedding = largest_embedding(inventory.items)
    vocab_size = first_stated(config, _CONFIG, _TEXT_MODELS, "vocab_size")
    generates = _generates(config, context)
    if isinstance(checkpoint, UnfetchedCheckpoint):
        embeds_tokens = generates or _has_table(config)
    else:
        embeds_tokens = embedding is not None
    return Host(
        embedding=embedding,
        # Without a token embedding, as in speech recognition, vocab_size counts the outputs.
        vocab_size=vocab_size if embeds_tokens else None,
        placeholders=placeholder_ids(config),
        may_embed_elsewhere=any(key in config for key in _OWN_EMBEDDINGS),
        stops=_stops(config, context) if generates else None,
        continues_prompts=generates and not _has_encoder(config),
        context_length=first_stated(config, _CONFIG, _TEXT_MODELS, *_CONTEXT_KEYS),
    )


def _generates(config: dict[str, Any], context: Context) -> bool:
    # sentence-transformers wraps language models too, and only encodes with them.
    if "modules.json" in context.neighbours.names():
        return False
    return any(
        name.endswith(_GENERATIVE_HEADS)
        for root in _TEXT_MODELS
        for name in listed(value_at(config, (*root, "architectures")), str)
    )


def _has_table(config: dict[str, Any]) -> bool:
    """In every architecture that has a table, vocab_size is that of a token embedding."""
    from qlint.rules.checks.architecture.library import DEFAULT_SCHEME, read_built_in

    return read_built_in(DEFAULT_SCHEME, str(config.get("model_type"))) is not None


def _has_encoder(config: dict[str, Any]) -> bool:
    return any(value_at(config, (*root, "is_encoder_decoder")) for root in _TEXT_MODELS)


def _stops(config: dict[str, Any], context: Context) -> Stops | None:
    generation = read_companion(context, GENERATION_CONFIG)
    is_unknown = generation is None and context.neighbours.state(_GENERATION).kind != "missing"
    if is_unknown or any(key in config for key in _OWN_DECODERS):
        return None
    strings = listed(value_at(generation, ("stop_strings",)), str)
    if ids := listed(value_at(generation, ("eos_token_id",)), int):
        return Stops(ids, ("eos_token_id",), _GENERATION, strings)
    for root in reversed(_TEXT_MODELS):
        at = (*root, "eos_token_id")
        if ids := listed(value_at(config, at), int):
            return Stops(ids, at, _CONFIG, strings)
    return None
