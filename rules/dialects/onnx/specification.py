"""What ONNX defines: its element types, under qlint's names, and its operators' signatures."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

from qlint.api import DTYPES, DTypeNames
from qlint.rules.tables import read_data_file, read_generated

STANDARD = "ai.onnx"
MICROSOFT = "com.microsoft"
#: In place of an operand's type.
ANY_TYPE = "-"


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


class Operand(NamedTuple):
    #: A dtype, a variable that operands share, or `ANY_TYPE`.
    type: str
    is_required: bool = False
    repeats: bool = False


class Signature(NamedTuple):
    """One version of an operator."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    least_inputs: int
    least_outputs: int
    #: Empty if any count in the range will do.
    output_counts: list[int]
    #: For the type of each input, the dtypes that it may have as a tensor.
    dtypes: dict[str, list[str]]
    #: The kind of each attribute.
    attributes: dict[str, str]
    required_attributes: list[str]
    #: True if it takes other attributes too.
    is_open: bool


TABLE = read_data_file("onnx.toml")
#: By the id that a file stores.
ELEMENT_TYPES = {int(id): ElementType(**each) for id, each in TABLE["element_types"].items()}
BY_NAME = {each.name: each for each in ELEMENT_TYPES.values()}
#: By the id that a file stores: an attribute's kind, and the field that holds its value.
ATTRIBUTE_KINDS: dict[int, dict[str, str]] = {
    int(id): each for id, each in TABLE["attribute_kinds"].items()
}
TYPED_FIELDS = tuple(dict.fromkeys(each.field for each in ELEMENT_TYPES.values()))


def type_name(type_id: int | None) -> str | None:
    known = ELEMENT_TYPES.get(type_id or 0)
    return known.name if known else None


def attribute_kind(attribute: dict[str, Any]) -> str | None:
    return ATTRIBUTE_KINDS.get(attribute.get("type", 0), {}).get("name")


def is_float(name: str | None) -> bool:
    return name is not None and name in DTYPES and DTYPES[name].kind == "float"


def domain_name(written: str) -> str:
    return written or STANDARD


def type_at(operands: tuple[Operand, ...], index: int) -> str:
    if index < len(operands):
        return operands[index].type
    return operands[-1].type if operands and operands[-1].repeats else ANY_TYPE


@cache
def operator_table() -> dict[str, Any]:
    """`python -m tools.onnx_operators` writes it."""
    return read_generated("onnx-operators.json")


def newest_opset(domain: str) -> int | None:
    """None for a domain that the table lacks."""
    newest: int | None = operator_table()["newest_opsets"].get(domain)
    return newest


def operators_of(domain: str) -> dict[str, Any]:
    """Each operator's versions, by their first opset."""
    operators: dict[str, Any] = operator_table()["operators"].get(domain, {})
    return operators


@lru_cache(maxsize=1024)
def signature(domain: str, op_type: str, opset: int) -> Signature | None:
    """None if the opset lacks the operator, or is newer than the table."""
    versions = operators_of(domain).get(op_type, {})
    since = max((int(version) for version in versions if int(version) <= opset), default=None)
    written = versions.get(str(since))
    if written is None or opset > (newest_opset(domain) or 0):
        return None
    inputs, outputs = map(_operands, written["operands"].split("->"))
    dtypes = {each.type: [each.type] for each in inputs if each.type in BY_NAME}
    for variable, index in written.get("types", {}).items():
        dtypes[variable] = operator_table()["type_sets"][index].split()
    kinds = dict(each.split(":") for each in written.get("attributes", "").split())
    return Signature(
        inputs,
        outputs,
        least_inputs=written["least"][0],
        least_outputs=written["least"][1],
        output_counts=written.get("output_counts", []),
        dtypes=dtypes,
        attributes={name: kind.rstrip("!") for name, kind in kinds.items()},
        required_attributes=[name for name, kind in kinds.items() if kind.endswith("!")],
        is_open=written.get("is_open", False),
    )


def _operands(written: str) -> tuple[Operand, ...]:
    return tuple(
        Operand(each.rstrip("?*"), is_required=each[-1] not in "?*", repeats=each[-1] == "*")
        for each in written.split()
    )
