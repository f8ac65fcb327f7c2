"""Weights as matrices that are read on demand, and what converters do to them."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlint.api import Skipped, Tile, Weight, quote

Indexes = NDArray[Any]
Floats = NDArray[Any]


class Matrix(NamedTuple):
    """A vector is one column, so that a bias is joined and permuted as its weight's rows are."""

    height: int
    width: int
    read: Callable[[Indexes, Indexes], Tile]
    #: True if each column takes a read of its own.
    has_costly_columns: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    def transposed(self) -> "Matrix":
        def read(rows: Indexes, columns: Indexes) -> Tile:
            values, steps = self.read(columns, rows)
            return Tile(values.T, None if steps is None else steps.T)

        return Matrix(self.width, self.height, read, not self.has_costly_columns)

    def rows(self, height: int, origin: Callable[[Indexes], Indexes]) -> "Matrix":
        """`origin` says which of this matrix's rows each row of the new one is."""
        return self._replace(
            height=height, read=lambda rows, columns: self.read(origin(rows), columns)
        )

    def band(self, start: int, height: int) -> "Matrix":
        return self.rows(height, lambda rows: rows + start)

    def mapped(self, function: Callable[[Floats], Floats]) -> "Matrix":
        return self._replace(
            read=lambda rows, columns: Tile(function(self.read(rows, columns).values))
        )


class Heads(NamedTuple):
    """How many the source has. 0 if it does not say."""

    queries: int
    keys: int


def matrix_of(weight: Weight) -> Matrix:
    def read(rows: Indexes, columns: Indexes) -> Tile:
        if weight.read is None:
            raise Skipped(f"qlint cannot decode {quote(weight.storage)}")
        return weight.read(rows.tolist(), columns.tolist())

    *outer, width = weight.shape or (1,)
    matrix = Matrix(prod(outer), width, read)
    return matrix.transposed() if matrix.height == 1 else matrix


def transformed(
    transform: str, source: Matrix, heads: Heads, shape: tuple[int, ...]
) -> Matrix | None:
    """`shape` is that of the converted weight. None if the sizes do not allow the transform."""
    match transform:
        case "transpose":
            return source.transposed()
        case "add-one":
            return source.mapped(lambda values: values + 1)
        case "negative-exponential":
            return source.mapped(lambda values: -np.exp(values))
        case "interleave-queries":
            return interleaved(source, heads.queries)
        case "interleave-keys":
            return interleaved(source, heads.keys)
        case "regroup-heads":
            return _regrouped(source, heads)
        case "drop-first-rows":
            kept = min(prod(shape[:-1]), source.height)
            return source.band(source.height - kept, kept)
        case "latent-keys":
            return _latent_keys(source, shape)
        case "latent-values":
            return _latent_values(source, shape)
    raise ValueError(f"there is no transform {transform}")


def interleaved(source: Matrix, heads: int) -> Matrix | None:
    if not heads or source.height % (2 * heads):
        return None
    size = source.height // heads
    return source.rows(
        source.height, lambda rows: rows - rows % size + rows % size // 2 + rows % 2 * (size // 2)
    )


def _regrouped(source: Matrix, heads: Heads) -> Matrix | None:
    """Each key-value head has its queries, then its key, then its value."""
    total = heads.queries + 2 * heads.keys
    if not heads.keys or heads.queries % heads.keys or source.height % total:
        return None
    size, queries = source.height // total, heads.queries // heads.keys

    def origin(rows: Indexes) -> Indexes:
        head = rows // size
        later = head - heads.queries
        group = np.where(later < 0, head // queries, later % heads.keys)
        place = np.where(later < 0, head % queries, queries + later // heads.keys)
        return np.asarray((group * (queries + 2) + place) * size + rows % size)

    return source.rows(source.height, origin)


def _latent_values(source: Matrix, shape: tuple[int, ...]) -> Matrix | None:
    if len(shape) != 3 or source.height % shape[0] or shape[1] > source.height // shape[0]:
        return None
    heads, size, _ = shape
    stride = source.height // heads
    return source.rows(heads * size, lambda rows: (rows // size + 1) * stride - size + rows % size)


def _latent_keys(source: Matrix, shape: tuple[int, ...]) -> Matrix | None:
    if len(shape) != 3 or source.height % shape[0] or shape[2] > source.height // shape[0]:
        return None
    heads, _, size = shape
    stride, rank = source.height // heads, source.width

    def read(rows: Indexes, columns: Indexes) -> Tile:
        values = np.empty((len(rows), len(columns)), np.float32)
        for head in set((rows // rank).tolist()):
            own = rows // rank == head
            values[own] = source.read(head * stride + columns, rows[own] % rank).values.T
        return Tile(values)

    return Matrix(heads * rank, size, read, has_costly_columns=True)
