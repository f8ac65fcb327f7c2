"""What ONNX defines: its element types, under qlint's names, and its operators' signatures."""

import json
import os
from functools import cache
from typing import Any, NamedTuple

from qlint.api import DTYPES, DTypeNames
from qlint.rules import tables
from qlint.rules.tables import read_data_file

STANDARD = "ai.onnx"
MICROSOFT = "com.microsoft"
#: Marks a last input or output that repeats.
_REPEATS = "*"


class ElementType(NamedTuple):
    name: str
    #: Where a tensor keeps its values, if not as raw bytes.
    field: str = "int32_data"
    since_ir: int = 0


class ElementTypeNames(DTypeNames):
    def __init__(self) -> None:
        super().__init__(BY_NAME.keys() & DTYPES.keys())

    def knows(self, spelling: str) -> bool:
        return spelling in BY_NAME


class Signature(NamedTuple):
    """Each operand's type: a dtype, a variable that operands share, or "-" for any."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


TABLE = read_data_file("onnx.toml")
#: By the id that a file stores.
ELEMENT_TYPES = {int(id): ElementType(**each) for id, each in TABLE["element_types"].items()}
BY_NAME = {each.name: each for each in ELEMENT_TYPES.values()}
TYPED_FIELDS = tuple(dict.fromkeys(each.field for each in ELEMENT_TYPES.values()))


def type_name(type_id: int | None) -> str | None:
    known = ELEMENT_TYPES.get(type_id or 0)
    return known.name if known else None


def is_float(name: str | None) -> bool:
    return name is not None and name in DTYPES and DTYPES[name].kind == "float"


def domain_name(written: str) -> str:
    return written or STANDARD


def type_at(types: tuple[str, ...], index: int) -> str:
    if index < len(types):
        return types[index].removesuffix(_REPEATS)
    return types[-1][:-1] if types and types[-1].endswith(_REPEATS) else "-"


@cache
def operator_table() -> dict[str, Any]:
    """`python -m tools.onnx_operators` writes it."""
    with open(os.path.join(tables.FOLDER, "onnx-operators.json"), "rb") as file:
        known: dict[str, Any] = json.load(file)
    return known


@cache
def signature(domain: str, op_type: str, opset: int) -> Signature | None:
    versions = operator_table()["signatures"].get(domain, {}).get(op_type, {})
    since = max((int(version) for version in versions if int(version) <= opset), default=None)
    if since is None:
        return None
    inputs, _, outputs = versions[str(since)].partition("->")
    return Signature(tuple(inputs.split()), tuple(outputs.split()))
