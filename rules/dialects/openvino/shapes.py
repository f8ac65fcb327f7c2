"""Rules about shapes. OpenVINO infers them anew as it loads, and ignores those of the ports."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from qlint.api import Context, Path, Problem, Related, quote
from qlint.rules.checks.graphs.rules import op_shape_mismatch, value_info_mismatch
from qlint.rules.dialects.openvino.model import TABLE, Graph, Layer, Net, Port, Shape, fixed_axes


class _Operand(NamedTuple):
    shape: Shape
    #: The layer that the shape goes back to, and where that states it.
    origin: Layer
    at: Path


def _shown(shape: Shape) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def _differing_axes(first: Shape, second: Shape) -> list[int]:
    pairs = enumerate(zip(first, second, strict=False))
    return [axis for axis, (a, b) in pairs if a != b and a is not None and b is not None]


def _differ(first: Shape, second: Shape) -> bool:
    if first == second or not first or not second:
        return False
    return len(first) != len(second) or bool(_differing_axes(first, second))


def _clash(first: Shape, second: Shape) -> bool:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return any(a != b and a not in (1, None) and b not in (1, None) for a, b in pairs)


def _inner_sizes_differ(layer: Layer, left: Shape, right: Shape) -> bool:
    if len(left) < 2 or len(right) < 2:
        return False
    columns = left[-2 if _is_set(layer, "transpose_a") else -1]
    rows = right[-1 if _is_set(layer, "transpose_b") else -2]
    return None not in (columns, rows) and columns != rows


def _is_set(layer: Layer, flag: str) -> bool:
    return layer.data.get(flag, "").lower() in ("true", "1")


@op_shape_mismatch.also(on=Net)
def operands_do_not_fit(model: Net, context: Context) -> Iterator[Problem]:
    """Ports count only while no input has been given another shape than its port has."""
    parameters = [layer for layer in model.main.layers if layer.kind == "Parameter"]
    trusts_ports = all(
        fixed_axes(layer.data["shape"]) == port.shape or not port.shape
        for layer in parameters
        for port in layer.ports("output")
    )
    for graph in model.graphs:
        yield from _misfits(graph, context, trusts_ports=trusts_ports)


def _misfits(graph: Graph, context: Context, *, trusts_ports: bool) -> Iterator[Problem]:
    #: The results that have the shape of a constant.
    known: dict[Layer, _Operand] = {}

    def operand(port: Port) -> _Operand | None:
        source = port.layer.sources.get(port.entry["id"])
        if source is None or source.layer in known:
            return known[source.layer] if source else None
        is_confirmed = trusts_ports and source.entry["dim"] == port.entry["dim"]
        return _Operand(port.shape, source.layer, port.at) if is_confirmed else None

    for layer in graph.layers:
        if layer.tensor and not context.reported(layer.at):
            known[layer] = _Operand(tuple(layer.data["shape"]), layer, layer.tensor.shape_at)
        elif layer.kind == "Convert" and (source := layer.producer(0)) and source in known:
            known[layer] = known[source]
        elif _has_shape_rule(layer):
            operands = list(map(operand, layer.ports("input")[:5]))
            if pair := _misfit(layer, operands):
                yield _problem(layer, *_in_order_of_blame(layer, operands, pair))


def _has_shape_rule(layer: Layer) -> bool:
    broadcasts = layer.kind in TABLE["broadcasting"] and layer.data.get("auto_broadcast") != "pdpd"
    return (broadcasts or layer.kind == "MatMul") and layer.entry["version"].startswith("opset")


def _misfit(layer: Layer, operands: Sequence[_Operand | None]) -> tuple[_Operand, _Operand] | None:
    for first, second in combinations(filter(None, operands), 2):
        if layer.kind == "MatMul":
            if len(operands) == 2 and _inner_sizes_differ(layer, first.shape, second.shape):
                return first, second
        elif _clash(first.shape, second.shape):
            return first, second
    return None


def _in_order_of_blame(
    layer: Layer, operands: Sequence[_Operand | None], pair: tuple[_Operand, _Operand]
) -> list[_Operand]:
    """The layer's own ports still show what the shapes were. In a tie, it is the later operand."""
    declared = dict(zip(operands, layer.ports("input"), strict=False))
    results = layer.ports("output") if layer.kind != "MatMul" else []

    def suspicion(operand: _Operand) -> tuple[bool, bool, bool]:
        return (
            _differ(operand.shape, declared[operand].shape),
            any(_clash(operand.shape, port.shape) for port in results),
            operand.origin.tensor is not None,
        )

    return sorted(pair, key=suspicion)[::-1]


