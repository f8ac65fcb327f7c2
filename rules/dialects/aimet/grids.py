"""Rules about the grid of an encoding."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from qlint.analysis.encodings import failing_numbers
from qlint.api import Context, Former, Path, Problem, Related, Stage, quote, rule, show
from qlint.rules.checks.encodings.scales import former_violation, zero_point_out_of_range
from qlint.rules.dialects.aimet.entries import Entry, doubtful_entries
from qlint.rules.dialects.aimet.model import Encodings

# The offset is rounded and the range is not, and a strict symmetric grid has one step fewer.
_STEPS_OFF = 1.5
_FLOAT32_ERROR = 1e-6
# A zero-point shift moves a grid by half a step, so that its levels lie evenly around zero.
_SHIFT = 0.5


@rule("symmetric-offset", "warning", topic="encodings", on=Encodings, stage=Stage.RELATIONS)
def symmetric_offset(model: Encodings, context: Context) -> Iterator[Problem]:
    """An encoding is symmetric, but its offset is not.

    The offset must be half the grid, which a zero-point shift moves by 0.5, or 0 for an unsigned
    grid. It is a note when a true `is_symmetric` is not spelled `"True"`, the only form that
    aimet-onnx reads as true.

    Example model.encodings:
        {"param_encodings": {"w": [
      -   {"bitwidth": 8, "is_symmetric": "True", "scale": 0.5, "offset": -117}]}}
      +   {"bitwidth": 8, "is_symmetric": "True", "scale": 0.5, "offset": -128}]}}
    """
    for entry in doubtful_entries(context, "dictionary", "list"):
        name, at, raw, layout = entry
        flag = raw.get("is_sym" if layout == "list" else "is_symmetric")
        if entry.is_float or flag not in (True, "True", "true", "TRUE"):
            continue
        if layout == "dictionary" and flag != "True":
            yield Problem(
                (*at, "is_symmetric"),
                f"{quote(name)} has is_symmetric {show(flag)}, which aimet-onnx reads as false",
                help='write the string "True"',
                severity="note",
                subject=name,
                group="spelling",
            )
        centre = -(2 ** (entry.bits - 1))
        offset = raw.get("offset")
        if offset == centre:
            continue
        for place, odd in failing_numbers(offset, (centre, centre + _SHIFT, 0).__contains__):
            if not context.reported((*at, "offset", *place)):
                yield Problem(
                    (*at, "offset", *place),
                    f"{quote(name)} is symmetric, but has the offset {show(odd)}, not {centre}",
                    help="AIMET's strict mode writes this, and SNPE refuses it"
                    if odd == centre + 1
                    else None,
                    subject=name,
                    group=at[:2],
                )


@rule(
    "encoding-grid-mismatch", "warning", topic="encodings", on=Encodings, stage=Stage.CONSEQUENCES
)
def encoding_grid_mismatch(model: Encodings, context: Context) -> Iterator[Problem]:
    """`min` and `max` do not follow from the scale and the offset.

    Some readers use one pair and some the other, so they would quantize differently. It is an
    error when min exceeds max.

    Example model.encodings:
        {"activation_encodings": {"x": [
      -   {"bitwidth": 8, "scale": 0.5, "offset": -10, "min": -5.0, "max": 12.25}]}}
      +   {"bitwidth": 8, "scale": 0.5, "offset": -10, "min": -5.0, "max": 122.5}]}}
    """
    for entry in doubtful_entries(context, "dictionary"):
        low, high = entry.raw.get("min"), entry.raw.get("max")
        if low is None or high is None or entry.is_float:
            continue
        if low > high:
            yield Problem(
                (*entry.at, "min"),
                f"{quote(entry.name)} has min {show(low)}, which is above its max {show(high)}",
                related=(Related((*entry.at, "max"), "the max"),),
                severity="error",
                subject=entry.name,
                group=entry.at[:2],
            )
        elif (problem := _off_grid(entry, low, high)) and not context.reported(
            (*entry.at, "scale"), (*entry.at, "offset")
        ):
            yield problem


def _off_grid(entry: Entry, low: float, high: float) -> Problem | None:
    scale, offset = entry.raw.get("scale"), entry.raw.get("offset")
    if not scale or offset is None or entry.raw.get("zero_point_shift"):
        return None
    steps = 2**entry.bits - 1
    slack = _STEPS_OFF + steps * _FLOAT32_ERROR
    low_fits, high_fits = (
        abs(low / scale - offset) <= slack,
        abs(high / scale - offset - steps) <= slack,
    )
    if low_fits and high_fits:
        return None
    if low_fits or high_fits:
        key = "max" if low_fits else "min"
    else:
        key = "offset" if abs((high - low) / scale - steps) <= 2 * slack else "scale"
    return Problem(
        (*entry.at, key),
        f"{quote(entry.name)} has the range {low:.6g} to {high:.6g}, but its scale and offset "
        f"give {float(scale) * offset:.6g} to {float(scale) * (offset + steps):.6g}",
        subject=entry.name,
        group=entry.at[:2],
    )


@zero_point_out_of_range.also(on=Encodings)
def fractional_zero_points(model: Encodings, context: Context) -> Iterator[Problem]:
    """A zero point is whole, unless all those of its tensor are shifted by half a step."""
    fractions: dict[Path, float] = {}
    # Where a tensor's later channels lack the shift, version 0.1 blamed the first one.
    former_of_first: dict[Path, tuple[Former, ...]] = {}
    is_whole = partial(_has_fraction, 0)
    for encoding in model.doubtful_encodings():
        if encoding.zero_range is None or encoding.zero_point is None:
            continue
        # The dictionary layout has an item for each channel.
        tensor_at = encoding.at[:2] if len(encoding.at) == 3 else encoding.at
        if tensor_at not in fractions:
            fractions[tensor_at] = _SHIFT if _starts_shifted(encoding.zero_point) else 0
            for place, zero in islice(failing_numbers(encoding.zero_point, is_whole), 1):
                former_of_first[tensor_at] = former_violation(encoding, place, zero)
        low, high = encoding.zero_range
        has_fraction = partial(_has_fraction, fractions[tensor_at])
        for place, zero in failing_numbers(encoding.zero_point, has_fraction):
            if not low <= zero <= high:
                continue  # reported as out of range
            if zero % 1 in (0, _SHIFT):
                complaint = "but a shift by half a step must apply to all its channels or to none"
            else:
                complaint = "which is not an integer"
            (key,) = encoding.fields.zero_point
            message = f"{quote(encoding.name)} has {key} {show(zero)}, {complaint}"
            formerly = former_violation(encoding, place, zero) or former_of_first.get(tensor_at, ())
            yield Problem((*encoding.at, key, *place), message, group=tensor_at, formerly=formerly)


def _starts_shifted(zero_points: Any) -> bool:
    if isinstance(zero_points, list):
        return bool(zero_points) and _starts_shifted(zero_points[0])
    return _has_fraction(_SHIFT, zero_points)


def _has_fraction(fraction: float, number: float) -> bool:
    return number % 1 == fraction
