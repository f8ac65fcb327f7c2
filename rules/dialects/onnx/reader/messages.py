"""The fields of ONNX's messages that qlint reads. schemas/onnx.schema.json describes the result."""

import re
from typing import Any

from qlint.rules.dialects.onnx.operators import domain_name
from qlint.rules.dialects.onnx.reader.decoder import Decoder, Entry, Field, Tables
from qlint.rules.readers.protobuf import EIGHT_BYTES, FOUR_BYTES, SIZED, VARINT

_WIRE_TYPES: dict[object, tuple[int, ...]] = {
    Decoder.integer: (VARINT,),
    Decoder.element_type: (VARINT,),
    Decoder.real: (FOUR_BYTES,),
    Decoder.integers: (VARINT, SIZED),
}
_ONE_AT_A_TIME = {"floats": FOUR_BYTES, "float_data": FOUR_BYTES, "double_data": EIGHT_BYTES}


def _by_tag(fields: dict[int, Field]) -> dict[int, Field]:
    table = {}
    for number, field in fields.items():
        wire_types = _WIRE_TYPES.get(field.store, (SIZED,))
        if field.store is Decoder.runs:
            wire_types = SIZED, _ONE_AT_A_TIME.get(field.name, VARINT)
        table.update({number << 3 | wire_type: field for wire_type in wire_types})
    return table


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


_OPSETS = Field("opset_import", Decoder.by_name, "OperatorSetId", _opset)
_NODES = Field("node", Decoder.by_name, "Node", _node)
_NAME = Field("name", Decoder.text)
_DOMAIN = Field("domain", Decoder.text)
_INPUTS = Field("input", Decoder.texts)
_OUTPUTS = Field("output", Decoder.texts)

_FIELDS = {
    "Model": {
        1: Field("ir_version", Decoder.integer),
        2: Field("producer_name", Decoder.text),
        3: Field("producer_version", Decoder.text),
        7: Field("graph", Decoder.child, "Graph"),
        8: _OPSETS,
        25: Field("functions", Decoder.by_name, "Function"),
    },
    "OperatorSetId": {1: _DOMAIN, 2: Field("version", Decoder.integer)},
    "Function": {1: _NAME, 4: _INPUTS, 5: _OUTPUTS, 7: _NODES, 9: _OPSETS, 10: _DOMAIN},
    "Graph": {
        1: _NODES,
        2: _NAME,
        5: Field("initializer", Decoder.by_name, "Tensor"),
        11: Field("input", Decoder.by_name, "ValueInfo"),
        12: Field("output", Decoder.by_name, "ValueInfo"),
        13: Field("value_info", Decoder.by_name, "ValueInfo"),
        15: Field("sparse_initializer", Decoder.by_name, "SparseTensor", _sparse),
    },
    "Node": {
        1: _INPUTS,
        2: _OUTPUTS,
        3: _NAME,
        4: Field("op_type", Decoder.text),
        5: Field("attribute", Decoder.by_name, "Attribute"),
        7: _DOMAIN,
    },
    "Attribute": {
        1: _NAME,
        2: Field("f", Decoder.real),
        3: Field("i", Decoder.integer),
        5: Field("t", Decoder.child, "Tensor"),
        6: Field("g", Decoder.child, "Graph"),
        7: Field("floats", Decoder.runs),
        10: Field("tensors", Decoder.children, "Tensor"),
        11: Field("graphs", Decoder.children, "Graph"),
        21: Field("ref_attr_name", Decoder.text),
        22: Field("sparse_tensor", Decoder.child, "SparseTensor"),
    },
    "Tensor": {
        1: Field("dims", Decoder.integers),
        2: Field("data_type", Decoder.element_type),
        3: Field("segment", Decoder.extent),
        4: Field("float_data", Decoder.runs),
        5: Field("int32_data", Decoder.runs),
        6: Field("string_data", Decoder.count),
        7: Field("int64_data", Decoder.runs),
        8: _NAME,
        9: Field("raw_data", Decoder.extent),
        10: Field("double_data", Decoder.runs),
        11: Field("uint64_data", Decoder.runs),
        13: Field("external_data", Decoder.by_name, "StringStringEntry", _external),
        14: Field("data_location", Decoder.integer),
    },
    "StringStringEntry": {1: Field("key", Decoder.text), 2: Field("value", Decoder.text)},
    "SparseTensor": {
        1: Field("values", Decoder.child, "Tensor"),
        2: Field("indices", Decoder.child, "Tensor"),
        3: Field("dims", Decoder.integers),
    },
    "ValueInfo": {1: _NAME, 2: Field("type", Decoder.inline, "Type")},
    "Type": {1: Field("tensor_type", Decoder.inline, "TensorType")},
    "TensorType": {
        1: Field("elem_type", Decoder.element_type),
        2: Field("shape", Decoder.shape, "Shape"),
    },
    "Shape": {1: Field("shape", Decoder.dimension, "Dimension")},
    "Dimension": {1: Field("size", Decoder.integer), 2: Field("size", Decoder.text)},
}

TABLES: Tables = {message: _by_tag(fields) for message, fields in _FIELDS.items()}
