"""The ranges that each layout gives a weight, in one form."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from qlint.analysis.shapes import Shape
from qlint.api import Context, GraphValue, Path
from qlint.rules.dialects.aimet import SECTIONS
from qlint.rules.dialects.aimet.channels import weight_axes
from qlint.rules.dialects.aimet.entries import Entry, array_shape, read_entries
from qlint.rules.dialects.aimet.model import Encodings


class Ranges(NamedTuple):
    """A value is (code + offset) * scale. Each is a number, or has one for every block."""

    #: Where the scales are written.
    at: Path
    scales: Any
    offsets: Any
    #: The least and the greatest code.
    codes: tuple[int, int]
    #: For each axis of the weight, how many indexes share a range.
    block: Shape = ()
    #: True if the lists run along the first axis first.
    is_swapped: bool = False


def weight_ranges(
    values: Mapping[str, GraphValue], context: Context
) -> Iterator[tuple[str, list[Ranges]]]:
    """For each weight that is encoded as integers, every way in which its scales fit it."""
    for name, ranges, entry in _written(context):
        value = values.get(name)
        if value is None or value.role != "weight" or context.reported(entry.at):
            continue
        shape = tuple(size for size in value.shape or () if isinstance(size, int) and size > 0)
        if shape != value.shape or len(shape) < 2:
            continue
        axes = [(one % len(shape), other % len(shape)) for one, other in weight_axes(value, values)]
        is_table = any(use.operator == "Gather" and use.position == 0 for use in value.uses)
        # Other constants, such as masks, may share the range of an activation.
        if not axes and not is_table:
            continue
        if readings := list(_readings(ranges, entry, shape, axes or [(0, 1)])):
            yield name, readings


def _written(context: Context) -> Iterator[tuple[str, Ranges, Entry]]:
    for name, items in context.members((SECTIONS[1],)).items():
        at = SECTIONS[1], name
        if not isinstance(items, list) or not items or not context.valid(at):
            continue
        entry = Entry(name, at, items[0], "dictionary")
        if not entry.is_float and all("scale" in each and "offset" in each for each in items):
            scales = [each["scale"] for each in items]
            offsets = [_shifted(each["offset"], each.get("zero_point_shift")) for each in items]
            yield name, Ranges((*at, 0, "scale"), scales, offsets, (0, 2**entry.bits - 1)), entry
    for entry in read_entries(context, "list", "onnx", keys=(SECTIONS[1], "encodings")):
        if ranges := _listed(entry) if entry.layout == "list" else _onnx(entry):
            yield entry.name, ranges, entry


def _listed(entry: Entry) -> Ranges | None:
    raw = entry.raw
    if entry.is_float or raw["enc_type"] == "VECTOR":
        return None
    offsets, shifts = raw["offset"], raw.get("zero_point_shift")
    if isinstance(shifts, list) and len(shifts) == len(offsets):
        offsets = list(map(_shifted, offsets, shifts))
    return Ranges((*entry.at, "scale"), raw["scale"], offsets, (0, 2**entry.bits - 1))


def _shifted(offset: float, shift: Any) -> float:
    return offset + 0.5 if shift == 0.5 else offset


def _onnx(entry: Entry) -> Ranges | None:
    """Scales that are themselves quantized are left alone."""
    dtype, scales = Encodings.dtypes.get(entry.raw["output_dtype"]), entry.raw.get("y_scale")
    if dtype is None or dtype.limits is None or not isinstance(scales, int | float | list):
        return None
    offsets = _negated(entry.raw.get("y_zero_point") or 0)
    return Ranges((*entry.at, "y_scale"), scales, offsets, dtype.limits)


def _negated(numbers: Any) -> Any:
    return list(map(_negated, numbers)) if isinstance(numbers, list) else -numbers


def _readings(
    ranges: Ranges, entry: Entry, shape: Shape, axes: list[tuple[int, int]]
) -> Iterator[Ranges]:
    scales, offsets = array_shape(ranges.scales), array_shape(ranges.offsets)
    if scales is None or offsets is None or prod(offsets) not in (1, prod(scales)):
        return
    if prod(scales) == 1:
        yield ranges._replace(block=shape)
        return
    # The scales of LPBQ are those of whole channels.
    kind = entry.raw["enc_type"] if entry.layout == "list" else None
    has_blocks = entry.layout == "onnx" or kind == "PER_BLOCK"
    size = int(entry.raw.get("block_size") or 0) if has_blocks else 0
    if entry.layout == "onnx" and not size and entry.raw.get("axis") is not None:
        axes = [(int(entry.raw["axis"]) % len(shape), 0)]
    for channel, blocked in axes:
        block = list(shape)
        block[blocked] = size or shape[blocked]
        block[channel] = 1
        if shape[blocked] % block[blocked] or prod(shape) != prod(block) * prod(scales):
            continue
        yield ranges._replace(block=tuple(block))
        if size and entry.layout == "list" and channel > blocked:
            # For a matrix, AIMET lists the blocks of each channel together.
            yield ranges._replace(block=tuple(block), is_swapped=True)
