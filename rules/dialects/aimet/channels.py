"""The channels and blocks of each encoding, against the shape of its tensor in the graph."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import NamedTuple

from qlint.analysis.shapes import Shape
from qlint.api import (
    Context,
    Encoding,
    GraphValue,
    Grouping,
    Path,
    Problem,
    Related,
    Stage,
    dims,
    plural,
    quote,
    show,
)
from qlint.rules.checks.encodings.blocks import block_axis_out_of_range, block_not_dividing
from qlint.rules.checks.encodings.scales import describe_miscount, scale_count_mismatch
from qlint.rules.dialects.aimet import SECTIONS
from qlint.rules.dialects.aimet.entries import Entry, array_shape, read_entries
from qlint.rules.dialects.aimet.graph import Graph, graph_beside
from qlint.rules.dialects.aimet.model import Encodings

#: The axis of the channels and that of the blocks, by the operator that has the weight.
_AXES = {"Conv": (0, 1), "ConvTranspose": (1, 0), "Gemm": (1, 0), "MatMul": (-1, -2)}
_BLOCK_SCALES = "per_block_int_scale"


class _Target(NamedTuple):
    """The tensor that an encoding is for."""

    name: str
    shape: Shape
    #: The channel axis and the block axis, for each way in which it is used as a weight.
    axes: list[tuple[int, int]]

    def has_axis(self, axis: int) -> bool:
        return -len(self.shape) <= axis < len(self.shape)


class _Fault(NamedTuple):
    rule: str
    problem: Problem


@block_axis_out_of_range.also(on=Encodings, stage=Stage.RELATIONS)
def axis_is_not_in_the_tensor(model: Encodings, context: Context) -> Iterator[Problem]:
    return _problems(block_axis_out_of_range.id, model, context)


@block_not_dividing.also(on=Encodings)
def blocks_do_not_fill_the_axis(model: Encodings, context: Context) -> Iterator[Problem]:
    return _problems(block_not_dividing.id, model, context)


@scale_count_mismatch.also(on=Encodings, stage=Stage.RELATIONS)
def scales_do_not_fit_the_tensor(model: Encodings, context: Context) -> Iterator[Problem]:
    return _problems(scale_count_mismatch.id, model, context)


def _problems(rule: str, model: Encodings, context: Context) -> Iterator[Problem]:
    return (fault.problem for fault in context.derive(_faults, model) if fault.rule == rule)


def _faults(model: Encodings, context: Context) -> list[_Fault]:
    """At most one for each tensor."""
    graph = context.derive(graph_beside, model)
    if graph is None:
        return []
    faults = []
    for name, fault in _faults_by_tensor(graph, context):
        if fault is not None:
            value = graph.values[name]
            problem = fault.problem._replace(
                related=(Related(value.at, "the tensor", file=graph.file),),
                severity=fault.problem.severity or graph.severity,
                subject=name,
            )
            faults.append(fault._replace(problem=problem))
    return faults


def _faults_by_tensor(graph: Graph, context: Context) -> Iterator[tuple[str, _Fault | None]]:
    for name, items in context.members((SECTIONS[1],)).items():
        at = SECTIONS[1], name
        if isinstance(items, list) and context.valid(at) and (target := _target(name, graph)):
            yield name, _dictionary_fault(at, len(items), target)
    for entry in read_entries(context, "list", "onnx"):
        if not context.reported(entry.at) and (target := _target(entry.name, graph)):
            check = _list_fault if entry.layout == "list" else _onnx_fault
            yield entry.name, check(entry, target)


def _target(name: str, graph: Graph) -> _Target | None:
    """None unless the graph fixes the tensor's shape."""
    value = graph.values.get(name)
    if value is None or value.shape is None:
        return None
    shape = tuple(size for size in value.shape if isinstance(size, int) and size > 0)
    if shape != value.shape:
        return None
    is_matrix = value.role == "weight" and len(shape) > 1
    axes = weight_axes(value, graph.values) if is_matrix else ()
    rank = len(shape)
    return _Target(name, shape, [(channel % rank, block % rank) for channel, block in axes])


def weight_axes(value: GraphValue, values: Mapping[str, GraphValue]) -> dict[tuple[int, int], None]:
    """Each pair once, in the order of the graph."""
    operands = [(use, use.is_transposed) for use in value.uses]
    for use in value.uses:
        if use.operator == "Transpose" and use.is_transposed:
            later = (each for name in use.results for each in values[name].uses)
            operands += [(each, not each.is_transposed) for each in later]
    axes: dict[tuple[int, int], None] = {}
    for use, is_transposed in operands:
        if use.operator in _AXES and use.position == 1:
            channel, block = _AXES[use.operator]
            axes[(block, channel) if is_transposed else (channel, block)] = None
    return axes


def _dictionary_fault(at: Path, count: int, target: _Target) -> _Fault | None:
    """This layout does not state a block size, so any that divides the axis will do."""
    if count <= 1:
        return None
    for channel, block in target.axes:
        blocks, rest = divmod(count, target.shape[channel])
        if not rest and target.shape[block] % blocks == 0:
            return None
    return _channel_fault(at, count, target)


