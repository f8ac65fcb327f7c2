"""Rules about the `.bin`, which has no header: only the ranges of the constants describe it."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.payloads import is_lost, locate_payloads
from qlint.api import Cause, Context, Orphan, Path, Problem, Related, Stage, Tensor, plural, quote
from qlint.rules.checks.bytes.ranges import offset_not_contiguous
from qlint.rules.checks.folder.rules import folder_incomplete
from qlint.rules.checks.payloads.files import payload_size_mismatch
from qlint.rules.dialects.openvino import USUAL_WEIGHTS
from qlint.rules.dialects.openvino.model import Net

#: The writer aligns a constant to the width of its type.
_ALIGNMENTS = (1, 2, 4, 8)


class _Range(NamedTuple):
    start: int
    end: int
    tensor: Tensor

    @property
    def at(self) -> Path:
        return self.tensor.at + self.tensor.fields.offset


def _ranges(model: Net, context: Context) -> list[_Range]:
    """In the file's order, each once, and without those whose size is in dispute."""
    distinct: dict[tuple[int, int], Tensor] = {}
    for tensor in model.tensors:
        if tensor.nbytes and tensor.offset is not None and not context.reported(tensor.at):
            distinct.setdefault((tensor.offset, tensor.offset + tensor.nbytes), tensor)
    return [_Range(*span, distinct[span]) for span in sorted(distinct)]


@offset_not_contiguous.also(on=Net, stage=Stage.RELATIONS)
def ranges_meet(model: Net, context: Context) -> Iterator[Problem]:
    """Equal bytes are stored once, and the writer pads, so only an overlap in part is a fault."""
    ranges = [each for each in _ranges(model, context) if each.tensor.dtype != "string"]
    end_of_file = max((each.end for each in ranges), default=0)
    starts = {end_of_file, *(each.start for each in ranges)}
    next_starts = {0, *(start for each in ranges for start in _padded(each.end))}

    def neighbours(each: _Range) -> tuple[int, bool]:
        is_followed, follows = not starts.isdisjoint(_padded(each.end)), each.start in next_starts
        return is_followed + follows, follows

    furthest = None
    for current in ranges:
        if furthest and current.start < furthest.end:
            blamed, other = sorted((current, furthest), key=neighbours)
            yield _overlap(blamed, other, model.weights_file)
        if furthest is None or current.end > furthest.end:
            furthest = current


def _padded(end: int) -> set[int]:
    return {end + -end % alignment for alignment in _ALIGNMENTS}


def _overlap(blamed: _Range, other: _Range, file: str) -> Problem:
    shared = min(blamed.end, other.end) - max(blamed.start, other.start)
    return Problem(
        blamed.at,
        f"{quote(blamed.tensor.name)} and {quote(other.tensor.name)} overlap by "
        f"{plural(shared, 'byte')} in {quote(file)}: they lie at {blamed.start} to {blamed.end}, "
        f"and at {other.start} to {other.end}",
        help="OpenVINO does not check this, so the model runs with the wrong weights",
        related=(Related(other.at, "the other constant"),),
        subject=blamed.tensor.name,
        group=file,
        covers=(Cause.SIZES,),
    )


@payload_size_mismatch.also(on=Net)
def file_ends_elsewhere(model: Net, context: Context) -> Iterator[Problem]:
    file = model.weights_file
    found = context.derive(locate_payloads, model).found.get(file)
    if found is None or found.state.kind == "unreadable" or not found.state.has_size:
        return
    state = found.state
    holds = f"is a {state.keeper} pointer to" if state.kind == "pointer" else "has"
    has = f"{quote(file)} {holds} {plural(state.size, 'byte')}"
    if beyond := [each for each in _ranges(model, context) if each.end > state.size]:
        first = beyond[0]
        others = f", and {plural(len(beyond) - 1, 'more constant')} after it" if beyond[1:] else ""
        yield Problem(
            first.at,
            f"{has}, but {quote(first.tensor.name)} ends at {first.end}{others}",
            help="the file is truncated, or comes from another export",
            subject=file,
            covers=(Cause.truncated(file), *(each.at for each in model.tensors)),
        )
        return
    constants = (layer for layer in model.layers() if layer.tensor)
    final = max(constants, key=lambda each: each.data["offset"] + each.data["size"])
    end, last = final.data["offset"] + final.data["size"], final.at
    # A layer that is lost or mistyped may have been the last constant.
    is_explained = context.reported(Cause.SIZES, last, ("edges",)) or not model.complete
    if end < state.size and not is_explained:
        yield Problem(
            (*last, "data", "offset"),
            f"{has}, but the last constant ends at {end}",
            help="if it comes from another export, the model runs with the wrong weights",
            severity="warning",
            subject=file,
            covers=tuple(each.at for each in model.tensors),
        )


@folder_incomplete.also(on=Orphan)
def weights_have_no_graph(orphan: Orphan, context: Context) -> Iterator[Problem]:
    if context.name == USUAL_WEIGHTS.name:
        graph = context.name.replace(".bin", ".xml")
        yield Problem(
            (),
            f"there is no {graph} beside these weights",
            help="without it, nothing says what the file holds",
            severity=None if context.strict or is_lost(graph, context) else "warning",
            subject=graph,
        )
