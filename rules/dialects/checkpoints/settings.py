"""What `config.json` says of the layers and of the head, against the checkpoint."""

import re
from collections.abc import Iterator
from typing import Any

from qlint.api import (
    Cause,
    Context,
    Item,
    Path,
    Problem,
    Related,
    Setting,
    Stage,
    Values,
    plural,
    quote,
    rule,
    value_at,
    values_of,
)
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.settings.reading import TIE_KEYS
from qlint.rules.checks.settings.rules import contradiction
from qlint.rules.checks.tensors.parts import decoder_layers, find_embedding
from qlint.rules.checks.values.scan import scan_ahead
from qlint.rules.dialects.checkpoints import CONFIG_NAME
from qlint.rules.dialects.checkpoints.model import Checkpoint
from qlint.rules.dialects.checkpoints.roles import transformers_config

_LAYER_LISTS = ("layer_types", "mlp_layer_types")
_DRAFT_COUNTS = (
    "num_nextn_predict_layers",
    "num_mtp_modules",
    "num_mtp_layers",
    "mtp_num_hidden_layers",
    "mtp_num_layers",
)
_DRAFT_NAME = re.compile("mtp|nextn|eh_proj")
_TIE = "tie_word_embeddings"
_HEADS = ("lm_head.weight", "language_model.lm_head.weight", "embed_out.weight")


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


@rule("draft-layers-absent", "note", topic="settings", on=Checkpoint, stage=Stage.LAST)
def draft_layers_absent(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """`config.json` declares layers for multi-token prediction, and the weights have none.

    transformers leaves them out when it loads and saves a model, and generates without them. An
    engine that drafts with them, as vLLM and SGLang can, fails or has its drafts rejected.

    Example config.json:
        {"model_type": "acme", "num_hidden_layers": 1,
      -  "num_nextn_predict_layers": 1}
      +  "num_nextn_predict_layers": 0}
    Example model.safetensors:
        {"model.layers.0.fc.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    config, settings = transformers_config(checkpoint, context), context.model_settings(checkpoint)
    if config is None or settings is None or settings.layers is None:
        return
    places = [(*section, key) for section in (settings.layers.at[:-1], ()) for key in _DRAFT_COUNTS]
    counts = {at: value_at(config, at) for at in places}
    at = next((at for at, count in counts.items() if type(count) is int and count > 0), None)
    if at is None or not context.inventory(checkpoint).complete:
        return
    # They follow the last layer, or have names or a file of their own.
    layers = decoder_layers(checkpoint.tensors)
    if not layers or max(layers) + 1 != settings.layers.value:
        return
    names = [*(tensor.name for tensor in checkpoint.tensors), *context.neighbours.names()]
    if not any(map(_DRAFT_NAME.search, names)):
        yield Problem(
            at,
            f"{at[-1]} is {counts[at]}, but the weights have no layer for multi-token prediction",
            help="to draft with them, copy them from the original model; otherwise set this to 0",
            file=CONFIG_NAME,
        )


@rule(
    "tied-head-differs",
    "warning",
    topic="values",
    on=Checkpoint,
    stage=Stage.CONSEQUENCES,
    deep=True,
    needs="payloads",
)
def tied_head_differs(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """With `--deep`: the config ties the output head to the embedding, but another head is stored.

    transformers 4 drops the stored head without a word, so the model is not the one that was
    trained. transformers 5 warns and keeps it. A head that is a copy of the embedding passes.
    In the example, `wte.weight` holds 1 and `lm_head.weight` holds 2.

    Options: --deep

    Example config.json:
      - {"tie_word_embeddings": true}
      + {"tie_word_embeddings": false}
    Example model.safetensors:
        <hex 7f000000000000007b227774652e776569676874223a7b226474797065223a224938222c22736861\
7065223a5b315d2c22646174615f6f666673657473223a5b302c315d7d2c226c6d5f686561642e77\
6569676874223a7b226474797065223a224938222c227368617065223a5b315d2c22646174615f6f\
666673657473223a5b312c325d7d7d0102>
    """
    config = context.neighbours.data(CONFIG_NAME, "config") if checkpoint.is_whole_model else None
    entry = find_embedding(checkpoint.tensors) if isinstance(config, dict) else None
    if entry is None or context.payloads == "skip":
        return
    items = {item.name: item for item in context.inventory(checkpoint).items}
    embedding, head = items[entry.name], next(filter(None, map(items.get, _HEADS)), None)
    if head is None or head.shape != embedding.shape or head.packing or embedding.packing:
        return
    tied_at = _tied_at(config, context)
    both = [values for item in (embedding, head) if (values := _at_hand(item, context))]
    if tied_at is None or len(both) < 2:
        return
    if head.dtype != embedding.dtype:
        context.skip("tied-head", "The head and the embedding differ in dtype", "tied head checks")
        return
    first, second = scan_ahead(both, context, crc=True)
    if first.crc != second.crc:
        yield Problem(
            tied_at,
            f"{_TIE} is true{'' if tied_at else ' by default'}, "
            f"but {quote(head.name)} differs from {quote(embedding.name)}",
            help=f"set {_TIE} to false, or leave the head out if it is stale",
            related=(Related(head.written.name_at, "the stored head", head.file or context.name),),
            file=CONFIG_NAME,
            subject=head.name,
        )


def _tied_at(config: Any, context: Context) -> Path | None:
    """Where the config ties the two. Its root, if that is the architecture's default."""
    for at in TIE_KEYS:
        if (is_tied := value_at(config, at)) is not None:
            return at if is_tied is True else None
    if not isinstance(architecture := config.get("model_type"), str):
        return None
    table = Library("transformers", context.settings.get("architectures", ())).find(architecture)
    return () if table and table.defaults.get(_TIE) is True else None


def _at_hand(item: Item, context: Context) -> Values | None:
    """None unless all of the tensor's bytes are there."""
    values = values_of(item)
    if values is None or values.nbytes != item.nbytes:
        return None
    name, start, length = values.ranges[0]
    return values if start + length <= context.neighbours.state(name).size else None
