"""Rules about the layers of a graph, and the edges that join them."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from qlint.api import Context, Problem, Related, Stage, did_you_mean, quote, rule
from qlint.api.engine_rules import duplicate_key
from qlint.rules.checks.graphs.rules import input_undefined
from qlint.rules.checks.tensors.rules import unknown_dtype
from qlint.rules.dialects.openvino.model import TABLE, Graph, Layer, Net
from qlint.rules.tables import read_data_file

_MOST_SUGGESTIONS = 100


@duplicate_key.also(on=Net)
def id_repeats_in_a_graph(model: Net, context: Context) -> Iterator[Problem]:
    for graph in model.graphs:
        layers = {layer: position for position, layer in enumerate(graph.layers)}
        for layer in graph.layers:
            number = layer.entry["id"]
            other = graph.by_id[number]
            if other is layer:
                continue
            if layers[layer] == number:  # writers number the layers in order
                layer, other = other, layer
            yield Problem(
                (*layer.at, "id"),
                f"{layer.label} has the id {number}, and so has {other.label}",
                help="edges name layers by their id, so each needs its own",
                related=(Related((*other.at, "id"), "the other layer"),),
                subject=layer.name,
            )


@unknown_dtype.also(on=Net)
def input_has_an_unknown_type(model: Net, context: Context) -> Iterator[Problem]:
    for layer in model.layers():
        if layer.kind == "Parameter" and not model.dtypes.knows(layer.data["element_type"]):
            yield Problem(
                (*layer.at, "data", "element_type"),
                f"{layer.label} has the unknown dtype {quote(layer.data['element_type'])}",
                severity="warning",
                subject=layer.name,
            )


@input_undefined.also(on=Net)
def edges_do_not_join(model: Net, context: Context) -> Iterator[Problem]:
    for graph in model.graphs:
        if graph.is_joined:
            yield from list(_loose_edges(graph)) or _unfed_inputs(graph)
            yield from _cycle(graph)


def _loose_edges(graph: Graph) -> Iterator[Problem]:
    """The edges of a lost layer are one finding."""
    if not graph.loose_edges:
        return
    used = _used_layers(graph)
    is_refused = any(_lacks_an_input(layer) for layer in used)
    for index, key in graph.loose_edges:
        edge = graph.edges[index]
        end, part = key.split("-")
        number = edge[f"{end}-layer"]
        verb, side = ("comes from", "output") if end == "from" else ("leads to", "input")
        if part == "layer":
            message = f"an edge {verb} layer {number}, but no layer has that id"
        else:
            owner = graph.by_id[number].label
            message = f"an edge {verb} port {edge[key]} of {owner}, which has no such {side}"
        other = graph.by_id.get(edge["to-layer" if end == "from" else "from-layer"])
        yield Problem(
            (*graph.at, "edges", index, key),
            message,
            severity=None if is_refused else "warning",
            subject=other.name if other else "edge",
            group=(graph.at, number),
        )


def _lacks_an_input(layer: Layer) -> bool:
    return len(layer.sources) < len(layer.entry.get("input", ()))


def _unfed_inputs(graph: Graph) -> Iterator[Problem]:
    unfed = list(filter(_lacks_an_input, graph.layers))
    used = _used_layers(graph) if unfed else set()
    for layer in unfed:
        for port in layer.ports("input"):
            if port.entry["id"] not in layer.sources:
                yield Problem(
                    port.at,
                    f"no edge leads to port {port.entry['id']} of {layer.label}",
                    severity=None if layer in used else "warning",
                    subject=layer.name,
                    group=graph.at,
                )


def _used_layers(graph: Graph) -> set[Layer]:
    """OpenVINO builds only those that a result or a state depends on."""
    pending = [layer for layer in graph.layers if layer.kind in TABLE["sinks"]]
    used = set(pending)
    while pending:
        for source in pending.pop().sources.values():
            if source.layer not in used:
                used.add(source.layer)
                pending.append(source.layer)
    return used


def _cycle(graph: Graph) -> Iterator[Problem]:
    order = {layer: position for position, layer in enumerate(graph.layers)}
    if all(order[each.layer] < order[layer] for layer in order for each in layer.sources.values()):
        return
    sources = {layer: [each.layer for each in layer.sources.values()] for layer in order}
    try:
        TopologicalSorter(sources).prepare()
    except CycleError as cycle:
        members = set(cycle.args[1])
        first = min(members, key=order.__getitem__)
        index = next(
            index
            for index, edge in enumerate(graph.edges)
            if edge["to-layer"] == first.entry["id"]
            and graph.by_id.get(edge["from-layer"]) in members
        )
        yield Problem(
            (*graph.at, "edges", index, "from-layer"),
            f"this edge closes a cycle: {first.label} depends on its own result",
            subject=first.name,
        )


@rule("operator-unknown", "note", topic="graphs", on=Net, stage=Stage.LAST)
def operator_unknown(model: Net, context: Context) -> Iterator[Problem]:
    """An OpenVINO layer belongs to an extension, or to an opset that qlint does not know.

    The model loads only with that extension, as a tokenizer's does, or in a newer OpenVINO. A type
    that no opset has, under the name of a known opset, is a warning.

    Example model.xml:
        <net name="net" version="11">
          <layers>
      -     <layer id="0" name="split" type="RegexSplit" version="extension"/>
          </layers>
        </net>
    """
    known = read_data_file("openvino-operators.toml")
    types = [*known["operators"], *TABLE["renamed_operators"]]
    lower_case = {each.lower() for each in types}
    opsets = {f"opset{number}" for number in range(1, known["last_opset"] + 1)}
    suggestions: dict[str, str | None] = {}
    for layer in model.layers():
        version = layer.entry["version"]
        if version not in opsets:
            is_newer = re.fullmatch(r"opset\d+", version)
            yield Problem(
                (*layer.at, "version"),
                f"{layer.label} is of the operator set {quote(version)}",
                help=f"it needs a newer OpenVINO than {known['openvino']}"
                if is_newer
                else "the model loads only where its extension is added",
                subject=version,
                group=version,
            )
        elif layer.kind.lower() not in lower_case:
            if layer.kind not in suggestions and len(suggestions) < _MOST_SUGGESTIONS:
                suggestions[layer.kind] = did_you_mean(layer.kind, types)
            yield Problem(
                (*layer.at, "type"),
                f"OpenVINO {known['openvino']} has no operator {quote(layer.kind)}",
                help=suggestions.get(layer.kind),
                severity="warning",
                subject=layer.kind,
                group=(version, layer.kind),
            )
