"""Allowing for the rescaling that SmoothQuant and AWQ do, and that no config declares.

Free scales would excuse a doubled tensor. So each must be undone elsewhere: by a norm of the same
layer, or by the layer that feeds it.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from qlint.rules.checks.conversion.comparison.matrices import Floats, Heads, Indexes
from qlint.rules.checks.conversion.comparison.samples import (
    Sample,
    first_failure,
    norm,
    read_sample,
)
from qlint.rules.checks.conversion.comparison.tables import (
    feeds,
    limits,
    same_input,
    split_suffix,
)
from qlint.rules.checks.values.sampling import pick_rows

#: By the plain name of the source's tensor.
Samples = dict[str, Sample]

_LEAST_KEPT_SIGNS = 0.95
#: Among scales that fit alike once rows are free, the plain error decides.
_TIE_BREAK = 0.01
_RUNS, _RUN_ROWS = 8, 4


def allow_smoothing(samples: Samples, heads: Heads) -> None:
    """Rescale what is expected of one layer's weights, wherever that leaves its output the same."""
    _fold_norms(samples)
    for name in list(samples):
        module, suffix = split_suffix(name)
        parent, _, last = module.rpartition(".")
        for first, second in feeds():
            if (last, suffix) == (first, ".weight") and f"{parent}.{second}.weight" in samples:
                _fold_rows(module, f"{parent}.{second}.weight", samples, heads)


def _fold_norms(samples: Samples) -> None:
    ratios = [
        (name, ratio)
        for name, sample in samples.items()
        if sample.is_vector and name.endswith(".weight") and first_failure(sample)
        for ratio in _ratios(sample)
    ]
    for names in _by_input(samples) if ratios else ():
        group = [samples[name] for name in names]
        best, least = None, sum(map(_misfit, group))
        for name, ratio in ratios:
            if all(len(ratio) == each.pair.converted.width for each in group):
                misfit = sum(_misfit(each.scaled(ratio[each.columns])) for each in group)
                if misfit < least:
                    best, least = (name, ratio), misfit
        if best:
            _fold_norm(*best, names, samples)


def _fold_norm(name: str, ratio: Floats, consumers: list[str], samples: Samples) -> None:
    for each in consumers:
        samples[each] = samples[each].scaled(ratio[samples[each].columns])
    samples[name] = samples[name]._replace(expected=samples[name].actual)
    bias = name.removesuffix("weight") + "bias"
    if bias in samples and len(samples[bias].actual) == len(ratio):
        original = samples[bias].against(samples[bias].pair.expected)
        samples[bias] = original.scaled(1 / ratio[:, None])


def _ratios(sample: Sample) -> Iterator[Floats]:
    """What a norm's inputs to the next layers were divided by. Gemma adds 1 to its norms."""
    pair = sample.pair
    if len(sample.actual) < pair.converted.height:
        return
    original = sample.against(pair.expected).expected
    for before, after in ((0, 0), (1, 1), (1, 0)):
        ratio = ((original + before) / (sample.actual + after))[:, 0]
        is_sound = np.isfinite(ratio) & (ratio != 0)
        if np.mean(is_sound & (ratio > 0)) >= _LEAST_KEPT_SIGNS:
            yield np.where(is_sound, ratio, 1)


def _by_input(samples: Samples) -> list[list[str]]:
    leaders = {member: members[0] for members in same_input() for member in members}
    groups = defaultdict(list)
    for name, sample in samples.items():
        if not sample.is_vector:
            parent, _, last = split_suffix(name)[0].rpartition(".")
            groups[parent, leaders.get(last, last)].append(name)
    return list(groups.values())


def _misfit(sample: Sample) -> float:
    """How far the columns are off, whatever was done to the rows."""
    residue = norm(sample.actual - sample.expected * sample.fit(axis=1))
    return residue / (norm(sample.actual) or 1) + _TIE_BREAK * sample.error


def _fold_rows(module: str, second: str, samples: Samples, heads: Heads) -> None:
    first, bias = f"{module}.weight", f"{module}.bias"
    members = [name for name in (first, second, bias) if name in samples]
    if not any(first_failure(samples[name]) in ("gain", "error", "offset") for name in members):
        return
    feeder, fed = samples[first], samples[second]
    if not _scales_cancel(feeder, fed, "attn" in module or "attention" in module, heads):
        return
    for name, axis in ((first, 1), (second, 0)):
        samples[name] = samples[name].scaled(np.abs(samples[name].fit(axis)))
    if bias in samples and len(samples[bias].actual) == feeder.pair.converted.height:
        # Only the scales of the sampled rows are known, and only roughly.
        signs = np.sign(samples[bias].expected)
        samples[bias] = samples[bias]._replace(expected=signs * np.abs(samples[bias].actual))


def _scales_cancel(feeder: Sample, fed: Sample, is_attention: bool, heads: Heads) -> bool:
    """A fused weight feeds the next layer from its last rows."""
    height, width = feeder.pair.converted.height, fed.pair.converted.width
    is_grouped = is_attention and heads.keys and heads.queries % heads.keys == 0
    sharing = heads.queries // heads.keys if is_grouped and width % heads.queries == 0 else 1
    head_size = width // heads.queries if sharing > 1 else width
    start = height - width // sharing
    if start < 0:
        return False
    runs = [
        range(start + run.start, start + run.stop)
        for run in pick_rows(feeder.pair.source.name, height - start, _RUNS, _RUN_ROWS)
    ]
    rows = read_sample(feeder.pair, runs, feeder.columns).scaled(_column_scales(feeder))
    outputs: Indexes = rows.rows - start
    inputs = outputs // head_size * head_size * sharing + outputs % head_size
    columns = read_sample(fed.pair, fed.runs, inputs)
    mismatch = np.abs(np.log(np.abs(rows.fit(axis=1)[:, 0] * columns.fit(axis=0)[0])))
    return bool(np.median(mismatch) < limits().scale_mismatch)


def _column_scales(sample: Sample) -> Floats:
    """Those that a norm has already been found to make up for."""
    original = sample.against(sample.pair.expected)
    return original._replace(actual=sample.expected).fit(axis=0)
