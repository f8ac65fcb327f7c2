"""The tensors of a model in one vocabulary, whatever the dialect and the packaging.

The views say how a manifest is written, for blame and fixes. The inventory says what it means.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from qlint.api.dtypes import DTYPES, DType
from qlint.api.files import ByteRange
from qlint.api.paths import Path
from qlint.api.settings import Setting
from qlint.api.views import Encoding, Tensor

Role = Literal["weight", "input", "output", "activation", "unknown"]
#: Outermost first. An axis is a size, the name of a dynamic size, or None if it is unknown.
Dimensions = tuple[int | str | None, ...]


class Packing(NamedTuple):
    """Which weight a stored tensor is a part of, when a quantizer has split that weight up."""

    #: The name that the weight had before it was quantized.
    weight: str
    #: True for the packed values, and False for scales, zero points and the like.
    is_values: bool = False
    #: The weight's own shape, and the bits of each value. Set for the packed values, if known.
    shape: Dimensions | None = None
    bits: int | None = None


class Item(NamedTuple):
    """One tensor. Whatever the format does not record is None. Pass fields by keyword."""

    name: str
    role: Role
    #: The entry as it is written, for pointing at its name, shape or dtype.
    written: Tensor
    #: With the role and the name, it identifies the tensor across revisions.
    graph: str = ""
    shape: Dimensions | None = None
    #: Resolved, so that "F32" and "float32" are one.
    dtype: DType | None = None
    #: As stored: declared, or else computed.
    nbytes: int | None = None
    encoding: Encoding | None = None
    #: The least and the greatest value that calibration saw.
    measured: tuple[float, float] | None = None
    #: The file that holds the data, relative to the manifest, and where in it the data starts.
    payload: str | None = None
    start: int | None = None
    #: The neighbour that the paths of `written` and `encoding` lie in, if not the manifest itself.
    file: str | None = None
    #: Such as "MXINT8", where `dtype` is only that of the values in the blocks.
    block_format: str | None = None
    packing: Packing | None = None

    @property
    def elements(self) -> int | None:
        return count_elements(self.shape)


class Inventory(NamedTuple):
    items: Sequence[Item]
    #: A shard or a rank is a part. Another manifest's inventory holds the whole model.
    scope: Literal["model", "part"] = "model"
    #: False if an entry was left out. The engine clears it when the schema rejects one.
    complete: bool = True
    #: For a part, the neighbour whose inventory holds the whole model, if there is one.
    whole: str | None = None
    #: The bytes of all the tensors, if the manifest states them.
    declared_bytes: int | None = None
    architecture: str | None = None
    quantization: str | None = None
    #: The version of the standard operators that a graph is written in.
    opset: Setting | None = None


class Trait(NamedTuple):
    """A key of an entry that its siblings should have too."""

    #: Relative to the entry, so that entries of one form can share their traits.
    at: Path
    #: What they should all have for it. None if any value will do.
    value: Hashable = None
    #: True for the one that `Model.magnitude` gives the size of.
    has_magnitude: bool = False


class Variant(NamedTuple):
    """One of several graphs that run the same weights, and so have the same inputs and outputs."""

    graph: str
    at: Path
    #: The tensors that it can do without.
    may_lack: Collection[str] = ()
    #: Those that the runtime asks for, which settles a tie between two spellings.
    known_names: Collection[str] = ()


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
    #: The same for a quantizer's scale.
    is_scale: bool = False
    #: The place and the subject of a finding about the values, if not those of the item's name.
    at: Path | None = None
    subject: str | None = None
    #: True to have such a finding point at the faulty bytes, which lie in the manifest itself.
    shows_bytes: bool = False
    #: For a `Weight` whose rows do not follow each other in `ranges`. The scan takes no such data.
    strides: tuple[int, ...] | None = None

    @property
    def nbytes(self) -> int:
        return sum(length for _, _, length in self.ranges)


def count_elements(shape: Dimensions | None) -> int | None:
    """None unless every axis has a fixed size."""
    if shape is None:
        return None
    count = 1
    for size in shape:
        if not isinstance(size, int):
            return None
        count *= size
    return count


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from a tensor's first to its last."""
    steps = zip(shape, strides, strict=True)
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in steps)


def values_of(item: Item) -> Values | None:
    """An item as one range of its payload. None unless its place and its size are known."""
    written = item.written
    dtype = DTYPES[written.stored_as] if written.stored_as else item.dtype
    elements = written.elements if item.shape is None else count_elements(item.shape)
    nbytes = dtype.nbytes(elements) if dtype and elements is not None else item.nbytes
    if item.payload is None or item.start is None or not nbytes or written.strides:
        return None
    return Values(item, dtype or DTYPES["uint8"], [(item.payload, item.start, nbytes)])
