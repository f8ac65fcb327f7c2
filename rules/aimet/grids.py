"""Rules about the grid of an encoding, up to version 1.0.0."""

from collections.abc import Iterator

from qlint.api import Context, Problem, Related, Stage, quote, rule, show
from qlint.rules.aimet.entries import Entry, read_entries
from qlint.rules.aimet.model import Encodings
from qlint.rules.common.encodings import failing_numbers

# The offset is rounded and the range is not, and a strict symmetric grid has one step fewer.
_STEPS_OFF = 1.5
_FLOAT32_ERROR = 1e-6


@rule("symmetric-offset", "warning", on=Encodings, stage=Stage.RELATIONS)
def symmetric_offset(model: Encodings, context: Context) -> Iterator[Problem]:
    """An encoding is symmetric, but its offset is not.

    The offset must be half the grid, or 0 for an unsigned one. It is a note when a true
    `is_symmetric` is not spelled `"True"`, the only form that aimet-onnx reads as true.

    Example model.encodings:
        {"param_encodings": {"w": [
      -   {"bitwidth": 8, "is_symmetric": "True", "scale": 0.5, "offset": -117}]}}
      +   {"bitwidth": 8, "is_symmetric": "True", "scale": 0.5, "offset": -128}]}}
    """
    for entry in read_entries(context, "dictionary", "list"):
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
        for place, odd in (
            () if offset == centre else failing_numbers(offset, (centre, 0).__contains__)
        ):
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


@rule("encoding-grid-mismatch", "warning", on=Encodings, stage=Stage.CONSEQUENCES)
def encoding_grid_mismatch(model: Encodings, context: Context) -> Iterator[Problem]:
    """`min` and `max` do not follow from the scale and the offset.

    Some readers use one pair and some the other, so they would quantize differently. It is an
    error when min exceeds max.

    Example model.encodings:
        {"activation_encodings": {"x": [
      -   {"bitwidth": 8, "scale": 0.5, "offset": -10, "min": -5.0, "max": 12.25}]}}
      +   {"bitwidth": 8, "scale": 0.5, "offset": -10, "min": -5.0, "max": 122.5}]}}
    """
    for entry in read_entries(context, "dictionary"):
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
