"""Rules about the values of scales and zero points."""

from collections.abc import Iterator
from math import isfinite

from qlint.api import Context, Problem, Related, Severity, Stage, quote, show
from qlint.rules.checks.encodings.scales import scale_invalid, zero_point_out_of_range
from qlint.rules.dialects.onnx.contents import Contents
from qlint.rules.dialects.onnx.dtypes import is_float
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.quantized import DEQUANTIZE, Use, Uses
from qlint.rules.dialects.onnx.stored import Stored

#: Block scales grow with the weights. Past this many bytes, the rest wait for `--deep`.
_PLAIN_RUN_BYTES = 256 << 20
_ALWAYS_READ_BYTES = 1 << 16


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
            continue
        checked += 1
        if fault := _fault(scale, uses, contents):
            index, value, severity, advice = fault
            place = f" at index {index}" if scale.elements > 1 else ""
            yield Problem(
                scale.values_at,
                f"the scale {quote(scale.name)} of {uses[0].node.label} is {number(value)}{place}",
                help=advice,
                related=(Related(uses[0].scale_at, "used here"),),
                severity=severity,
                subject=scale.name,
                group=advice,
                covers=(scale.garbled,),
            )
    if checked:
        context.verified(f"the values of {checked} scales" if checked > 1 else "1 scale's value")


def _constant_scales(model: Onnx, context: Context) -> dict[Stored, list[Use]]:
    scales: dict[Stored, list[Use]] = {}
    for use in context.derive(Uses, model).all:
        if use.scale and use.scale.constant:
            scales.setdefault(use.scale.constant, []).append(use)
        elif use.scale:
            context.skip("scale-values", "Some scales are inputs or computed", "value checks")
    return scales


def _fault(
    scale: Stored, uses: list[Use], contents: Contents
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


def number(value: float) -> str:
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
