"""An ML program: its functions, their operations, and the values that those declare."""

import posixpath
from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from qlint.api import Context, Fields, Path, Tensor
from qlint.rules.dialects.coreml.specification import ELEMENT_TYPES

_OWN_FOLDER = "@model_path/"
_FIELDS = Fields(offset=("blob", "offset"))


class Value(NamedTuple):
    """A constant, or a name with a declared type."""

    name: str
    at: Path
    entry: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None unless it is a tensor of a fixed size."""
        shape = self.entry.get("shape")
        return None if shape is None or None in shape else tuple(shape)

    @property
    def dtype(self) -> str | None:
        return self.entry.get("dtype")

    @property
    def nbytes(self) -> int | None:
        dtype = ELEMENT_TYPES.get(self.dtype or "")
        return dtype.nbytes(prod(self.shape)) if dtype and self.shape is not None else None

    @property
    def file(self) -> str | None:
        """The weight file that holds it, relative to the model."""
        blob = self.entry.get("blob")
        return posixpath.normpath(blob["file"].removeprefix(_OWN_FOLDER)) if blob else None

    @property
    def offset(self) -> int:
        """Where its record is in the weight file."""
        return int(self.entry["blob"].get("offset", 0))

    def as_tensor(self) -> Tensor:
        return Tensor(self.name, self.at, _FIELDS, self.shape, self.dtype)


class Operation(NamedTuple):
    name: str
    at: Path
    entry: dict[str, Any]

    @property
    def type(self) -> str:
        return str(self.entry.get("type", ""))


class Function:
    def __init__(self, name: str, at: Path, graph: str, context: Context) -> None:
        self.name = name
        self.at = at
        #: Its name within the whole model.
        self.graph = graph
        entry = context.members(at)
        self.opset: str = entry.get("opset", "")
        self.inputs = {
            name: Value(name, (*at, "inputs", name), declared)
            for name, declared in entry.get("inputs", {}).items()
        }
        block_at = *at, "blocks", self.opset
        block = context.members(block_at)
        self.outputs: list[str] = block.get("outputs", [])
        self.operations = [each for each in _operations(block, block_at) if context.valid(each.at)]
        #: By name. For the result of a `const`, it is the constant itself.
        self.values = {name: each for name, each in self.inputs.items() if context.valid(each.at)}
        #: The operands that are written in place.
        self.constants: list[Value] = []
        for operation in self.operations:
            for name, declared in operation.entry.get("outputs", {}).items():
                self.values[name] = Value(name, (*operation.at, "outputs", name), declared)
            for key, written in operation.entry.get("operands", {}).items():
                if "source" not in written:
                    self.constants.append(_constant(operation, key))
                    if (operation.type, key) == ("const", "val"):
                        self.values[operation.name] = self.constants[-1]

    def operand(self, operation: Operation, key: str) -> Value | None:
        written = operation.entry.get("operands", {}).get(key)
        if written is None:
            return None
        if "source" in written:
            return self.values.get(written["source"])
        return _constant(operation, key)


def _constant(operation: Operation, key: str) -> Value:
    name = operation.name if operation.type == "const" else f"{operation.name}.{key}"
    return Value(name, (*operation.at, "operands", key), operation.entry["operands"][key])


def _operations(block: dict[str, Any], at: Path) -> Iterator[Operation]:
    for name, entry in block.get("operations", {}).items():
        yield Operation(name, (*at, "operations", name), entry)
        for index, inner in enumerate(entry.get("blocks", ())):
            yield from _operations(inner, (*at, "operations", name, "blocks", index))
