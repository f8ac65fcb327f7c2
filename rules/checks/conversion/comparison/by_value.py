"""Pairing weights that have lost their names with the source's matrices, by shape and value.

An exporter may keep any part of a model, and fold other tensors into vectors and convolutions. So
only matrices are searched for, and one is lost only if its neighbours were kept.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qlint.analysis.names import layer_of, module_pattern
from qlint.api import Skipped, Weight
from qlint.rules.checks.conversion.comparison.matrices import Floats, Indexes, Matrix, matrix_of
from qlint.rules.checks.conversion.comparison.samples import indexes, norm
from qlint.rules.checks.conversion.comparison.source import (
    EMBEDDING,
    HEAD,
    Pair,
    Pairing,
    Source,
    SourceTensor,
)
from qlint.rules.checks.conversion.comparison.tables import (
    is_optional_part,
    plain_name,
    same_input,
    split_suffix,
    storage_named,
)
from qlint.rules.checks.values.sampling import pick_rows

_RUNS, _RUN_LENGTH = 6, 4
#: The cosine of two fingerprints. Unrelated ones stay below a half of this, if they are whole.
_LEAST_LIKENESS = 0.4
#: A fingerprint of fewer values may resemble another by chance.
_FEWEST_VALUES = 128
#: Exporters store equal tensors once.
_TIE = 1e-6
#: Quantizers calibrate what is coarser than this.
_FINE_ERROR = 0.03


class _Candidate(NamedTuple):
    """Tensors of the source whose rows may have been joined."""

    parts: Sequence[SourceTensor]
    fingerprint: Floats


def pair_by_value(weights: Sequence[Weight], source: Source) -> Pairing:
    matrices = {
        name: tensor
        for name, tensor in source.tensors.items()
        if _is_matrix(tensor.weight) and source.is_sampled(name)
    }
    sizes = {size for w in weights if _is_matrix(w) for size in (w.shape, w.shape[::-1])}
    candidates = defaultdict(list)
    for parts in _groupings(matrices):
        if (size := _joined_size(parts)) in sizes:
            candidates[size].append(_Candidate(parts, _joined_fingerprint(parts)))
    pairing, found = Pairing([], [], [], []), set()
    strangers, unread = [], set()
    for weight in filter(_is_matrix, weights):
        try:
            matches = _best_matches(weight, candidates)
        except Skipped:
            pairing.unplaced.append(weight.name)
            unread |= {weight.shape, weight.shape[::-1]}
            continue
        if matches:
            pairing.pairs.extend(_pairs(weight, matches[0][0], matches[0][1].parts))
            found |= {part.name for _, candidate in matches for part in candidate.parts}
        else:
            strangers.append(weight)
    # An unread weight may be any that it has the size of.
    found |= {p.name for size in unread for each in candidates[size] for p in each.parts}
    _account_for_the_rest(matrices, found, strangers, source, pairing)
    pairing.pairs.extend(_vectors(weights, source))
    return pairing


def _is_matrix(weight: Weight) -> bool:
    shape = weight.shape
    return len(shape) == 2 and min(shape) > 1 and shape[0] * shape[1] >= _FEWEST_VALUES


def _groupings(matrices: dict[str, SourceTensor]) -> Iterator[list[SourceTensor]]:
    for name, tensor in matrices.items():
        yield [tensor]
        parent, _, last = split_suffix(name)[0].rpartition(".")
        for members in same_input():
            parts = [matrices.get(f"{parent}.{member}.weight") for member in members]
            joined = [part for part in parts if part and part.matrix.width == tensor.matrix.width]
            if last == members[0] and len(joined) == len(members):
                yield joined


def _joined_size(parts: Sequence[SourceTensor]) -> tuple[int, ...]:
    return sum(part.matrix.height for part in parts), parts[0].matrix.width


def _spots(length: int) -> Indexes:
    """They depend on the length alone, so that a transposed matrix has the same."""
    return indexes(pick_rows("", length, _RUNS, _RUN_LENGTH))


def _fingerprint(values: Floats) -> Floats:
    """Roots, so that no outlier decides."""
    finite = np.nan_to_num(values.astype(np.float64), nan=0, posinf=0, neginf=0).ravel()
    roots = np.sign(finite) * np.sqrt(np.abs(finite))
    return np.asarray(roots / (norm(roots) or 1))


def _joined_fingerprint(parts: Sequence[SourceTensor]) -> Floats:
    height, width = _joined_size(parts)
    rows, tiles = _spots(height), []
    for part in parts:
        own = rows[(rows >= 0) & (rows < part.matrix.height)]
        tiles.append(part.matrix.read(own, _spots(width)).values)
        rows = rows - part.matrix.height
    return _fingerprint(np.concatenate(tiles))


def _best_matches(
    weight: Weight, candidates: dict[tuple[int, ...], list[_Candidate]]
) -> list[tuple[Matrix, _Candidate]]:
    """Each with the weight in the orientation of that candidate."""
    matrix = matrix_of(weight)
    if not (candidates[matrix.size] or candidates[matrix.size[::-1]]):
        return []
    values = matrix.read(_spots(matrix.height), _spots(matrix.width)).values
    scored = [
        (float(fingerprint @ candidate.fingerprint), turned, candidate)
        for turned, fingerprint in (
            (matrix, _fingerprint(values)),
            (matrix.transposed(), _fingerprint(values.T)),
        )
        for candidate in candidates[turned.size]
    ]
    least = max(max(score for score, _, _ in scored) - _TIE, _LEAST_LIKENESS)
    return [(turned, candidate) for score, turned, candidate in scored if score >= least]


def _pairs(weight: Weight, matrix: Matrix, parts: Sequence[SourceTensor]) -> Iterator[Pair]:
    is_calibrated = storage_named(weight.storage).error > _FINE_ERROR
    start = 0
    for part in parts:
        rows = matrix.band(start, part.matrix.height)
        yield Pair(
            weight,
            rows,
            part,
            part.matrix,
            parts=len(parts),
            is_calibrated=is_calibrated,
            may_be_rescaled=True,
        )
        start += part.matrix.height


def _account_for_the_rest(
    matrices: dict[str, SourceTensor],
    found: set[str],
    strangers: list[Weight],
    source: Source,
    pairing: Pairing,
) -> None:
    """A weight that resembles nothing is paired with a matrix of its size that is still free."""
    patterns, layers = set(map(module_pattern, found)), set(map(layer_of, found)) - {None}
    embeddings = sum(pair.source.name == EMBEDDING for pair in pairing.pairs)
    free = defaultdict(list)
    # With layers left out, most weights resemble nothing.
    for weight in reversed([] if source.is_remote and layers else strangers):
        free[frozenset(weight.shape)].append(weight)
    groupings = sorted(_groupings(matrices), key=len, reverse=True)
    for parts in groupings:
        size, name = _joined_size(parts), parts[0].name
        is_due = not layers or name == HEAD or module_pattern(name) in patterns
        is_due = is_due or layer_of(name) in layers
        if is_due and free[frozenset(size)] and found.isdisjoint(part.name for part in parts):
            weight = free[frozenset(size)].pop()
            matrix = matrix_of(weight)
            turned = matrix if matrix.size == size else matrix.transposed()
            pairing.pairs.extend(_pairs(weight, turned, parts))
            found |= {part.name for part in parts}
    unknown_sizes = {size for size, weights in free.items() if weights}
    for name, tensor in matrices.items():
        if name in found:
            continue
        has_neighbours = module_pattern(name) in patterns and layer_of(name) in layers
        if has_neighbours or (name == HEAD and embeddings > 1):
            pairing.lost.append(tensor)
        # A weight that resembles nothing may be that part, damaged.
        elif not is_optional_part(name) or frozenset(tensor.weight.shape) in unknown_sizes:
            pairing.unplaced.append(tensor.weight.name)
    pairing.unplaced.extend(
        tensor.weight.name for tensor in source.tensors.values() if len(tensor.weight.shape) > 2
    )


def _vectors(weights: Sequence[Weight], source: Source) -> Iterator[Pair]:
    """Those that have kept their names, perhaps behind a prefix."""
    if any(name.endswith(".running_var") for name in source.tensors):
        return  # a batch norm is folded into its neighbours
    for weight in weights:
        whole, inner = plain_name(weight.name), plain_name(weight.name.partition(".")[2])
        tensor = source.tensors.get(whole) or source.tensors.get(inner)
        if tensor and len(weight.shape) == 1 and weight.shape == tensor.weight.shape:
            plus_one = tensor.matrix.mapped(lambda values: values + 1)
            alternative = plus_one if "norm" in tensor.name else None
            yield Pair(weight, matrix_of(weight), tensor, tensor.matrix, alternative=alternative)
