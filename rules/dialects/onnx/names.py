"""Rules about the names by which nodes find their values."""

from collections.abc import Iterator

from qlint.api import Context, Path, Problem, Related, did_you_mean, listing, quote
from qlint.rules.checks.graphs.rules import input_undefined
from qlint.rules.checks.tensors.rules import duplicate_tensor
from qlint.rules.dialects.onnx.graph import Graph
from qlint.rules.dialects.onnx.model import Onnx

#: Each suggestion takes a search of all the graph's names.
_MOST_SUGGESTIONS = 3


@duplicate_tensor.also(on=Onnx)
def name_repeats_in_a_graph(model: Onnx, context: Context) -> Iterator[Problem]:
    for graph in model.graphs:
        for first, repeat in graph.repeats:
            yield Problem(
                repeat.at,
                f"the name {quote(repeat.name)} is already taken by another tensor",
                related=(Related(first.at, "first used here"),),
                subject=repeat.name,
                covers=(first.shape_at, first.dtype_at),
            )


@input_undefined.also(on=Onnx)
def value_has_no_source(model: Onnx, context: Context) -> Iterator[Problem]:
    suggestions: dict[str, str | None] = {}
    for graph in model.graphs:
        for at, reader, name in _undefined(graph):
            if name not in suggestions and len(suggestions) < _MOST_SUGGESTIONS:
                suggestions[name] = did_you_mean(name, _unread(graph))
            yield Problem(
                at,
                f"{reader} {quote(name)}, which no input, initializer or node provides",
                help=suggestions.get(name),
                subject=name,
                group=name,
            )
        if graph.cycle:
            first = graph.cycle[0]
            names = listing([quote(node.name) for node in graph.cycle[1:]])
            through = f", through {names}" if names else ""
            yield Problem(first.at, f"{first.label} depends on its own result{through}")


def _undefined(graph: Graph) -> Iterator[tuple[Path, str, str]]:
    for node in graph.nodes:
        for index, value in enumerate(node.inputs):
            if value is None and not node.omits(index):
                yield node.input_at(index), f"{node.label} reads", node.entry["input"][index]
    for output in graph.outputs:
        if graph.find(output.name) is None:
            yield output.at, "the graph returns", output.name


def _unread(graph: Graph) -> list[str]:
    """A value that was renamed is left with no reader."""
    read = {value.name for node in graph.nodes for value in node.inputs if value}
    read.update(output.name for output in graph.outputs)
    return [name for name in graph.values if name not in read][:1000]
