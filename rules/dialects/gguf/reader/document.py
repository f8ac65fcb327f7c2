"""A parsed header, which knows the bytes of each of its entries."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from qlint.api import Document, Path, Region
from qlint.rules.dialects.gguf.reader.cursor import LENGTH_BYTES

_COUNTS = {
    "version": Region(4, 8),
    "byte_order": Region(4, 8),
    "tensors": Region(8, 16),
    "metadata": Region(16, 24),
}
_PREAMBLE = Region(0, 24)
_U32, _U64 = 4, 8


class Extent(NamedTuple):
    """Where an entry lies. Both keys and tensors begin with their name."""

    start: int
    name_end: int
    end: int


class GgufDocument(Document):
    def __init__(self, data: dict[str, Any], extents: Mapping[Path, Extent]) -> None:
        super().__init__(data)
        self._extents = extents

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        return {path: self._region(path) for path in paths}

    def _region(self, path: Path) -> Region:
        extent = self._extents.get(path[:2])
        if extent is None:
            return _COUNTS.get(str(path[0]), _PREAMBLE) if path else _PREAMBLE
        name = extent.start + LENGTH_BYTES, extent.name_end
        if path[0] == "tensors":
            return Region(*_tensor_field(extent, path[2:]), name)
        value_start = extent.name_end + _U32
        if path[2:] == ("type",):
            return Region(extent.name_end, value_start, name)
        return Region(value_start, extent.end, name)


def _tensor_field(extent: Extent, field: Path) -> tuple[int, int]:
    offset_start = extent.end - _U64
    type_start = offset_start - _U32
    match field:
        case ("name",):
            return extent.start + LENGTH_BYTES, extent.name_end
        case ("shape", int(axis)):  # the file has the axes in the opposite order
            return type_start - (axis + 1) * _U64, type_start - axis * _U64
        case ("shape",):
            return extent.name_end, type_start
        case ("type",):
            return type_start, offset_start
        case ("offset",):
            return offset_start, extent.end
    return extent.start, extent.end
