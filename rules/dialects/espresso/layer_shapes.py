"""What each type of layer demands of the shapes of its blobs."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from qlint.analysis.shapes import broadcast_conflict
from qlint.api import Severity, dims, quote, show
from qlint.rules.dialects.espresso.model import AXES, Blob
from qlint.rules.dialects.espresso.net import Layer
from qlint.rules.dialects.espresso.windows import (
    ACROSS,
    DOWN,
    SizesAfter,
    convolved_sizes,
    pooled_sizes,
)

SEQ, N, K, H, W = range(5)


class Conflict(NamedTuple):
    message: str
    #: The blobs that could be wrong, likeliest first.
    suspects: Sequence[Blob]
    axis: int | None = None
    severity: Severity = "error"
    #: The key of the layer that takes part, if one does.
    key: str = "type"


Check = Callable[[Layer, list[Blob], Blob], Iterator[Conflict]]


def _size(blob: Blob, axis: int) -> str:
    return f"{quote(blob.tensor.name)} has {AXES[axis]} = {blob.shape[axis]}"


def _matches(
    layer: Layer, key: str, blob: Blob, axis: int, severity: Severity = "error"
) -> Iterator[Conflict]:
    if layer.number(key) not in (None, blob.shape[axis]):
        message = f"{_size(blob, axis)}, but {key} is {layer.number(key)}"
        yield Conflict(message, [blob], axis, severity, key)


def _keeps(bottom: Blob, top: Blob, axes: Sequence[int], severity: Severity) -> Iterator[Conflict]:
    for axis in axes:
        if bottom.shape[axis] != top.shape[axis]:
            yield Conflict(
                f"{_size(top, axis)}, but {_size(bottom, axis)}", [top, bottom], axis, severity
            )


def _convolution(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    bottom, groups = bottoms[0], layer.number("n_groups", 1)
    yield from _matches(layer, "K", bottom, K)
    yield from _matches(layer, "C", top, K)
    yield from _keeps(bottom, top, (SEQ, N), "error")
    if groups and (bottom.shape[K] % groups or top.shape[K] % groups):
        message = f"{groups} groups do not divide {bottom.shape[K]} and {top.shape[K]} channels"
        yield Conflict(message, [top, bottom], K, key="n_groups")
    if layer.type == "convolution":
        yield from _window(layer, bottom, top, convolved_sizes)


def _pooling(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    yield from _same_channels(layer, bottoms, top)
    yield from _window(layer, bottoms[0], top, pooled_sizes)


def _window(layer: Layer, bottom: Blob, top: Blob, sizes_after: SizesAfter) -> Iterator[Conflict]:
    for axis, direction in ((W, ACROSS), (H, DOWN)):
        possible = sizes_after(layer, bottom.shape[axis], direction)
        if possible and top.shape[axis] not in possible:
            expected = " or ".join(map(show, sorted(possible)))
            message = f"{_size(top, axis)}, but {_size(bottom, axis)}, which gives {expected}"
            yield Conflict(message, [top, bottom], axis, "warning")


def _inner_product(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    inputs, outputs, bottom = layer.number("nB"), layer.number("nC"), bottoms[0]
    if len(bottoms) > 1 or layer.raw.get("is_lookup") or not inputs or not outputs:
        return
    rows, rest = divmod(prod(bottom.shape), inputs)
    if rest:
        yield Conflict(f"{_count(bottom)}, which nB = {inputs} does not divide", [bottom], key="nB")
    elif prod(top.shape) != rows * outputs:
        message = f"{_count(top)}, but nC = {outputs} gives {show(rows * outputs)}"
        yield Conflict(message, [top, bottom], key="nC")


def _count(blob: Blob) -> str:
    return f"{quote(blob.tensor.name)} has {show(prod(blob.shape))} elements"


def _elementwise(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    axis = broadcast_conflict([blob.shape for blob in bottoms], top.shape)
    if axis is not None:
        axis += len(AXES)
        sizes = [blob.shape[axis] for blob in (top, *bottoms)]
        suspects = sorted((top, *bottoms), key=lambda blob: sizes.count(blob.shape[axis]))
        message = f"{_size(top, axis)}, but the inputs have {dims(sizes[1:])}"
        yield Conflict(message, suspects, axis)


def _rearrangement(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    bottom = bottoms[0]
    if layer.raw.get("dynamic_shape") or len(bottoms) > 1:
        return
    if prod(bottom.shape) != prod(top.shape):
        yield Conflict(f"{_count(top)}, but {_count(bottom)}", [top, bottom])
    if layer.type == "reshape":
        for axis, name in enumerate(AXES):
            if (layer.number(f"dst_{name}") or 0) > 0:
                yield from _matches(layer, f"dst_{name}", top, axis, "warning")
        if top.rank and (layer.number("dst_nd_rank") or -1) not in (-1, top.rank):
            message = f"{quote(top.tensor.name)} has _rank {top.rank}, but dst_nd_rank differs"
            yield Conflict(message, [top], None, "warning", "dst_nd_rank")
    elif layer.type == "transpose":
        yield from _transposition(layer, bottom, top)


def _transposition(layer: Layer, bottom: Blob, top: Blob) -> Iterator[Conflict]:
    # The layer numbers axes from the innermost.
    sources = [layer.number(f"axis_{name}", W - axis) for axis, name in enumerate(AXES)]
    if set(sources) != set(range(len(AXES))):
        yield Conflict("the axes are not a permutation", [top], None, "warning")
        return
    for axis, source in enumerate(W - (each or 0) for each in sources):
        if top.shape[axis] != bottom.shape[source]:
            message = f"{_size(top, axis)}, but {_size(bottom, source)}"
            yield Conflict(message, [top, bottom], None, "warning", f"axis_{AXES[axis]}")


def _concatenation(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    joined = {"concat": K, "sequence_concat": SEQ}.get(layer.type)
    declared = layer.number("axis")
    if joined is None and declared is not None and top.rank and -top.rank <= declared < top.rank:
        joined = len(AXES) - top.rank + declared % top.rank
    if joined is None:  # without a rank, take the axis that grows
        joined = next((a for a in range(len(AXES)) if top.shape[a] != bottoms[0].shape[a]), K)
    total = sum(blob.shape[joined] for blob in bottoms)
    if top.shape[joined] != total:
        yield Conflict(
            f"{_size(top, joined)}, but the inputs add up to {total}", [top, *bottoms], joined
        )
    for bottom in bottoms:
        yield from _keeps(bottom, top, [a for a in range(len(AXES)) if a != joined], "error")


def _same_shape(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    yield from _keeps(bottoms[0], top, range(len(AXES)), "warning")
    if layer.type == "batchnorm":
        yield from _matches(layer, "C", bottoms[0], K, "warning")


def _same_channels(layer: Layer, bottoms: list[Blob], top: Blob) -> Iterator[Conflict]:
    yield from _keeps(bottoms[0], top, (SEQ, N, K), "warning")


CHECKS: dict[str, Check] = {
    "inner_product": _inner_product,
    "elementwise": _elementwise,
    "pool": _pooling,
    "upsample": _same_channels,
    **dict.fromkeys(("convolution", "deconvolution"), _convolution),
    **dict.fromkeys(("reshape", "flatten", "squeeze", "expand_dims", "transpose"), _rearrangement),
    **dict.fromkeys(("concat", "sequence_concat", "general_concat"), _concatenation),
    **dict.fromkeys(("activation", "batchnorm", "softmax", "softmax_nd", "copy"), _same_shape),
}
