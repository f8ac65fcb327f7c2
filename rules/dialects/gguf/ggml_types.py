"""ggml's tensor types: their ids, their blocks, and where a block keeps its scales."""

from typing import Literal, NamedTuple

from qlint.api import DTYPES, BlockScale, DType, DTypeNames

FILE_TYPES = {
    0: "F32",
    1: "F16",
    2: "Q4_0",
    3: "Q4_1",
    7: "Q8_0",
    8: "Q5_0",
    9: "Q5_1",
    10: "Q2_K",
    11: "Q3_K_S",
    12: "Q3_K_M",
    13: "Q3_K_L",
    14: "Q4_K_S",
    15: "Q4_K_M",
    16: "Q5_K_S",
    17: "Q5_K_M",
    18: "Q6_K",
    19: "IQ2_XXS",
    20: "IQ2_XS",
    21: "Q2_K_S",
    22: "IQ3_XS",
    23: "IQ3_XXS",
    24: "IQ1_S",
    25: "IQ4_NL",
    26: "IQ3_S",
    27: "IQ3_M",
    28: "IQ2_S",
    29: "IQ2_M",
    30: "IQ4_XS",
    31: "IQ1_M",
    32: "BF16",
    36: "TQ1_0",
    37: "TQ2_0",
    38: "MXFP4_MOE",
    39: "NVFP4",
    40: "Q1_0",
    41: "Q2_0",
    42: "F8_E4M3",
}


class GgmlType(NamedTuple):
    id: int
    dtype: DType


class GgmlTypeNames(DTypeNames):
    """Any id may be a fork's, so none is refused."""

    def __init__(self) -> None:
        self.spellings = {name: each.dtype for name, each in TYPES.items()}

    def knows(self, spelling: str) -> bool:
        return True

    def doubt(self, spelling: str) -> str | None:
        if spelling in TYPES:
            return None
        if spelling in _REMOVED.values():
            return "which llama.cpp has removed, and whose id some forks use for another type"
        return "which is a fork's, or newer than qlint"


def _plain(id: int, name: str) -> GgmlType:
    return GgmlType(id, DTYPES[name])


def _halves(*offsets: int) -> tuple[BlockScale, ...]:
    return tuple(BlockScale(offset, 2, 0x7C00) for offset in offsets)


# The exponent of IQ1_M's scale lies in the top bits of the block's last two words.
_IQ1_M_SCALE = (BlockScale(52, 2, 0xC000), BlockScale(54, 2, 0x7000))

#: The id, the nominal bits of a value, the elements and the bytes of a block, and its scales.
_BLOCKS = {
    "Q4_0": (2, 4, 32, 18, _halves(0)),
    "Q4_1": (3, 4, 32, 20, _halves(0, 2)),
    "Q5_0": (6, 5, 32, 22, _halves(0)),
    "Q5_1": (7, 5, 32, 24, _halves(0, 2)),
    "Q8_0": (8, 8, 32, 34, _halves(0)),
    "Q8_1": (9, 8, 32, 36, _halves(0, 2)),
    "Q2_K": (10, 2, 256, 84, _halves(80, 82)),
    "Q3_K": (11, 3, 256, 110, _halves(108)),
    "Q4_K": (12, 4, 256, 144, _halves(0, 2)),
    "Q5_K": (13, 5, 256, 176, _halves(0, 2)),
    "Q6_K": (14, 6, 256, 210, _halves(208)),
    "Q8_K": (15, 8, 256, 292, (BlockScale(0, 4, 0x7F80_0000),)),
    "IQ2_XXS": (16, 2, 256, 66, _halves(0)),
    "IQ2_XS": (17, 2, 256, 74, _halves(0)),
    "IQ3_XXS": (18, 3, 256, 98, _halves(0)),
    "IQ1_S": (19, 1, 256, 50, _halves(0)),
    "IQ4_NL": (20, 4, 32, 18, _halves(0)),
    "IQ3_S": (21, 3, 256, 110, _halves(0)),
    "IQ2_S": (22, 2, 256, 82, _halves(0)),
    "IQ4_XS": (23, 4, 256, 136, _halves(0)),
    "IQ1_M": (29, 1, 256, 56, _IQ1_M_SCALE),
    "TQ1_0": (34, 1, 256, 54, _halves(52)),
    "TQ2_0": (35, 2, 256, 66, _halves(64)),
    "MXFP4": (39, 4, 32, 17, (BlockScale(0, 1, 0xFF),)),
    "NVFP4": (40, 4, 64, 36, tuple(BlockScale(offset, 1, 0x7F) for offset in range(4))),
    "Q1_0": (41, 1, 128, 18, _halves(0)),
    "Q2_0": (42, 2, 64, 18, _halves(0)),
}


def _block(name: str) -> GgmlType:
    id, bits, elements, size, scales = _BLOCKS[name]
    kind: Literal["float", "int"] = "float" if name.endswith("FP4") else "int"
    dtype = DType(name, bits, kind, block_elements=elements, block_bytes=size, block_axis=-1)
    return GgmlType(id, dtype._replace(scales=scales, is_scale_scattered=scales is _IQ1_M_SCALE))


TYPES = {
    "F32": _plain(0, "float32"),
    "F16": _plain(1, "float16"),
    "I8": _plain(24, "int8"),
    "I16": _plain(25, "int16"),
    "I32": _plain(26, "int32"),
    "I64": _plain(27, "int64"),
    "F64": _plain(28, "float64"),
    "BF16": _plain(30, "bfloat16"),
    "F8_E4M3": _plain(43, "float8_e4m3fn"),
    **{name: _block(name) for name in _BLOCKS},
}
#: From this id up, forks have given ids to types of their own, with other sizes.
FIRST_CONTESTED_ID = 39

_REMOVED = {
    4: "Q4_2",
    5: "Q4_3",
    31: "Q4_0_4_4",
    32: "Q4_0_4_8",
    33: "Q4_0_8_8",
    36: "IQ4_NL_4_4",
    37: "IQ4_NL_4_8",
    38: "IQ4_NL_8_8",
}
_NAMES = {each.id: name for name, each in TYPES.items()} | _REMOVED


def type_name(id: int) -> str:
    return _NAMES.get(id, f"type {id}")
