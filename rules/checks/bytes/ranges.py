"""Rules about where tensors lie in a shard."""

from collections import defaultdict
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from qlint.analysis.byte_layout import Break, ShardLayout, analyse_layout
from qlint.analysis.names import name_pattern
from qlint.analysis.shapes import Shape, differing_axes
from qlint.analysis.sizes import needed_bytes, stated_shape, stored_type
from qlint.api import (
    Cause,
    Context,
    Model,
    Path,
    Problem,
    Related,
    Shard,
    Tensor,
    dims,
    plural,
    quote,
    rule,
    show,
)
from qlint.rules.checks.bytes.fixes import file_size, offer_fix

_MOST_LOOKALIKES = 50


class _Blame(NamedTuple):
    at: Path
    why: str


class _SoundTensors:
    """What the tensors whose sizes add up look like."""

    def __init__(self, model: Model, context: Context) -> None:
        self.by_pattern: dict[tuple[str, int | None], Tensor] = {}
        self.by_size: dict[int | None, dict[tuple[Shape, str], Tensor]] = defaultdict(dict)
        self.by_dtype: dict[str, Tensor] = {}
        self.dimensions: set[int] = set()
        for tensor in model.tensors:
            if tensor.nbytes == needed_bytes(tensor, model) and tensor.shape and tensor.dtype:
                self.by_pattern.setdefault((name_pattern(tensor.name), tensor.nbytes), tensor)
                if len(self.by_size[tensor.nbytes]) < _MOST_LOOKALIKES:
                    self.by_size[tensor.nbytes].setdefault((tensor.shape, tensor.dtype), tensor)
                self.by_dtype.setdefault(tensor.dtype, tensor)
                self.dimensions.update(tensor.shape)


@rule("nbytes-mismatch", "error", topic="bytes")
def nbytes_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """A tensor's byte count is not its element count times the size of its dtype.

    The loader refuses the tensor or reads the wrong bytes. Sub-byte types round up to a whole
    byte, lanes multiply, and `f32-to-bf16` halves float32 only. The finding points at the value
    that the neighbouring tensors contradict. `--fix` corrects nbytes if nothing else explains it.
    A count of elements, where a format has one, is held against the shape too.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 12, "records": [
          {"name": "w", "shape": [2, 3], "dtype": "float16", "format": "raw",
      -    "nbytes": 10, "byteOffset": 0}]}]}
      +    "nbytes": 12, "byteOffset": 0}]}]}
    """
    layout = context.derive(analyse_layout, model)
    aligned = {
        tensor.at: shard
        for shard in model.shards
        if shard.alignment > 1
        for tensor in shard.tensors
    }
    for tensor in model.tensors:
        if tensor.shape is not None and tensor.elements not in (None, prod(tensor.shape)):
            yield _wrong_count(tensor, tensor.shape, layout.confirmed.get(tensor.at), model)
            continue
        needed = needed_bytes(tensor, model)
        if needed is None or tensor.nbytes in (None, needed) or tensor.at in layout.misplaced:
            continue
        if tensor.at not in aligned or aligned[tensor.at].padded(needed) != tensor.nbytes:
            yield _wrong_size(tensor, needed, layout.confirmed.get(tensor.at), model, context)


def _wrong_count(
    tensor: Tensor, shape: tuple[int, ...], confirmed: int | None, model: Model
) -> Problem:
    count = Related(tensor.at + tensor.fields.elements, "the count")
    dimensions = Related(tensor.shape_at, "the shape")
    is_shape_wrong = confirmed not in (None, needed_bytes(tensor, model))
    blamed, other = (dimensions, count) if is_shape_wrong else (count, dimensions)
    return Problem(
        blamed.at,
        f"{quote(tensor.name)} declares {plural(tensor.elements or 0, 'element')}, "
        f"but the shape {dims(shape)} has {show(prod(shape))}",
        help="its neighbours confirm the count" if is_shape_wrong else None,
        related=(other,),
        covers=(other.at, Cause.SIZES),
    )


