"""Rules that hold the external tensors against each other, and against their files."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.payloads import locate_payloads
from qlint.api import Cause, Context, FileState, Problem, Related, Stage, plural, quote, rule, show
from qlint.rules.checks.bytes.ranges import offset_not_contiguous
from qlint.rules.checks.payloads.files import payload_size_mismatch
from qlint.rules.dialects.onnx.external_data import PREPACKED_KEY
from qlint.rules.dialects.onnx.model import Onnx, model_names
from qlint.rules.dialects.onnx.stored import EXTERNAL, Stored

#: Writers may start each tensor on a page, or on a block of this size for Windows.
_PAGE, _LARGEST_PADDING = 1 << 12, 1 << 16
_UNUSED_SHARE = 0.25


class Extent(NamedTuple):
    start: int
    end: int
    stored: Stored

    @property
    def offset_at(self) -> tuple[str | int, ...]:
        steps = ("offset",) if "offset" in self.stored.external else ()
        return (*self.stored.at, EXTERNAL, *steps)


def _extents(tensors: list[Stored], context: Context) -> list[Extent]:
    """In the file's order, and without the tensors whose place or size is in dispute."""
    extents = [
        Extent(stored.start or 0, (stored.start or 0) + stored.needed_bytes, stored)
        for stored in tensors
        if stored.needed_bytes and stored.declared_bytes in (None, stored.needed_bytes)
        if not context.reported(stored.garbled)
    ]
    return sorted(extents, key=lambda each: (each.start, each.end))


def _present(model: Onnx, context: Context) -> Iterator[tuple[str, list[Stored], FileState]]:
    found = context.derive(locate_payloads, model).found
    for file, tensors in model.files.items():
        if file in found and found[file].state.kind != "unreadable" and found[file].state.has_size:
            yield file, tensors, found[file].state


@offset_not_contiguous.also(on=Onnx, stage=Stage.RELATIONS)
def ranges_meet(model: Onnx, context: Context) -> Iterator[Problem]:
    """Gaps are healthy here, so the shared rule, which asks for a full shard, does not apply."""
    for file, tensors in model.files.items():
        listed = {stored: index for index, stored in enumerate(tensors)}
        furthest = None
        for extent in _extents(tensors, context):
            if furthest and extent.start < furthest.end:
                earlier, later = sorted((furthest, extent), key=lambda each: listed[each.stored])
                yield _overlap(later, earlier, file)
            if furthest is None or extent.end > furthest.end:
                furthest = extent


def _overlap(extent: Extent, other: Extent, file: str) -> Problem:
    stored, neighbour = extent.stored, other.stored
    names = f"{quote(stored.name)} and {quote(neighbour.name)}"
    related = (Related(other.offset_at, "the other tensor"),)
    lacks_offset = "offset" in neighbour.external and "offset" not in stored.external
    is_same = (extent.start, stored.dtype, stored.shape) == (
        other.start,
        neighbour.dtype,
        neighbour.shape,
    )
    if is_same and not lacks_offset:
        return Problem(
            extent.offset_at,
            f"{names} are the same bytes of {quote(file)}",
            help="that is right for tied weights, and otherwise a wrong offset",
            related=related,
            severity="note",
            subject=stored.name,
            group=file,
        )
    shared = min(extent.end, other.end) - max(extent.start, other.start)
    return Problem(
        extent.offset_at,
        f"{names} overlap by {plural(shared, 'byte')} in {quote(file)}: they lie at "
        f"{extent.start} to {show(extent.end)}, and at {other.start} to {show(other.end)}",
        help=f"{quote(stored.name)} has no offset, so it starts at 0"
        if lacks_offset
        else "no loader checks this, so the model runs with the wrong weights",
        related=related,
        subject=stored.name,
        group=file,
        covers=(stored.garbled, neighbour.garbled),
    )


@payload_size_mismatch.also(on=Onnx)
def range_is_past_the_end(model: Onnx, context: Context) -> Iterator[Problem]:
    for file, tensors, state in _present(model, context):
        beyond = [each for each in _extents(tensors, context) if each.end > state.size]
        if not beyond:
            continue
        first = beyond[0]
        holds = f"is a {state.keeper} pointer to" if state.kind == "pointer" else "has"
        others = f", and {plural(len(beyond) - 1, 'more tensor')} after it" if beyond[1:] else ""
        yield Problem(
            first.offset_at,
            f"{quote(file)} {holds} {plural(state.size, 'byte')}, "
            f"but {quote(first.stored.name)} ends at {show(first.end)}{others}",
            help="the file is truncated, or comes from another export",
            subject=file,
            covers=(Cause.truncated(file), *(stored.garbled for stored in tensors)),
        )


@rule("payload-partly-unused", "note", topic="bytes", on=Onnx, stage=Stage.LAST, needs="payloads")
def payload_partly_unused(model: Onnx, context: Context) -> Iterator[Problem]:
    """A quarter or more of an ONNX data file belongs to no tensor.

    `onnx.save` appends to a data file that exists, so saving twice doubles it. The model runs.
    Padding, prepacked weights, and a file that another model of the folder uses are left alone.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net () => (int8[64] w) <int8[64] w = ["location": "w.bin", "length": "64"]> {}
    Example w.bin:
      - <128 bytes>
      + <64 bytes>
    """
    for file, tensors, state in _present(model, context):
        extents = _extents(tensors, context)
        if not model.complete or len(extents) < sum(each.elements > 0 for each in tensors):
            continue
        ranges = [(each.start, each.end) for each in extents] + list(_prepacked(tensors))
        unused = _unused_bytes(ranges, state.size)
        is_much = unused > 0 and unused >= _UNUSED_SHARE * state.size
        if is_much and not _is_shared(file, context):
            yield Problem(
                (*tensors[0].at, EXTERNAL, "location"),
                f"no tensor uses {unused} of the {state.size} bytes of {quote(file)}",
                help="delete the data file before saving: onnx.save appends to it",
                subject=file,
            )


def _is_shared(file: str, context: Context) -> bool:
    neighbours = context.neighbours

    def count_users() -> Counter[str]:
        models = (neighbours.model(name, "unused-data") for name in model_names(neighbours))
        return Counter(file for each in models if isinstance(each, Onnx) for file in each.files)

    return neighbours.remember(_is_shared, count_users)[file] > 1


def _prepacked(tensors: list[Stored]) -> Iterator[tuple[int, int]]:
    """The ranges that onnxruntime lists as "Op+hash|offset;length;0"."""
    for stored in tensors:
        for key, value in stored.external.items():
            if re.fullmatch(PREPACKED_KEY, key):
                for start, length in re.findall(r"\|([0-9]{1,20});([0-9]{1,20})", value):
                    yield int(start), int(start) + int(length)


def _unused_bytes(ranges: list[tuple[int, int]], size: int) -> int:
    unused = position = 0
    for start, end in [*sorted(ranges), (size, size)]:
        gap = min(start, size) - position
        is_padding = position > 0 and start % _PAGE == 0 and gap < _LARGEST_PADDING
        if gap > 0 and not is_padding:
            unused += gap
        position = max(position, end)
    return unused
