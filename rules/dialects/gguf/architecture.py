"""What a GGUF model says that it is, for the rules that hold it to its table."""

import re
from collections.abc import Iterator
from math import prod

from qlint.analysis.names import layer_of
from qlint.api import (
    Cause,
    Context,
    Description,
    Item,
    Key,
    Path,
    Problem,
    Related,
    Stage,
    Whole,
    dims,
    quote,
    rule,
)
from qlint.rules.checks.architecture.description import skip_architecture
from qlint.rules.checks.architecture.rules import tensor_shape_mismatch, tensor_unexpected
from qlint.rules.dialects.gguf.keys import METADATA, TOKENS, key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import SCHEME, UNSOUND, GgufSettings, settings_of

_NORM = re.compile(r"norm(?:_[0-9])?\.(?:weight|bias)\Z")
_ORIGINAL_SHAPE = "comfy.gguf.orig_shape."


def describe_gguf(gguf: Gguf, context: Context) -> Description | None:
    settings = settings_of(gguf, context)
    if settings is None or context.reported(UNSOUND):
        return None
    if settings.integer("expert_count") == 1:
        # The inventory drops leading axes of 1, and the tables have one for the experts.
        skip_architecture(context, "The model has a single expert")
        return None
    written = settings.keys_by_name()

    def key_of(key: Key) -> str:
        return written.get(key[0], settings.key(key[0]))

    def place(key: Key) -> Path:
        return key_at(key_of(key)) if key else METADATA

    def label(key: Key) -> str:
        return f"the length of {TOKENS}" if key_of(key) == TOKENS else key_of(key)

    values = {**settings.values(), "has_trunk": _has_trunk(settings, gguf, context)}
    return Description(SCHEME, settings.architecture, values, place=place, label=label)


def gguf_loaded_as(gguf: Gguf, context: Context) -> Whole | None:
    """The rules that need no table are for a model that has none: a table may allow a gap."""
    if gguf.kind == "adapter":
        return "adapter"
    has_layers = gguf.kind == "model" and f"{gguf.architecture}.block_count" in gguf.metadata
    return "model" if has_layers and settings_of(gguf, context) is None else None


def _layer_of(item: Item) -> int:
    """-1 for a tensor outside the layers."""
    layer = layer_of(item.name)
    return layer.number if layer and layer.stack == "blk." else -1


def _has_trunk(settings: GgufSettings, gguf: Gguf, context: Context) -> bool:
    """False for a draft model, which has only the layers that predict further tokens."""
    extra = settings.integer("nextn_predict_layers") or 0
    trunk = (settings.integer("block_count") or 0) - extra
    layers = {_layer_of(item) for item in context.inventory(gguf).items} - {-1}
    return not (extra and layers and min(layers) >= trunk)


@tensor_unexpected.also(on=Gguf, stage=Stage.CONSEQUENCES)
def surplus_layers(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """An unknown name may be a newer one, and is a warning. A layer too many never loads."""
    settings = settings_of(gguf, context)
    count = settings.integer("block_count") if settings else None
    if settings is None or count is None or context.reported(UNSOUND, Cause.NAMES):
        return
    surplus = [item for item in context.inventory(gguf).items if _layer_of(item) >= count]
    if surplus:
        key, last = settings.key("block_count"), max(surplus, key=_layer_of)
        yield Problem(
            key_at(key),
            f"{key} is {count}, but there are tensors up to layer {_layer_of(last)}, "
            f"such as {quote(last.name)}",
            help=f"layers count from 0: if the tensors are right, set it to {_layer_of(last) + 1}",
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
