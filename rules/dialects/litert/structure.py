"""Rules about how tensors, buffers and operators refer to each other."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import Context, Path, Problem, Stage, dims, listing, plural, quote, rule
from qlint.rules.checks.bytes.ranges import nbytes_mismatch
from qlint.rules.checks.graphs.rules import input_undefined
from qlint.rules.dialects.litert.graph import Graph, code_of, element, table
from qlint.rules.dialects.litert.model import Litert, Member, has_wrong_size

_OMITTED = -1


class _Index(NamedTuple):
    at: Path
    value: int
    #: What holds it, what it refers to, and how many of those there are.
    owner: str
    noun: str
    length: int


@rule("index-out-of-range", "error", topic="graphs", on=Litert)
def index_out_of_range(model: Litert, context: Context) -> Iterator[Problem]:
    """A LiteRT model refers to a tensor, buffer, operator code or subgraph that it does not have.

    LiteRT refuses the model, or crashes. The usual cause is a tool that removed an entry and did
    not renumber the others.

    Example model.tflite:
        tensors: {x: {shape: [4]}, y: {shape: [4]}}
      - operators: [RELU 7 -> y]
      + operators: [RELU x -> y]
    """
    for member in model.models:
        for at, value, owner, noun, length in _stray_indexes(member):
            yield Problem(
                at,
                f"{owner} refers to {noun} {value}, but there are only {length}",
                help="convert the model again, or mend the tool that edited it",
                subject=f"{noun} {value}",
                group=(member.at, noun),
            )


def _stray_indexes(member: Member) -> Iterator[_Index]:
    buffers = len(member.entry.get("buffers", ()))
    for graph in member.graphs:
        yield from _stray_in_graph(graph, buffers, len(member.entry.get("operator_codes", ())))
    for number, entry in enumerate(member.entry.get("metadata", ())):
        if (index := entry.get("buffer", 0)) >= buffers:
            at = (*member.at, "metadata", number, "buffer")
            yield _Index(
                at, index, f"the metadata {quote(entry.get('name', ''))}", "buffer", buffers
            )
    for number, signature in enumerate(member.entry.get("signature_defs", ())):
        place = (*member.at, "signature_defs", number)
        owner = f"the signature {quote(signature.get('signature_key', ''))}"
        index = signature.get("subgraph_index", 0)
        if index >= len(member.graphs):
            yield _Index((*place, "subgraph_index"), index, owner, "subgraph", len(member.graphs))
            continue
        tensors = len(member.graphs[index].values)
        for side in ("inputs", "outputs"):
            for position, port in enumerate(signature.get(side, ())):
                if (index := port.get("tensor_index", 0)) >= tensors:
                    at = (*place, side, position, "tensor_index")
                    yield _Index(at, index, owner, "tensor", tensors)


def _stray_in_graph(graph: Graph, buffers: int, codes: int) -> Iterator[_Index]:
    tensors = len(graph.values)
    for value in filter(None, graph.values):
        if (index := value.entry.get("buffer", 0)) and index >= buffers:
            yield _Index((*value.at, "buffer"), index, quote(value.name), "buffer", buffers)
        for key, least in (("scales", 0), ("zero_points", _OMITTED)):
            index = value.quantization.get("details", {}).get(key, 0)
            if not least <= index < tensors:
                at = (*value.quantization_at, "details", key)
                yield _Index(at, index, quote(value.name), "tensor", tensors)
    for each in graph.operators:
        if each.code is None:
            index = each.entry.get("opcode_index", 0)
            yield _Index((*each.at, "opcode_index"), index, each.label, "operator code", codes)
    holders = [(graph.at, graph.entry, f"subgraph {graph.at[-1]}")]
    holders += [(each.at, each.entry, each.label) for each in graph.operators]
    for place, entry, owner in holders:
        for side in ("inputs", "outputs"):
            for position, index in enumerate(entry.get(side, ())):
                if not _OMITTED <= index < tensors:
                    yield _Index((*place, side, position), index, owner, "tensor", tensors)


@nbytes_mismatch.also(on=Litert)
def buffer_has_spare_bytes(model: Litert, context: Context) -> Iterator[Problem]:
    for value in model.values:
        needed = value.needed_bytes
        if needed is not None and value.nbytes > needed and not has_wrong_size(value):
            yield Problem(
                (*value.at, "buffer"),
                f"{quote(value.name)} has {plural(value.nbytes, 'byte')}, "
                f"but {dims(value.shape)} {value.dtype} takes only {needed}",
                help="LiteRT ignores the rest: check the shape and the type",
                severity="warning",
            )


@input_undefined.also(on=Litert)
def input_has_no_source(model: Litert, context: Context) -> Iterator[Problem]:
    """A custom operator may read a scratch tensor that nothing writes."""
    for graph in model.graphs:
        if context.reported((*graph.at, "operators"), (*graph.at, "inputs")):
            continue
        known = set(graph.resolve(graph.entry.get("inputs", ())))
        writers = {value: each for each in graph.operators for value in each.outputs}
        for each in graph.operators:
            for position, value in enumerate(each.inputs if each.kind != "CUSTOM" else ()):
                if value is None or value in known or value.is_constant or not value.needed_bytes:
                    continue
                is_optional = position == each.needs.get("may_be_unset")
                if is_optional or value.entry.get("is_variable") or value.is_disputed(context):
                    continue
                known.add(value)
                if writer := writers.get(value):
                    fault = f"before {writer.label} writes it"
                    advice = "operators run in the order of their list: sort them"
                else:
                    fault = "which has no data, and which no operator writes"
                    advice = "its weights were stripped, or an input or an operator was removed"
                yield Problem(
                    (*each.at, "inputs", position),
                    f"{each.label} reads {quote(value.name)}, {fault}",
                    help=advice,
                    subject=value.name,
                    group=advice,
                )
            known.update(each.outputs)


@rule("operator-not-builtin", "note", topic="graphs", on=Litert, stage=Stage.HINTS)
def operator_not_builtin(model: Litert, context: Context) -> Iterator[Problem]:
    """A LiteRT model uses operators that the app has to supply.

    LiteRT alone refuses most custom operators. Those named `Flex*` need the Flex library, and a
    builtin that is newer than qlint knows needs a runtime that is as new.

    Example model.tflite:
        tensors: {x: {shape: [4]}, y: {shape: [4]}}
      - operators: [FlexRelu x -> y]
      + operators: [RELU x -> y]
    """
    for member in model.models:
        operators = (each for graph in member.graphs for each in graph.operators)
        needs: dict[str, dict[str, int]] = {}
        for index in dict.fromkeys(each.entry.get("opcode_index", 0) for each in operators):
            entry = element(member.entry.get("operator_codes", ()), index) or {}
            code, name = code_of(entry), entry.get("custom_code", "")
            if code == table()["operators"]["CUSTOM"]["code"]:
                need = "the Flex library" if name.startswith("Flex") else "custom operators"
                needs.setdefault(need, {})[quote(name)] = index
            elif code > table()["newest_code"]:
                needs.setdefault("a newer runtime", {})[f"the operator code {code}"] = index
        for need, names in needs.items():
            yield Problem(
                (*member.at, "operator_codes", min(names.values())),
                f"the model needs {need}, for {listing(list(names))}",
                subject=need,
            )
