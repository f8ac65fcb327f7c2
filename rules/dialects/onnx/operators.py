"""What is known of each operator. `python -m tools.onnx_operators` writes the table."""

import json
import os
from functools import cache
from typing import Any, NamedTuple

from qlint.rules import tables

STANDARD = "ai.onnx"
MICROSOFT = "com.microsoft"
#: Marks a last input or output that repeats.
_REPEATS = "*"


class Signature(NamedTuple):
    """Each operand's type: a dtype, a variable that operands share, or "-" for any."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def domain_name(written: str) -> str:
    return written or STANDARD


def type_at(types: tuple[str, ...], index: int) -> str:
    if index < len(types):
        return types[index].removesuffix(_REPEATS)
    return types[-1][:-1] if types and types[-1].endswith(_REPEATS) else "-"


@cache
def table() -> dict[str, Any]:
    with open(os.path.join(tables.FOLDER, "onnx-operators.json"), "rb") as file:
        known: dict[str, Any] = json.load(file)
    return known


@cache
def signature(domain: str, op_type: str, opset: int) -> Signature | None:
    versions = table()["signatures"].get(domain, {}).get(op_type, {})
    since = max((int(version) for version in versions if int(version) <= opset), default=None)
    if since is None:
        return None
    inputs, _, outputs = versions[str(since)].partition("->")
    return Signature(tuple(inputs.split()), tuple(outputs.split()))
