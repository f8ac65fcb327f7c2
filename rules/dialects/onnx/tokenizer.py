"""How an ONNX model uses the tokenizer beside it, or beside its `onnx/` folder."""

import re
from collections.abc import Iterator

from qlint.api import Context, Item, Model, Orphan, Problem, SpecialId, Tokenizer
from qlint.rules.checks.folder.exports import tokenizer_folder
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.checks.tensors.parts import row_count, with_most_rows
from qlint.rules.checks.tokenizer.configs import describe_by_config, placeholder_ids
from qlint.rules.checks.tokenizer.ids import special_ids_beyond, token_out_of_range
from qlint.rules.dialects.onnx import EXPORT_FOLDER, GENAI_CONFIG
from qlint.rules.dialects.onnx.genai_config import GenaiConfig, read_genai_config
from qlint.rules.dialects.onnx.graph import Value
from qlint.rules.dialects.onnx.model import Onnx, model_names
from qlint.rules.dialects.onnx.quantized import DEQUANTIZE, GATHER, QUANTIZE

_TOKEN_INPUT = r"(?:decoder_)?input_ids|(?:input_)?(?:tokens|token_ids)|ids|text"
#: The operators that look rows up: which input is the table, and which the ids.
_LOOKUPS = {
    "Gather": (0, 1),
    GATHER: (0, 1),
    "EmbedLayerNormalization": (2, 0),
    "QEmbedLayerNormalization": (2, 0),
}
_KEEP_IDS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_KEEP_ROWS = ("Identity", "Cast", QUANTIZE, DEQUANTIZE)
#: Ends the search in a graph that has a cycle.
_MOST_STEPS = 8


def describe_tokenizer(model: Model, context: Context) -> Tokenizer | None:
    folder = tokenizer_folder(context, EXPORT_FOLDER)
    if GENAI_CONFIG in context.neighbours.names():
        config = context.derive(read_genai_config, model)
        if config is None:
            return None
        tokenizer = _describe_by_genai_config(config)._replace(folder=folder)
    elif folder is not None:
        tokenizer = describe_by_config(context, folder)
    else:
        return None
    if folder is None or not isinstance(model, Onnx):
        return tokenizer
    embedding = context.derive(_find_embedding, model)
    if embedding is None:
        # Such as the encoder of sound or images. A genai config speaks for its other models too.
        return tokenizer._replace(is_whole=tokenizer.enforced_size is not None)
    declared = tokenizer.settings.vocabulary
    if declared is None or declared.value != row_count(embedding):
        # Another model of the folder may be the one that reads text, and this one sound codes.
        embedding = with_most_rows([embedding, *_other_embeddings(context)])
    return tokenizer._replace(embedding=embedding, embeds_tokens=True)


def _describe_by_genai_config(config: GenaiConfig) -> Tokenizer:
    settings = read_config("genai", config.data, config.file)
    ends = [SpecialId(each, "error", each.key) for each in settings.end_ids]
    others = (*settings.start_ids, *settings.padding_ids)
    has_towers = any(config.get("model", key) for key in ("vision", "speech", "embedding"))
    is_decoder_only = not config.is_transducer and not config.get("model", "encoder")
    return Tokenizer(
        settings,
        placeholders=placeholder_ids(config.get("model")),
        severity="warning" if has_towers else None,
        special_ids=[*ends, *(SpecialId(each, subject=each.key) for each in others)],
        enforced_size=settings.vocabulary,
        stop_ids=() if config.is_transducer else settings.end_ids,
        continues_prompts=is_decoder_only,
    )


@token_out_of_range.also(on=Orphan)
def special_ids_of_a_lone_config(orphan: Orphan, context: Context) -> Iterator[Problem]:
    config = context.derive(read_genai_config, orphan)
    if config:
        yield from special_ids_beyond(_describe_by_genai_config(config), orphan, context)


def _other_embeddings(context: Context) -> Iterator[Item]:
    for name in model_names(context.neighbours):
        other = context.neighbours.model(name, "tokenizer") if name != context.name else None
        if isinstance(other, Onnx) and (embedding := context.derive(_find_embedding, other)):
            yield embedding._replace(file=name)


def _find_embedding(model: Onnx, context: Context) -> Item | None:
    """The table whose rows the token ids select. Exporters name it as they please."""
    places = set()
    for node in model.nodes(*_LOOKUPS):
        table_slot, ids_slot = _LOOKUPS[node.op_type]
        table = _origin(node.input(table_slot), _KEEP_ROWS)
        ids = _origin(node.input(ids_slot), _KEEP_IDS)
        axis = node.integer("gather_axis" if node.op_type == GATHER else "axis", 0)
        if ids and re.fullmatch(_TOKEN_INPUT, ids.name) and table and table.stored and axis == 0:
            places.add(table.stored.at)
    items = context.inventory(model).items
    return with_most_rows(item for item in items if item.written.at in places)


def _origin(value: Value | None, op_types: tuple[str, ...]) -> Value | None:
    """The value as it was before these operators."""
    for _ in range(_MOST_STEPS):
        if value and value.producer and value.producer.is_a(*op_types):
            value = value.producer.input(0)
    return value
