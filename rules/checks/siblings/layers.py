"""Rules that compare a tensor with its counterparts in the other layers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from qlint.analysis.names import NUMBER, is_counter, runs_of
from qlint.analysis.shapes import place_of_difference
from qlint.api import (
    Cause,
    Context,
    Model,
    Problem,
    Related,
    Stage,
    Tensor,
    dims,
    listing,
    quote,
    rule,
)
from qlint.rules.checks.quantizers.skip_lists import quantizer_sets_apart

_LAYER_CONTAINER = r"(?i)(?:layer|block|blk|(?:^|\.)h)[^./]*[._/]$"
_SMALLEST_FAMILY = 6

#: By layer number.
Family = dict[int, Tensor]


class Layers(NamedTuple):
    #: Families by what stands before the first number in their names, and by what follows it.
    stacks: dict[str, dict[str, Family]]
    complete: bool


@rule("layer-outlier", "warning", topic="siblings", stage=Stage.HINTS)
def layer_outlier(model: Model, context: Context) -> Iterator[Problem]:
    """One inner layer has another shape or dtype than the same tensor in every other layer.

    Six or more tensors must differ in name by the layer number alone. The first and the last
    layer are often special, and are never reported. For `tensor-cache`, `espresso` and
    `safetensors`.

    Example model.espresso.shape:
        {"layer_shapes": {
          "layer_0/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_1/out": {"n": 1, "k": 64, "h": 1, "w": 1},
      -   "layer_2/out": {"n": 1, "k": 46, "h": 1, "w": 1},
      +   "layer_2/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_3/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_4/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_5/out": {"n": 1, "k": 64, "h": 1, "w": 1}}}
    """
    layers = context.derive(find_layers, model)
    for families in layers.stacks.values():
        for family in families.values():
            found = _outlier(family) if len(family) >= _SMALLEST_FAMILY else None
            if found is None:
                continue
            odd, usual, agreeing = found
            if _is_set_apart(model, odd.name, context):
                continue
            if not context.reported(odd.shape_at, odd.dtype_at, Cause.misshapen(odd.name)):
                files = context.derive(files_of_layers, model)
                yield _describe_outlier(odd, usual, agreeing, files)


def _outlier(family: Family) -> tuple[Tensor, Tensor, int] | None:
    """The odd tensor, a usual one, and how many are usual."""
    forms = list(map(attrgetter("shape", "dtype"), family.values()))
    if forms.count(forms[0]) == len(forms):
        return None
    counts = Counter(forms)
    usual, agreeing = counts.most_common(1)[0]
    if not _SMALLEST_FAMILY - 1 <= agreeing < len(family):
        return None
    inner = [family[layer] for layer in sorted(family)[1:-1]]
    odd = [tensor for tensor in inner if (tensor.shape, tensor.dtype) != usual]
    if len(odd) != 1 or odd[0].shape is None or usual[0] is None:  # a header that was not read
        return None
    if counts[odd[0].shape, odd[0].dtype] > 1:
        return None
    return odd[0], next(tensor for tensor in inner if tensor is not odd[0]), agreeing


def _describe_outlier(odd: Tensor, usual: Tensor, agreeing: int, files: dict[str, str]) -> Problem:
    if odd.shape == usual.shape:
        at, usual_at = odd.dtype_at, usual.dtype_at
        has, others = f"dtype {odd.dtype}", usual.dtype
    else:
        at = place_of_difference(odd, usual.shape or ())
        usual_at = place_of_difference(usual, odd.shape or ())
        has, others = f"shape {dims(odd.shape or ())}", dims(usual.shape or ())
    return Problem(
        at,
        f"{quote(odd.name)} has {has}, but {agreeing} other layers have {others}",
        related=(Related(usual_at, "in another layer", files.get(usual.name)),),
        file=files.get(odd.name),
        subject=odd.name,
    )


@rule("layer-tensor-missing", "warning", topic="siblings", stage=Stage.HINTS)
def layer_tensor_missing(model: Model, context: Context) -> Iterator[Problem]:
    """One inner layer lacks a tensor that every other layer has.

    It was probably lost in an edit or a merge. Six or more other layers must have it. For
    `tensor-cache`, `espresso`, `inc-fp8` and `safetensors`.

    Example model.espresso.shape:
        {"layer_shapes": {
          "layer_0/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_1/out": {"n": 1, "k": 64, "h": 1, "w": 1},
      +   "layer_2/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_3/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_4/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_5/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_6/out": {"n": 1, "k": 64, "h": 1, "w": 1}}}
    """
    layers = context.derive(find_layers, model)
    if not layers.complete or context.reported(Cause.NAMES, Cause.ARCHITECTURE):
        return
    for prefix, families in layers.stacks.items():
        for layer, absent in _gaps(prefix, families).items():
            names = sorted(
                name
                for name in absent
                if not context.reported(Cause.absent(name))
                if not _is_set_apart(model, name, context)
            )
            if names:
                before = absent[names[0]]
                yield Problem(
                    before.name_at,
                    f"layer {layer} lacks {listing([quote(name) for name in names], 2)}, "
                    "which every other layer has",
                    help="this is the same tensor in the layer before",
                    on_key=not before.fields.name,
                    file=context.derive(files_of_layers, model).get(before.name),
                    subject=names[0],
                    covers=tuple(map(Cause.absent, names)),
                )


def _gaps(prefix: str, families: dict[str, Family]) -> dict[int, dict[str, Tensor]]:
    """By layer, each absent name with its counterpart in the layer before."""
    gaps: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for suffix, family in families.items():
        # Without a suffix the number is a counter, and compilers skip some.
        if suffix and max(family) - min(family) == len(family) >= _SMALLEST_FAMILY:
            layer = next(n for n in range(min(family), max(family)) if n not in family)
            gaps[layer][f"{prefix}{layer}{suffix}"] = family[layer - 1]
    if not gaps:
        return gaps
    present = {layer for family in families.values() for layer in family}
    unique = Counter(min(family) for family in families.values() if len(family) == 1)
    return {
        layer: absent
        for layer, absent in gaps.items()
        # An index with no tensors may be an activation in a list of modules, and a layer with
        # several tensors of its own in place of the usual ones is of another kind.
        if (layer in present or re.search(_LAYER_CONTAINER, prefix))
        and not (len(absent) > 1 and unique[layer] > 1)
    }


def find_layers(model: Model, context: Context) -> Layers:
    """From the `layered` view if the model sets it, and else from the whole model's inventory."""
    if model.layered:
        return Layers(_stacks(list(model.layered)), model.complete)
    if not model.has_uniform_layers:
        return Layers({}, complete=True)
    inventory = context.inventory(model)
    items = inventory.items if inventory.scope == "model" else ()
    return Layers(_stacks([item.written for item in items]), inventory.complete)


