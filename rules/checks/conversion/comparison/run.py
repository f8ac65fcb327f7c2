"""The comparison from end to end. A dialect's `compare_with_source` calls one of these."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import sqrt

import numpy as np

from qlint.analysis.names import indexes_in, layer_of
from qlint.api import (
    Cause,
    Context,
    Fidelity,
    Model,
    Raised,
    Skipped,
    Weight,
    WeightFidelity,
    plural,
    quote,
)
from qlint.api.fidelity import WEIGHTS
from qlint.rules.checks.conversion import DIFFERS, NOT_CONVERTED
from qlint.rules.checks.conversion.comparison.by_name import pair_by_name
from qlint.rules.checks.conversion.comparison.by_value import pair_by_value
from qlint.rules.checks.conversion.comparison.causes import Diagnosis, Fault
from qlint.rules.checks.conversion.comparison.findings import differences, losses, wrong_shapes
from qlint.rules.checks.conversion.comparison.samples import (
    Sample,
    first_failure,
    norm,
    take_sample,
)
from qlint.rules.checks.conversion.comparison.smoothing import allow_smoothing
from qlint.rules.checks.conversion.comparison.source import (
    EMBEDDING,
    HEAD,
    Pair,
    Pairing,
    Source,
    SourceTensor,
    by_plain_name,
    comparable,
)
from qlint.rules.checks.conversion.comparison.tables import find_recipe, storage_named
from qlint.rules.checks.conversion.rules import skip_weights

#: Of a remote source, only the first experts of a layer are read.
_REMOTE_EXPERTS = 2


def compare_by_name(
    model: Model, context: Context, converter: str, architecture: str | None = None
) -> Fidelity:
    """`converter` names a table of `conversions/`."""

    def pair(weights: Sequence[Weight], source: Source) -> Pairing:
        recipe = find_recipe(converter, source.model_type, architecture or "")
        if recipe is None:
            kinds = f"{quote(source.model_type)} to {quote(architecture or '')}"
            raise Skipped(f"The conversion from {kinds} has no table")
        return pair_by_name(by_plain_name(weights), source, recipe)

    return _compare(model, context, pair)


def compare_by_value(model: Model, context: Context) -> Fidelity:
    return _compare(model, context, pair_by_value)


def _compare(
    model: Model,
    context: Context,
    pair: Callable[[Sequence[Weight], Source], Pairing],
) -> Fidelity:
    if context.source is None:
        return Fidelity()
    try:
        # With a wrong offset or size, any bytes could be taken for a tensor's.
        if context.reported(Cause.SIZES):
            raise Skipped("The size or the place of a tensor is wrong")
        with np.errstate(all="ignore"):  # a damaged weight may hold anything
            weights = comparable(model.weights(context))
            if not weights:
                raise Skipped("The model holds no weights")
            source = Source(context.source)
            return _Comparison(source, context).run(pair(weights, source))
    except Skipped as skipped:
        skip_weights(context, str(skipped))
        return Fidelity()


class _Comparison:
    def __init__(self, source: Source, context: Context) -> None:
        self._source, self._context = source, context
        self._compared: list[Pair] = []
        self._faults: list[Fault] = []
        #: By the name of each converted weight, the squared norms of its error and its source.
        self._powers: dict[str, list[float]] = defaultdict(lambda: [0, 0])

    def run(self, pairing: Pairing) -> Fidelity:
        source, context = self._source, self._context
        pairs = [pair for pair in pairing.pairs if self._is_sampled(pair)]
        if source.is_remote and not all(map(source.is_sampled, source.tensors)):
            context.skip(WEIGHTS, "The source is remote", "weight comparisons in all but 3 layers")
        if names := pairing.unplaced:
            what = f"comparisons of {plural(len(names), 'tensor')}"
            context.skip(WEIGHTS, f"No counterpart is known of {quote(names[0])}", what)
        diagnosis = Diagnosis(pairs, source)
        pairs.sort(key=_layer)
        for _, members in groupby(pairs, key=_layer):
            self._test_layer(list(members), diagnosis)
        weights = {pair.weight.name: pair.weight for pair in self._compared}
        if weights:
            count = plural(len(weights), "weight")
            context.verified(f"a sample of {count} against {source.label}")
        measures = [self._measure(weight) for weight in weights.values()]
        return Fidelity([each for each in measures if each], list(self._differences(pairing)))

    def _is_sampled(self, pair: Pair) -> bool:
        experts = indexes_in(pair.source.name)[1:] if self._source.is_remote else []
        is_late_expert = any(number >= _REMOTE_EXPERTS for number in experts)
        return self._source.is_sampled(pair.source.name) and not is_late_expert

    def _test_layer(self, pairs: list[Pair], diagnosis: Diagnosis) -> None:
        samples: dict[str, Sample] = {}
        for pair in pairs:
            # A tied head has the source of the embedding.
            key = pair.weight.name if pair.source.name in samples else pair.source.name
            try:
                samples[key] = take_sample(pair, self._source.is_remote)
            except Skipped as skipped:
                skip_weights(self._context, str(skipped))
        if any(pair.is_calibrated for pair in pairs):
            allow_smoothing(samples, self._source.heads)
        for sample in samples.values():
            failure = first_failure(sample)
            fault = diagnosis.explain(sample, failure) if failure else None
            if fault and fault.kind == "columns" and sample.pair.may_be_rescaled:
                cause = "Some weights are rescaled in a way that the graph may undo"
                self._context.skip(WEIGHTS, cause, "comparisons of those weights")
                continue
            if fault:
                self._faults.append(fault)
            self._compared.append(sample.pair)
            powers = self._powers[sample.pair.weight.name]
            powers[0] += norm(sample.actual - sample.expected) ** 2
            powers[1] += norm(sample.expected) ** 2

    def _measure(self, weight: Weight) -> WeightFidelity | None:
        error, whole = self._powers[weight.name]
        relative = sqrt(error / (whole or error or 1))
        usual = storage_named(weight.storage).usual
        is_finite = np.isfinite(relative)
        return WeightFidelity(weight.item, weight.storage, relative, usual) if is_finite else None

    def _differences(self, pairing: Pairing) -> Iterator[Raised]:
        context = self._context
        faults = [fault for fault in self._faults if not self._is_reported(fault)]
        problems = differences(faults, self._compared, self._source)
        if not context.reported(Cause.SHAPES, Cause.ARCHITECTURE, Cause.CONFIG):
            misfits = [
                misfit
                for misfit in pairing.misfits
                if not context.reported(Cause.misshapen(misfit.weight.item.name))
            ]
            problems += wrong_shapes(misfits)
        for problem in problems:
            yield Raised(DIFFERS, problem)
        if not context.reported(Cause.NAMES, Cause.ARCHITECTURE, Cause.CONFIG):
            lost = [tensor for tensor in pairing.lost if not self._is_tied_head(tensor)]
            for problem in losses(lost):
                yield Raised(NOT_CONVERTED, problem)

    def _is_reported(self, fault: Fault) -> bool:
        """The rules on values need no source, and report a shard's in the shard's own check."""
        context, item = self._context, fault.pair.weight.item
        if context.reported(Cause.NON_FINITE, Cause.misshapen(item.name)):
            return True
        is_blank = fault.kind == "zero" and fault.error == 1
        if (is_blank or fault.kind == "non-finite") and context.deep and item.file is not None:
            return True
        return fault.kind in ("zero", "off") and context.reported(Cause.ZEROS)

    def _is_tied_head(self, tensor: SourceTensor) -> bool:
        embedding = self._source.tensors.get(EMBEDDING)
        if tensor.name != HEAD or embedding is None:
            return False
        if self._source.is_tied or tensor.matrix.size != embedding.matrix.size:
            return bool(self._source.is_tied)
        pair = Pair(tensor.weight, tensor.matrix, embedding, embedding.matrix)
        return first_failure(take_sample(pair, self._source.is_remote)) is None


def _layer(pair: Pair) -> tuple[str, int]:
    return layer_of(pair.source.name) or ("", 0)
