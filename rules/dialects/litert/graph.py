"""The subgraphs of a model, with their indexes resolved. One that is out of range gives None."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple, TypeVar

from qlint.api import DTYPES, Context, Encoding, Fields, Path, quote
from qlint.rules.dialects.litert.reading import Entry, buffer_range
from qlint.rules.readers.flatbuffer import Pages
from qlint.rules.tables import read_data_file

T = TypeVar("T")

QUANTIZATION = "quantization"
FIELDS = Fields(
    name=("name",),
    dtype=("type",),
    nbytes=("buffer",),
    scale=(QUANTIZATION, "scale"),
    zero_point=(QUANTIZATION, "zero_point"),
)
_INTEGER_LIMITS = {name: dtype.limits for name, dtype in DTYPES.items()}


@cache
def table() -> dict[str, Any]:
    return read_data_file("litert.toml")


@cache
def _operators_by_code() -> dict[int, tuple[str, Entry]]:
    return {needs["code"]: (name, needs) for name, needs in table()["operators"].items()}


def element(items: Sequence[T], index: int) -> T | None:
    return items[index] if 0 <= index < len(items) else None


class Value:
    """A tensor of a subgraph."""

    def __init__(self, name: str, at: Path, entry: Entry, model: Entry, pages: Pages) -> None:
        self.name, self.at, self.entry = name, at, entry
        self._pages = pages
        number = entry.get("type", 0)
        self.dtype: str = element(table()["types"], number) or str(number)
        self.shape: tuple[int, ...] = tuple(entry.get("shape", ()))
        self.elements = prod(self.shape)
        self.quantization: Entry = entry.get(QUANTIZATION, {})
        self.scale_count = _count(self.quantization.get("scale", []))
        self.zero_point_count = _count(self.quantization.get("zero_point", []))
        self.axis: int = self.quantization.get("quantized_dimension", 0)
        index = entry.get("buffer", 0)
        buffer = element(model.get("buffers", ()), index) if index else None
        self.start, self.nbytes = buffer_range(buffer or {}, model["start"])
        #: None unless it holds integers.
        self.limits = _INTEGER_LIMITS.get(self.dtype)
        #: Converters leave scales on float tensors too, where they mean nothing.
        self.is_quantized = self.scale_count > 0 and self.limits is not None
        self.is_per_tensor = self.is_quantized and self.scale_count == self.zero_point_count == 1

    @property
    def is_constant(self) -> bool:
        return bool(self.nbytes or self.entry.get("external_buffer"))

    @property
    def needed_bytes(self) -> int | None:
        """None if the shape does not decide it."""
        if self.dtype not in DTYPES or "sparsity" in self.entry:
            return None
        return DTYPES[self.dtype].nbytes(self.elements)

    @property
    def quantization_at(self) -> Path:
        return (*self.at, QUANTIZATION)

    def scales(self) -> Sequence[float]:
        """Read anew each time, since a language model has millions."""
        return self._pages.numbers(self.quantization.get("scale", []), "f")

    def zero_points(self) -> Sequence[int]:
        return self._pages.numbers(self.quantization.get("zero_point", []), "q")

    def encoding(self) -> Encoding:
        scales, zeros = list(self.scales()), list(self.zero_points())
        return Encoding(
            self.name,
            self.at,
            FIELDS,
            scale=_rounded(scales[0]) if len(scales) == 1 else scales,
            zero_point=zeros[0] if len(zeros) == 1 else zeros or None,
            dtype=self.dtype,
            zero_range=self.limits,
        )

    def is_disputed(self, context: Context) -> bool:
        return context.reported(self.at)


def _rounded(scale: float) -> float:
    """With the digits that tell one float32 from the next, and not those of a double."""
    return float(f"{scale:.9g}")


def _count(numbers: Any) -> int:
    return len(numbers) if isinstance(numbers, list) else numbers["count"]


class Operator(NamedTuple):
    at: Path
    entry: Entry
    #: None if its index is out of range.
    code: int | None
    #: Its name and its row in the table, if it has one.
    kind: str
    needs: Entry
    inputs: list[Value | None]
    outputs: list[Value | None]

    @property
    def label(self) -> str:
        return f"operator {self.at[-1]} ({self.kind})" if self.kind else f"operator {self.at[-1]}"

    def input(self, position: int) -> Value | None:
        return element(self.inputs, position)

    @property
    def output(self) -> Value | None:
        return element(self.outputs, 0)


def code_of(entry: Entry) -> int:
    """Older files have only the first field, which cannot hold a code above 127."""
    code: int = max(entry.get("deprecated_builtin_code", 0), entry.get("builtin_code", 0))
    return code


class Graph:
    def __init__(
        self, at: Path, entry: Entry, model: Entry, pages: Pages, context: Context
    ) -> None:
        self.at, self.entry = at, entry
        #: None for one that failed the schema.
        self.values: list[Value | None] = []
        for index, (name, each) in enumerate(_named(entry.get("tensors", ()))):
            place = (*at, "tensors", index)
            is_valid = context.valid(place)
            self.values.append(Value(name, place, each, model, pages) if is_valid else None)
        codes = model.get("operator_codes", ())
        self.operators = []
        for index, each in enumerate(entry.get("operators", ())):
            written = element(codes, each.get("opcode_index", 0))
            code = None if written is None else code_of(written)
            kind, needs = _operators_by_code().get(-1 if code is None else code, ("", {}))
            operands = self.resolve(each.get("inputs", ())), self.resolve(each.get("outputs", ()))
            place = (*at, "operators", index)
            self.operators.append(Operator(place, each, code, kind, needs, *operands))

    def resolve(self, indexes: Sequence[int]) -> list[Value | None]:
        return [element(self.values, index) for index in indexes]


def _named(tensors: Sequence[Entry]) -> Iterator[tuple[str, Entry]]:
    """Names are optional and may repeat, so the second "x" is called "x#2"."""
    seen: dict[str, int] = defaultdict(int)
    for index, entry in enumerate(tensors):
        name = entry.get("name") or f"tensor {index}"
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}#{seen[name]}", entry


def described(value: Value, role: str, operator: Operator) -> str:
    return f"the {role} {quote(value.name)} of {operator.label}"
