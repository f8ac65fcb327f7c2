"""Rules about the shapes of scales and zero points, in Q and DQ nodes and in fused operators."""

from collections.abc import Iterator
from math import prod

from qlint.api import Context, Path, Problem, Related, Stage, quote
from qlint.rules.checks.encodings.blocks import block_axis_out_of_range
from qlint.rules.checks.encodings.operands import scale_axis_not_channel
from qlint.rules.checks.encodings.scales import scale_count_mismatch
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.onnx.graph import (
    Node,
    Value,
    blocked_shape,
    differ,
    is_single,
    shaped,
    show_shape,
)
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.quantized import (
    DEQUANTIZE,
    GATHER,
    NBITS,
    QUANTIZE,
    Use,
    Uses,
    skip_unknown_shapes,
)

_CONV_BIAS = 8


def scaled_axis(use: Use) -> int | None:
    """As it is written. None where one scale serves the whole tensor, and `axis` is ignored."""
    if use.scale is None or use.scale.shape is None:
        return None
    if is_single(use.scale.shape) and not use.is_blocked:
        return None
    return use.node.integer("axis", 1)


def _undisputed_qdq(model: Onnx, context: Context) -> Iterator[Use]:
    uses = context.derive(Uses, model).of(QUANTIZE, DEQUANTIZE)
    return (use for use in uses if not use.is_disputed(context))


@block_axis_out_of_range.also(on=Onnx, stage=Stage.RELATIONS)
def axis_is_out_of_range(model: Onnx, context: Context) -> Iterator[Problem]:
    for use in _undisputed_qdq(model, context):
        node, tensor, axis = use.node, use.node.input(0), scaled_axis(use)
        if axis is not None and tensor and (problem := misplaced_axis(node, "axis", axis, tensor)):
            yield problem


def misplaced_axis(node: Node, attribute: str, axis: int, tensor: Value) -> Problem | None:
    if tensor.shape is None or -len(tensor.shape) <= axis < len(tensor.shape):
        return None
    rank = len(tensor.shape)
    has = "has" if attribute in node.attributes else "has the default"
    return Problem(
        node.attribute_at(attribute),
        f"{node.label} {has} {attribute} {axis}, but {quote(tensor.name)} has rank {rank}",
        help=f"use an axis from {-rank} to {rank - 1}" if rank else "a scalar has no axis",
        related=(Related(tensor.shape_at, "the shape"),),
        subject=node.name,
        group=(attribute, axis, rank),
    )


@scale_count_mismatch.also(on=Onnx, stage=Stage.CONSEQUENCES)
def scale_does_not_fit(model: Onnx, context: Context) -> Iterator[Problem]:
    for use in _undisputed_qdq(model, context):
        scale, tensor = use.scale, use.node.input(0)
        if scale is None or tensor is None:
            continue
        if scale.shape is None:
            skip_unknown_shapes(context)
        elif problem := _scale_misfit(use, scale, tensor, context) or _zero_point_misfit(
            use, scale
        ):
            yield problem._replace(subject=use.node.name)


def _scale_misfit(use: Use, scale: Value, tensor: Value, context: Context) -> Problem | None:
    node, axis, block_size = use.node, scaled_axis(use), use.node.integer("block_size", 0)
    actual = scale.shape or ()
    if axis is None or block_size is None:
        return None
    has = f"{node.label} has the scale {shaped(scale.name, actual)}"
    related = (Related(scale.shape_at, "the scale"), Related(tensor.shape_at, "the tensor"))
    if not block_size and len(actual) > 1:
        advice = "set block_size, or give the scale a single axis"
        message = f"{has}, but no block_size"
        return Problem(use.scale_at, message, advice, related[:1], group="no block size")
    if tensor.shape is None or not isinstance(tensor.shape[axis], int):
        skip_unknown_shapes(context)
    if tensor.shape is None:
        return None
    needed = blocked_shape(tensor.shape, axis, block_size) if block_size else (tensor.shape[axis],)
    if not differ(actual, needed):
        return None
    blocks = f" in blocks of {block_size}" if block_size else ""
    message = (
        f"{has}, but axis {axis} of {shaped(tensor.name, tensor.shape)}{blocks} "
        f"needs {show_shape(needed)}"
    )
    for other, length in enumerate(tensor.shape):
        fitting = blocked_shape(tensor.shape, other, block_size) if block_size else (length,)
        if actual == fitting:
            advice = f"the scale fits axis {other}"
            return Problem(node.attribute_at("axis"), message, advice, related, group="axis")
    return Problem(use.scale_at, message, related=related, group="scale")


