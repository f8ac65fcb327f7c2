"""Why a sample failed: the mistake that would give exactly these values."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from qlint.analysis.names import indexes_in, layer_of, module_pattern
from qlint.api import quote
from qlint.rules.checks.conversion.comparison.matrices import Heads, Matrix, interleaved
from qlint.rules.checks.conversion.comparison.samples import (
    Failure,
    Sample,
    errors_in_steps,
    first_failure,
    norm,
    zero_rows,
)
from qlint.rules.checks.conversion.comparison.source import Pair, Source

Kind = Literal[
    "non-finite", "zero", "untransformed", "transformed", "misplaced", "rows", "scaled",
    "zero-point", "columns", "unlike", "off",
]  # fmt: skip

#: What was not done, by the transform.
_UNDONE = {
    "transpose": "is not transposed from the source's layout",
    "add-one": "lacks the added 1",
    "negative-exponential": "holds the source's logarithms, and not minus their exponential",
    "interleave-queries": "has rows that are not permuted within each head",
    "interleave-keys": "has rows that are not permuted within each head",
    "regroup-heads": "still has its rows in the order of the heads, and not as Q, K and V",
}
_UNLIKE = "has values that do not resemble those of its source"
#: How many weights of one pattern are searched for in other places, and in how many places.
_SEARCHES, _PLACES, _REMOTE_PLACES = 3, 300, 8
#: A factor nearer to 1 is as likely a sign of training.
_LEAST_LOG_FACTOR = 0.08
#: Scales for the columns explain a failure if they leave no more than this share of its error.
_UNEXPLAINED_SHARE = 0.6
#: The coarsest types have no limit of their own, but further off than this nothing is alike.
_LARGEST_ERROR = 0.9
#: A scale fits fewer values than this by chance.
_FEWEST_FITTED = 4
#: What a zero point may leave of the error: calibration accounts for up to a step.
_SHIFTED_SHARE = 0.8


class Fault(NamedTuple):
    kind: Kind
    pair: Pair
    #: What follows the weight's name in a message.
    phrase: str
    error: float = 0


class Diagnosis:
    """Searching is bounded, so that a model in which nothing fits takes no longer."""

    def __init__(self, pairs: Sequence[Pair], source: Source) -> None:
        self._heads = source.heads
        self._places = _REMOTE_PLACES if source.is_remote else _PLACES
        self._relatives: dict[object, list[Pair]] = defaultdict(list)
        for pair in pairs:
            for key in _kinships(pair):
                self._relatives[key].append(pair)
        self._searches: Counter[str] = Counter()
        self._unexplained: Counter[str] = Counter()
        self._misplaced: set[str] = set()

    def explain(self, sample: Sample, failure: Failure) -> Fault:
        pattern = module_pattern(sample.pair.source.name)
        if failure == "signs" and self._unexplained[pattern] > _SEARCHES:
            return Fault("unlike", sample.pair, _UNLIKE, sample.error)
        kind, phrase = self._explain(sample, failure)
        self._unexplained[pattern] += kind == "unlike"
        return Fault(kind, sample.pair, phrase, sample.error)

    def _explain(self, sample: Sample, failure: Failure) -> tuple[Kind, str]:
        if failure == "non-finite":
            return "non-finite", "holds NaN or Infinity where its source has numbers"
        pair = sample.pair
        for kind, phrase, matrix in _slips(pair, self._heads):
            if matrix and matrix.size == pair.converted.size and _fits(sample.against(matrix)):
                return kind, phrase
        if failure == "zero":
            return "zero", _zero_phrase(sample)
        if found := _wrong_size(sample):
            return found
        if elsewhere := self._search(sample):
            return "misplaced", elsewhere
        if failure == "signs":
            return "unlike", _UNLIKE
        if _is_rescaled(sample, axis=0) or (pair.may_be_rescaled and _is_rescaled(sample, axis=1)):
            return "columns", "has rescaled columns, and nothing in the model makes up for that"
        amount = f"{sample.error:.1%}" if sample.error < 1 else "over 100%"
        return "off", f"is {amount} off its source"

    def _search(self, sample: Sample) -> str | None:
        pair = sample.pair
        pattern = module_pattern(pair.source.name)
        self._searches[pattern] += 1
        if self._searches[pattern] > _SEARCHES:
            return "holds the values of another tensor" if pattern in self._misplaced else None
        relatives = [each for key in _kinships(pair) for each in self._relatives[key]]
        relatives.sort(key=lambda other: _distance(pair, other))
        for other in relatives[: self._places]:
            if other.source.name != pair.source.name and _fits(sample.against(other.expected)):
                self._misplaced.add(pattern)
                return _misplaced_phrase(sample, other)
        return None


def _fits(sample: Sample) -> bool:
    return first_failure(sample) is None and sample.error < _LARGEST_ERROR


def _is_rescaled(sample: Sample, axis: int) -> bool:
    if min(sample.actual.shape) < _FEWEST_FITTED:
        return False
    residue = norm(sample.actual - sample.expected * sample.fit(axis))
    return residue < _UNEXPLAINED_SHARE * norm(sample.actual - sample.expected)


def _slips(pair: Pair, heads: Heads) -> Iterator[tuple[Kind, str, Matrix | None]]:
    expected, height = pair.expected, pair.expected.height
    if pair.transform in _UNDONE:
        yield "untransformed", _UNDONE[pair.transform], pair.source.matrix
    if expected.width == 1:
        yield "transformed", "is 1 too large", expected.mapped(lambda values: values + 1)
    else:
        yield "transformed", "is transposed", expected.transposed()
    for count in dict.fromkeys(heads):
        phrase = "has rows that are permuted within each head once too often"
        yield "transformed", phrase, interleaved(expected, count)
    half = height // 2
    if half > 1:
        swapped = expected.rows(height, lambda rows: (rows + half) % height)
        yield "rows", "has its two halves swapped", swapped
        repeated = expected.rows(height, lambda rows: rows % half)
        yield "rows", "repeats the first half of its rows in the second", repeated
        for shift in (1, -1):
            yield "rows", "has its rows shifted by one", _shifted(expected, shift)


def _shifted(matrix: Matrix, shift: int) -> Matrix:
    return matrix.rows(matrix.height, lambda rows: (rows + shift) % matrix.height)


def _zero_phrase(sample: Sample) -> str:
    rows, sampled = zero_rows(sample), len(sample.actual)
    if sample.is_vector:
        return "is all zeros, and its source is not"
    return f"has rows that are all zeros: {len(rows)} of {sampled} sampled, such as row {rows[0]}"


def _wrong_size(sample: Sample) -> tuple[Kind, str] | None:
    in_steps = errors_in_steps(sample)
    if sample.steps is not None and len(in_steps) and (offset := round(float(np.mean(in_steps)))):
        shifted = sample._replace(expected=sample.expected + offset * sample.steps)
        if _fits(shifted) or shifted.error < _SHIFTED_SHARE * sample.error:
            amount = "one" if abs(offset) == 1 else abs(offset)
            return "zero-point", f"has a zero point that is off by {amount}"
    gain = sample.gain
    is_far = gain < 0 or (gain > 0 and abs(np.log(gain)) > _LEAST_LOG_FACTOR)
    if not is_far or not _fits(sample.scaled(gain)):
        return None
    if gain < 0:
        return "scaled", "has the opposite signs"
    factor, direction = (gain, "large") if gain > 1 else (1 / gain, "small")
    return "scaled", f"is {float(f'{factor:.2g}'):g} times too {direction}"


def _kinships(pair: Pair) -> list[object]:
    """A tensor may be mistaken for its like in any layer, or for any of its size in its own."""
    name, size = pair.source.name, pair.expected.size
    return [(size, module_pattern(name)), (size, layer_of(name))]


def _distance(pair: Pair, other: Pair) -> list[int]:
    ours, theirs = indexes_in(pair.source.name), indexes_in(other.source.name)
    return [abs(first - second) for first, second in zip(ours, theirs, strict=False)]


def _misplaced_phrase(sample: Sample, other: Pair) -> str:
    pair = sample.pair
    values = other.converted.read(sample.rows, sample.columns)
    mirrored = sample._replace(pair=other, actual=values.values, steps=values.steps)
    is_swap = _fits(mirrored.against(pair.expected))
    ours, theirs = indexes_in(pair.source.name), indexes_in(other.source.name)
    if module_pattern(pair.source.name) == module_pattern(other.source.name):
        for noun, own, wrong in zip(("layer", "expert"), ours, theirs, strict=False):
            if own != wrong and is_swap:
                return f"has {noun}s {own} and {wrong} swapped"
            if own != wrong:
                return f"has a copy of {noun} {wrong} in place of {noun} {own}"
    right, found = quote(pair.source.weight.name), quote(other.source.weight.name)
    return f"has {right} and {found} swapped" if is_swap else f"has {found} in place of {right}"
