"""How a model's graphs must be built, where onnxruntime insists on it as `onnx.checker` does."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from qlint.api import Context, Path, Problem, Related, Stage, plural, quote, rule, value_at
from qlint.rules.dialects.onnx.graph import Graph, Node, Value
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.specification import signature


@rule("graph-invalid", "error", topic="graphs", on=Onnx, stage=Stage.RELATIONS)
def graph_invalid(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX graph, subgraph or function is built in a way that no loader takes.

    The model's inputs need a type. In subgraphs and functions, a node must follow those that it
    reads from. A subgraph needs a name, must make its own outputs, and may not give a result the
    name of a value around it. A function may not call itself.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (bool c, float x) => (float y) {
          y = If<else_branch = a () => (float p) { p = Neg(x) },
      -          then_branch = b () => (float x) { }>(c)
      +          then_branch = b () => (float q) { q = Identity(x) }>(c)
        }
    """
    problems = [*_untyped(model.main, context.data), *_recursion(model)]
    problems += _cycle_through_a_subgraph(model)
    for graph in model.running_graphs():
        if graph is not model.main:
            problems += _out_of_order(graph, model.main)
        if graph.owner:
            problems += _unnamed(graph, graph.owner, context.data)
            problems += _taken_from_outside(graph)
        if graph.function_at:
            problems += _unfit_for_own_opset(graph, graph.function_at, context.data)
    return (problem for problem in problems if not context.reported(problem.at))


def _untyped(main: Graph, data: Any) -> Iterator[Problem]:
    """onnxruntime infers an output's type, unless it is declared as a tensor of none."""
    for side, declarations in (("input", main.inputs), ("output", main.outputs)):
        for declared in declarations:
            entry, value = value_at(data, declared.at), main.values.get(declared.name)
            if "elem_type" in entry or "other_type" in entry or value is None or value.stored:
                continue
            if side == "input" or "is_tensor" in entry:
                message = f"the {side} {quote(declared.name)} has no type"
                yield Problem(declared.at, message, subject=declared.name, group="type")


def _unnamed(graph: Graph, owner: Node, data: Any) -> Iterator[Problem]:
    if not value_at(data, (*graph.at, "name")):
        message = f"a subgraph of {owner.label} has no name"
        yield Problem(graph.at, message, subject=graph.label, group="name")
    nameless = graph.values.get("")
    if nameless and nameless.stored and not graph.function_at:
        yield Problem(nameless.at, "an initializer has no name", subject=graph.label)


def _unfit_for_own_opset(graph: Graph, function_at: Path, data: Any) -> Iterator[Problem]:
    """All else in a function is judged by the model's opset, but not the number of inputs."""
    for node in graph.nodes:
        at = (*function_at, "opset_import", node.domain)
        own = value_at(data, at) or node.opset
        known = signature(node.domain, node.op_type, own) if own != node.opset else None
        if known is None:
            continue
        count = len(node.inputs)
        is_too_many = count > len(known.inputs) and not any(each.repeats for each in known.inputs)
        if is_too_many or count < known.least_inputs:
            message = (
                f"the function imports opset {own}, "
                f"in which {node.label} cannot have {plural(count, 'input')}"
            )
            advice = f"import the model's opset, {node.opset}"
            yield Problem(at, message, help=advice, subject=graph.label, group="opset")


def _recursion(model: Onnx) -> Iterator[Problem]:
    calls: dict[Graph, list[Graph]] = {}
    for graph in model.graphs if model.functions else ():
        called = (model.function_of(node) for node in graph.nodes)
        # Of overloads, which one is called is not known.
        calls[graph] = [each[0] for each in called if len(each) == 1] + graph.subgraphs
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as error:
        function = next(graph for graph in error.args[1] if graph.outer is None)
        message = f"the function {quote(function.label)} calls itself"
        yield Problem(function.at, message, subject=function.label)


def _holder(node: Node, graph: Graph, name: str) -> tuple[Node, Graph]:
    """The graph that defines a name, and its node that is or holds `node`."""
    while name not in graph.values and graph.owner and graph.outer:
        node, graph = graph.owner, graph.outer
    return node, graph


def _reads(graph: Graph) -> Iterator[tuple[Node, int, Value, Node]]:
    """Each node, with the index, the value and the producer of each input that has one."""
    for node in graph.nodes:
        for index, value in enumerate(node.inputs):
            if value and value.producer:
                yield node, index, value, value.producer


def _out_of_order(graph: Graph, main: Graph) -> Iterator[Problem]:
    """onnxruntime sorts the nodes of the main graph only."""
    for node, index, value, producer in _reads(graph):
        holder, home = _holder(node, graph, value.name)
        if home is not main and not home.cycle and producer.position >= holder.position:
            yield Problem(
                node.input_at(index),
                f"{node.label} reads {quote(value.name)} before {producer.label} makes it",
                help="sort the nodes topologically",
                related=(Related(value.at, "made here"),),
                subject=node.name,
                group="order",
            )


def _cycle_through_a_subgraph(model: Onnx) -> Iterator[Problem]:
    if not model.main.subgraphs or model.main.cycle:
        return
    sorter: TopologicalSorter[Node] = TopologicalSorter()
    for graph in model.graphs:
        for node, _, value, producer in _reads(graph):
            holder, home = _holder(node, graph, value.name)
            if home is model.main:
                sorter.add(holder, producer)
    try:
        sorter.prepare()
    except CycleError as error:
        first = min(error.args[1], key=lambda node: node.position)
        message = f"{first.label} depends on its own result, through a subgraph"
        yield Problem(first.at, message, subject=first.name)


def _taken_from_outside(graph: Graph) -> Iterator[Problem]:
    if graph.outer is None or graph.owner is None:
        return
    for output in graph.outputs:
        if output.name not in graph.values:
            message = f"the subgraph returns {quote(output.name)}, which is not its own"
            advice = "pass it through an Identity"
            yield Problem(output.at, message, help=advice, subject=output.name, group="output")
    if graph.function_at:
        return  # onnxruntime renames the values of a function
    for name, value in graph.values.items():
        outer = graph.outer.find(name) if value.producer else None
        holder, _ = _holder(graph.owner, graph.outer, name)
        if outer and (outer.producer is None or outer.producer.position < holder.position):
            yield Problem(
                value.at,
                f"the name {quote(name)} is already taken outside this subgraph",
                related=(Related(outer.at, "first used here"),),
                subject=name,
                group="taken",
            )
