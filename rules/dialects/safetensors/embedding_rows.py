"""The vocabulary size in `config.json`, against the rows of the embedding."""

import re
from collections.abc import Iterator

from qlint.api import Cause, Context, Item, Problem, Related, quote
from qlint.rules.checks.settings.configs import hidden_size
from qlint.rules.checks.settings.rules import vocab_size_mismatch
from qlint.rules.checks.tensors.text_models import find_embedding
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.roles import (
    TEXT_MODEL,
    ModelConfig,
    Section,
    transformers_config,
)

_EMBEDDING = (
    rf"(?:{TEXT_MODEL}(?:embed_tokens|tok_embeddings|embed_in|wte|word_embeddings|shared)"
    r"|backbone\.embeddings|(?:\w+\.)?embeddings\.word_embeddings)\.weight"
)
_HEAD = rf"{TEXT_MODEL}lm_head\.weight"
#: By `model_type`, the rows that a class adds to its embedding without a setting that says so.
_SPARE_ROWS = {"moshi": 1}


def _vocabulary_tensors(checkpoint: Checkpoint, context: Context) -> tuple[list[Item], list[Item]]:
    """The token embeddings, and the output heads."""
    items = [item for item in context.inventory(checkpoint).items if ".layers." not in item.name]
    is_embedding, is_head = re.compile(_EMBEDDING).fullmatch, re.compile(_HEAD).fullmatch
    embeddings = sorted((item for item in items if is_embedding(item.name)), key=lambda i: i.name)
    return embeddings, [item for item in items if is_head(item.name)]


def _rows(items: list[Item]) -> set[int]:
    """bitsandbytes stores a matrix as one column, whose length says nothing."""
    shapes = (item.shape for item in items if item.shape and len(item.shape) == 2)
    return {rows for rows, columns in shapes if isinstance(rows, int) and columns != 1}


@vocab_size_mismatch.also(on=Checkpoint)
def rows_against_config(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    config = transformers_config(checkpoint, context)
    declared = config.text.size("vocab_size") if config else None
    if config is None or declared is None:
        return
    embeddings, heads = context.derive(_vocabulary_tensors, checkpoint)
    sizes = _rows(embeddings)
    if len(sizes) != 1 or declared in sizes:
        return
    (rows,) = sizes
    embedding = next(item for item in embeddings if _rows([item]))
    has_input_only_rows = rows > declared and declared in _rows(heads)
    has_spare_rows = rows - declared == _SPARE_ROWS.get(str(config.values["model_type"]))
    if has_input_only_rows or has_spare_rows or _is_explained(config.text, declared, rows):
        return
    causes = (Cause.ARCHITECTURE, Cause.setting("vocab_size"), Cause.misshapen(embedding.name))
    if context.reported(*causes) or _is_another_models(config, embedding):
        return
    from qlint.rules.checks.architecture.verdict import examine

    if context.derive(examine, checkpoint).is_sound:
        return
    yield Problem(
        (*config.text.at, "vocab_size"),
        f"vocab_size is {declared}, but {quote(embedding.name)} has {rows} rows",
        help=f"set it to {rows} if the embedding was resized",
        related=(Related(embedding.written.dimension_at(0), "the rows", embedding.file),),
        severity=config.severity,
        file=CONFIG_NAME,
        covers=(Cause.setting("vocab_size"),),
    )


def _is_explained(text: Section, declared: int, rows: int) -> bool:
    """Whether a setting gives the padded size, the number of extra rows, or a multiple."""
    for key in text.values:
        value = text.size(key)
        if value is None or key == "vocab_size" or not re.search("vocab|embedding_size", key):
            continue
        if rows in (value, declared + value, declared + -declared % value):
            return True
    return False


def _is_another_models(config: ModelConfig, embedding: Item) -> bool:
    """`config-mismatch` reports a config whose hidden size is wrong too."""
    width = hidden_size(config.values)
    is_compared = find_embedding([embedding.written]) and embedding.packing is None
    return bool(is_compared and width and embedding.shape and embedding.shape[1] != width.value)