def _wrong_size(
    tensor: Tensor, needed: int, confirmed: int | None, model: Model, context: Context
) -> Problem:
    extent = " x ".join(map(str, stated_shape(tensor) or ())) or "a scalar"
    stored = f" stored as {tensor.stored_as}" if tensor.stored_as else ""
    problem = Problem(
        tensor.at + tensor.fields.nbytes,
        f"{quote(tensor.name)} declares {plural(tensor.nbytes or 0, 'byte')}, "
        f"but {extent[:200]} {tensor.dtype}{stored} takes {show(needed)}",
    )
    room = f"the shard leaves it exactly {show(needed)} bytes"
    right = needed + (tensor.offset or 0) if tensor.fields.nbytes_is_end else needed
    problem = offer_fix(
        problem, right, f"{room}, so the byte count is the wrong value", model, context
    )
    if problem.fix is not None:
        return problem
    if confirmed == needed:
        return problem._replace(help=f"{room}: check the byte count, and that no tensor is lost")
    problem = problem._replace(covers=(tensor.shape_at, tensor.dtype_at, Cause.SIZES))
    if confirmed is None:
        return problem._replace(help="check the shape, the dtype and the byte count")
    advice = f"the shard leaves it exactly {confirmed} bytes"
    blame = _blame_shape_or_dtype(tensor, model, context)
    if blame is None:
        return problem._replace(help=f"{advice}, so check the shape and the dtype too")
    related = (Related(problem.at, "the declared size"),)
    return problem._replace(at=blame.at, help=f"{advice}, and {blame.why}", related=related)


@rule("offset-not-contiguous", "error", topic="bytes")
def offset_not_contiguous(model: Model, context: Context) -> Iterator[Problem]:
    """In offset order, a shard's tensors start late, leave a gap, or overlap.

    The writers pack tensors back to back, so a break means a wrong offset or a lost tensor, and the
    model loads with the wrong weights. `--fix` moves a lone tensor back between its listed
    neighbours, and leaves a swap to you. Padding is no gap in a format that has an alignment. If
    your writer leaves gaps on purpose, set `offset-not-contiguous = "warning"` under `[rules]`.

    In `onnx` only overlaps count. In `gguf` the tensors follow in the order of their list, only the
    first break is reported, and gaps alone are a warning outside known language models.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 8, "records": [
          {"name": "w", "shape": [4], "dtype": "int8", "format": "raw",
           "nbytes": 4, "byteOffset": 0},
      -   {"name": "b", "shape": [4], "dtype": "int8", "format": "raw",
      -    "nbytes": 4, "byteOffset": 2}
      +   {"name": "b", "shape": [4], "dtype": "int8", "format": "raw",
      +    "nbytes": 4, "byteOffset": 4}
        ]}]}
    """
    for layout in context.derive(analyse_layout, model).shards:
        for fault in layout.breaks:
            if fault.kind == "swap" and fault.other:
                yield _swapped_offsets(fault.tensor, fault.other)
                continue
            advice = f"it fits exactly at {show(fault.expected)}, so the offset is the wrong value"
            yield offer_fix(
                _wrong_offset(fault, layout.shard), fault.expected, advice, model, context
            )


def _swapped_offsets(first: Tensor, second: Tensor) -> Problem:
    second_at = second.at + second.fields.offset
    return Problem(
        first.at + first.fields.offset,
        f"the offsets of {quote(first.name)} and {quote(second.name)} seem to be swapped: "
        f"they start at bytes {first.offset} and {second.offset}",
        help="the shard's tensors are back to back if the two offsets change places",
        related=(Related(second_at, "the other offset"),),
        covers=(second_at,),
    )


def _wrong_offset(fault: Break, shard: Shard) -> Problem:
    tensor, previous, expected = fault.tensor, fault.other, fault.expected
    start = tensor.offset or 0
    message = f"{quote(tensor.name)} starts at byte {start}, but "
    if previous and shard.alignment > 1:
        message += f"the first multiple of {shard.alignment} after {quote(previous.name)} "
        message += f"is {show(expected)}"
    elif previous:
        effect = "a gap" if start > expected else "an overlap"
        message += f"{quote(previous.name)} ends at {show(expected)}: "
        message += f"{effect} of {plural(abs(start - expected), 'byte')}"
    else:
        message += f"the room for it starts at {expected}" if expected else "the data starts at 0"
    if fault.kind == "stray":
        advice = f"it would fit at {show(expected)}: check the offset, and that no tensor is lost"
    elif fault.kind == "gap":
        advice = "a tensor may be missing here, or the writer pads"
    else:
        advice = "the two tensors would share bytes"
    if tensor.fields.offset_in_elements:
        advice += " (the offsets are written in elements, and shown here in bytes)"
    return Problem(
        tensor.at + tensor.fields.offset,
        message,
        help=advice,
        related=(Related(previous.name_at, "the tensor before it"),) if previous else (),
        covers=(Cause.hole(start - expected),) if fault.kind == "gap" else (),
    )


