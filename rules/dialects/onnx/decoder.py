"""Decoding ONNX's messages into the plain values that `onnx.schema.json` describes."""

import re
from typing import Any

from qlint.rules.dialects.onnx.specification import TABLE, domain_name, type_name
from qlint.rules.readers.protobuf import WireField
from qlint.rules.readers.protobuf_messages import Decoder, Entry, Field, by_tag


class OnnxDecoder(Decoder):
    def element_type(self, entry: Entry, field: Field, found: WireField) -> None:
        if found.varint:
            entry[field.name] = type_name(found.varint) or str(found.varint)

    def tensor_type(self, entry: Entry, field: Field, found: WireField) -> None:
        entry["is_tensor"] = True
        self.inline(entry, field, found)


def _opset(entry: Entry) -> tuple[str, Any]:
    return domain_name(entry.get("domain", "")), entry.get("version", 0)


def _node(entry: Entry) -> tuple[str, Any]:
    """A node need not have a name. What it makes identifies it as well."""
    return entry.get("name") or entry.get("output", [""])[0] or entry.get("op_type", ""), entry


def _sparse(entry: Entry) -> tuple[str, Any]:
    return entry.get("values", {}).get("name", ""), entry


def _external(entry: Entry) -> tuple[str, Any]:
    key, value = entry.get("key", ""), entry.get("value", "")
    is_number = key in ("offset", "length") and re.fullmatch(r"-?[0-9]{1,30}", value)
    return key, int(value) if is_number else value


OnnxDecoder.keyed = {
    "OperatorSetId": _opset,
    "Node": _node,
    "SparseTensor": _sparse,
    "StringStringEntry": _external,
}
OnnxDecoder.tables = {
    name: by_tag(fields, OnnxDecoder) for name, fields in TABLE["messages"].items()
}
