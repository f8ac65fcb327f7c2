"""The ONNX graph that is exported beside the encodings, and the names that join the two."""

from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from qlint.api import (
    Cause,
    Context,
    GraphValue,
    Path,
    Problem,
    Related,
    Severity,
    Stage,
    did_you_mean,
    quote,
    rule,
)
from qlint.rules.dialects.aimet import SECTIONS
from qlint.rules.dialects.aimet.entries import is_export, read_entries
from qlint.rules.dialects.aimet.model import Encodings

_CHECK = "graph"
#: More unknown names than this have one cause, and each suggestion searches the whole graph.
_MOST_NAMED = 3
#: Their result has the grid of their first operand, so either may carry the encoding.
_REARRANGING = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
#: Other operators take bounds, factors and masks, which AIMET leaves in float.
_COMPUTING = (*_WEIGHTED, "Add", "Concat", "Div", "Mul", "Sub")


class Graph(NamedTuple):
    file: str
    values: Mapping[str, GraphValue]
    #: Where each encoded tensor is named.
    names: Mapping[str, Path]
    #: For a fault on which AIMET's loader raises. Overrides are not meant for it.
    severity: Severity


def graph_beside(model: Encodings, context: Context) -> Graph | None:
    """Rules share it through `context.derive`."""
    stem, _, suffix = context.name.rpartition(".")
    activations = context.members((SECTIONS[0],)).values()
    names_modules = any(isinstance(items, dict) for items in activations)
    if suffix.lower() != "encodings" or names_modules:
        return None
    file = context.neighbours.companion(f"{stem}.onnx")
    other = context.neighbours.model(file, _CHECK)
    if other is None:
        return None
    values = context.derive(type(other).graph_values, other)
    if values is None:
        context.skip(_CHECK, f"{file} cannot be read as a whole graph", "graph checks")
        return None
    names = _encoded_names(context)
    if not names.keys() <= values.keys() and context.inventory(other).quantization:
        # Quantizing renames tensors, so the encodings belong to the graph that it was made from.
        context.skip(_CHECK, f"{file} is already quantized", "graph checks")
        return None
    return Graph(file, values, names, "error" if is_export(context) else "warning")


def _encoded_names(context: Context) -> dict[str, Path]:
    names: dict[str, Path] = {
        name: (section, name)
        for section in SECTIONS
        for name, items in context.members((section,)).items()
        if isinstance(items, list) and context.valid((section, name))
    }
    for entry in read_entries(context, "list", "onnx"):
        names.setdefault(entry.name, (*entry.at, "name"))
    return names


@rule("encoding-name-unknown", "error", topic="encodings", on=Encodings, stage=Stage.RELATIONS)
def encoding_name_unknown(model: Encodings, context: Context) -> Iterator[Problem]:
    """An encoding names a tensor that the ONNX graph beside it lacks.

    AIMET refuses to load the file. The usual cause is a graph that was simplified or exported
    again after calibration. It is a warning in overrides, which are not meant for AIMET.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[4] image) => (float[4] y) { y = Relu(image) }
    Example model.encodings:
        {"version": "2.0.0", "encodings": [
      -   {"name": "imgae", "output_dtype": "uint8", "y_scale": 0.5}]}
      +   {"name": "image", "output_dtype": "uint8", "y_scale": 0.5}]}
    """
    graph = context.derive(graph_beside, model)
    if graph is None:
        return
    unknown = [name for name in graph.names if name not in graph.values]
    are_many = len(unknown) > _MOST_NAMED
    unencoded = [name for name in graph.values if name not in graph.names]
    for name in unknown:
        yield Problem(
            graph.names[name],
            f"{quote(name)} has an encoding, but {quote(graph.file)} has no such tensor",
            help="export the graph and its encodings together"
            if are_many
            else did_you_mean(name, unencoded),
            severity=graph.severity,
            on_key=len(graph.names[name]) == 2,
            subject=name,
            group="unknown" if are_many else None,
            covers=(Cause.NAMES,),
        )


@rule("input-not-encoded", "warning", topic="encodings", on=Encodings, stage=Stage.CONSEQUENCES)
def input_not_encoded(model: Encodings, context: Context) -> Iterator[Problem]:
    """A float input of the ONNX graph has no encoding, though what is computed from it has one.

    AIMET then leaves the input in float, and gives other results than those that were calibrated.
    Its strict mode refuses the file. Overrides may leave out any tensor.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[4] x) => (float[4] y) { y = Mul(x, x) }
    Example model.encodings:
        {"version": "2.0.0", "encodings": [
      +   {"name": "x", "output_dtype": "uint8", "y_scale": 0.5},
          {"name": "y", "output_dtype": "uint8", "y_scale": 0.25}]}
    """
    graph = context.derive(graph_beside, model)
    if graph is None or not is_export(context):
        return
    if context.reported(Cause.NAMES) or not context.valid(()):
        return
    activations = read_entries(context, keys=(SECTIONS[0], "encodings"))
    quantized = {entry.name for entry in activations if not entry.is_float}
    section = SECTIONS[0] if SECTIONS[0] in context.members(()) else "encodings"
    searched: set[str] = set()
    for value in graph.values.values():
        if value.role != "input" or not value.is_float:
            continue
        if result := _quantized_result(value.name, graph, quantized, searched):
            yield Problem(
                (section,),
                f"the input {quote(value.name)} has no encoding, "
                f"but {quote(result)}, which is computed from it, has one",
                related=(Related(value.at, "the input", file=graph.file),),
                on_key=True,
                subject=value.name,
                group="inputs",
            )


def _quantized_result(
    name: str, graph: Graph, quantized: Set[str], searched: set[str]
) -> str | None:
    """The result of an operation that the value reaches without having met an encoding."""
    pending = [name]
    while pending:
        name = pending.pop()
        if name in searched or name in graph.names:
            continue
        searched.add(name)
        for use in graph.values[name].uses:
            if use.operator in _REARRANGING and use.position == 0:
                pending += use.results
            elif use.operator in _COMPUTING:
                results = [*use.results]
                if use.operator in _WEIGHTED:
                    results += _fused_results(results, graph)
                if result := next((each for each in results if each in quantized), None):
                    return result
    return None


def _fused_results(results: list[str], graph: Graph) -> list[str]:
    """AIMET fuses an operation with the bias and the activation after it, and encodes the last."""
    fused = []
    for _ in ("bias", "activation"):
        uses = [graph.values[name].uses for name in results if name not in graph.names]
        results = [name for each in uses if len(each) == 1 for name in each[0].results]
        fused += results
    return fused
