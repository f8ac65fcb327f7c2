"""How the tensors of each shard lie, and how many bytes each of them needs."""

from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from qlint.api import DTYPES, Context, DType, Model, Path, Shard, Tensor
from qlint.rules.analysis.blocks import has_partial_block
from qlint.rules.analysis.forms import one_of_each_form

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
    return _bytes_of(stored_type(tensor, model), stated_shape(tensor))


@lru_cache(maxsize=1024)  # the layers of a model repeat a few shapes
def _bytes_of(dtype: DType | None, shape: tuple[int, ...] | None) -> int | None:
    if dtype is None or shape is None or has_partial_block(shape, dtype):
        return None
    return dtype.nbytes(prod(shape))


def has_right_size(tensor: Tensor, model: Model) -> bool:
    return tensor.nbytes is not None and tensor.nbytes == needed_bytes(tensor, model)


def analyse_layout(model: Model, context: Context) -> Layout:
    layout = Layout([], {}, set())
    for shard in model.shards:
        if shard.complete:
            layout.shards.append(analyse_shard(shard, model, layout))
    return layout


def analyse_shard(shard: Shard, model: Model, layout: Layout) -> ShardLayout:
    if not shard.tensors:
        return ShardLayout(shard, [], None, shard.first_offset)
    if (end := _end_if_plain(shard, model)) is not None:
        return ShardLayout(shard, [], shard.tensors[-1], end)
    from qlint.rules.analysis.disputes import settle_shard

    return settle_shard(shard, model, layout)


def _end_if_plain(shard: Shard, model: Model) -> int | None:
    """Where the tensors end, if they have the right sizes and lie back to back as listed."""
    if shard.alignment > 1:
        return None
    end = shard.first_offset
    for tensor in shard.tensors:
        if tensor.offset != end or not tensor.nbytes or tensor.nbytes < 0:
            return None
        end += tensor.nbytes
    is_plain = all(has_right_size(each, model) for each in one_of_each_form(shard.tensors))
    return end if is_plain else None
