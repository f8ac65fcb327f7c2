"""With `--deep`: what a checkpoint's config says of the values that it stores."""

from collections.abc import Collection, Iterator
from typing import Any

from qlint.api import Context, Item, Path, Problem, Related, Stage, quote, rule, value_at
from qlint.rules.checks.tensors.text_models import find_embedding
from qlint.rules.checks.values.scan import Job, checksummed
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint, Header
from qlint.rules.dialects.safetensors.quantization import quantization_name

_TIE = "tie_word_embeddings"
_HEADS = ("lm_head.weight", "language_model.lm_head.weight", "embed_out.weight")


def packed_in_floats(header: Header, context: Context) -> Collection[str]:
    """bitsandbytes and HQQ use float storage for FSDP. The scales may be in another shard."""
    columns = {
        tensor.name
        for tensor in header.tensors
        if tensor.name.endswith(".weight") and (tensor.shape or ())[1:] == (1,)
    }
    if columns and quantization_name(context) != "bitsandbytes":
        columns = {name for name in columns if f"{name}.absmax" in header.names}
    return columns | {name for name in header.names if name.endswith(".W_q")}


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
    jobs = [job for item in (embedding, head) if (job := _job(item, context))]
    if tied_at is None or len(jobs) < 2:
        return
    if head.dtype != embedding.dtype:
        context.skip("tied-head", "The head and the embedding differ in dtype", "tied head checks")
        return
    first, second = checksummed(jobs, context)
    if first.checksums != second.checksums:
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
    for at in [(_TIE,), ("text_config", _TIE)]:
        if (is_tied := value_at(config, at)) is not None:
            return at if is_tied is True else None
    if not isinstance(architecture := config.get("model_type"), str):
        return None
    from qlint.rules.checks.architecture.library import Library

    table = Library("transformers", context.settings.get("architectures", ())).find(architecture)
    return () if table and table.defaults.get(_TIE) is True else None


def _job(item: Item, context: Context) -> Job | None:
    """None unless all of the tensor's bytes are at hand."""
    if not (item.payload and item.start and item.nbytes and item.dtype):
        return None
    is_sound = item.nbytes == item.dtype.nbytes(item.elements or 0)
    if not is_sound or item.start + item.nbytes > context.neighbours.state(item.payload).size:
        return None
    return Job([(item.payload, item.start, item.nbytes)], item.dtype.non_finite_mask)
