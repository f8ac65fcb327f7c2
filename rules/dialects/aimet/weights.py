"""The encoded ranges of the weights, against their values in the graph."""

from collections.abc import Iterator, Mapping
from math import inf, prod
from typing import NamedTuple

from qlint.api import Context, GraphValue, Model, Problem, Skipped, Stage, Weight, quote, rule
from qlint.rules.checks.values.spot_check import SAMPLE_BYTES
from qlint.rules.dialects.aimet.entries import is_export
from qlint.rules.dialects.aimet.graph import graph_beside
from qlint.rules.dialects.aimet.model import Encodings
from qlint.rules.dialects.aimet.ranges import Ranges, weight_ranges

_CHECK, _WHAT = "weight-ranges", "comparisons of weight ranges"
_LEAST_RATIO = 0.8
#: One scale for a whole weight may have been rounded up, which costs less than a bit.
_LEAST_TENSOR_RATIO = 0.55
_MOST_CLIPPED = 0.05
#: A grid with fewer steps is best when it clips much.
_FEWEST_STEPS = 15
#: Of a shorter channel, a calibration may well give up more than that share.
_SHORTEST_CHANNEL = 16
_ADVICE = "the encodings are of other weights, or were edited: calibrate this graph"


class _Witness(NamedTuple):
    label: str
    model: Model
    context: Context
    values: Mapping[str, GraphValue]
    #: How many values may be read of it.
    budget: float


@rule("weight-range-mismatch", "warning", topic="encodings", on=Encodings, stage=Stage.LAST)
def weight_range_mismatch(model: Encodings, context: Context) -> Iterator[Problem]:
    """The encoded range of a weight is far wider than its values in the graph, or clips many.

    Calibrations may clip a few values, but none leaves most channels below 80% of their range, or
    cuts off over 5% of a weight. A single scale passes until it is nearly twice too large, and
    overrides may have any wider range. The graph is the one beside the encodings, or else the one
    that `--against` names. A sample of the channels is read.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1, 2] x) => (float[1, 1] y) <float[2, 1] w = {0.5, -1.27}> { y = MatMul(x, w) }
    Example model.encodings:
        {"version": "2.0.0", "encodings": [
      -   {"name": "w", "output_dtype": "int8", "y_scale": 0.02}]}
      +   {"name": "w", "output_dtype": "int8", "y_scale": 0.01}]}
    """
    witness = _witness(model, context)
    if witness is None:
        return
    try:
        yield from _compare(witness, context)
    except Skipped as skipped:
        context.skip(_CHECK, str(skipped), _WHAT)


def _witness(model: Encodings, context: Context) -> _Witness | None:
    """The exported graph comes first, since AIMET folds norms into its weights."""
    sample = SAMPLE_BYTES // 4
    if graph := context.derive(graph_beside, model):
        other = context.neighbours.model(graph.file, _CHECK)
        theirs = context.neighbours.context_of(other)
        if other and theirs and context.may_sample:
            budget = inf if context.deep else sample
            return _Witness(graph.file, other, theirs, graph.values, budget)
        if context.deep:
            context.skip(_CHECK, "The graph's values are not at hand", _WHAT)
    elif source := context.source:
        values = source.context.derive(type(source.model).graph_values, source.model)
        if values is not None:
            budget = inf if context.deep and not source.is_remote else sample
            return _Witness(source.label, source.model, source.context, values, budget)
        context.skip(_CHECK, "The source cannot be read as a whole graph", _WHAT)
    return None


def _compare(witness: _Witness, context: Context) -> Iterator[Problem]:
    encoded = dict(weight_ranges(witness.values, context))
    if not encoded:
        if context.source:
            context.skip(_CHECK, "No encoding fits a weight of the graph", _WHAT)
        return
    from qlint.rules.dialects.aimet.coverage import count_reads

    weights = {
        each.item.name: each
        for each in witness.model.weights(witness.context)
        if each.item.name in encoded and each.shape == witness.values[each.item.name].shape
    }
    costs = {
        name: sum(count_reads(weight.shape, ranges) for ranges in encoded[name])
        for name, weight in weights.items()
    }
    budget = witness.budget
    for name in sorted(costs, key=costs.__getitem__):
        budget -= costs[name]
        if budget < 0:
            context.skip(_CHECK, "Some weights are too large for a sample", _WHAT)
            break
        problems = [_misfit(weights[name], each, witness.label, context) for each in encoded[name]]
        if all(problems) and problems[-1]:
            yield problems[-1]
    context.has_sampled |= not context.deep


def _misfit(weight: Weight, ranges: Ranges, label: str, context: Context) -> Problem | None:
    from qlint.rules.dialects.aimet.coverage import measure

    if weight.read is None:
        return None
    name, steps = weight.item.name, ranges.codes[1] - ranges.codes[0]
    ratio, clipped = measure(name, weight.shape, weight.read, ranges)
    size = prod(ranges.block)
    may_clip = steps < _FEWEST_STEPS or size < _SHORTEST_CHANNEL
    if clipped > _MOST_CLIPPED and not may_clip:
        message = f"the range of {quote(name)} clips {clipped:.0%} of its values in {quote(label)}"
        return Problem(ranges.at, message, _ADVICE, subject=name, group="ranges")
    least = _LEAST_TENSOR_RATIO if ranges.block == weight.shape else _LEAST_RATIO
    if ratio is not None and ratio < least and is_export(context):
        message = f"the values of {quote(name)} in {quote(label)} reach {ratio:.0%} of its range"
        return Problem(ranges.at, message, _ADVICE, subject=name, group="ranges")
    return None
