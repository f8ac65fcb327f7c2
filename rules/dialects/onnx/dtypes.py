"""ONNX's element types, under the names that qlint gives them."""

from typing import NamedTuple

from qlint.api import DTYPES, DTypeNames
from qlint.rules.tables import read_data_file


class ElementType(NamedTuple):
    name: str
    #: Where a tensor keeps its values, if not as raw bytes.
    field: str = "int32_data"
    since_ir: int = 0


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


class ElementTypeNames(DTypeNames):
    def __init__(self) -> None:
        super().__init__(BY_NAME.keys() & DTYPES.keys())

    def knows(self, spelling: str) -> bool:
        return spelling in BY_NAME
