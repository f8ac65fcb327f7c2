"""A whole `.onnx` file: its parsed form, or the one reason why it has none."""

from functools import partial

from qlint.api import Document, Neighbours, Unreadable
from qlint.rules.dialects.onnx.decoder import OnnxDecoder
from qlint.rules.readers.file_kinds import COPY_AGAIN, describe_other_kind, unfetched
from qlint.rules.readers.protobuf import Malformed, Wire
from qlint.rules.readers.protobuf_damage import explain_damage
from qlint.rules.readers.protobuf_messages import Entry, ModelDocument

_LARGEST_MESSAGE = 2**31 - 1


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
        OnnxDecoder(wire).decode("Model", data, 0, wire.size)
    except Malformed as fault:
        has_begun = "ir_version" in data or "graph" in data
        is_complete = "graph" in data and "opset_import" in data
        damage = explain_damage(fault, wire, "ONNX", has_begun=has_begun, is_complete=is_complete)
        raise _other_format(head) or damage from None
    if refusal := _why_no_model(data, wire.size):
        raise _other_format(head) or refusal
    return ModelDocument(data, OnnxDecoder, open_wire)


def _other_format(head: bytes) -> Unreadable | None:
    span = 0, min(len(head), 8)
    if head[4:8] == b"ORTM":
        message = "the file is in onnxruntime's own format, not ONNX"
        return Unreadable(message, help="give it the suffix .ort", span=span)
    if other_kind := describe_other_kind(head):
        return Unreadable(f"the file is {other_kind}, not ONNX", help=COPY_AGAIN, span=span)
    return None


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
