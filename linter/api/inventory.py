"""The tensors of a model in one vocabulary, whatever the dialect and the packaging.

The views say how a manifest is written, for blame and fixes. The inventory says what it means.
"""

from collections.abc import Sequence
from math import prod
from typing import Literal, NamedTuple

from qlint.api.dtypes import DType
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
    packing: Packing | None = None
    #: Such as "MXINT8", where `dtype` is only that of the values in the blocks.
    block_format: str | None = None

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


def count_elements(shape: Dimensions | None) -> int | None:
    """None unless every axis has a fixed size."""
    if shape is None:
        return None
    sizes = [size for size in shape if isinstance(size, int)]
    return prod(sizes) if len(sizes) == len(shape) else None
