"""Decoding the packed weights that `codings.toml` describes."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.shapes import Shape, ceil_div
from qlint.api import DTYPES, Context, PackedWeight, Skipped, Values
from qlint.rules.checks.quantizers.modules import UnknownLayout
from qlint.rules.checks.values.grids import Grid, Scaled, mapped, spread, stored, swapped, unpacked
from qlint.rules.checks.values.rows import Indexes, is_decodable, read_elements, to_numbers
from qlint.rules.tables import read_data_file

_ROWS, _COLUMNS = -2, -1


class Coding(NamedTuple):
    """The table's schema explains the fields."""

    scales: Sequence[str]
    storage: str | None = None
    values: str = ".weight"
    is_swapped: bool = False
    packs: Literal["rows", "columns"] | None = None
    order: Sequence[int] = ()
    element: str | None = None
    is_centered: bool = False
    byte_scales: str = "float8_e8m0fnu"
    factor: str | None = None
    divisor: str | int = 1
    zeros: str | None = None
    zero_shift: int = 0
    biases: str | None = None
    groups: str | None = None


@cache
def codings() -> dict[str, Coding]:
    return {name: Coding(**entry) for name, entry in read_data_file("codings.toml").items()}


class Decoder:
    """For one sound weight, given its parts by their suffixes. Raises UnknownLayout."""

    def __init__(
        self, weight: PackedWeight, shape: Shape, parts: Mapping[str, Values], context: Context
    ) -> None:
        bits = weight.packing.bits if weight.packing else None
        if weight.coding not in codings() or bits is None or len(shape) < 2:
            raise UnknownLayout
        if not all(is_decodable(part.dtype) for part in parts.values()):
            raise UnknownLayout
        self._coding = codings()[weight.coding]
        self._shape, self._bits, self._block = shape, bits, weight.block
        self._parts, self._context = parts, context

    def storage(self) -> str:
        coding = self._coding
        dtype = DTYPES[coding.element] if coding.element else self._parts[coding.values].dtype
        return coding.storage or (dtype.name if dtype.kind == "float" else f"int{self._bits}")

    def scaled(self) -> Scaled:
        coding, parts = self._coding, self._parts
        scales = parts[next(filter(parts.__contains__, coding.scales))]
        if scales.dtype.name == "uint8":
            scales = scales._replace(dtype=DTYPES[coding.byte_scales])
        counts = self._shape_of(scales)
        steps = mapped(self._spread(self._grid(scales), counts), self._rescale)
        zeros = biases = None
        if coding.zeros in parts:
            zeros = self._spread(self._zeros(parts[coding.zeros]), counts)
        if coding.biases in parts:
            biases = self._spread(self._grid(parts[coding.biases]), counts)
        return Scaled(self._shape, self._codes(), steps, zeros, biases)

    def _shape_of(self, part: Values) -> Shape:
        """With as many axes as the weight has, and in their order."""
        own, rank = part.item.written.shape or (), len(self._shape)
        shape = (*own, *[1] * rank)[: rank - 1]
        shape = (*shape, prod(own[rank - 1 :]))
        return _swap(shape) if self._coding.is_swapped else shape

    def _grid(self, part: Values) -> Grid:
        if self._coding.is_swapped:
            return swapped(stored(part, _swap(self._shape_of(part)), self._context))
        return stored(part, self._shape_of(part), self._context)

    def _codes(self) -> Grid:
        coding = self._coding
        values = self._parts[coding.values]
        if not coding.packs:
            return self._grid(values)
        fields = self._fields(values, _ROWS if coding.packs == "rows" else _COLUMNS)
        if coding.element is None:
            return fields
        element = DTYPES[coding.element]
        if element.bits != self._bits:
            raise UnknownLayout
        return mapped(fields, lambda codes: to_numbers(codes, element))

    def _fields(self, words: Values, axis: int) -> Grid:
        coding, bits, word_bits = self._coding, self._bits, words.dtype.bits
        if words.dtype.kind == "float" or (coding.order and len(coding.order) * bits != word_bits):
            raise UnknownLayout
        if word_bits % bits and coding.is_centered and axis == _COLUMNS:
            # Older releases of compressed-tensors left the rest of each word empty.
            if self._shape_of(words)[axis] != ceil_div(self._shape[axis] * bits, word_bits):
                raise UnknownLayout
        fields = unpacked(self._grid(words), word_bits, bits, axis, coding.order)
        if coding.is_centered:
            return mapped(fields, lambda codes: codes.astype(np.int16) - (1 << bits - 1))
        return fields

    def _zeros(self, zeros: Values) -> Grid:
        if not self._coding.packs or zeros.dtype.name != "int32":
            return self._grid(zeros)
        fields = self._fields(zeros, _ROWS)
        if shift := self._coding.zero_shift:
            return mapped(fields, lambda codes: (codes + shift) & (1 << self._bits) - 1)
        return fields

    def _spread(self, grid: Grid, counts: Shape) -> Grid:
        """`grid` has as many elements as the scales have."""
        declared = (*[1] * len(self._shape), *self._block)[-len(self._shape) :]
        groups = self._parts.get(self._coding.groups or "")
        if groups is None:
            return spread(grid, tuple(map(_block_size, self._shape, counts, declared)))
        by_group = spread(grid, (*map(_block_size, self._shape[:-1], counts, declared), 1))

        def by_column(at: Sequence[Indexes]) -> NDArray[Any]:
            group = read_elements(groups, at[-1], self._context)
            if not np.all((group >= 0) & (group < counts[-1])):
                raise Skipped("A quantized weight names groups that it lacks")
            return by_group([*at[:-1], group.astype(np.int64)])

        return by_column

    def _rescale(self, scales: NDArray[Any]) -> NDArray[Any]:
        return scales * self._number(self._coding.factor) / self._number(self._coding.divisor)

    def _number(self, source: str | int | None) -> Any:
        if isinstance(source, int):
            return source
        part = self._parts.get(source or "")
        return read_elements(part, np.zeros(1, np.int64), self._context) if part else 1


def _swap(shape: Shape) -> Shape:
    return *shape[:-2], shape[-1], shape[-2]


def _block_size(length: int, count: int, declared: int) -> int:
    """How many indexes of an axis share one of `count` scales. 0 for all of them."""
    if count == 1:
        return 0
    if declared and ceil_div(length, declared) == count:
        return declared
    if not count or length % count:
        raise UnknownLayout
    return length // count
