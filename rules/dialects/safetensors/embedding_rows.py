"""The ids and the vocabulary size in `config.json`, against the rows of the embedding."""

import re
from collections.abc import Iterator

from qlint.api import Cause, Context, Item, Path, Problem, Related, Stage, quote, rule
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
#: The classes that use these names hand `pad_token_id` to torch, which checks it.
_PADDED_EMBEDDING = r"(?:.*\.)?(?:model\.embed_tokens|embeddings\.word_embeddings)\.weight"
_GENERATIVE_CLASS = r"CausalLM|LMHead|ConditionalGeneration"
_GENERATION_IDS = ("bos_token_id", "eos_token_id", "decoder_start_token_id")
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


@rule("special-id-out-of-range", "warning", topic="tokenizer", on=Checkpoint, stage=Stage.RELATIONS)
def special_id_out_of_range(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """A special token's id in `config.json` lies past the end of the vocabulary.

    It was left over from another tokenizer. The model can never produce such an end token, and
    fails when it is fed such a start or padding token. It is an error for `pad_token_id` in the
    Llama and BERT families, which then do not load. Negative ids stand for none, and pass.

    Example config.json:
      - {"model_type": "acme", "vocab_size": 4, "eos_token_id": 50256}
      + {"model_type": "acme", "vocab_size": 4, "eos_token_id": 3}
    Example model.safetensors:
        {"model.embed_tokens.weight": {"dtype": "F16", "shape": [4, 2], "data_offsets": [0, 16]}}
    """
    config = transformers_config(checkpoint, context)
    declared = config.text.size("vocab_size") if config else None
    # Models of audio codes keep their special tokens just past the codebook.
    if config is None or declared is None or "num_codebooks" in config.text.values:
        return
    beyond = [(at, value) for at, value in _special_ids(config) if value >= declared]
    if not beyond:
        return
    embeddings, _ = context.derive(_vocabulary_tensors, checkpoint)
    size = max([declared, *_rows(embeddings)])
    checks_padding = any(re.fullmatch(_PADDED_EMBEDDING, item.name) for item in embeddings)
    for at, value in beyond:
        if value < size:
            continue
        key = next(step for step in reversed(at) if isinstance(step, str))
        is_fatal = checks_padding and at == (*config.text.at, "pad_token_id")
        yield Problem(
            at,
            f"{key} is {value}, but the ids of the vocabulary end at {size - 1}",
            help="take the id from this model's tokenizer",
            severity=(config.severity or "error") if is_fatal else None,
            file=CONFIG_NAME,
            group="ids",
            covers=(Cause.setting(key),),
        )


def _special_ids(config: ModelConfig) -> Iterator[tuple[Path, int]]:
    """A class that does not generate never reads the start and end ids that it inherits."""
    classes = config.values.get("architectures")
    generates = not classes or re.search(_GENERATIVE_CLASS, str(classes))
    keys = ("pad_token_id", *_GENERATION_IDS) if generates else ("pad_token_id",)
    for root, values in {(): config.values, config.text.at: config.text.values}.items():
        for key in keys:
            value = values.get(key)
            if type(value) is int:
                yield (*root, key), value
            elif isinstance(value, list):
                for index, each in enumerate(value):
                    if type(each) is int:
                        yield (*root, key, index), each
