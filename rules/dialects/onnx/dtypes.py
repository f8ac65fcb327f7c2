"""ONNX's element types, under the names that qlint gives them."""

from typing import NamedTuple

from qlint.api import DTYPES, DTypeNames


class ElementType(NamedTuple):
    name: str
    #: Where a tensor keeps its values, if not as raw bytes.
    field: str = "int32_data"
    since_ir: int = 0


#: By the id that a file stores.
ELEMENT_TYPES = {
    1: ElementType("float32", "float_data"),
    2: ElementType("uint8"),
    3: ElementType("int8"),
    4: ElementType("uint16"),
    5: ElementType("int16"),
    6: ElementType("int32"),
    7: ElementType("int64", "int64_data"),
    8: ElementType("string", "string_data"),
    9: ElementType("bool"),
    10: ElementType("float16"),
    11: ElementType("float64", "double_data"),
    12: ElementType("uint32", "uint64_data"),
    13: ElementType("uint64", "uint64_data"),
    14: ElementType("complex64", "float_data"),
    15: ElementType("complex128", "double_data"),
    16: ElementType("bfloat16"),
    17: ElementType("float8_e4m3fn", since_ir=9),
    18: ElementType("float8_e4m3fnuz", since_ir=9),
    19: ElementType("float8_e5m2", since_ir=9),
    20: ElementType("float8_e5m2fnuz", since_ir=9),
    21: ElementType("uint4", since_ir=10),
    22: ElementType("int4", since_ir=10),
    23: ElementType("float4_e2m1fn", since_ir=11),
    24: ElementType("float8_e8m0fnu", since_ir=12),
    25: ElementType("uint2", since_ir=13),
    26: ElementType("int2", since_ir=13),
    27: ElementType("float6_e2m3fn", since_ir=14),
    28: ElementType("float6_e3m2fn", since_ir=14),
}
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
