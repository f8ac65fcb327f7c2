"""The shapes of each layer's weights against its settings and its input, and which is to blame."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from qlint.api import (
    Context,
    Path,
    Problem,
    Related,
    Stage,
    Tensor,
    dims,
    plural,
    quote,
    show,
)
from qlint.rules.checks.architecture.rules import tensor_shape_mismatch
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.tfjs.flow import Flow
from qlint.rules.dialects.tfjs.layers import (
    DEFAULTS,
    INPUT,
    KERNEL,
    KerasLayer,
    Shape,
    WeightSpec,
    is_channels_first,
    size_of,
    sizes_of,
    spatial_rank,
)
from qlint.rules.dialects.tfjs.model import Tfjs
from qlint.rules.dialects.tfjs.topology import LayerWeight, bind_weights

Held = list[tuple[LayerWeight, Tensor]]
#: The value of each name that the shapes of a layer's weights use.
Sizes = dict[str, int | None]


class _Trace(NamedTuple):
    misfits: list[Problem]
    conflicts: list[tuple[KerasLayer, Shape, Shape]]


@tensor_shape_mismatch.also(on=Tfjs, stage=Stage.CONSEQUENCES)
def weights_do_not_fit(model: Tfjs, context: Context) -> list[Problem]:
    return context.derive(_trace, model).misfits


@op_shape_mismatch.also(on=Tfjs, stage=Stage.CONSEQUENCES)
def inputs_do_not_join(model: Tfjs, context: Context) -> Iterator[Problem]:
    for layer, first, second in context.derive(_trace, model).conflicts:
        yield Problem(
            layer.place("name"),
            f"{layer.label} cannot join inputs of the shapes "
            f"{_shape_text(first)} and {_shape_text(second)}",
            subject=layer.name,
        )


def _trace(model: Tfjs, context: Context) -> _Trace:
    """Follow the input through the model. Nothing is concluded from a faulty or custom layer."""
    binding = context.derive(bind_weights, model)
    if binding is None:
        return _Trace([], [])
    by_layer: dict[Path, Held] = defaultdict(list)
    for slot, tensor in binding.filled:
        if not context.reported(tensor.shape_at):
            by_layer[slot.layer.at].append((slot, tensor))
    misfits: list[Problem] = []

    def fits(layer: KerasLayer, shape: Shape | None) -> bool:
        if layer.family is None or context.reported(layer.at):
            return False
        held = by_layer.get(layer.at)
        problem = _misfit(layer, shape, held) if held else None
        if problem:
            misfits.append(problem)
        return problem is None

    flow = Flow(binding.root, fits)
    if by_layer and not misfits:
        context.verified(f"{plural(len(binding.filled), 'weight')} against their layers")
    return _Trace(misfits, flow.conflicts)


def _shape_text(shape: Shape) -> str:
    return f"[{', '.join(str(size or '?') for size in shape)}]"


def _misfit(layer: KerasLayer, shape: Shape | None, held: Held) -> Problem | None:
    if isinstance(axes := layer.get("axis"), list) and len(axes) != 1:
        return None  # a normalization over several axes
    channels = _channels(layer, shape)
    sizes = _settings(layer, held) | {INPUT: channels or _usual_channels(layer, held)}
    wrong = _wrong(layer, held, sizes)
    if not wrong:
        return None
    slot, tensor = wrong[0]
    actual = f"{quote(tensor.name)} has the shape {dims(tensor.shape or ())}"
    key, value = _culprit(layer, held, sizes) or (None, None)
    if key and key != INPUT and len(wrong) > 1:
        return Problem(
            layer.place(key),
            f"{layer.label} has {key} = {show(sizes[key])}, but {actual}",
            help=f"its weights fit {key} = {value}",
            related=(Related(tensor.shape_at, "the weight"),),
            subject=tensor.name,
        )
    needed = _shape_text(_expected(layer, slot.weight, sizes))
    advice = None
    if key == INPUT and channels:
        advice = (
            f"the layer's input has {channels} channels or features, and the weights fit {value}"
        )
    return Problem(
        tensor.shape_at,
        f"{actual}, but {layer.label} needs {needed}",
        help=advice,
        related=(Related(layer.place(key if key in layer.config else "name"), "the layer"),),
        subject=tensor.name,
    )


def _channels(layer: KerasLayer, shape: Shape | None) -> int | None:
    if not shape:
        return None
    if is_channels_first(layer):
        return shape[0] if len(shape) == spatial_rank(layer) + 1 else None
    is_last_axis = layer.get("axis", -1) in (-1, len(shape), [len(shape)])
    return shape[-1] if is_last_axis else None


def _axes(layer: KerasLayer, weight: WeightSpec) -> list[list[str]]:
    """The factors of each axis."""
    kernel = [[f"{KERNEL}[{index}]"] for index in range(spatial_rank(layer))]
    return [
        factors
        for axis in weight.shape or ()
        for factors in (kernel if axis == KERNEL else [axis.split("*")])
    ]


def _settings(layer: KerasLayer, held: Held) -> Sizes:
    names = {name for slot, _ in held for axis in _axes(layer, slot.weight) for name in axis}
    sizes = {
        name: int(name) if name.isdecimal() else size_of(layer.get(name, DEFAULTS.get(name)))
        for name in names
    }
    for index, size in enumerate(sizes_of(layer.get(KERNEL), spatial_rank(layer))):
        sizes[f"{KERNEL}[{index}]"] = size
    return sizes


def _usual_channels(layer: KerasLayer, held: Held) -> int | None:
    """Where the input is unknown, the weights must still agree with each other about it."""
    votes = Counter(
        size
        for slot, tensor in held
        for factors, size in zip(_axes(layer, slot.weight), tensor.shape or (), strict=False)
        if factors == [INPUT]
    )
    return votes.most_common(1)[0][0] if votes else None


def _product(factors: list[str], sizes: Sizes) -> int | None:
    values = [sizes[name] for name in factors]
    return prod(filter(None, values)) if all(values) else None


def _expected(layer: KerasLayer, weight: WeightSpec, sizes: Sizes) -> Shape:
    return tuple(_product(factors, sizes) for factors in _axes(layer, weight))


def _wrong(layer: KerasLayer, held: Held, sizes: Sizes) -> Held:
    def fits(weight: WeightSpec, shape: tuple[int, ...]) -> bool:
        expected = _expected(layer, weight, sizes)
        pairs = zip(expected, shape, strict=False)
        return len(expected) == len(shape) and all(ours in (None, size) for ours, size in pairs)

    return [
        (slot, tensor)
        for slot, tensor in held
        if slot.weight.shape is not None and not fits(slot.weight, tensor.shape or ())
    ]


def _culprit(layer: KerasLayer, held: Held, sizes: Sizes) -> tuple[str, int] | None:
    """One setting, or the input, and another value of it with which all the weights would fit."""
    slot, tensor = _wrong(layer, held, sizes)[0]
    for factors, size in zip(_axes(layer, slot.weight), tensor.shape or (), strict=False):
        for name in filter(str.isidentifier, factors):
            others = _product([each for each in factors if each != name], sizes)
            value = size // others if others else 0
            if value and not _wrong(layer, held, sizes | {name: value}):
                return name, value
    return None
