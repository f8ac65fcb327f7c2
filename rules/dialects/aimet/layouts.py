"""Whether the parts of an encoding fit each other, and the file its version."""

from collections.abc import Iterator
from math import prod

from qlint.analysis.encodings import failing_numbers
from qlint.analysis.shapes import Shape, broadcast_conflict
from qlint.api import Context, Problem, dims, plural, quote, rule, show
from qlint.rules.dialects.aimet import SECTIONS
from qlint.rules.dialects.aimet.entries import Entry, array_shape, is_torch_companion, read_entries
from qlint.rules.dialects.aimet.model import Encodings

_BLOCK_SCALES = "per_block_int_scale"


@rule("encoding-layout-mismatch", "error", topic="encodings", on=Encodings)
def encoding_layout_mismatch(model: Encodings, context: Context) -> Iterator[Problem]:
    """The layout does not fit the version, or the parts of an encoding do not fit each other.

    Readers pick their parser by `version`, and pair scales with offsets by position. Several scales
    need an `axis`, and scales per block need a `block_size` and an `axis` within their rank. It is
    a warning where ONNX allows what AIMET refuses: an `axis` for a scalar, or blocks of rank 1.

    Example model.encodings:
        {"version": "1.0.0", "activation_encodings": [], "param_encodings": [
          {"name": "w", "enc_type": "PER_CHANNEL", "dtype": "INT", "bw": 8, "is_sym": true,
      -    "scale": [0.5, 0.25], "offset": [-128]}]}
      +    "scale": [0.5, 0.25], "offset": [-128, -128]}]}
    """
    yield from _version_problems(model.version, context)
    for entry in read_entries(context, "list", "onnx"):
        found = _onnx_problems(entry) if entry.layout == "onnx" else _list_problems(entry)
        if problem := next(found, None):
            yield problem._replace(covers=((*entry.at, "scale"), (*entry.at, "y_scale")))


def _version_problems(version: str | None, context: Context) -> Iterator[Problem]:
    sections = [context.members((key,)) for key in SECTIONS]
    # aimet-torch stamps its companion file with the version of the main one.
    is_companion = is_torch_companion(context)
    found = {
        "0": "dictionaries" if any(sections) and not is_companion else None,
        "1": "lists of named entries" if any(context.elements((k,)) for k in SECTIONS) else None,
        "2": "one `encodings` list" if context.elements(("encodings",)) else None,
    }
    major = (version or "").partition(".")[0]
    for expected, layout in found.items() if major in found else ():
        if layout and expected != major:
            message = f"the version is {version}, but the file has {layout}, as in {expected}.x"
            yield Problem(("version",), message, help="readers pick their parser by the version")
            return


def _fault(entry: Entry, key: str, complaint: str) -> Problem:
    at, message = (*entry.at, key), f"{quote(entry.name)} {complaint}"
    if key in entry.raw:
        return Problem(at, message)
    return Problem(entry.at, message, follows_from=(at,))


def _list_problems(entry: Entry) -> Iterator[Problem]:
    raw, kind = entry.raw, entry.raw["enc_type"]
    if entry.is_float or kind == "VECTOR":
        return
    scales, offsets = len(raw["scale"]), len(raw["offset"])
    if kind == "PER_TENSOR" and scales != 1:
        yield _fault(entry, "scale", f"is PER_TENSOR, but has {plural(scales, 'scale')}")
    if scales != offsets:
        counts = f"{plural(scales, 'scale')}, but {plural(offsets, 'offset')}"
        yield _fault(entry, "offset", f"has {counts}")
    needed = {"PER_BLOCK": ["block_size"], "LPBQ": ["block_size", "compressed_bw", _BLOCK_SCALES]}
    for key in needed.get(kind, ()):
        if not raw.get(key):
            yield _fault(entry, key, f"is {kind}, but has no {key}")
            return
    if kind == "LPBQ":
        if len(raw[_BLOCK_SCALES]) % scales:
            counts = f"{plural(len(raw[_BLOCK_SCALES]), 'block scale')} for {scales} channels"
            yield _fault(entry, _BLOCK_SCALES, f"has {counts}, which is no whole number each")
        most = 2 ** max(entry.bits - int(raw["compressed_bw"]), 0)
        for at, scale in failing_numbers(raw[_BLOCK_SCALES], lambda number: 1 <= number <= most):
            message = f"{quote(entry.name)} has the block scale {show(scale)}, outside 1 to {most}"
            yield Problem((*entry.at, _BLOCK_SCALES, *at), message, severity="warning")


def _onnx_problems(entry: Entry) -> Iterator[Problem]:
    raw = entry.raw
    key = "y_scale" if "y_scale" in raw else _BLOCK_SCALES
    if isinstance(raw[key], dict):
        return
    shape = array_shape(raw[key])
    if shape is None or 0 in shape:
        yield _fault(entry, key, f"has a {key} that is {'ragged' if shape is None else 'empty'}")
        return
    if problem := _axis_problem(entry, shape):
        yield problem
    if key == _BLOCK_SCALES:
        channels = array_shape(raw["per_channel_float_scale"])
        if channels is None or broadcast_conflict([shape, channels], shape) is not None:
            complaint = f"has channel scales that do not broadcast to its blocks, {dims(shape)}"
            yield _fault(entry, "per_channel_float_scale", complaint)
    elif raw.get("y_zero_point") is not None:
        zeros = array_shape(raw["y_zero_point"])
        if zeros != shape and not (zeros is not None and prod(zeros) == prod(shape) == 1):
            has = "ragged zero points" if zeros is None else f"zero points of shape {dims(zeros)}"
            yield _fault(entry, "y_zero_point", f"has scales of shape {dims(shape)}, but {has}")


def _axis_problem(entry: Entry, shape: Shape) -> Problem | None:
    """`axis` and `block_size` against each other, and against the shape of the scales."""
    axis, block_size = entry.raw.get("axis"), entry.raw.get("block_size")
    count, rank = prod(shape), len(shape)
    if axis is None:
        if count > 1:
            return _fault(entry, "axis", f"has {plural(count, 'scale')}, but no axis")
        if block_size:
            return _fault(entry, "block_size", f"has blocks of {show(block_size)}, but no axis")
        return None
    if not block_size:
        if count > 1 and rank > 1:
            complaint = f"has scales of shape {dims(shape)}, but no block_size"
            return _fault(entry, "block_size", complaint)
        if rank == 0:
            complaint = f"has the axis {show(axis)}, which AIMET refuses beside a scalar scale"
            return _fault(entry, "axis", complaint)._replace(severity="warning")
        return None
    if rank < 2:
        complaint = f"has a block_size, which AIMET refuses beside scales of rank {rank}"
        return _fault(entry, "block_size", complaint)._replace(severity="warning")
    if not -rank <= axis < rank:
        return _fault(entry, "axis", f"has the axis {show(axis)}, but scales of rank {rank}")
    return None
