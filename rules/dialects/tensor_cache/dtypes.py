"""The dtype strings that TVM parses."""

import re

from qlint.api import DTYPES, DType, DTypeNames

RETIRED = {"e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2"}
_SHORT = {
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{name.replace("float", "fp"): name for name in DTYPES if "_e" in name},
}


class TvmDTypes(DTypeNames):
    def __init__(self) -> None:
        super().__init__(name for name, dtype in DTYPES.items() if dtype.kind != "complex")

    def get(self, spelling: str) -> DType | None:
        if known := self.spellings.get(spelling):
            return known
        vector = re.fullmatch(r"(.+)x([1-9]\d{0,3})", spelling)
        base, lanes = (vector[1], int(vector[2])) if vector else (spelling, 1)
        lane = self.spellings.get(RETIRED.get(base) or _SHORT.get(base, base))
        return lane._replace(bits=lane.bits * lanes) if lane else None

    def doubt(self, spelling: str) -> str | None:
        if spelling in RETIRED:
            return f"which TVM no longer reads; it is now {RETIRED[spelling]}"
        if spelling not in self.spellings:
            return "which TVM's C++ loader reads, but not its Python loader"
        if self.spellings[spelling].bits < 8:
            return "which TVM's writer stores unpacked, while its C++ loader expects it packed"
        return None
