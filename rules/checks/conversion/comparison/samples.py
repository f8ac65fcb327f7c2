"""A few rows of a pair, and the tests that tell rounding from damage."""

from collections.abc import Sequence
from itertools import accumulate, chain
from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from qlint.rules.checks.conversion.comparison.matrices import Floats, Indexes, Matrix
from qlint.rules.checks.conversion.comparison.source import Pair
from qlint.rules.checks.conversion.comparison.tables import limits, storage_named
from qlint.rules.checks.values.sampling import pick_rows

#: The first test that a sample fails. "gain" and "error" are about size alone.
Failure = Literal["non-finite", "zero", "signs", "offset", "gain", "error"]

_RUNS, _REMOTE_RUNS, _RUN_ROWS = 8, 4, 4
#: The runs that all the experts of a stacked weight share, though each has at least one.
_SHARED_RUNS = 32
#: Columns are taken in as many runs as rows, each of this length.
_RUN_COLUMNS, _COSTLY_RUN_COLUMNS = 32, 8
#: A longer vector is sampled.
_LONGEST_VECTOR = 1 << 15
#: Fewer values prove nothing by their signs, or by being zero.
_FEWEST_SIGNS, _FEWEST_ZEROS = 32, 16
#: A row that is smaller than this share of the typical one may be lost in rounding.
_FAINT_ROW = 0.1
#: float16 flushes what is smaller to zero.
_UNDERFLOW = 6e-8
#: A gain is allowed this many standard errors beyond its range.
_STANDARD_ERRORS = 3


class Sample(NamedTuple):
    pair: Pair
    runs: Sequence[range]
    #: Those of all the runs.
    rows: Indexes
    columns: Indexes
    actual: Floats
    expected: Floats
    steps: Floats | None

    @property
    def is_vector(self) -> bool:
        return self.pair.converted.width == 1

    @property
    def error(self) -> float:
        difference = norm(self.actual - self.expected)
        return difference / (norm(self.expected) or difference or 1)

    @property
    def gain(self) -> float:
        """The factor that best fits what is expected to what is there."""
        power = norm(self.expected) ** 2
        return float((self.actual * self.expected).sum()) / power if power else 1

    def against(self, matrix: Matrix) -> "Sample":
        expected = matrix.read(self.rows, self.columns).values.astype(np.float64)
        is_finite = np.isfinite(expected)
        if is_finite.all():
            return self._replace(expected=expected)
        # Whatever is not finite in the source is not the converter's doing.
        return self._replace(
            actual=np.where(is_finite, self.actual, 0), expected=np.where(is_finite, expected, 0)
        )

    def scaled(self, factors: Floats | float) -> "Sample":
        return self._replace(expected=self.expected * factors)

    def fit(self, axis: int) -> Floats:
        """The gain of each column (axis 0) or row (axis 1), in a shape for `scaled`."""
        power = np.sum(self.expected**2, axis, keepdims=True)
        product = np.sum(self.actual * self.expected, axis, keepdims=True)
        return np.where(power > 0, product / power, 1)


