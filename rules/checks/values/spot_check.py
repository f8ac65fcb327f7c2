"""What a plain run reads of the values: a sample, and more only if that shows a fault."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from qlint.analysis.payloads import locate_payloads
from qlint.api import Context, Model, Values
from qlint.rules.checks.values.facts import Facts, may_be_non_finite
from qlint.rules.checks.values.holes import find_holes
from qlint.rules.checks.values.kinds import can_be_faulty, has_overflow, has_scale_ending, kind_of
from qlint.rules.checks.values.sampling import Sample, choose
from qlint.rules.checks.values.scan import Scan, Scanned, read_run, read_samples, readable, scan

#: Both are for a whole model. Its parts get equal shares.
SAMPLE_BYTES = 16 << 20
CLOSER_LOOK_BYTES = 256 << 20
#: Of the sample, what is kept from the scales for the other tensors.
_RESERVED_SHARE = 4
_PROBE_BYTES = 32


def survey(model: Model, context: Context) -> Scan:
    """All the values under `--deep`, and else a sample. Use it through `context.derive`."""
    if context.deep:
        return context.derive(scan, model)
    if not context.may_sample or not _has_values_at_hand(model, context):
        return Scan([], {})
    tensors = list(readable(model, context))
    if not tensors:
        return Scan([], {})
    context.has_sampled = True
    parts = model.count_parts(context)
    ends = _ends_of_zeros(tensors, context)
    samples = _choose(tensors, ends, SAMPLE_BYTES // parts)
    if not any(_is_suspect(each, context, ends_in_zeros=bool(ends)) for each in samples):
        return Scan([], {})  # as for nearly every model, which is spared the import of numpy
    seen = read_samples(samples, context)
    has_tail = _has_tail(ends, samples, seen, context)
    suspects = {
        id(values)
        for values, facts in seen
        if has_overflow(values, facts) or (has_tail and (facts.is_blank or facts.trailing_zeros))
    }
    if not suspects:
        return Scan([], {})
    tensors = list(filter(can_be_faulty, tensors))
    # A finding names the first tensor that has the fault, which the sample may have passed over.
    suspects_first = sorted(tensors, key=lambda values: id(values) not in suspects)
    seen += read_samples(_whole(suspects_first, CLOSER_LOOK_BYTES // parts), context)
    known = {id(values): facts for values, facts in seen}
    scanned = [Scanned(each, known.get(id(each)) or Facts.unread(each)) for each in tensors]
    return Scan(scanned, {}, shows_zeros=has_tail)


def may_name_another(model: Model, context: Context, tensors: Sequence[Scanned]) -> bool:
    """Whether a plain run cannot read all these, and so may find a fault first in another one."""
    cost = sum(Sample(values).cost for values, _ in tensors)
    return cost > CLOSER_LOOK_BYTES // model.count_parts(context)


def _has_values_at_hand(model: Model, context: Context) -> bool:
    """Asked first, since finding the values may take an inventory."""
    if context.payloads == "skip":
        return False
    found = context.derive(locate_payloads, model).found.values()
    return not model.payloads or any(each.state.kind == "file" for each in found)


def _is_suspect(sample: Sample, context: Context, *, ends_in_zeros: bool) -> bool:
    """Whether it may hold a value that is not finite, or the real data that a tail follows."""
    values, runs = sample
    if not values.dtype.has_floats and not ends_in_zeros:
        return False
    if values.decode:
        pieces = [b"".join(values.decode())]
    else:
        runs = [range(values.nbytes)] if runs is None else runs
        pieces = [read_run(values, run, context) for run in runs]
    if ends_in_zeros:
        return any(piece != bytes(len(piece)) for piece in pieces)
    return any(may_be_non_finite(values, piece) for piece in pieces)


def _choose(tensors: list[Values], ends: list[Values], budget: int) -> list[Sample]:
    """Integers matter only if a file ends in zeros."""
    reserve = budget // _RESERVED_SHARE
    samples = choose(ends, reserve // 2)
    taken = set(map(id, ends))
    scales, others = [], []
    for values in tensors:
        if id(values) in taken:
            continue
        has_floats = values.dtype.has_floats
        if has_floats and has_scale_ending(values.item):
            scales.append(values)
        elif has_floats or ends:
            others.append(values)
    samples += choose(scales, budget - reserve - sum(each.cost for each in samples))
    return samples + choose(others, budget - sum(each.cost for each in samples))


def _whole(tensors: list[Values], budget: int) -> list[Sample]:
    samples = []
    for sample in map(Sample, tensors):
        if sample.cost <= budget:
            samples.append(sample)
            budget -= sample.cost
    return samples


def _ends_of_zeros(tensors: list[Values], context: Context) -> list[Values]:
    """The last weight or scale of each file, if both it and the file's data end in zeros."""
    by_file: dict[str, list[Values]] = defaultdict(list)
    for values in tensors:
        if values.ranges:
            by_file[values.ranges[-1][0]].append(values)
    ends = []
    for held in by_file.values():
        held.sort(key=lambda values: values.ranges[-1], reverse=True)
        if _ends_in_zeros(held[0], context):
            solid = (each for each in held if kind_of(each) in ("weight", "scale"))
            last, before = next(solid, None), next(solid, None)
            if last and _ends_in_zeros(last, context) and not _is_alone(last, before, context):
                ends.append(last)
    return ends


def _is_alone(last: Values, before: Values | None, context: Context) -> bool:
    """Zeros that take exactly the last weight were written so, as for a new head."""
    if before is None or _ends_in_zeros(before, context):
        return False
    return not any(_probe(last, 0, context))


def _has_tail(
    ends: list[Values], samples: list[Sample], seen: list[Scanned], context: Context
) -> bool:
    """Whether zeros follow real weights, and are more than rows of padding."""
    if not ends or all(facts.is_blank or kind_of(values) != "weight" for values, facts in seen):
        return False
    runs = {id(each.values): each.runs for each in samples}
    at_an_end = set(map(id, ends))
    last = [each for each in seen if id(each.values) in at_an_end]
    for each in last:
        if (sampled := runs[id(each.values)]) and not each.facts.is_blank:
            _measure_tail(each, sampled, context)
    return any(each.facts.is_blank or any(find_holes([each])) for each in last)


def _measure_tail(tensor: Scanned, runs: Sequence[range], context: Context) -> None:
    """Find where the zeros start by bisection. It holds if the sample has zeros there alone."""
    values, facts = tensor
    starts = range(0, values.nbytes, _PROBE_BYTES)
    solid = bisect_left(starts, True, key=lambda start: not any(_probe(values, start, context)))
    if not solid:
        return
    last = starts[solid - 1]
    edge = last + len(_probe(values, last, context).rstrip(b"\0"))
    expected = sum(len(range(max(run.start, edge), run.stop)) for run in runs)
    if abs(facts.zeros - expected) <= sum(map(len, runs)) // 100:
        facts.zeros = facts.trailing_zeros = values.nbytes - edge


def _ends_in_zeros(values: Values, context: Context) -> bool:
    return not any(_probe(values, values.nbytes - _PROBE_BYTES, context))


def _probe(values: Values, start: int, context: Context) -> bytes:
    return read_run(values, range(start, start + _PROBE_BYTES), context)