def _list_fault(entry: Entry, target: _Target) -> _Fault | None:
    raw, kind = entry.raw, entry.raw["enc_type"]
    if entry.is_float or kind in ("PER_TENSOR", "VECTOR"):
        return None
    if kind in ("PER_CHANNEL", "LPBQ"):
        fault = _channel_fault((*entry.at, "scale"), len(raw["scale"]), target)
        if fault or kind == "PER_CHANNEL":
            return fault
    key = _BLOCK_SCALES if kind == "LPBQ" else "scale"
    faults = [_block_fault(entry, key, len(raw[key]), axes, target) for axes in target.axes]
    return faults[0] if faults and all(faults) else None


def _onnx_fault(entry: Entry, target: _Target) -> _Fault | None:
    key = "y_scale" if "y_scale" in entry.raw else _BLOCK_SCALES
    axis, scales = entry.raw.get("axis"), array_shape(entry.raw[key])
    if axis is None or not scales:
        return None
    axis, axis_at = int(axis), (*entry.at, "axis")
    if not target.has_axis(axis):
        message = f"{quote(entry.name)} has the axis {show(axis)}, but the shape "
        return _Fault(block_axis_out_of_range.id, Problem(axis_at, message + dims(target.shape)))
    axis %= len(target.shape)
    if entry.raw.get("block_size"):
        return _onnx_block_fault(entry, key, scales, axis, target)
    count = prod(scales)
    if count == target.shape[axis]:
        return None
    fault = _miscount((*entry.at, key), count, target, {axis: 1})
    is_usual_axis = any(axis == channel for channel, _ in target.axes)
    if count > 1 and count in target.shape and not is_usual_axis:
        hint = f"axis {target.shape.index(count)} has that length"
        return fault._replace(problem=fault.problem._replace(at=axis_at, help=hint))
    return fault


def _onnx_block_fault(
    entry: Entry, key: str, scales: Shape, axis: int, target: _Target
) -> _Fault | None:
    """AIMET takes the channel axis from the operator, and only the block axis from the file."""
    size = int(entry.raw["block_size"])
    fitting = [each for each in range(len(target.shape)) if _tiles(scales, each, size, target)]
    if axis in fitting:
        return None
    if fitting:
        message = (
            f"{quote(entry.name)} has blocks along axis {axis}, but its scales of shape "
            f"{dims(scales)} divide axis {fitting[0]} of {dims(target.shape)}"
        )
        return _Fault(scale_count_mismatch.id, Problem((*entry.at, "axis"), message))
    channels = [channel for channel, _ in target.axes if channel != axis]
    if not channels:
        return None
    return _block_fault(entry, key, prod(scales), (channels[0], axis), target)


def _tiles(scales: Shape, axis: int, size: int, target: _Target) -> bool:
    """Whether the scales have the tensor's shape in blocks. A kernel's axes may be 1."""
    if len(scales) != len(target.shape) or scales[axis] * size != target.shape[axis]:
        return False
    channels = {channel for channel, _ in target.axes}
    return all(
        count == length or (count == 1 and each not in channels)
        for each, (count, length) in enumerate(zip(scales, target.shape, strict=True))
        if each != axis
    )


def _channel_fault(at: Path, count: int, target: _Target) -> _Fault | None:
    """Up to 1.0.0 the axis is not written, and follows from the operator."""
    channels = [0] if len(target.shape) == 1 else [channel for channel, _ in target.axes]
    if channels:
        fits = any(count == target.shape[channel] for channel in channels)
        return None if fits else _miscount(at, count, target, {channels[0]: 1})
    if count == 1 or count in target.shape or prod(target.shape) % count == 0:
        return None
    message = (
        f"{quote(target.name)} has {plural(count, 'scale')}, "
        f"which fit no axis of its shape {dims(target.shape)}"
    )
    return _Fault(scale_count_mismatch.id, Problem(at, message, severity="warning"))


def _block_fault(
    entry: Entry, key: str, count: int, axes: tuple[int, int], target: _Target
) -> _Fault | None:
    channel, axis = axes
    size, size_at = int(entry.raw["block_size"]), (*entry.at, "block_size")
    length = target.shape[axis]
    blocks, rest = divmod(count, target.shape[channel])
    hint = None
    if blocks and not rest and length % blocks == 0:
        hint = f"its scales fit blocks of {length // blocks}"
    if length % size:
        message = (
            f"{quote(entry.name)} has blocks of {show(size)}, "
            f"which do not divide axis {axis} of its shape {dims(target.shape)}"
        )
        return _Fault(block_not_dividing.id, Problem(size_at, message, help=hint))
    if count == target.shape[channel] * length // size:
        return None
    at = size_at if hint else (*entry.at, key)
    fault = _miscount(at, count, target, {channel: 1, axis: size})
    return fault._replace(problem=fault.problem._replace(help=hint))


def _miscount(at: Path, count: int, target: _Target, sizes: dict[int, int]) -> _Fault:
    """`sizes` says, by axis, how many indexes share a scale."""
    block = tuple(sizes.get(axis, 0) for axis in range(len(target.shape)))
    grouping = Grouping(Encoding(target.name, at), target.shape, block, at)
    return _Fault(scale_count_mismatch.id, Problem(at, describe_miscount(grouping, count, "scale")))
