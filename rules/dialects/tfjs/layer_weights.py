"""The rules that hold the weights of a layers model against its layers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import (
    Cause,
    Context,
    Path,
    Problem,
    Stage,
    plural,
    quote,
)
from qlint.rules.checks.architecture.rules import tensor_missing, tensor_shape_mismatch
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.tfjs.binding import bind_weights
from qlint.rules.dialects.tfjs.fitting import Held, misfit, shown
from qlint.rules.dialects.tfjs.flow import Flow, Shape
from qlint.rules.dialects.tfjs.layers import Layer
from qlint.rules.dialects.tfjs.model import Tfjs


@tensor_missing.also(on=Tfjs, stage=Stage.CONSEQUENCES)
def weights_not_set(model: Tfjs, context: Context) -> Iterator[Problem]:
    binding = context.derive(bind_weights, model)
    if binding is None or not model.complete or context.reported(Cause.NAMES):
        return
    # A weight under a wrong name is reported as one that no layer owns.
    misnamed = Counter(tensor.name.rpartition("/")[2] for tensor in binding.strays)
    owners = {tensor.name.rpartition("/")[0] for tensor in binding.strays}
    for name, slot in binding.unset.items():
        if misnamed[slot.weight.name]:
            misnamed[slot.weight.name] -= 1
        elif name.rpartition("/")[0] not in owners:
            yield Problem(
                slot.layer.place("name"),
                f"{slot.layer.label} needs the weight {quote(name)}, which the manifest lacks",
                help="TensorFlow.js refuses a model with a weight that is not set",
                subject=name,
                group="unset",
            )


class _Trace(NamedTuple):
    misfits: list[Problem]
    conflicts: list[tuple[Layer, Shape, Shape]]


@tensor_shape_mismatch.also(on=Tfjs, stage=Stage.CONSEQUENCES)
def weights_do_not_fit(model: Tfjs, context: Context) -> list[Problem]:
    return context.derive(_trace, model).misfits


@op_shape_mismatch.also(on=Tfjs, stage=Stage.CONSEQUENCES)
def inputs_do_not_join(model: Tfjs, context: Context) -> Iterator[Problem]:
    for layer, first, second in context.derive(_trace, model).conflicts:
        yield Problem(
            layer.place("name"),
            f"{layer.label} cannot join inputs of the shapes {shown(first)} and {shown(second)}",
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

    def fits(layer: Layer, shape: Shape | None) -> bool:
        if layer.family is None or context.reported(layer.at):
            return False
        held = by_layer.get(layer.at)
        problem = misfit(layer, shape, held) if held else None
        if problem:
            misfits.append(problem)
        return problem is None

    flow = Flow(binding.root, fits)
    if by_layer and not misfits:
        context.verified(f"{plural(len(binding.filled), 'weight')} against their layers")
    return _Trace(misfits, flow.conflicts)
