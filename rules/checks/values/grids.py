"""Decoding a few elements of a quantized tensor, whatever its size.

A grid stands for a tensor. Given one array of indexes for each axis, it returns the elements there,
as numpy's indexing would. Grids are stacked on each other, and only the lowest one reads.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.shapes import Shape
from qlint.api import Context, Skipped, Tile, Values
from qlint.rules.checks.values.rows import Indexes, bit_fields, read_elements

MISFIT = "The parts of a quantized weight do not fit"

Grid = Callable[[Sequence[Indexes]], NDArray[Any]]


class Scaled(NamedTuple):
    """A weight whose values are (code - zero) * scale + bias. Each grid has the weight's shape."""

    shape: Shape
    codes: Grid
    scales: Grid
    zeros: Grid | None = None
    biases: Grid | None = None

    def read(self, rows: Sequence[int], columns: Sequence[int]) -> Tile:
        *outer, _ = self.shape
        row_numbers = np.asarray(rows, np.int64)[:, None]
        at = [*np.unravel_index(row_numbers, outer)] if outer else []
        at.append(np.asarray(columns, np.int64)[None, :])
        size = len(rows), len(columns)
        with np.errstate(all="ignore"):  # a scale may be anything
            codes, scales = self.codes(at), self.scales(at).astype(np.float32)
            values = (codes.astype(np.float32) - (self.zeros(at) if self.zeros else 0)) * scales
            if self.biases:
                values += self.biases(at)
            values = np.broadcast_to(values, size).astype(np.float32)
        return Tile(values, None if codes.dtype.kind == "f" else np.broadcast_to(scales, size))


def stored(values: Values, shape: Shape, context: Context) -> Grid:
    """The data of a tensor, taken to have this shape."""

    def grid(at: Sequence[Indexes]) -> NDArray[Any]:
        flat = np.zeros((), np.int64)
        for axis, index in enumerate(at):
            if np.any((index < 0) | (index >= shape[axis])):
                raise Skipped(MISFIT)
            flat = flat + index * prod(shape[axis + 1 :])
        return read_elements(values, flat, context)

    return grid


def swapped(grid: Grid) -> Grid:
    """With its last two axes exchanged."""
    return lambda at: grid([*at[:-2], at[-1], at[-2]])


def unpacked(words: Grid, word_bits: int, bits: int, axis: int, order: Sequence[int] = ()) -> Grid:
    """The bit fields that run along an axis. `order` gives the field of each value of a word."""

    def grid(at: Sequence[Indexes]) -> NDArray[Any]:
        def words_at(index: Indexes) -> NDArray[Any]:
            moved = list(at)
            moved[axis] = index
            return words(moved)

        fields = at[axis]
        if order:
            fields = fields - fields % len(order) + np.array(order)[fields % len(order)]
        return bit_fields(words_at, word_bits, fields, bits)

    return grid


def spread(grid: Grid, block: Shape) -> Grid:
    """Each element stands for a block. A size of 0 is the whole axis."""

    def spread_grid(at: Sequence[Indexes]) -> NDArray[Any]:
        pairs, first = zip(at, block, strict=True), np.zeros((1, 1), np.int64)
        return grid([index // size if size else first for index, size in pairs])

    return spread_grid


def mapped(grid: Grid, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Grid:
    return lambda at: function(grid(at))


def grouped(grid: Grid, groups: Grid) -> Grid:
    """Each element stands for the columns that the vector `groups` assigns to it."""
    return lambda at: grid([*at[:-1], groups(at[-1:]).astype(np.int64)])