def _zero_point_misfit(use: Use, scale: Value) -> Problem | None:
    zero = use.zero_point
    if zero is None or zero.shape is None or scale.shape is None:
        return None
    if not differ(zero.shape, scale.shape) or (is_single(zero.shape) and is_single(scale.shape)):
        return None
    return Problem(
        use.zero_point_at,
        f"{use.node.label} has the zero point {shaped(zero.name, zero.shape)}, "
        f"but the scale {shaped(scale.name, scale.shape)}",
        related=(Related(zero.shape_at, "the zero point"), Related(scale.shape_at, "the scale")),
        group="zero point",
    )


@scale_axis_not_channel.also(on=Onnx)
def scales_follow_another_axis(model: Onnx, context: Context) -> Iterator[Problem]:
    uses = context.derive(Uses, model)
    for node in model.nodes("Conv", "Gemm", "MatMul"):
        use = uses.behind(node.input(1))
        if use is None or use.is_blocked or use.data is None or use.is_disputed(context):
            continue
        maker = uses.making(use.data)
        weight = maker.node.input(0) if maker and maker.node.is_a(QUANTIZE) else use.data
        axis, channel = scaled_axis(use), output_channel(node)
        if weight is None or weight.stored is None or axis is None or channel is None:
            continue
        shape = weight.stored.shape
        if len(shape) < 2 or not -len(shape) <= axis < len(shape):
            continue
        if (axis - channel) % len(shape) and shape[axis] == shape[channel]:
            yield Problem(
                use.node.attribute_at("axis"),
                f"{quote(weight.name)} is scaled along axis {axis}, "
                f"but the output channels of {node.label} are axis {channel % len(shape)}",
                related=(Related(node.input_at(1), "used as a weight here"),),
                subject=weight.name,
                group=node.op_type,
            )


def output_channel(node: Node) -> int | None:
    """The axis of a Conv's, Gemm's or MatMul's weight, fused or not."""
    if "Conv" in node.op_type:
        return 0
    is_transposed = node.integer("transB", 0)
    if is_transposed is None:
        return None
    return 0 if is_transposed else -1


@scale_count_mismatch.also(on=Onnx, stage=Stage.CONSEQUENCES)
def fused_operand_does_not_fit(model: Onnx, context: Context) -> Iterator[Problem]:
    for use in context.derive(Uses, model).all:
        if use.node.op_type in (QUANTIZE, DEQUANTIZE, NBITS, GATHER) or use.is_disputed(context):
            continue
        if problem := next(_fused_misfits(use, context), None):
            yield problem


def _fused_misfits(use: Use, context: Context) -> Iterator[Problem]:
    channels = _channels(use) if use.slots.is_weight else 1
    if channels is None:
        skip_unknown_shapes(context)
        return
    needed = "a single value"
    if channels != 1:
        needed = f"1 value, or one for each of the weight's {channels} output channels"
    for role, value, at in (
        ("scale", use.scale, use.scale_at),
        ("zero point", use.zero_point, use.zero_point_at),
    ):
        if value is None or value.shape is None:
            continue
        sizes = [size for size in value.shape if isinstance(size, int)]
        if len(sizes) == len(value.shape) and prod(sizes) not in (1, channels):
            yield _fused_misfit(use, role, value, at, needed)


@op_shape_mismatch.also(on=Onnx, stage=Stage.LATE_CONSEQUENCES)
def bias_does_not_fit(model: Onnx, context: Context) -> Iterator[Problem]:
    for use in context.derive(Uses, model).of("QLinearConv"):
        bias = use.node.input(_CONV_BIAS) if use.slots.is_weight else None
        if bias is None or bias.shape is None or context.reported(bias.shape_at):
            continue
        channels = None if use.is_disputed(context) else _channels(use)
        if channels is not None and differ(bias.shape, (channels,)):
            needed = f"a value for each of the weight's {channels} output channels"
            yield _fused_misfit(use, "bias", bias, use.node.input_at(_CONV_BIAS), needed)


def _channels(use: Use) -> int | None:
    """None if it is unknown, or for a batch of matrices, whose scales may be a batch too."""
    shape, axis = use.data.shape if use.data else None, output_channel(use.node)
    if not shape or axis is None or ("MatMul" in use.node.op_type and len(shape) != 2):
        return None
    channels = shape[axis]
    return channels if isinstance(channels, int) else None


def _fused_misfit(use: Use, role: str, value: Value, at: Path, needed: str) -> Problem:
    return Problem(
        at,
        f"{use.node.label} has the {role} {shaped(value.name, value.shape or ())}, "
        f"but needs {needed}",
        related=(Related(value.shape_at, f"the {role}"),),
        subject=use.node.name,
        group=("fused", role),
    )