@rule("shard-total-mismatch", "error", topic="bytes")
def shard_total_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """A shard's tensors do not end at its declared size.

    Loaders compare that size with the file, and then trust every range inside it. `--fix`
    corrects the size if the file shows no tensor lost. To raise it, the manifest's totals will do.

    Example ndarray-cache.json:
      - {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 3, "records": [
      + {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "w", "shape": [4], "dtype": "int8", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    """
    for layout in context.derive(analyse_layout, model).shards:
        shard, last, end = layout.shard, layout.last, layout.end
        if shard.size is None or shard.size_at is None or end is None:
            continue
        if shard.size in (end, shard.padded(end)):
            continue
        problem = Problem(
            shard.size_at,
            f"{quote(shard.name)} declares {plural(shard.size, 'byte')}, "
            f"but its tensors end at {show(end)}",
            help=_advice_on_total(layout, model, context),
            related=(Related(last.name_at, "the last tensor"),) if last else (),
            covers=(Cause.hole(shard.size - end),),
        )
        advice = "the tensors are back to back, so the total is the wrong value"
        yield offer_fix(problem, end, advice, model, context)


def _advice_on_total(layout: ShardLayout, model: Model, context: Context) -> str:
    if file_size(layout.shard, model, context) == layout.shard.size:
        return "the file has the declared size, so a tensor is missing or has the wrong size"
    if layout.breaks:
        return "mend the shard's offsets first"
    if layout.has_holes:
        return "either the total is wrong, or a tensor is missing from the end of this shard"
    return "check the total against the file, and that no tensor is lost"


def _blame_shape_or_dtype(tensor: Tensor, model: Model, context: Context) -> _Blame | None:
    """Whether the dtype or a dimension is wrong, once nbytes is known to be right."""
    sound = context.derive(_SoundTensors, model)
    shape = tensor.shape or ()
    sibling = sound.by_pattern.get((name_pattern(tensor.name), tensor.nbytes))
    if sibling and (blame := _one_difference(tensor, sibling)):
        return blame
    if tensor.dtype not in sound.by_dtype:
        for other in sound.by_dtype.values():
            if needed_bytes(other._replace(shape=shape), model) == tensor.nbytes:
                return _Blame(tensor.dtype_at, f"{other.dtype} would fit")
    for other in sound.by_size[tensor.nbytes].values():
        if blame := _one_difference(tensor, other):
            return blame
    return _solve_dimension(tensor, model, sound)


def _one_difference(tensor: Tensor, other: Tensor) -> _Blame | None:
    shape, other_shape = tensor.shape or (), other.shape or ()
    why = f"{quote(other.name)} has that size as {other.dtype} {dims(other_shape)}"
    if shape == other_shape:
        return _Blame(tensor.dtype_at, why) if tensor.dtype != other.dtype else None
    if tensor.dtype != other.dtype or len(shape) != len(other_shape):
        return None
    axes = differing_axes(shape, other_shape)
    return _Blame(tensor.dimension_at(axes[0]), why) if len(axes) == 1 else None


def _solve_dimension(tensor: Tensor, model: Model, sound: _SoundTensors) -> _Blame | None:
    shape, dtype = tensor.shape or (), stored_type(tensor, model)
    if dtype is None:
        return None
    bits = 8 * (tensor.nbytes or 0) * dtype.block_elements
    solutions = {}
    for axis in range(len(shape)):
        step = prod(shape[:axis] + shape[axis + 1 :]) * dtype.block_bits
        if step and bits % step == 0:
            solutions[axis] = bits // step
    if len(solutions) > 1:
        solutions = {a: size for a, size in solutions.items() if shape[a] not in sound.dimensions}
    if len(solutions) != 1:
        return None
    ((axis, size),) = solutions.items()
    return _Blame(tensor.dimension_at(axis), f"{size} would fit here")
