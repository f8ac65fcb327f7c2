"""A whole `.onnx` file: its parsed form, or the one reason why it has none."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from qlint.api import Document, Neighbours, Path, Region, Unreadable, plural
from qlint.rules.dialects.onnx.decoder import Decoder, Entry, LocatingDecoder
from qlint.rules.readers.file_kinds import COPY_AGAIN, describe_other_kind, unfetched
from qlint.rules.readers.protobuf import Malformed, Wire

_LARGEST_MESSAGE = 2**31 - 1
_SAMPLE = 4096


class _OnnxDocument(Document):
    def __init__(self, data: Entry, open_wire: Callable[[], Wire]) -> None:
        super().__init__(data)
        self._open_wire = open_wire

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        wire = self._open_wire()
        decoder = LocatingDecoder(wire)
        data = decoder.decode("Model", {}, 0, wire.size)
        return {path: _region(decoder, data, path, wire.size) for path in paths}


def _region(decoder: LocatingDecoder, value: Any, path: Path, size: int) -> Region:
    region = Region(0, size)
    for step in path:
        span = decoder.span(value, step)
        if span is None:
            break
        region = Region(*span)
        # A field can be written and yet leave no value, as an undefined type does.
        value = value.get(step) if isinstance(value, dict) else value[step]
    return region


def read_model(name: str, neighbours: Neighbours, payloads: str) -> Document:
    state = neighbours.state(name)
    if state.kind == "pointer":
        return unfetched(state, payloads, "qlint.rules.dialects.onnx.translation:UnfetchedOnnx")
    head = neighbours.read(name, 0, 64)
    if not head:
        raise Unreadable("the file is empty", help=COPY_AGAIN)
    open_wire = partial(Wire, partial(neighbours.read, name), state.size)
    wire = open_wire()
    data: Entry = {}
    try:
        Decoder(wire).decode("Model", data, 0, wire.size)
    except Malformed as fault:
        raise _other_format(head) or _damage(fault, wire, data) from None
    if refusal := _why_no_model(data, wire.size):
        raise _other_format(head) or refusal
    return _OnnxDocument(data, open_wire)


def _other_format(head: bytes) -> Unreadable | None:
    span = 0, min(len(head), 8)
    if head[4:8] == b"ORTM":
        message = "the file is in onnxruntime's own format, not ONNX"
        return Unreadable(message, help="give it the suffix .ort", span=span)
    if other_kind := describe_other_kind(head):
        return Unreadable(f"the file is {other_kind}, not ONNX", help=COPY_AGAIN, span=span)
    return None


def _damage(fault: Malformed, wire: Wire, read_so_far: Entry) -> Unreadable:
    """No message shows a value from a file that may be something else, behind a link."""
    position, size = fault.position, wire.size
    is_complete = "graph" in read_so_far and "opset_import" in read_so_far
    if _only_zeros_from(position, wire):
        if is_complete and _is_outermost(fault, wire):
            message = f"the model is followed by {plural(size - position, 'byte')} of zeros"
            advice = f"protobuf refuses padding: cut the file to {position} bytes"
        else:
            message = f"the file ends in zeros, from byte {position} or before"
            advice = f"its room was reserved and never filled: {COPY_AGAIN}"
        return Unreadable(message, help=advice, span=(position, size))
    span = position, position + 1
    if "ir_version" not in read_so_far and "graph" not in read_so_far:
        return Unreadable("the file is not ONNX: it does not start as a model does", span=span)
    if _is_outermost(fault, wire):
        if is_complete:
            message = f"the last {plural(size - position, 'byte')} of the file cannot be read"
            advice = f"the file was cut short, or something was appended: {COPY_AGAIN}"
            return Unreadable(message, help=advice, span=(position, size))
        if fault.claimed_end:
            message = (
                f"the file is truncated: it has {plural(size, 'byte')} "
                f"of at least {fault.claimed_end}"
            )
            return Unreadable(message, help=COPY_AGAIN, span=(position, size))
    message = f"the file is corrupt at byte {position}: {fault}"
    return Unreadable(message, help=COPY_AGAIN, span=span)


def _is_outermost(fault: Malformed, wire: Wire) -> bool:
    """Whether the fault lies among the model's own fields, and not inside one of them."""
    try:
        for _ in wire.fields(0, wire.size):
            pass
    except Malformed as outermost:
        return outermost.position == fault.position
    return False


def _only_zeros_from(position: int, wire: Wire) -> bool:
    """By a sample at each end, since the rest may be gigabytes."""
    first = wire.take(position, min(position + _SAMPLE, wire.size))
    last = wire.take(max(position, wire.size - _SAMPLE), wire.size)
    return not any(first + last)


def _why_no_model(data: Entry, size: int) -> Unreadable | None:
    """For a file that parses."""
    span = size - 1, size
    if "graph" not in data:
        advice = "it is cut short, or is not an ONNX model"
        return Unreadable("the file holds no graph", help=advice, span=span)
    if "opset_import" not in data:
        advice = "the opsets follow the graph, so the file may be cut short"
        return Unreadable("the model imports no opset", help=advice, span=span)
    if size > _LARGEST_MESSAGE:
        message = f"the file has {size} bytes, but protobuf reads less than 2 GiB"
        return Unreadable(message, help="save the weights as external data", span=span)
    return None
