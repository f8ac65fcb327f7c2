"""Dialect-neutral values. A model that exposes them gets the shared rules."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from qlint.api.paths import Path
from qlint.api.problems import Severity


class Fields(NamedTuple):
    """Where an entry keeps each value, relative to the entry."""

    name: Path = ()  # empty if the entry's key is its name
    shape: Path = ("shape",)
    dtype: Path = ("dtype",)
    nbytes: Path = ("nbytes",)
    offset: Path = ("offset",)
    block_size: Path = ("block_size",)
    block_axis: Path = ("block_axis",)
    scale: Path = ("scale",)
    zero_point: Path = ("zero_point",)
    #: True if `nbytes` points at the end of the range, and not at its length.
    nbytes_is_end: bool = False
    #: The key of each dimension, if the shape is an object and not an array.
    axes: tuple[str, ...] = ()
    #: Where a count of elements is. The same as `nbytes`, if the bytes are computed from it.
    elements: Path = ("elements",)
    #: True if the offset is written in elements. `Tensor.offset` is in bytes all the same.
    offset_in_elements: bool = False


class Tensor(NamedTuple):
    """A named entry. Whatever the format does not record is None."""

    name: str
    at: Path
    fields: Fields = Fields()
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    nbytes: int | None = None
    offset: int | None = None
    #: The name in `DTYPES` of the stored type, if the data is encoded.
    stored_as: str | None = None
    #: The number of elements, if the format states it besides the shape.
    elements: int | None = None
    #: The list that the name must be unique in, for a format that has several.
    namespace: int = 0
    #: In elements, for each axis. None if the values lie row after row, without gaps.
    strides: tuple[int, ...] | None = None

    @property
    def name_at(self) -> Path:
        return self.at + self.fields.name

    @property
    def shape_at(self) -> Path:
        return self.at + self.fields.shape

    @property
    def dtype_at(self) -> Path:
        return self.at + self.fields.dtype

    def dimension_at(self, axis: int) -> Path:
        axis %= len(self.shape or (1,))
        return (*self.shape_at, self.fields.axes[axis] if self.fields.axes else axis)


class Shard(NamedTuple):
    """A byte range that its tensors must fill, back to back but for alignment."""

    name: str
    at: Path
    tensors: Sequence[Tensor]
    size: int | None = None
    size_at: Path | None = None
    #: False if a tensor was left out, because it failed the schema.
    complete: bool = True
    #: The files that hold the range when joined, and where it starts in them.
    files: Sequence[str] = ()
    start: int = 0
    #: Offsets are multiples of this. A byte count, and `size`, may include the padding or not.
    alignment: int = 1
    #: The offset before which no tensor lies, as when the range begins with a header.
    first_offset: int = 0
    #: True if tensors may have the very same range, as tied weights do.
    shares_ranges: bool = False
    #: False unless each tensor has its own offset and size written down, in bytes.
    is_fixable: bool = True

    def padded(self, size: int) -> int:
        """The next multiple of the alignment."""
        return size + -size % self.alignment


class BlockLayout(NamedTuple):
    """`size` elements along `axis` share one scale."""

    tensor: Tensor
    size: int
    axis: int


class Encoding(NamedTuple):
    """How integers map to real numbers. Scale and zero point may be nested lists."""

    name: str
    at: Path
    fields: Fields = Fields()
    scale: Any = None
    zero_point: Any = None
    dtype: str | None = None
    #: The least and greatest zero point, in the format's sign convention.
    zero_range: tuple[int, int] | None = None
    #: Replaces the default severity for a bad scale or zero point.
    severity: Severity | None = None


class EncodingPair(NamedTuple):
    """An input and an output that need one encoding."""

    input: Encoding
    output: Encoding
    #: Other records of the same encoding, which tell which side is the wrong one.
    witnesses: Sequence[Encoding] = ()
    severity: Severity | None = None
    #: What ties the two together.
    reason: str = "the output is fed back as the input"


class Payload(NamedTuple):
    """A file of tensor data that a manifest refers to."""

    path: str
    at: Path
    size: int | None = None
    size_at: Path | None = None
    md5: str | None = None
    md5_at: Path | None = None
    #: The neighbour that `at` lies in, when it is not the manifest itself.
    file: str | None = None
    sha256: str | None = None
    sha256_at: Path | None = None
    #: Each SHA-1 that is stated for it, and where.
    sha1s: Sequence[tuple[str, Path]] = ()


class Grouping(NamedTuple):
    """Which elements of a tensor share a scale."""

    encoding: Encoding
    #: None for an axis whose length is dynamic.
    shape: tuple[int | None, ...]
    #: For each axis, how many indexes share a scale. 0 is the whole axis.
    block: tuple[int, ...]
    #: Where the axis or the block size is written.
    at: Path

    @property
    def scale_count(self) -> int | None:
        total = 1
        for length, size in zip(self.shape, self.block, strict=True):
            if size and length is None:
                return None
            total *= -(-length // size) if size and length is not None else 1
        return total


class Total(NamedTuple):
    """A number that sums up the list of tensors."""

    at: Path
    declared: float
    listed: int
    #: True if a wrong name or dtype would explain a difference too.
    is_ambiguous: bool = False


class Tally(NamedTuple):
    """What a manifest tells about its list of tensors, besides the list itself."""

    totals: Sequence[Total] = ()
    #: True if names or files suggest a tensor or shard that is not listed.
    hints_at_loss: bool = False
