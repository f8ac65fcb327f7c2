"""A whole `.mlmodel` or `model.mil`: its parsed form, or the one reason why it has none."""

from functools import partial

from qlint.api import Document, Neighbours, Unreadable
from qlint.rules.dialects.coreml import PROGRAM_TEXT
from qlint.rules.dialects.coreml.decoder import CoreMlDecoder
from qlint.rules.dialects.coreml.program_text import ProgramText
from qlint.rules.readers.file_kinds import (
    COPY_AGAIN,
    describe_other_kind,
    unfetched,
    whole_manifest,
)
from qlint.rules.readers.protobuf import SIZED, Malformed, Wire
from qlint.rules.readers.protobuf_damage import explain_damage
from qlint.rules.readers.protobuf_messages import Entry, ModelDocument

#: The fields of a model from this number on are its kinds, of which it has one.
_FIRST_KIND = 200


def read_model(name: str, neighbours: Neighbours, payloads: str) -> Document:
    state = neighbours.state(name)
    if state.kind == "pointer":
        return unfetched(state, payloads, "qlint.analysis.payloads:Unfetched")
    head = neighbours.read(name, 0, 64)
    if not head:
        raise Unreadable("the file is empty", help=COPY_AGAIN)
    if other_kind := describe_other_kind(head):
        raise Unreadable(f"the file is {other_kind}, not Core ML", help=COPY_AGAIN, span=(0, 1))
    if name.lower() == PROGRAM_TEXT:
        return _read_text(name, neighbours)
    open_wire = partial(Wire, partial(neighbours.read, name), state.size)
    wire = open_wire()
    data: Entry = {}
    try:
        CoreMlDecoder(wire).decode("Model", data, 0, wire.size)
    except Malformed as fault:
        has_begun, is_complete = "specification_version" in data, _has_kind(wire, fault.position)
        raise explain_damage(
            fault, wire, "Core ML", has_begun=has_begun, is_complete=is_complete
        ) from None
    if not _has_kind(wire, wire.size):
        advice = "it is cut short, or is not a Core ML model"
        raise Unreadable("the file holds no model", help=advice, span=(wire.size - 1, wire.size))
    return ModelDocument(data, CoreMlDecoder, open_wire)


def _has_kind(wire: Wire, end: int) -> bool:
    try:
        return any(
            field.tag >> 3 >= _FIRST_KIND and field.tag & 7 == SIZED
            for field in wire.fields(0, end)
        )
    except Malformed:
        return False


def _read_text(name: str, neighbours: Neighbours) -> Document:
    raw = whole_manifest(name, neighbours, "program")
    return ProgramText(raw.decode("utf-8-sig", errors="replace"))
