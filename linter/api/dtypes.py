"""The one table of element types, and each format's spellings of them."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple


class BlockScale(NamedTuple):
    """A float at some byte of a block, which is NaN or infinite if all bits of `mask` are set."""

    offset: int
    width: int
    mask: int


class DType(NamedTuple):
    name: str
    bits: int
    kind: Literal["bool", "int", "uint", "float", "complex"]
    #: A float with all these bits set is NaN or infinite. 0 if the type has no such test.
    non_finite_mask: int = 0
    #: A block type stores `block_elements` values, with their scales, in `block_bytes`. Its
    #: `bits` is then only the nominal width of a value.
    block_elements: int = 1
    block_bytes: int = 0
    #: The axis of `Tensor.shape` that must hold whole blocks. None if blocks run on across rows.
    block_axis: int | None = None
    scales: tuple[BlockScale, ...] = ()
    #: True if `scales` are the pieces of one number, which is not finite only if all are not.
    is_scale_scattered: bool = False

    @property
    def has_floats(self) -> bool:
        """Whether its bytes can hold a NaN that qlint would know."""
        return bool(self.non_finite_mask or self.scales)

    @property
    def block_bits(self) -> int:
        """The room that `block_elements` values take."""
        return 8 * self.block_bytes or self.bits

    def nbytes(self, elements: int) -> int:
        """A partial byte or block counts as a whole one."""
        blocks = -(-elements // self.block_elements)
        return (blocks * self.block_bits + 7) // 8

    @property
    def limits(self) -> tuple[int, int] | None:
        """The least and greatest value of an integer type."""
        if self.kind == "uint":
            return 0, 2**self.bits - 1
        if self.kind == "int":
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return None


_WIDTHS = (1, 2, 4, 8, 16, 32, 64)

DTYPES: Mapping[str, DType] = {
    dtype.name: dtype
    for dtype in (
        DType("bool", 8, "bool"),
        *(DType(f"int{bits}", bits, "int") for bits in _WIDTHS),
        *(DType(f"uint{bits}", bits, "uint") for bits in _WIDTHS),
        DType("float16", 16, "float", 0x7C00),
        DType("bfloat16", 16, "float", 0x7F80),
        DType("float32", 32, "float", 0x7F80_0000),
        DType("float64", 64, "float", 0x7FF0 << 48),
        DType("float8_e3m4", 8, "float", 0x70),
        DType("float8_e4m3", 8, "float", 0x78),
        DType("float8_e4m3fn", 8, "float", 0x7F),
        DType("float8_e4m3fnuz", 8, "float"),
        DType("float8_e4m3b11fnuz", 8, "float"),
        DType("float8_e5m2", 8, "float", 0x7C),
        DType("float8_e5m2fnuz", 8, "float"),
        DType("float8_e8m0fnu", 8, "float", 0xFF),
        DType("float6_e2m3fn", 6, "float"),
        DType("float6_e3m2fn", 6, "float"),
        DType("float4_e2m1fn", 4, "float"),
        DType("complex64", 64, "complex"),
        DType("complex128", 128, "complex"),
    )
}


_LOWER_CASE = {
    **{name: name for name in DTYPES},
    **{
        f"{short}{dtype.bits}": name
        for name, dtype in DTYPES.items()
        for long, short in (("float", "f"), ("float", "fp"), ("int", "i"), ("uint", "u"))
        if name == f"{long}{dtype.bits}"
    },
    "bf16": "bfloat16",
}

#: Each spelling that no one format owns, and its name in `DTYPES`.
COMMON_SPELLINGS = {
    **_LOWER_CASE,
    **{spelling.upper(): name for spelling, name in _LOWER_CASE.items()},
    **{f"torch.{name}": name for name in DTYPES},
}


class DTypeNames:
    """The spellings that one format accepts. Subclass it for names that follow a grammar."""

    def __init__(
        self, names: Iterable[str] = DTYPES, aliases: Mapping[str, str] | None = None
    ) -> None:
        """Take names from `DTYPES`, and the format's own spellings mapped to such names."""
        self.spellings = {name: DTYPES[name] for name in names}
        self.spellings.update({alias: DTYPES[name] for alias, name in (aliases or {}).items()})

    def get(self, spelling: str) -> DType | None:
        """The type that a spelling stands for. None if it is unknown or has no fixed size."""
        return self.spellings.get(spelling)

    def knows(self, spelling: str) -> bool:
        return self.get(spelling) is not None

    def doubt(self, spelling: str) -> str | None:
        """Why a known spelling still deserves a warning, if it does."""
        return None
