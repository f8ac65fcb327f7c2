"""Tensors that come in twos: the halves of a LoRA, and the sums and counts of an imatrix."""

from collections.abc import Iterator, Mapping

from qlint.api import Cause, Context, Item, Problem, Related, Stage, dims, quote, rule
from qlint.rules.checks.adapters.rules import adapter_pair_mismatch
from qlint.rules.dialects.gguf.model import Gguf

_LORA = (".lora_a", ".lora_b")
_IMATRIX = (".in_sum2", ".counts")
_EMBEDDING = "token_embd.weight"


@adapter_pair_mismatch.also(on=Gguf, stage=Stage.CONSEQUENCES)
def lora_pairs(gguf: Gguf, context: Context) -> Iterator[Problem]:
    if gguf.kind == "adapter":
        yield from _lone_halves(gguf, context, _LORA)
        yield from _rank_differences(_by_name(gguf, context), context)


@rule("imatrix-pair-mismatch", "error", topic="tensors", on=Gguf, stage=Stage.CONSEQUENCES)
def imatrix_pair_mismatch(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """An importance matrix has a weight's sums without its counts, or the reverse.

    llama-quantize needs both to work out the means, and refuses the file.

    Example imatrix.gguf:
        general.type = "imatrix"
        blk.0.attn_q.weight.in_sum2: F32 [32]
      + blk.0.attn_q.weight.counts: F32 [1]
    """
    if gguf.kind == "imatrix":
        yield from _lone_halves(gguf, context, _IMATRIX)


def _by_name(gguf: Gguf, context: Context) -> dict[str, Item]:
    return {item.name: item for item in context.inventory(gguf).items}


def _lone_halves(gguf: Gguf, context: Context, suffixes: tuple[str, str]) -> Iterator[Problem]:
    if not context.inventory(gguf).complete or context.reported(Cause.NAMES):
        return
    items = _by_name(gguf, context)
    for name, item in items.items():
        for suffix, other_suffix in (suffixes, suffixes[::-1]):
            other = name.removesuffix(suffix) + other_suffix
            if name.endswith(suffix) and other not in items:
                yield Problem(
                    item.written.name_at,
                    f"{quote(name)} lacks its other half, {quote(other)}",
                    help="llama.cpp refuses the file: write it again",
                    file=item.file,
                    subject=other,
                    group="lone",
                )


def _rank_differences(items: Mapping[str, Item], context: Context) -> Iterator[Problem]:
    for name, first in items.items():
        weight = name.removesuffix(_LORA[0])
        second = items.get(weight + _LORA[1]) if weight != name else None
        if second is None or context.reported(Cause.misshapen(name), Cause.misshapen(second.name)):
            continue
        # The embedding's first half is stored the other way round, to be looked up by token.
        rank = _axis(first, -1 if weight.endswith(_EMBEDDING) else -2)
        if rank != _axis(second, -1):
            yield Problem(
                second.written.shape_at,
                f"{quote(second.name)} has rank {_axis(second, -1)} in "
                f"{dims(second.written.shape or ())}, but its other half has rank {rank}",
                related=(Related(first.written.shape_at, "the other half", first.file),),
                file=second.file,
                subject=second.name,
                group="rank",
            )


def _axis(item: Item, axis: int) -> int:
    """ggml takes the axes that a shape leaves out for 1."""
    return (1, 1, *(item.written.shape or ()))[axis]
