"""How a checkpoint uses the tokenizer beside it."""

import re

from qlint.api import Context, SpecialId, Tokenizer, value_at
from qlint.rules.checks.settings.reading import text_section
from qlint.rules.checks.tensors.parts import embeddings
from qlint.rules.checks.tokenizer.configs import describe_by_config
from qlint.rules.checks.tokenizer.files import has_tokenizer
from qlint.rules.dialects.safetensors.model import Checkpoint, UnfetchedCheckpoint
from qlint.rules.dialects.safetensors.roles import transformers_config

#: The classes that use these names hand `pad_token_id` to torch, which checks it.
_PADDED_EMBEDDING = r"(?:.*\.)?(?:model\.embed_tokens|embeddings\.word_embeddings)\.weight"
_GENERATIVE_CLASS = r"CausalLM|LMHead|ConditionalGeneration"


def describe_tokenizer(checkpoint: Checkpoint, context: Context) -> Tokenizer | None:
    if context.inventory(checkpoint).scope != "model":
        return None
    if not checkpoint.is_whole_model:
        return Tokenizer(is_whole=False)
    special_ids = _special_ids(checkpoint, context)
    if not has_tokenizer(context):
        settings = context.model_settings(checkpoint)
        return Tokenizer(settings, special_ids=special_ids) if settings else None
    tokenizer = describe_by_config(context)._replace(special_ids=special_ids)
    if isinstance(checkpoint, UnfetchedCheckpoint):
        return tokenizer
    return tokenizer._replace(embeds_tokens=bool(context.derive(embeddings, checkpoint)))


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
    if not classes or re.search(_GENERATIVE_CLASS, str(classes)):
        ids += map(SpecialId, (*settings.start_ids, *settings.end_ids))
    return ids
