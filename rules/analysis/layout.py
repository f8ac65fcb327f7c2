"""How the tensors of each shard lie, and how many bytes each of them needs."""

from collections.abc import Sequence
from math import prod
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from qlint.api import DTYPES, Context, DType, Model, Path, Shard, Tensor
from qlint.rules.analysis.blocks import has_partial_block

if TYPE_CHECKING:
    from qlint.rules.analysis.breaks import Break


class ShardLayout(NamedTuple):
    shard: Shard
    breaks: list["Break"]
    last: Tensor | None
    #: Where the tensors end, without the last one's padding. None if that is in dispute.
    end: int | None

    @property
    def has_holes(self) -> bool:
        """Whether bytes are unaccounted for, as when a tensor's entry is lost."""
        if any(each.kind in ("gap", "overlap") for each in self.breaks):
            return True
        if self.end is None or self.shard.size is None:
            return False
        return self.shard.padded(self.end) < self.shard.size


class Layout(NamedTuple):
    shards: list[ShardLayout]
    #: For a tensor whose nbytes and shape disagree: which of the two its neighbours confirm.
    confirmed: dict[Path, int]
    #: Tensors whose size is only off because their start is.
    misplaced: set[Path]

    @property
    def has_holes(self) -> bool:
        return any(each.has_holes for each in self.shards)


def stored_type(tensor: Tensor, model: Model) -> DType | None:
    if tensor.stored_as:
        return DTYPES[tensor.stored_as]
    return model.dtypes.get(tensor.dtype or "")


def stated_shape(tensor: Tensor) -> tuple[int, ...] | None:
    """The shape, or else a flat one from the count of elements."""
    if tensor.shape is None and tensor.elements is not None:
        return (tensor.elements,)
    return tensor.shape


def needed_bytes(tensor: Tensor, model: Model) -> int | None:
    """None if the size is unknown, or if the shape leaves a block of its dtype partly filled."""
    dtype, shape = stored_type(tensor, model), stated_shape(tensor)
    if dtype is None or shape is None or has_partial_block(shape, dtype):
        return None
    return dtype.nbytes(prod(shape))


def all_needed_bytes(tensors: Sequence[Tensor], model: Model) -> list[int | None]:
    """The same for many tensors, which repeat a few shapes."""
    forms = list(map(attrgetter("dtype", "stored_as", "shape", "elements"), tensors))
    examples = dict(zip(forms, tensors, strict=True))
    needed = {form: needed_bytes(tensor, model) for form, tensor in examples.items()}
    return [needed[form] for form in forms]


def analyse_layout(model: Model, context: Context) -> Layout:
    layout = Layout([], {}, set())
    for shard in model.shards:
        if shard.complete:
            layout.shards.append(analyse_shard(shard, model, layout))
    return layout


def analyse_shard(shard: Shard, model: Model, layout: Layout) -> ShardLayout:
    if not shard.tensors:
        return ShardLayout(shard, [], None, shard.first_offset)
    sizes = all_needed_bytes(shard.tensors, model)
    if (end := _end_if_plain(shard, sizes)) is not None:
        return ShardLayout(shard, [], shard.tensors[-1], end)
    from qlint.rules.analysis.disputes import settle_shard

    return settle_shard(shard, sizes, layout)


def _end_if_plain(shard: Shard, sizes: list[int | None]) -> int | None:
    """Where the tensors end, if they have the right sizes and lie back to back as listed."""
    if shard.alignment > 1:
        return None
    end = shard.first_offset
    for tensor, size in zip(shard.tensors, sizes, strict=True):
        if size is None or size < 0 or tensor.nbytes != size or tensor.offset != end:
            return None
        end += size
    return end