def take_sample(pair: Pair, is_remote: bool) -> Sample:
    height, width = pair.converted.size
    name = pair.source.name
    count = _REMOTE_RUNS if is_remote else _RUNS
    if width == 1:
        runs = pick_rows(name, height, _RUNS, _LONGEST_VECTOR // _RUNS)
        return read_sample(pair, runs, np.zeros(1, np.int64))
    runs = pick_rows(name, height, max(min(count, _SHARED_RUNS // pair.parts), 1), _RUN_ROWS)
    is_costly = pair.converted.has_costly_columns or pair.expected.has_costly_columns
    length = _COSTLY_RUN_COLUMNS if is_costly else _RUN_COLUMNS
    return read_sample(pair, runs, indexes(pick_rows(name, width, _RUNS, length)))


def read_sample(pair: Pair, runs: Sequence[range], columns: Indexes) -> Sample:
    rows = indexes(runs)
    values, steps = pair.converted.read(rows, columns)
    actual = values.astype(np.float64)
    sample = Sample(pair, runs, rows, columns, actual, actual, steps)
    usual = sample.against(pair.expected)
    if pair.alternative is None or first_failure(usual) is None:
        return usual
    other = sample.against(pair.alternative)
    is_better = first_failure(other) is None or (keeps_signs(other) and not keeps_signs(usual))
    return other if is_better else usual


def indexes(runs: Sequence[range]) -> Indexes:
    return np.fromiter(chain(*runs), np.int64)


def norm(values: Floats) -> float:
    return sqrt(np.square(values).sum())


def first_failure(sample: Sample) -> Failure | None:
    actual, expected, steps = sample.actual, sample.expected, sample.steps
    if not np.isfinite(actual).all():
        return "non-finite"
    rounding = 0 if steps is None else limits().rounding * np.abs(steps)
    if (np.abs(actual - expected) <= rounding + _UNDERFLOW).all():
        return None
    if len(zero_rows(sample)):
        return "zero"
    if not keeps_signs(sample):
        return "signs"
    storage = storage_named(sample.pair.weight.storage)
    in_steps = errors_in_steps(sample)
    if len(in_steps) and abs(np.mean(in_steps)) > limits().offset:
        return "offset"
    if not _is_gain_within(sample, *storage.gain):
        return "gain"
    if len(in_steps):
        most = limits().calibrated_steps if sample.pair.is_calibrated else limits().steps
        return "error" if np.sqrt(np.mean(in_steps**2)) > most else None
    most = max(storage.error, limits().vector_error if sample.is_vector else 0)
    return "error" if sample.error > most else None


def zero_rows(sample: Sample) -> Indexes:
    """The rows that are all zero, though rounding would have left something of their source."""
    if sample.is_vector:
        return sample.rows[:0] if sample.actual.any() else sample.rows
    is_zero = ~sample.actual.any(axis=1)
    if len(sample.columns) < _FEWEST_ZEROS or not is_zero.any():
        return sample.rows[:0]
    step = _UNDERFLOW if sample.steps is None else np.abs(sample.steps)
    is_large = np.any(np.abs(sample.expected) > step, axis=1) & _is_not_faint(sample.expected)
    return np.asarray(sample.rows[is_zero & is_large])


def keeps_signs(sample: Sample) -> bool:
    magnitudes = np.abs(sample.expected)
    axis = 0 if sample.is_vector else 1
    middle = magnitudes.shape[axis] // 2
    median = np.partition(magnitudes, middle, axis).take([middle], axis)
    counted = (magnitudes >= median) & (magnitudes > 0) & (sample.actual != 0)
    if not sample.is_vector:
        counted &= _is_not_faint(sample.expected)[:, None]
    agreeing = counted & ((sample.actual > 0) == (sample.expected > 0))

    def holds(total: int, agreed: int, least: float) -> bool:
        return total < _FEWEST_SIGNS or agreed >= least * total

    starts = list(accumulate(map(len, sample.runs[:-1]), initial=0))
    totals = np.add.reduceat(counted.sum(axis=1), starts).tolist()
    agreed = np.add.reduceat(agreeing.sum(axis=1), starts).tolist()
    in_runs = all(holds(*run, limits().signs_in_a_run) for run in zip(totals, agreed, strict=True))
    return in_runs and holds(sum(totals), sum(agreed), limits().signs)


def errors_in_steps(sample: Sample) -> Floats:
    """Each has the sign of its scale, or a wrong zero point would cancel out. Empty for floats."""
    if sample.steps is None:
        return np.zeros(0)
    # A group of equal values has a step of next to nothing.
    sizes = np.abs(sample.steps)
    has_step = sizes > np.mean(sizes) * _FAINT_ROW**2
    return np.asarray((sample.actual - sample.expected)[has_step] / sample.steps[has_step])


def _is_not_faint(values: Floats) -> Floats:
    powers = np.square(values).sum(axis=1)
    return np.asarray(powers > _FAINT_ROW**2 * np.sort(powers)[len(powers) // 2])


def _is_gain_within(sample: Sample, least: float, most: float) -> bool:
    gain = sample.gain
    if least <= gain <= most:
        return True
    residue = (sample.actual - gain * sample.expected) * sample.expected
    margin = _STANDARD_ERRORS * norm(residue) / norm(sample.expected) ** 2
    return least - margin <= gain <= most + margin
