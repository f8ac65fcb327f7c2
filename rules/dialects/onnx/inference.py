"""The types that follow directly from a node's operands. This is no shape inference."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from qlint.rules.dialects.onnx.graph import Graph, Node, Value
from qlint.rules.dialects.onnx.specification import (
    ANY_TYPE,
    BY_NAME,
    Signature,
    signature,
    type_at,
    type_name,
)

_KEEP_SHAPE = ("QuantizeLinear", "DequantizeLinear", "Cast", "Identity")


class Clash(NamedTuple):
    """Inputs that must have one type, and do not."""

    node: Node
    indexes: list[int]


class Contradiction(NamedTuple):
    """A result that is declared with another type than its node gives it."""

    node: Node
    result: Value
    made: str


def infer_types(graph: Graph) -> Iterator[Clash | Contradiction]:
    """Give the graph's values their types. One in dispute stays unknown, and does not spread."""
    for node in _in_running_order(graph):
        first = node.input(0)
        result = node.outputs[0] if node.outputs else None
        if first and result and result.shape is None and node.is_a(*_KEEP_SHAPE):
            result.shape = first.shape
        if known := signature(node.domain, node.op_type, node.running_opset or 0):
            yield from _infer(node, known)


def by_variable(known: Signature, dtypes: Iterable[str | None]) -> dict[str, dict[int, str]]:
    """For each type variable, the inputs that share it and whose dtype is known."""
    sharing: dict[str, dict[int, str]] = {}
    for index, dtype in enumerate(dtypes):
        variable = type_at(known.inputs, index)
        if dtype and variable != ANY_TYPE and variable not in BY_NAME:
            sharing.setdefault(variable, {})[index] = dtype
    return sharing


def _infer(node: Node, known: Signature) -> Iterator[Clash | Contradiction]:
    sharing = by_variable(known, [value.dtype if value else None for value in node.inputs])
    bound: dict[str, str] = {}
    has_clash = False
    for variable, dtypes in sharing.items():
        if len(distinct := set(dtypes.values())) == 1:
            bound[variable] = distinct.pop()
        else:
            has_clash = True
            yield Clash(node, list(dtypes))
    for index, result in enumerate(node.outputs):
        if result is None or result.stored:
            continue
        variable = type_at(known.outputs, index)
        made = variable if variable in BY_NAME else bound.get(variable)
        made = made or (None if has_clash else _chosen_type(node))
        if made and result.dtype not in (None, made):
            yield Contradiction(node, result, made)
            result.dtype = None
        else:
            result.dtype = None if has_clash else made or result.dtype


def _chosen_type(node: Node) -> str | None:
    """The type of a result that no input shares."""
    if node.op_type == "Cast":
        return type_name(node.integer("to"))
    if node.op_type == "ConstantOfShape":
        value = node.attributes.get("value", {"t": {"data_type": "float32"}})
        dtype = value.get("t", {}).get("data_type")
        return dtype if dtype in BY_NAME else None
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        stated = node.integer("output_dtype", 0)
        if stated != 0:
            return type_name(stated)
        if node.op_type == "QuantizeLinear":
            return "uint8" if node.omits(2) else None
        scale = node.input(1)
        return scale.dtype if scale and scale.dtype != "float8_e8m0fnu" else None
    return None


def _in_running_order(graph: Graph) -> list[Node]:
    """onnxruntime takes nodes in any order, and converters append their casts at the end."""
    waiting = set(graph.nodes)
    for node in graph.nodes:
        if any(value.producer in waiting for value in node.inputs if value):
            return _sorted(graph)
        waiting.remove(node)
    return graph.nodes


def _sorted(graph: Graph) -> list[Node]:
    own = set(graph.nodes)
    sources = {
        node: [value.producer for value in node.inputs if value and value.producer in own]
        for node in graph.nodes
    }
    try:
        return [node for node in TopologicalSorter(sources).static_order() if node]
    except CycleError as error:
        graph.cycle = error.args[1][:-1]
        return graph.nodes
