"""The shapes of the scales, zero points and bias of QLinearConv, QLinearMatMul and their kin."""

from collections.abc import Iterator
from math import prod

from qlint.api import Context, Path, Problem, Related, Stage
from qlint.rules.checks.encodings.scales import scale_count_mismatch
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.onnx.findings import differ, shaped
from qlint.rules.dialects.onnx.graph import Value
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.qdq_shapes import output_channel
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


@scale_count_mismatch.also(on=Onnx, stage=Stage.CONSEQUENCES)
def fused_operand_does_not_fit(model: Onnx, context: Context) -> Iterator[Problem]:
    for use in context.derive(Uses, model).all:
        if use.node.op_type in (QUANTIZE, DEQUANTIZE, NBITS, GATHER) or use.is_disputed(context):
            continue
        if problem := next(_misfits(use, context), None):
            yield problem


def _misfits(use: Use, context: Context) -> Iterator[Problem]:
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
            yield _misfit(use, role, value, at, needed)


@op_shape_mismatch.also(on=Onnx, stage=Stage.LATE_CONSEQUENCES)
def bias_does_not_fit(model: Onnx, context: Context) -> Iterator[Problem]:
    for use in context.derive(Uses, model).of("QLinearConv"):
        bias = use.node.input(_CONV_BIAS) if use.slots.is_weight else None
        if bias is None or bias.shape is None or context.reported(bias.shape_at):
            continue
        channels = None if use.is_disputed(context) else _channels(use)
        if channels is not None and differ(bias.shape, (channels,)):
            needed = f"a value for each of the weight's {channels} output channels"
            yield _misfit(use, "bias", bias, use.node.input_at(_CONV_BIAS), needed)


def _channels(use: Use) -> int | None:
    """None if it is unknown, or for a batch of matrices, whose scales may be a batch too."""
    shape, axis = use.data.shape if use.data else None, output_channel(use.node)
    if not shape or axis is None or ("MatMul" in use.node.op_type and len(shape) != 2):
        return None
    channels = shape[axis]
    return channels if isinstance(channels, int) else None


def _misfit(use: Use, role: str, value: Value, at: Path, needed: str) -> Problem:
    return Problem(
        at,
        f"{use.node.label} has the {role} {shaped(value.name, value.shape or ())}, "
        f"but needs {needed}",
        related=(Related(value.shape_at, f"the {role}"),),
        subject=use.node.name,
        group=("fused", role),
    )
