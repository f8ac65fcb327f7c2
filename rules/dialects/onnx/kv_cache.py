"""A decoder's past inputs and the present outputs that are fed back into them, paired by name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import Cause, Context, Dimensions, Problem, Related, Stage, quote
from qlint.rules.checks.encodings.scales import io_pair_mismatch
from qlint.rules.checks.graphs.rules import kv_pair_missing, kv_shape_mismatch
from qlint.rules.dialects.onnx.genai_config import DECODER, GenaiConfig, read_genai_config
from qlint.rules.dialects.onnx.graph import Declaration, differ, show_shape
from qlint.rules.dialects.onnx.model import Onnx

#: Counted from the end, so that they hold for a joint cache too.
HEADS, SEQUENCE, HEAD_SIZE = -3, -2, -1


class Naming(NamedTuple):
    """The names of a past and its present, with %d for the layer."""

    past: str
    present: str
    #: The config's keys for the two.
    past_key: str = ""
    present_key: str = ""


class CachePair(NamedTuple):
    naming: Naming
    layer: int
    past: Declaration
    present_name: str
    present: Declaration | None


_CONFIGURABLE = (
    Naming("past_key_values.%d.key", "present.%d.key", "past_key_names", "present_key_names"),
    Naming(
        "past_key_values.%d.value", "present.%d.value", "past_value_names", "present_value_names"
    ),
    Naming("", "", "past_names", "present_names"),
)
#: A cross-attention cache is left out: it is computed once, and has no present.
_USUAL = (
    *_CONFIGURABLE[:2],
    Naming("past_key_values.%d.decoder.key", "present.%d.decoder.key"),
    Naming("past_key_values.%d.decoder.value", "present.%d.decoder.value"),
    Naming("past_key_self_%d", "present_key_self_%d"),
    Naming("past_value_self_%d", "present_value_self_%d"),
    Naming("past_%d", "present_%d"),
)


def namings(config: GenaiConfig) -> list[Naming]:
    """A joint cache, which holds keys and values, takes the place of the two."""
    stated = [
        each._replace(
            past=config.get(*DECODER, "inputs", each.past_key) or each.past,
            present=config.get(*DECODER, "outputs", each.present_key) or each.present,
        )
        for each in _CONFIGURABLE
    ]
    return stated[2:] if stated[2].past else stated[:2]


def layer_in(name: str, template: str) -> int | None:
    before, marker, after = template.partition("%d")
    if not marker or not name.startswith(before) or not name.endswith(after):
        return None
    digits = name[len(before) : len(name) - len(after)]
    return int(digits) if re.fullmatch(r"[0-9]{1,9}", digits) else None


def find_caches(model: Onnx, config: GenaiConfig | None) -> Iterator[CachePair]:
    outputs = {each.name: each for each in model.main.outputs}
    for naming in namings(config) if config else _USUAL:
        for past in model.main.inputs:
            if (layer := layer_in(past.name, naming.past)) is not None:
                name = naming.present.replace("%d", str(layer), 1)
                yield CachePair(naming, layer, past, name, outputs.get(name))


def _own_config(model: Onnx, context: Context) -> GenaiConfig | None:
    config = context.derive(read_genai_config, model)
    return config if config and config.decoder is model else None


def _caches(model: Onnx, context: Context) -> list[CachePair]:
    return list(find_caches(model, _own_config(model, context)))


@kv_pair_missing.also(on=Onnx, stage=Stage.CONSEQUENCES)
def past_has_no_present(model: Onnx, context: Context) -> Iterator[Problem]:
    caches, has_config = context.derive(_caches, model), _own_config(model, context) is not None
    # Without a config the names are a guess, and outputs that are named otherwise may be right.
    paired = {cache.present_name for cache in caches}
    unpaired = [each for each in model.main.outputs if each.name not in paired]
    is_named_otherwise = not any(cache.present for cache in caches) and len(unpaired) > len(caches)
    if is_named_otherwise and not has_config:
        return
    for cache in caches:
        if cache.present is None and not context.reported(Cause.setting(cache.naming.present_key)):
            yield Problem(
                cache.past.at,
                f"the input {quote(cache.past.name)} has no output {quote(cache.present_name)}",
                help="the cache cannot be carried from one step to the next",
                severity="error" if has_config else "warning",
                subject=cache.past.name,
                group="present",
            )


@io_pair_mismatch.also(on=Onnx, stage=Stage.CONSEQUENCES)
def present_has_another_type(model: Onnx, context: Context) -> Iterator[Problem]:
    for _, _, past, _, present in context.derive(_caches, model):
        if present is None or not past.dtype or present.dtype in (None, past.dtype):
            continue
        if not context.reported(past.dtype_at, present.dtype_at):
            yield Problem(
                present.dtype_at,
                f"{quote(present.name)} is {present.dtype}, but {quote(past.name)} is {past.dtype}",
                help="the output is fed back as the input, so both need one type",
                related=(Related(past.dtype_at, "the other half of the pair"),),
                subject=present.name,
                group="type",
            )


@kv_shape_mismatch.also(on=Onnx, stage=Stage.CONSEQUENCES)
def present_has_another_shape(model: Onnx, context: Context) -> Iterator[Problem]:
    pairs = [
        (past, past.shape, present, present.shape)
        for _, _, past, _, present in context.derive(_caches, model)
        if past.shape and present and present.shape
    ]
    head_sizes = {old[HEAD_SIZE] for _, old, _, new in pairs if old[HEAD_SIZE] == new[HEAD_SIZE]}
    for past, old, present, new in pairs:
        if _disagree(old, new, head_sizes):
            yield Problem(
                present.shape_at,
                f"{quote(present.name)} has the shape {show_shape(new)}, "
                f"but {quote(past.name)} has {show_shape(old)}",
                help="the two may differ only in the length of the sequence",
                related=(Related(past.shape_at, "the other half of the pair"),),
                severity="warning",
                subject=present.name,
                group="shape",
            )


def _disagree(old: Dimensions, new: Dimensions, head_sizes: set[int | str | None]) -> bool:
    if len(old) != len(new):
        return True
    if len(old) < 4:
        return False
    # Exports for accelerators swap the last two axes of a key.
    is_swapped = old[SEQUENCE] == new[SEQUENCE] and old[SEQUENCE] in head_sizes
    axes = (HEADS,) if is_swapped else (HEADS, HEAD_SIZE)
    return differ(tuple(old[axis] for axis in axes), tuple(new[axis] for axis in axes))
