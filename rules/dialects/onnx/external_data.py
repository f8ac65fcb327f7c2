"""Rules about tensors whose data lies in another file: their keys, and their ranges in it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from qlint.analysis.payloads import locate_payloads
from qlint.api import (
    Cause,
    Context,
    FileState,
    Path,
    Problem,
    Related,
    Stage,
    did_you_mean,
    plural,
    quote,
    rule,
    show,
)
from qlint.api.engine_rules import duplicate_key
from qlint.rules.checks.bytes.ranges import nbytes_mismatch, offset_not_contiguous
from qlint.rules.checks.payloads.files import payload_path_unsafe, payload_size_mismatch
from qlint.rules.dialects.onnx.model import Onnx, model_names
from qlint.rules.dialects.onnx.stored import EXTERNAL, StoredTensor

_KEYS = ("location", "offset", "length", "checksum")
_PREPACKED_KEY = r"prepacked_\d+"
#: How the reader spells a key that was there already.
_REPEATED_KEY = r"(?s)(.*)#\d+"

#: Writers may start each tensor on a page, or on a block of this size for Windows.
_PAGE, _LARGEST_PADDING = 1 << 12, 1 << 16
_UNUSED_SHARE = 0.25


class _DataRange(NamedTuple):
    start: int
    end: int
    stored: StoredTensor

    @property
    def offset_at(self) -> Path:
        steps = ("offset",) if "offset" in self.stored.external else ()
        return (*self.stored.at, EXTERNAL, *steps)


def _extra_keys(model: Onnx) -> Iterator[tuple[StoredTensor, str, str | None]]:
    """Each key beyond the known ones, with the key that it repeats if it does."""
    for stored in chain.from_iterable(model.files.values()):
        for key in stored.external:
            if key not in _KEYS and not re.fullmatch(_PREPACKED_KEY, key):
                repeat = re.fullmatch(_REPEATED_KEY, key)
                repeated = repeat[1] if repeat and repeat[1] in stored.external else None
                yield stored, key, repeated


@duplicate_key.also(on=Onnx)
def external_key_repeats(model: Onnx, context: Context) -> Iterator[Problem]:
    for stored, key, repeated in _extra_keys(model):
        if repeated is not None:
            yield Problem(
                (*stored.at, EXTERNAL, key),
                f"the external data of {quote(stored.name)} has the key {quote(repeated)} twice",
                help="loaders take the last one without a word: keep the right one",
                related=(Related((*stored.at, EXTERNAL, repeated), "first used here"),),
                subject=stored.name,
                group=repeated,
                covers=(stored.garbled,),
            )


@rule("external-key-unknown", "warning", topic="syntax", on=Onnx)
def external_key_unknown(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX tensor's external data has a key that loaders do not know.

    onnxruntime refuses the model. `onnx` ignores the key, so a misspelled `offset` reads another
    tensor's bytes. A key that is nearly an absent one is therefore an error. The keys are
    `location`, `offset`, `length`, `checksum` and `prepacked_N`.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
      - net () => (int8[2] w) <int8[2] w = ["location": "w.bin", "size": "2"]> {}
      + net () => (int8[2] w) <int8[2] w = ["location": "w.bin", "length": "2"]> {}
    Example w.bin:
        <2 bytes>
    """
    for stored, key, repeated in _extra_keys(model):
        if repeated is None:
            suggestion = did_you_mean(key, [each for each in _KEYS if each not in stored.external])
            yield Problem(
                (*stored.at, EXTERNAL, key),
                f"the external data of {quote(stored.name)} has the unknown key {quote(key)}",
                help=suggestion or f"the keys are {', '.join(_KEYS)}",
                subject=stored.name,
                group=key,
                severity="error" if suggestion else None,
                covers=(stored.garbled,) if suggestion else (),
            )


@payload_path_unsafe.also(on=Onnx)
def location_has_a_backslash(model: Onnx, context: Context) -> Iterator[Problem]:
    for file, tensors in model.files.items():
        if "\\" in file:
            yield Problem(
                (*tensors[0].at, EXTERNAL, "location"),
                f"the path {quote(file)} has a backslash, so the file is found only on Windows",
                help="use a path below the model's folder, with forward slashes",
                subject=file,
                group="backslash",
            )


@nbytes_mismatch.also(on=Onnx)
def length_is_not_stated(model: Onnx, context: Context) -> Iterator[Problem]:
    for tensors in model.files.values():
        last_start = max(stored.start or 0 for stored in tensors)
        for stored in tensors:
            length = stored.external.get("length")
            is_followed = (stored.start or 0) < last_start
            if stored.needed_bytes and (length == 0 or (length is None and is_followed)):
                stated = (
                    "a length of 0" if length == 0 else "no length, and is not last in its file"
                )
                yield Problem(
                    (*stored.at, EXTERNAL, "length") if length == 0 else stored.values_at,
                    f"{quote(stored.name)} has {stated}",
                    help=f"onnxruntime works it out, but onnx.load does not: "
                    f"state {stored.needed_bytes}",
                    severity="warning",
                    subject=stored.name,
                    group="no length",
                )


def _data_ranges(tensors: list[StoredTensor], context: Context) -> list[_DataRange]:
    """In the file's order, and without the tensors whose place or size is in dispute."""
    placed = [
        _DataRange(stored.start or 0, (stored.start or 0) + stored.needed_bytes, stored)
        for stored in tensors
        if stored.needed_bytes and stored.declared_bytes in (None, stored.needed_bytes)
        if not context.reported(stored.garbled)
    ]
    return sorted(placed, key=lambda each: (each.start, each.end))


def _present(model: Onnx, context: Context) -> Iterator[tuple[str, list[StoredTensor], FileState]]:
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
        for current in _data_ranges(tensors, context):
            if furthest and current.start < furthest.end:
                earlier, later = sorted((furthest, current), key=lambda each: listed[each.stored])
                yield _overlap(later, earlier, file)
            if furthest is None or current.end > furthest.end:
                furthest = current


def _overlap(current: _DataRange, other: _DataRange, file: str) -> Problem:
    stored, neighbour = current.stored, other.stored
    names = f"{quote(stored.name)} and {quote(neighbour.name)}"
    related = (Related(other.offset_at, "the other tensor"),)
    lacks_offset = "offset" in neighbour.external and "offset" not in stored.external
    is_alike = stored.dtype == neighbour.dtype and stored.shape == neighbour.shape
    if is_alike and current.start == other.start and not lacks_offset:
        return Problem(
            current.offset_at,
            f"{names} are the same bytes of {quote(file)}",
            help="that is right for tied weights, and otherwise a wrong offset",
            related=related,
            severity="note",
            subject=stored.name,
            group=file,
        )
    shared = min(current.end, other.end) - max(current.start, other.start)
    return Problem(
        current.offset_at,
        f"{names} overlap by {plural(shared, 'byte')} in {quote(file)}: they lie at "
        f"{current.start} to {show(current.end)}, and at {other.start} to {show(other.end)}",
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
        beyond = [each for each in _data_ranges(tensors, context) if each.end > state.size]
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
        placed = _data_ranges(tensors, context)
        if not model.complete or len(placed) < sum(each.elements > 0 for each in tensors):
            continue
        ranges = [(each.start, each.end) for each in placed] + list(_prepacked(tensors))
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


def _prepacked(tensors: list[StoredTensor]) -> Iterator[tuple[int, int]]:
    """The ranges that onnxruntime lists as "Op+hash|offset;length;0"."""
    for stored in tensors:
        for key, value in stored.external.items():
            if re.fullmatch(_PREPACKED_KEY, key):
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
