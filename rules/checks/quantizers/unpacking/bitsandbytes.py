"""The 4-bit weights of bitsandbytes: one run of codes, with their shape in a tensor of JSON."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.names import module_pattern
from qlint.analysis.settings import is_size
from qlint.analysis.shapes import Shape, ceil_div
from qlint.api import DTYPES, Context, Skipped, Values, value_at
from qlint.rules.checks.values.grids import Scaled, stored, unpacked
from qlint.rules.checks.values.rows import Indexes, read_rows

_STATE = ".weight.quant_state.bitsandbytes__"
_LONGEST_STATE = 4096
_DAMAGED = "The state of a bitsandbytes weight is damaged"
#: The first of two codes lies in the upper half of their byte.
_ORDER = (1, 0)


class FourBits:
    """Decodes the weights of one checkpoint. Each method takes a weight's parts by suffix."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._shapes: dict[tuple[str, int], Shape] = {}

    def storage(self, parts: Mapping[str, Values]) -> str:
        return _state_suffix(parts).removeprefix(_STATE)

    def scaled(self, parts: Mapping[str, Values]) -> Scaled:
        shape = self._shape(parts)

        def flat(at: Sequence[Indexes]) -> Indexes:
            return at[0] * shape[1] + at[1]

        def codes(at: Sequence[Indexes]) -> NDArray[Any]:
            octets = parts[".weight"]._replace(dtype=DTYPES["uint8"])
            fields = unpacked(stored(octets, (octets.nbytes,), self._context), 8, 4, 0, _ORDER)
            return self._look_up(parts, ".weight.quant_map", fields([flat(at)]))

        return Scaled(shape, codes, lambda at: self._scales(parts, flat(at)))

    def _shape(self, parts: Mapping[str, Values]) -> Shape:
        """One read serves for all the layers, since the files may be remote."""
        codes = parts[".weight"]
        kind = module_pattern(codes.item.name), codes.nbytes
        if kind not in self._shapes:
            shape = value_at(self._state(parts), ("shape",))
            if not isinstance(shape, list) or len(shape) != 2 or not all(map(is_size, shape)):
                raise Skipped(_DAMAGED)
            if ceil_div(prod(shape), 2) != codes.nbytes:
                raise Skipped(_DAMAGED)
            self._shapes[kind] = tuple(shape)
        return self._shapes[kind]

    def _state(self, parts: Mapping[str, Values]) -> Any:
        state = parts[_state_suffix(parts)]
        data = read_rows(state, min(state.nbytes, _LONGEST_STATE), [0], self._context)
        try:
            return json.loads(data.tobytes())
        except (ValueError, RecursionError):
            raise Skipped(_DAMAGED) from None

    def _scales(self, parts: Mapping[str, Values], elements: Indexes) -> NDArray[Any]:
        """With double quantization, the scales are themselves codes in blocks."""
        state, look_up = self._state(parts), partial(self._look_up, parts)
        blocks = elements // _block_size(state, "blocksize")
        scales = look_up(".weight.absmax", blocks)
        if parts[".weight.absmax"].dtype.name != "uint8":
            return scales
        offset = value_at(state, ("nested_offset",))
        if not isinstance(offset, float):
            raise Skipped(_DAMAGED)
        outer = look_up(".weight.nested_absmax", blocks // _block_size(state, "nested_blocksize"))
        nested: NDArray[Any] = look_up(".weight.nested_quant_map", scales) * outer + offset
        return nested

    def _look_up(self, parts: Mapping[str, Values], suffix: str, at: NDArray[Any]) -> NDArray[Any]:
        part = parts[suffix]
        return stored(part, (part.item.elements or 0,), self._context)([at.astype(np.int64)])


def _state_suffix(parts: Mapping[str, Values]) -> str:
    return next(suffix for suffix in parts if suffix.startswith(_STATE))


def _block_size(state: Any, key: str) -> int:
    size = value_at(state, (key,))
    if type(size) is not int or not 0 < size < 2**31:
        raise Skipped(_DAMAGED)
    return size
