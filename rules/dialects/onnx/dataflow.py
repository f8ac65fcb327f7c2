"""The values of all a model's graphs, and the operations that read each."""

from collections import defaultdict

from qlint.api import DTYPES, GraphValue, Operand, Role
from qlint.rules.dialects.onnx.graph import Node, Value
from qlint.rules.dialects.onnx.model import Onnx


def graph_values(model: Onnx) -> dict[str, GraphValue]:
    """Where graphs share a name, the main graph's value has it."""
    uses: dict[Value, list[Operand]] = defaultdict(list)
    for node in model.all_nodes():
        results = [value.name for value in node.outputs if value]
        for position, value in enumerate(node.inputs):
            if value:
                operand = Operand(node.op_type, position, results, _transposes(node, position))
                uses[value].append(operand)
    values: dict[str, GraphValue] = {}
    for graph in model.graphs:
        for name, value in graph.values.items():
            role = _role(value)
            shape = None if role == "activation" else value.shape
            dtype = DTYPES.get(value.dtype or "")
            is_float = dtype is not None and dtype.kind == "float"
            values.setdefault(name, GraphValue(name, value.at, role, shape, is_float, uses[value]))
    return values


def _role(value: Value) -> Role:
    if value.stored:
        return "weight"
    return "input" if value.at[:-1] == ("graph", "input") else "activation"


def _transposes(node: Node, position: int) -> bool:
    if node.is_a("Gemm") and position < 2:
        return bool(node.integer("transB" if position else "transA"))
    # A matrix has only one other order, so `perm` need not be read.
    source = node.input(0)
    return node.is_a("Transpose") and source is not None and len(source.shape or ()) == 2