def files_of_layers(model: Model, context: Context) -> dict[str, str]:
    """By name, the neighbour that a tensor's paths lie in, if it is not the manifest itself."""
    items = () if model.layered else context.inventory(model).items
    return {item.name: item.file for item in items if item.file}


def _stacks(tensors: list[Tensor]) -> dict[str, dict[str, Family]]:
    stacks: dict[str, dict[str, Family]] = defaultdict(lambda: defaultdict(dict))
    unnumbered = {}
    names = [tensor.name for tensor in tensors]
    for number, run in runs_of(names, NUMBER.search):
        if number is None:
            unnumbered[names[run.start]] = tensors[run.start]
            continue
        families = stacks[number.string[: number.start()]]
        layer, end = int(number[0]), number.end()
        for name, tensor in zip(names[run], tensors[run], strict=True):
            families[name[end:]][layer] = tensor
    for prefix, families in stacks.items():
        if not prefix.endswith("_"):
            continue
        for suffix, family in families.items():
            # Keras numbers its layers "block", "block_1", "block_2".
            if first := unnumbered.get(prefix[:-1] + suffix):
                family.setdefault(0, first)
    return {prefix: families for prefix, families in stacks.items() if not is_counter(prefix)}


def _is_set_apart(model: Model, name: str, context: Context) -> bool:
    return model.sets_apart(name, context) or quantizer_sets_apart(model, name, context)
