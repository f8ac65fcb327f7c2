"""Where the tensors lie in the file, and where the file ends.

The shared rule on offsets goes by the order of the bytes. llama.cpp demands the order of the
list, and works each offset out from the sizes before it, so only the first break says anything.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from qlint.analysis.sizes import needed_bytes
from qlint.api import Cause, Context, Problem, Related, Stage, Tensor, plural, quote
from qlint.rules.checks.bytes.ranges import offset_not_contiguous
from qlint.rules.checks.payloads.files import payload_size_mismatch
from qlint.rules.dialects.gguf.ggml_types import FIRST_CONTESTED_ID, TYPES
from qlint.rules.dialects.gguf.model import Gguf, padded
from qlint.rules.dialects.gguf.settings import settings_of
from qlint.rules.readers.file_kinds import COPY_AGAIN


class _PlacedTensor(NamedTuple):
    tensor: Tensor
    #: From the start of the data.
    start: int
    #: None if the tensor's type is unknown, or its blocks do not divide it.
    size: int | None

    @property
    def end(self) -> int:
        """The least that it can be, if the size is unknown."""
        return self.start + (1 if self.size is None else self.size)


def _place_tensors(gguf: Gguf, context: Context) -> list[_PlacedTensor]:
    if any(tensor.dtype not in TYPES for tensor in gguf.tensors):
        context.skip("sizes", "Tensor types are unknown", "checks of those tensors")
    return [
        _PlacedTensor(each, each.offset or 0, needed_bytes(each, gguf)) for each in gguf.tensors
    ]


@offset_not_contiguous.also(on=Gguf, stage=Stage.RELATIONS)
def offsets(gguf: Gguf, context: Context) -> Iterator[Problem]:
    if gguf.alignment is None or not gguf.complete or context.reported(Cause.SIZES):
        return
    placed = context.derive(_place_tensors, gguf)
    for index, current in enumerate(placed):
        previous = placed[index - 1] if index else None
        expected = padded(previous.end if previous else 0, gguf.alignment)
        is_exact = previous is None or previous.size is not None
        if current.start < expected or (is_exact and current.start != expected):
            problem = _wrong_offset(current, previous, expected)
            if _could_load_elsewhere(placed, gguf, context):
                advice = "no bytes are shared, but ggml's own reader refuses gaps and other orders"
                problem = problem._replace(help=advice, severity="warning", covers=())
            yield problem
            return


def _wrong_offset(current: _PlacedTensor, previous: _PlacedTensor | None, expected: int) -> Problem:
    tensor = current.tensor
    at = tensor.at + tensor.fields.offset
    message = f"{quote(tensor.name)} starts at offset {current.start}, but "
    if previous is None:
        return Problem(at, f"{message}the first tensor must start at 0", covers=(Cause.SIZES,))
    before = previous.tensor
    message += f"{quote(before.name)} comes before it, and "
    if previous.size is None:
        message += f"starts at {previous.start}"
    else:
        message += f"puts it at {expected}"
    return Problem(
        at,
        message,
        help=_fork_advice(before)
        or f"check this offset, the alignment, and the shape and type of {quote(before.name)}",
        related=(Related(before.name_at, "the tensor before it"),),
        covers=(Cause.SIZES, Cause.misshapen(before.name)),
    )


def _could_load_elsewhere(placed: list[_PlacedTensor], gguf: Gguf, context: Context) -> bool:
    """Loaders of other kinds of model go by the offsets, and mind only shared bytes."""
    is_for_llama_cpp = gguf.kind in ("part", "adapter", "imatrix") or settings_of(gguf, context)
    if is_for_llama_cpp or any(each.start % (gguf.alignment or 1) for each in placed):
        return False
    in_file_order = sorted(placed, key=lambda each: (each.start, each.end))
    return all(first.end <= second.start for first, second in pairwise(in_file_order))


def _fork_advice(tensor: Tensor) -> str | None:
    kind = TYPES.get(tensor.dtype or "")
    if kind is None or kind.id < FIRST_CONTESTED_ID:
        return None
    return f"the file may be for a fork, in which the type id {kind.id} is not {tensor.dtype}"


@payload_size_mismatch.also(on=Gguf)
def file_length(gguf: Gguf, context: Context) -> Iterator[Problem]:
    start = gguf.data_start
    if start is None or not gguf.complete or context.reported(Cause.SIZES):
        return
    actual = context.neighbours.state(context.name).size
    placed = context.derive(_place_tensors, gguf)
    last = max(placed, key=lambda each: each.end, default=None)
    # The padding after the last tensor may be left out, and so may that of a bare header.
    needed = start + last.end if last else gguf.header_bytes
    if actual < needed:
        cut = [each for each in placed if start + each.end > actual]
        yield _truncated(context.name, cut, actual, needed)
    elif last is None or last.size is not None:
        end = padded(needed, gguf.alignment or 1)
        if actual > end:
            yield _surplus(last, actual, end)


def _truncated(file: str, cut: list[_PlacedTensor], actual: int, needed: int) -> Problem:
    first = min(cut, key=lambda each: each.start).tensor
    others = f" and of {plural(len(cut) - 1, 'more tensor')}" if len(cut) > 1 else ""
    advice = COPY_AGAIN
    if fork := _fork_advice(first) if len(cut) == 1 else None:
        advice += f"; or {fork}"
    return Problem(
        first.at,
        f"the file is truncated: it has {plural(actual, 'byte')}, but its header needs {needed}, "
        f"so it lacks data of {quote(first.name)}{others}",
        help=advice,
        subject="the file",
        covers=(Cause.SIZES, Cause.truncated(file)),
    )


def _surplus(last: _PlacedTensor | None, actual: int, end: int) -> Problem:
    what = f"its last tensor, {quote(last.tensor.name)}" if last else "its header"
    advice = "llama.cpp ignores them, but a resumed download may have repeated a piece"
    return Problem(
        (),
        f"the file goes on for {plural(actual - end, 'byte')} after {what}",
        help=(_fork_advice(last.tensor) if last else None) or advice,
        severity="warning",
        subject="surplus bytes",
        span=(end, actual),
    )
