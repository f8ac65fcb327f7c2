"""Where the values of a tensor lie, and how they are laid out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from qlint.api.dtypes import DTYPES, DType
from qlint.api.files import ByteRange
from qlint.api.inventory import Item
from qlint.api.paths import Path


class Values(NamedTuple):
    """The data of one item, row after row. Pass everything after `ranges` by keyword."""

    item: Item
    #: As stored. Plain bytes are "uint8", and so are floats that only carry packed bits.
    dtype: DType
    #: Joined, these hold the data. One may end in the middle of a value.
    ranges: Sequence[ByteRange]
    byte_order: Literal["<", ">"] = "<"
    #: In place of `ranges`, for data that no file holds as plain bytes: yields it as such.
    decode: Callable[[], Iterator[bytes]] | None = None
    #: True if the model uses it as a weight, whatever its name.
    is_weight: bool = False
    #: The place and the subject of a finding about the values, if not those of the item's name.
    at: Path | None = None
    subject: str | None = None
    #: True to have such a finding point at the faulty bytes, which lie in the manifest itself.
    shows_bytes: bool = False

    @property
    def nbytes(self) -> int:
        return sum(length for _, _, length in self.ranges)


def values_of(item: Item) -> Values | None:
    """An item as one range of its payload. None unless its place and its size are known."""
    stored_as = item.written.stored_as
    dtype = DTYPES[stored_as] if stored_as else item.dtype
    elements = item.written.elements if item.shape is None else item.elements
    nbytes = dtype.nbytes(elements) if dtype and elements is not None else item.nbytes
    if item.payload is None or item.start is None or not nbytes:
        return None
    return Values(item, dtype or DTYPES["uint8"], [(item.payload, item.start, nbytes)])
