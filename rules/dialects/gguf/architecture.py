"""Rules about a GGUF model's tensors that its architecture's table cannot state."""

import re
from collections.abc import Iterator
from math import prod

from qlint.analysis.names import layer_of
from qlint.api import (
    Cause,
    Context,
    Item,
    Problem,
    Related,
    Stage,
    dims,
    quote,
    rule,
)
from qlint.rules.checks.architecture.rules import tensor_shape_mismatch, tensor_unexpected
from qlint.rules.dialects.gguf.keys import key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import UNSOUND, settings_of

_NORM = re.compile(r"norm(?:_[0-9])?\.(?:weight|bias)\Z")
_ORIGINAL_SHAPE = "comfy.gguf.orig_shape."


def layer_number(item: Item) -> int:
    """-1 for a tensor outside the layers."""
    layer = layer_of(item.name)
    return layer.number if layer and layer.stack == "blk." else -1


@tensor_unexpected.also(on=Gguf, stage=Stage.CONSEQUENCES)
def surplus_layers(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """An unknown name may be a newer one, and is a warning. A layer too many never loads."""
    settings = settings_of(gguf, context)
    count = settings.integer("block_count") if settings else None
    if settings is None or count is None or context.reported(UNSOUND, Cause.NAMES):
        return
    surplus = [item for item in context.inventory(gguf).items if layer_number(item) >= count]
    if surplus:
        key, last = settings.key("block_count"), max(surplus, key=layer_number)
        highest = layer_number(last)
        yield Problem(
            key_at(key),
            f"{key} is {count}, but there are tensors up to layer {highest}, "
            f"such as {quote(last.name)}",
            help=f"layers count from 0: if the tensors are right, set it to {highest + 1}",
            related=(Related(last.written.name_at, "in the last layer", last.file),),
            severity="error",
            subject=key,
            covers=(
                Cause.setting("block_count"),
                *(Cause.misshapen(each.name) for each in surplus),
            ),
        )


@rule(
    "norm-not-float32",
    "warning",
    topic="architecture",
    on=Gguf,
    stage=Stage.HINTS,
    needs="architecture",
)
def norm_not_float32(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A norm of a GGUF model is not stored as F32.

    llama.cpp's converter and quantizer keep every norm in F32. Its CPU backend loads another type,
    and aborts on the first token. Reported once for a model.

    Example model.gguf:
        <a tiny llama>
      - output_norm.weight: F16 [32]
      + output_norm.weight: F32 [32]
    """
    if settings_of(gguf, context) is None:
        return
    for item in context.inventory(gguf).items:
        tensor = item.written
        if item.dtype is None or tensor.dtype == "F32" or not _NORM.search(item.name):
            continue
        if not context.reported(Cause.misshapen(item.name)):
            yield Problem(
                tensor.dtype_at,
                f"{quote(item.name)} is {tensor.dtype}, but llama.cpp needs norms in F32",
                help="leave tensors with one axis in F32 when you convert",
                file=item.file,
                group="norm",
            )


@tensor_shape_mismatch.also(on=Gguf)
def original_shapes(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """ComfyUI's converter reshapes tensors to fit the blocks, and its loader shapes them back."""
    for tensor in gguf.tensors:
        key, stored = _ORIGINAL_SHAPE + tensor.name, tensor.shape or ()
        original = gguf.metadata.value(key) if gguf.metadata.type(key) == "i32[]" else None
        if original is None or context.reported(Cause.misshapen(tensor.name)):
            continue
        if prod(original) != prod(stored):
            yield Problem(
                key_at(key),
                f"{quote(tensor.name)} is stored as {dims(stored)}, "
                f"which cannot be reshaped to {dims(original)}",
                related=(Related(tensor.shape_at, "the stored shape"),),
                subject=tensor.name,
            )
