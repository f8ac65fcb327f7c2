"""An entry that is unlike its counterparts in the other layers."""

from collections import Counter
from collections.abc import Iterator

from qlint.api import Context, Model, Problem, Stage, rule
from qlint.rules.checks.siblings.deviations import (
    Deviation,
    form_deviation,
    form_of,
    trait_deviations,
)
from qlint.rules.checks.siblings.families import (
    SMALLEST_FAMILY,
    Family,
    Stack,
    find_stacks,
    is_set_apart,
)

_WITNESSES = SMALLEST_FAMILY - 1
#: With fewer entries, nothing shows that the rest of a layer is as usual.
_SMALLEST_LAYER = 3


@rule("layer-outlier", "warning", topic="siblings", stage=Stage.HINTS)
def layer_outlier(model: Model, context: Context) -> Iterator[Problem]:
    """An entry differs from the same entry in every other layer.

    Six or more entries must differ in name by the layer number alone. Their shapes, dtypes, ranks
    and keys are compared, and a weight's maximum must not be 50 times beyond all the others.
    Quantized tensors may differ in precision, and activations in range.

    The first and the last layer are often special, and so is any layer of a format that holds
    arbitrary graphs. There, the entry must be the only unusual one of its layer. A weight must
    also have kept its size, as when it is transposed.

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
    for stack in context.derive(find_stacks, model):
        for deviation in _faults(stack, model, context):
            if deviation.is_explained(context) or is_set_apart(model, deviation.odd.name, context):
                continue
            yield deviation.problem("layer")


def _faults(stack: Stack, model: Model, context: Context) -> Iterator[Deviation]:
    found = [
        (layer, min(family) < layer < max(family), deviation)
        for family in stack.large_families().values()
        for layer, deviation in _deviations(family, model, context).items()
    ]
    ordinary = _ordinary_layers(stack) if found else set()
    in_layer = Counter(layer for layer, _, _ in found)
    for layer, is_inner, deviation in found:
        is_alone = layer in ordinary and in_layer[layer] == 1
        if (is_inner and model.has_uniform_layers) or (is_alone and _is_stray(deviation, model)):
            yield deviation


def _deviations(family: Family, model: Model, context: Context) -> dict[int, Deviation]:
    """By layer. An entry's shape and dtype go before its other traits."""
    items = list(family.values())
    traits = [model.traits(item, context) for item in items]
    sizes = list(map(model.magnitude, items)) if any(traits) else []
    found = [*_form_deviations(family), *trait_deviations(items, traits, sizes, _WITNESSES)]
    if not found:
        return {}
    layers = {item.name: layer for layer, item in family.items()}
    return {layers[deviation.odd.name]: deviation for deviation in reversed(found)}


def _form_deviations(family: Family) -> Iterator[Deviation]:
    counts = Counter(map(form_of, family.values()))
    usual_form, agreeing = counts.most_common(1)[0]
    if not _WITNESSES <= agreeing < len(family):
        return
    ordered = [family[layer] for layer in sorted(family)]
    usual = next(item for item in ordered[1:] if form_of(item) == usual_form)
    # A special first or last layer does not keep the inner ones from being compared.
    odd = [item for item in ordered[1:-1] if form_of(item) != usual_form]
    odd = odd or [item for item in ordered if form_of(item) != usual_form]
    is_lone = len(odd) == 1 and counts[form_of(odd[0])] == 1
    if is_lone and (deviation := form_deviation(odd[0], usual, agreeing)):
        yield deviation


def _ordinary_layers(stack: Stack) -> set[int]:
    """Those that have the same entries as most layers."""
    outlines = {layer: frozenset(entries) for layer, entries in stack.layers.items()}
    counts = Counter(outlines.values())
    return {
        layer
        for layer, outline in outlines.items()
        if len(outline) >= _SMALLEST_LAYER and counts[outline] >= _WITNESSES
    }


def _is_stray(deviation: Deviation, model: Model) -> bool:
    """Whether no design would give a layer this one difference."""
    odd, usual = deviation.odd, deviation.usual
    if odd.role in ("input", "output"):
        return False
    if deviation.aspect == "trait":
        return True
    if deviation.aspect == "dtype":
        return bool(odd.dtype and usual.dtype and odd.dtype.bits == usual.dtype.bits > 8)
    if odd.role == "activation":
        return model.has_uniform_layers
    # A weight at either end of a stack may well adapt to another width.
    return odd.elements is not None and odd.elements == usual.elements
