"""Rules about the values of scales and zero points, by themselves and against each other."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from math import isfinite
from typing import NamedTuple

from qlint.api import Context, Path, Problem, Related, Severity, Stage, quote, show
from qlint.rules.checks.encodings.operands import BIAS_TOLERANCE, bias_scale_mismatch
from qlint.rules.checks.encodings.scales import (
    encoding_mismatch,
    scale_invalid,
    zero_point_out_of_range,
)
from qlint.rules.dialects.onnx.contents import Contents
from qlint.rules.dialects.onnx.graph import Value
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.quantized import DEQUANTIZE, QUANTIZE, Use, Uses
from qlint.rules.dialects.onnx.scale_shapes import scaled_axis
from qlint.rules.dialects.onnx.specification import is_float
from qlint.rules.dialects.onnx.stored import StoredTensor

#: Block scales grow with the weights. Past this many bytes, the rest wait for `--deep`.
_PLAIN_RUN_BYTES = 256 << 20
_ALWAYS_READ_BYTES = 1 << 16

_ORT_QUANTIZER = "onnx.quantize"
#: One step of a type: as a share of the value, and among its smallest values.
_STEPS = {"float16": (2**-10, 2**-24), "bfloat16": (2**-7, 0), "float32": (2**-23, 2**-149)}


class _BiasScale(NamedTuple):
    scale: float
    #: The input's scale times the weight's.
    product: float
    dtype: str | None

    def is_near(self, factor: float) -> bool:
        expected = self.product * factor
        room = BIAS_TOLERANCE * abs(expected) + _step(expected, self.dtype)
        return abs(self.scale - expected) <= room


@scale_invalid.also(on=Onnx, stage=Stage.LATE_CONSEQUENCES)
def scale_is_unusable(model: Onnx, context: Context) -> Iterator[Problem]:
    contents = context.derive(Contents, model)
    read = checked = 0
    for scale, uses in _constant_scales(model, context).items():
        if context.reported(scale.dtype_at) or not contents.is_readable(scale):
            continue
        size = scale.needed_bytes or 0
        read += size
        if read > _PLAIN_RUN_BYTES and size > _ALWAYS_READ_BYTES and not context.deep:
            context.skip("large-scales", "Scales too large without --deep", "value checks")
            contents.deferred.add(scale)
            continue
        checked += 1
        if fault := _scale_fault(scale, uses, contents):
            index, value, severity, advice = fault
            place = f" at index {index}" if scale.elements > 1 else ""
            yield Problem(
                scale.values_at,
                f"the scale {quote(scale.name)} of {uses[0].node.label} is {_number(value)}{place}",
                help=advice,
                related=(Related(uses[0].scale_at, "used here"),),
                severity=severity,
                subject=scale.name,
                group=advice,
                covers=(scale.garbled,),
            )
    if checked:
        context.verified(f"the values of {checked} scales" if checked > 1 else "1 scale's value")


def _constant_scales(model: Onnx, context: Context) -> dict[StoredTensor, list[Use]]:
    scales: dict[StoredTensor, list[Use]] = {}
    for use in context.derive(Uses, model).all:
        if use.scale and use.scale.constant:
            scales.setdefault(use.scale.constant, []).append(use)
        elif use.scale:
            context.skip("scale-values", "Some scales are inputs or computed", "value checks")
    return scales


def _scale_fault(
    scale: StoredTensor, uses: list[Use], contents: Contents
) -> tuple[int, float, Severity | None, str] | None:
    calibrate = "calibrate again, with data that reaches this tensor"
    # Symmetric blocks keep a sign in their scale, and a block of zeros has the scale 0.
    unblocked = [use for use in uses if not use.is_blocked]
    numbers = (contents.numbers(scale) if unblocked and is_float(scale.dtype) else None) or ()
    is_known_finite = numbers and scale.dtype == "float32" and isfinite(sum(numbers))
    if not is_known_finite and (found := contents.first_non_finite(scale)):
        return *found, None, f"a scale must be finite: {calibrate}"
    if 0 in numbers:
        if any(use.is_result for use in unblocked):
            return numbers.index(0), 0, None, f"quantizing divides by it: {calibrate}"
        return numbers.index(0), 0, "warning", "every value that it scales becomes 0"
    if min(numbers, default=0) < 0:
        least = min(numbers)
        return numbers.index(least), least, "warning", "fused kernels assume a positive scale"
    return None


def _number(value: float) -> str:
    """With the digits that float32 has, and not those of the double that holds it."""
    return show(float(f"{value:.7g}") if isinstance(value, float) else value)


@zero_point_out_of_range.also(on=Onnx, stage=Stage.LATE_CONSEQUENCES)
def bias_has_a_zero_point(model: Onnx, context: Context) -> Iterator[Problem]:
    contents = context.derive(Contents, model)
    for use in context.derive(Uses, model).of(DEQUANTIZE):
        zero = use.zero_point.constant if use.zero_point else None
        if zero is None or zero.dtype != "int32" or use.is_disputed(context):
            continue
        if offset := next(filter(None, contents.numbers(zero) or ()), None):
            yield Problem(
                zero.values_at,
                f"{use.node.label} has the zero point {offset}, but int32 allows only 0",
                help="fused kernels ignore it: subtract it from the values",
                related=(Related(use.zero_point_at, "used here"),),
                subject=zero.name,
                group="int32",
            )


def _step(value: float, *dtypes: str | None) -> float:
    steps = [_STEPS[dtype] for dtype in dtypes if dtype in _STEPS]
    return max((max(abs(value) * share, least) for share, least in steps), default=0)


def _values(value: Value | None, contents: Contents) -> Sequence[float] | None:
    return contents.numbers(value.constant) if value else None


def _side_by_side(*lists: Sequence[float]) -> Iterator[tuple[float, ...]]:
    """A single value stands for each channel. Nothing, if the lengths do not go together."""
    longest = max(map(len, lists))
    if all(len(each) in (1, longest) for each in lists):
        for _, *values in zip(range(longest), *map(cycle, lists), strict=False):
            yield tuple(values)


@encoding_mismatch.also(on=Onnx, stage=Stage.HINTS)
def reader_and_writer_disagree(model: Onnx, context: Context) -> Iterator[Problem]:
    """A Q and its DQ, or two fused operators in a row."""
    uses, contents = context.derive(Uses, model), context.derive(Contents, model)
    for reader in uses.all:
        writer = None if reader.is_result else uses.making(reader.data)
        if writer is None or reader.data is None:
            continue
        if reader.is_disputed(context) or writer.is_disputed(context):
            continue
        if difference := next(_differences(reader, writer, contents), None):
            aspect, at, other_at, read, written = difference
            yield Problem(
                at,
                f"{reader.node.label} reads {quote(reader.data.name)} with the {aspect} {read}, "
                f"but {writer.node.label} wrote it with {written}",
                help="to change a tensor's encoding, dequantize it and quantize it again",
                related=(Related(other_at, "written here"),),
                severity="warning",
                subject=reader.node.name,
                group=aspect,
            )


def _differences(
    reader: Use, writer: Use, contents: Contents
) -> Iterator[tuple[str, Path, Path, str, str]]:
    """What differs, its place in each of the two, and its value in each."""
    if reader.scale and writer.scale and reader.scale is not writer.scale:
        dtypes = reader.scale.dtype, writer.scale.dtype
        scales = (_values(each.scale, contents) or () for each in (reader, writer))
        for read, written in _side_by_side(*scales):
            if abs(read - written) > _step(written, *dtypes):
                yield "scale", reader.scale_at, writer.scale_at, _number(read), _number(written)
    if reader.zero_point is not writer.zero_point:
        zeros = (_zero_points(each, contents) for each in (reader, writer))
        for read, written in _side_by_side(*zeros):
            if read != written:
                places = reader.zero_point_at, writer.zero_point_at
                yield "zero point", *places, _number(read), _number(written)
    if reader.node.op_type == DEQUANTIZE and writer.node.op_type == QUANTIZE:
        axis, other = scaled_axis(reader), scaled_axis(writer)
        rank = len(reader.data.shape or ()) if reader.data else 0
        if axis is not None and other is not None and rank and (axis - other) % rank:
            places = reader.node.attribute_at("axis"), writer.node.attribute_at("axis")
            yield "axis", *places, str(axis), str(other)


def _zero_points(use: Use, contents: Contents) -> Sequence[float]:
    if use.slots.zero_point is None or use.node.omits(use.slots.zero_point):
        return (0,)
    return _values(use.zero_point, contents) or ()


@bias_scale_mismatch.also(on=Onnx)
def bias_has_another_scale(model: Onnx, context: Context) -> Iterator[Problem]:
    uses, contents = context.derive(Uses, model), context.derive(Contents, model)
    for node in model.nodes("Conv", "Gemm"):
        operands = [use for index in range(3) if (use := uses.behind(node.input(index)))]
        if len(operands) < 3 or any(use.is_blocked or use.is_disputed(context) for use in operands):
            continue
        bias = operands[2]
        if bias.data is None or bias.data.dtype != "int32" or bias.scale is None:
            continue
        of_input, of_weight, of_bias = (_values(use.scale, contents) or () for use in operands)
        if len(of_input) != 1:
            continue
        channels = [
            _BiasScale(scale, of_input[0] * weight, bias.scale.dtype)
            for weight, scale in _side_by_side(of_weight, of_bias)
        ]
        beta = node.attributes.get("beta", {}).get("f")
        wrong = [each for each in channels if not each.is_near(1) and not each.is_near(beta or 1)]
        if not wrong:
            continue
        problem = Problem(
            bias.scale_at,
            f"the bias {quote(bias.data.name)} of {node.label} has the scale "
            f"{_number(wrong[0].scale)}, but its input's times its weight's is "
            f"{_number(wrong[0].product)}",
            help="quantize the bias again with that product, in a copy for each layer",
            related=(Related(node.input_at(2), "used as a bias here"),),
            subject=node.name,
            group="bias",
        )
        if beta == 1 and context.data.get("producer_name") == _ORT_QUANTIZER:
            problem = _as_folded_beta(problem, channels)
        yield problem


def _as_folded_beta(problem: Problem, channels: list[_BiasScale]) -> Problem:
    """onnxruntime's quantizer multiplies the scale by `beta`, and then sets `beta` to 1."""
    first = channels[0]
    beta = first.scale / first.product if first.product else 0
    if not 0 < beta < 1 or not all(each.is_near(beta) for each in channels):
        return problem
    advice = (
        f"the quantizer writes this for a Gemm whose beta was {beta:.3g}, and the output then "
        "depends on the optimization level: multiply the bias by beta before quantizing"
    )
    return problem._replace(help=advice, severity="note")
