"""Graphs, their nodes, and the values that flow between them, whose axes may be dynamic."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qlint.analysis.shapes import ceil_div
from qlint.api import Dimensions, Path, quote
from qlint.rules.dialects.onnx.specification import (
    BY_NAME,
    MICROSOFT,
    STANDARD,
    attribute_kind,
    domain_name,
)
from qlint.rules.dialects.onnx.stored import StoredTensor


class Declaration(NamedTuple):
    """What an input, an output or a `value_info` entry says of a value."""

    name: str
    at: Path
    dtype: str | None
    shape: Dimensions | None

    @property
    def dtype_at(self) -> Path:
        return (*self.at, "elem_type")

    @property
    def shape_at(self) -> Path:
        return (*self.at, "shape")


class Value:
    """A named value. Its type and shape are None unless they are declared or follow directly."""

    __slots__ = ("at", "constant", "declared", "dtype", "name", "producer", "shape", "stored")

    def __init__(self, name: str, at: Path, producer: "Node | None" = None) -> None:
        self.name = name
        #: Where it is defined.
        self.at = at
        self.producer = producer
        self.dtype: str | None = None
        self.shape: Dimensions | None = None
        self.declared: Declaration | None = None
        self.stored: StoredTensor | None = None
        #: The same as `stored`, unless that is only the default of an input.
        self.constant: StoredTensor | None = None

    @property
    def dtype_at(self) -> Path:
        if self.stored:
            return self.stored.dtype_at
        return self.declared.dtype_at if self.declared else self.at

    @property
    def shape_at(self) -> Path:
        if self.constant:
            return self.constant.shape_at
        return self.declared.shape_at if self.declared else self.at


class Node:
    __slots__ = ("at", "domain", "entry", "inputs", "op_type", "opset", "outputs", "position")

    def __init__(self, at: Path, entry: dict[str, Any], graph: "Graph") -> None:
        self.at = at
        #: How many nodes of its graph come before it.
        self.position = len(graph.nodes)
        self.entry = entry
        self.op_type: str = entry.get("op_type", "")
        self.domain = domain_name(entry.get("domain", ""))
        #: The version of its domain, if that is imported.
        self.opset = graph.opsets.get(self.domain)
        #: None for one that is omitted or undefined.
        self.inputs: list[Value | None] = []
        self.outputs: list[Value | None] = []

    @property
    def name(self) -> str:
        return str(self.at[-1])

    @property
    def label(self) -> str:
        return f"{self.op_type[:80]} {quote(self.name)}"

    @property
    def attributes(self) -> dict[str, dict[str, Any]]:
        attributes: dict[str, dict[str, Any]] = self.entry.get("attribute", {})
        return attributes

    @property
    def running_opset(self) -> int | None:
        """onnxruntime takes its own operators whether or not their domain is imported."""
        return 1 if self.opset is None and self.domain == MICROSOFT else self.opset

    def is_a(self, *op_types: str) -> bool:
        """Other domains use the same names for operators of their own."""
        return self.op_type in op_types and self.domain in (STANDARD, MICROSOFT)

    def input(self, index: int | None) -> Value | None:
        return self.inputs[index] if index is not None and index < len(self.inputs) else None

    def omits(self, index: int) -> bool:
        names = self.entry.get("input", ())
        return index >= len(names) or not names[index]

    def input_at(self, index: int) -> Path:
        return (*self.at, "input", index)

    def attribute_at(self, name: str) -> Path:
        """The node's own place, if it leaves the attribute at its default."""
        return (*self.at, "attribute", name) if name in self.attributes else self.at

    def integer(self, name: str, default: int | None = None) -> int | None:
        """None if it is of another kind, or a function takes it from its caller."""
        attribute = self.attributes.get(name)
        if attribute is None:
            return default
        if "ref_attr_name" in attribute or attribute_kind(attribute) not in ("int", None):
            return None
        return int(attribute.get("i", 0))


class Graph:
    """The main graph, a subgraph, or the body of a function."""

    def __init__(
        self,
        at: Path,
        label: str,
        opsets: Mapping[str, int],
        outer: "Graph | None" = None,
        owner: Node | None = None,
    ) -> None:
        self.at = at
        #: Empty for the main graph.
        self.label = label
        self.opsets = opsets
        #: For a subgraph, the graph around it and the node there that holds it.
        self.outer, self.owner = outer, owner
        self.values: dict[str, Value] = {}
        self.nodes: list[Node] = []
        self.subgraphs: list[Graph] = []
        self.inputs: list[Declaration] = []
        self.outputs: list[Declaration] = []
        #: Each value whose name was taken, after the one that took it.
        self.repeats: list[tuple[Value, Value]] = []
        #: Nodes that depend on their own result, each feeding the next.
        self.cycle: list[Node] = []

    @property
    def function_at(self) -> Path | None:
        """The function that it is, or lies in."""
        return self.at[:2] if self.at[0] == "functions" else None

    def find(self, name: str) -> Value | None:
        graph: Graph | None = self
        while graph and name not in graph.values:
            graph = graph.outer
        return graph.values[name] if graph else None


def declaration(entry: dict[str, Any], at: Path) -> Declaration:
    shape = entry.get("shape")
    if shape is not None:
        # Some exporters write -1 for a size that varies.
        shape = tuple(None if size == "" or _is_negative(size) else size for size in shape)
    dtype = entry.get("elem_type")
    return Declaration(entry.get("name", ""), at, dtype if dtype in BY_NAME else None, shape)


def _is_negative(size: object) -> bool:
    return isinstance(size, int) and size < 0


def show_shape(shape: Dimensions) -> str:
    """A dynamic axis is shown by its name."""
    sizes = ["?" if size is None else str(size)[:40] for size in shape[:12]]
    return f"[{', '.join(sizes)}{', ...' if len(shape) > 12 else ''}]"


def shaped(name: str, shape: Dimensions) -> str:
    return f"{quote(name)} of shape {show_shape(shape)}"


def differ(shape: Dimensions, other: Dimensions) -> bool:
    """Whether two shapes cannot be the same, whatever their dynamic axes turn out to be."""
    return len(shape) != len(other) or any(
        isinstance(size, int) and isinstance(other_size, int) and size != other_size
        for size, other_size in zip(shape, other, strict=True)
    )


def is_single(shape: Dimensions) -> bool:
    """Whether it may be [] or [1], which writers mix for a value of the whole tensor."""
    return shape == () or not differ(shape, (1,))


def blocked_shape(shape: Dimensions, axis: int, block_size: int) -> Dimensions:
    blocks = list(shape)
    length = shape[axis]
    blocks[axis] = ceil_div(length, block_size) if isinstance(length, int) else None
    return tuple(blocks)
