"""ggml's tensor types: their ids, their blocks, and where a block keeps its scales."""

from typing import Any, NamedTuple

from qlint.api import DTYPES, BlockScale, DType, DTypeNames
from qlint.rules.dialects.gguf.keys import TABLE

FILE_TYPES = {id: name for name, id in TABLE["file_types"].items()}
#: From this id up, forks have given ids to types of their own, with other sizes.
FIRST_CONTESTED_ID = 39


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
        if spelling in TABLE["removed_types"]:
            return "which llama.cpp has removed, and whose id some forks use for another type"
        return "which is a fork's, or newer than qlint"


def _block_dtype(name: str, block: dict[str, Any]) -> DType:
    halves = [
        BlockScale(at, 2, DTYPES["float16"].non_finite_mask) for at in block.get("halves", ())
    ]
    others = [BlockScale(*scale) for scale in block.get("scales", ())]
    return DType(
        name,
        block["bits"],
        "float" if name.endswith("FP4") else "int",
        block_elements=block["elements"],
        block_bytes=block["bytes"],
        block_axis=-1,
        scales=(*halves, *others),
        is_scale_scattered=block.get("scattered", False),
    )


TYPES = {
    name: GgmlType(each["id"], DTYPES[each["dtype"]]) for name, each in TABLE["plain_types"].items()
} | {
    name: GgmlType(each["id"], _block_dtype(name, each))
    for name, each in TABLE["block_types"].items()
}
_IDS: dict[str, int] = {name: each.id for name, each in TYPES.items()} | TABLE["removed_types"]
_NAMES = {id: name for name, id in _IDS.items()}


def type_name(id: int) -> str:
    return _NAMES.get(id, f"type {id}")