def _problem(layer: Layer, blamed: _Operand, other: _Operand) -> Problem:
    verb = "cannot be multiplied with" if layer.kind == "MatMul" else "does not broadcast with"
    return Problem(
        blamed.at,
        f"in {layer.label}, the shape {_shown(blamed.shape)} of {quote(blamed.origin.name)} "
        f"{verb} {_shown(other.shape)} of {quote(other.origin.name)}",
        related=(Related(other.at, "the other operand"),),
        subject=blamed.origin.name,
        group=blamed.at,
        covers=(layer.at, blamed.origin.at),
    )


@value_info_mismatch.also(on=Net)
def port_is_out_of_date(model: Net, context: Context) -> Iterator[Problem]:
    for graph in model.graphs:
        stale = set()
        for layer in graph.layers:
            problem = _unlike_its_constant(layer, model) if layer.tensor else None
            if problem and not context.reported(layer.at):
                stale.add(layer)
                yield problem
        if context.reported((*graph.at, "edges")):
            continue
        for layer in graph.layers:
            for position, entry in enumerate(layer.entry.get("input", ())):
                source = layer.sources.get(entry["id"])
                if source is None or source.entry["dim"] == entry["dim"] or source.layer in stale:
                    continue
                port = Port(layer, "input", position, entry)
                is_explained = context.reported(layer.at, source.layer.at)
                if _differ(port.shape, source.shape) and not is_explained:
                    yield _unlike_its_source(port, source)


def _place(port: Port, other: Shape) -> Path:
    axes = _differing_axes(port.shape, other) if len(port.shape) == len(other) else []
    return (*port.at, "dim", axes[0]) if axes else port.at


def _unlike_its_constant(layer: Layer, model: Net) -> Problem | None:
    shape, spelling = tuple(layer.data["shape"]), layer.data["element_type"]
    for port in layer.ports("output"):
        if _differ(shape, port.shape):
            return Problem(
                _place(port, shape),
                f"{quote(layer.name)} has the shape {_shown(shape)}, "
                f"but its port says {_shown(port.shape)}",
                help="OpenVINO goes by the shape in `data`",
                related=(Related((*layer.at, "data", "shape"), "the shape"),),
                subject=layer.name,
            )
        own, declared = model.dtypes.get(spelling), model.dtypes.get(port.element_type)
        if own and declared and own != declared and own.bits == declared.bits:
            return Problem(
                (*layer.at, "data", "element_type"),
                f"{quote(layer.name)} has the type {spelling}, "
                f"but its port says {port.entry['precision']}",
                help=f"OpenVINO reads the bytes as {spelling}",
                related=(Related((*port.at, "precision"), "the port"),),
                subject=layer.name,
            )
    return None


def _unlike_its_source(port: Port, source: Port) -> Problem:
    return Problem(
        _place(port, source.shape),
        f"port {port.entry['id']} of {port.layer.label} says {_shown(port.shape)}, "
        f"but {source.layer.label} gives {_shown(source.shape)}",
        help="one of the two ports is out of date, or the edge joins the wrong ones",
        related=(Related(_place(source, port.shape), "the other end of the edge"),),
        subject=port.layer.name,
        group=source.at,
    )
