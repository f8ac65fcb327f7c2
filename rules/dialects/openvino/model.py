"""An OpenVINO model: its graphs with their edges resolved, and its constants."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import Context, DType, DTypeNames, Fields, Model, Path, Payload, Tensor, quote
from qlint.rules.dialects.openvino import WEIGHTS_SUFFIX
from qlint.rules.dialects.openvino.reading import Entry
from qlint.rules.tables import read_data_file

TABLE = read_data_file("openvino.toml")
#: None for an axis that is dynamic.
Shape = tuple[int | None, ...]

DATA_FIELDS = Fields(
    name=("name",),
    shape=("data", "shape"),
    dtype=("data", "element_type"),
    nbytes=("data", "size"),
    offset=("data", "offset"),
)


class _ElementTypes(DTypeNames):
    def __init__(self) -> None:
        super().__init__((), TABLE["types"])
        for spelling, own in TABLE["own_types"].items():
            self.spellings[spelling] = DType(**own)

    def knows(self, spelling: str) -> bool:
        return spelling in self.spellings or spelling in TABLE["unsized_types"]


class Layer:
    def __init__(self, entry: Entry, at: Path) -> None:
        self.entry = entry
        self.at = at
        self.name: str = entry.get("name", "")
        self.kind: str = entry["type"]
        self.data: Entry = entry.get("data", {})
        #: By its port's id, the output that each input is joined to.
        self.sources: dict[int, Port] = {}
        self._ports: dict[str, list[Port]] = {}
        #: Set for a constant.
        self.tensor: Tensor | None = None

    @property
    def label(self) -> str:
        return f"the {self.kind[:40]} {quote(self.name)}"

    def ports(self, side: str) -> list["Port"]:
        if side not in self._ports:
            entries = enumerate(self.entry.get(side, ()))
            self._ports[side] = [Port(self, side, position, entry) for position, entry in entries]
        return self._ports[side]

    def source(self, position: int) -> "Port | None":
        inputs = self.entry.get("input", ())
        return self.sources.get(inputs[position]["id"]) if position < len(inputs) else None

    def producer(self, position: int) -> "Layer | None":
        source = self.source(position)
        return source.layer if source else None


class Port(NamedTuple):
    layer: Layer
    side: str
    position: int
    entry: Entry

    @property
    def at(self) -> Path:
        return (*self.layer.at, self.side, self.position)

    @property
    def shape(self) -> Shape:
        """Empty for a scalar, and also where the rank is unknown."""
        return fixed_axes(self.entry["dim"])

    @property
    def element_type(self) -> str:
        precision = self.entry.get("precision", "")
        return str(TABLE["precisions"].get(precision, precision.lower()))


class Graph:
    def __init__(self, entry: Entry, at: Path, label: str, context: Context) -> None:
        self.at = at
        self.label = label
        self.layers = [
            Layer(each, (*at, "layers", index))
            for index, each in enumerate(entry.get("layers", ()))
            if context.valid((*at, "layers", index))
        ]
        self.edges: list[Entry] = entry.get("edges", [])
        self.by_id = {layer.entry["id"]: layer for layer in reversed(self.layers)}
        #: The edges that join nothing: the number of each, and its attribute that is to blame.
        self.loose_edges: list[tuple[int, str]] = []
        has_every_id = "layers" in entry and len(self.by_id) == len(entry["layers"])
        #: False if a fault that is reported otherwise leaves the edges without a meaning.
        self.is_joined = has_every_id and context.valid((*at, "edges"))
        if self.is_joined:
            self._join()

    def _join(self) -> None:
        outputs, inputs = (
            {
                (number, port.entry["id"]): port
                for number, layer in self.by_id.items()
                for port in layer.ports(side)
            }
            for side in ("output", "input")
        )
        for index, edge in enumerate(self.edges):
            source = outputs.get((edge["from-layer"], edge["from-port"]))
            target = inputs.get((edge["to-layer"], edge["to-port"]))
            if source is None or target is None:
                end = "from" if source is None else "to"
                part = "port" if edge[f"{end}-layer"] in self.by_id else "layer"
                self.loose_edges.append((index, f"{end}-{part}"))
            else:
                target.layer.sources[edge["to-port"]] = source


class Net(Model):
    dtypes = _ElementTypes()
    has_uniform_layers = False
    role = "weight"
    needs_payloads = True

    def __init__(self, context: Context) -> None:
        self.severities = {"unknown-dtype": "warning"}
        self.graphs = list(_graphs(context.data, (), "", context))
        self.main = self.graphs[0]
        self.complete = context.valid(())
        self.weights_file = weights_file(context)
        constants = [layer for layer in self.layers() if layer.kind == "Const"]
        for index, layer in enumerate(constants):
            layer.tensor = _constant(layer, index)
        self.tensors = [layer.tensor for layer in constants if layer.tensor]
        if constants:
            self.payloads = [Payload(self.weights_file, ())]

    def layers(self) -> Iterator[Layer]:
        return (layer for graph in self.graphs for layer in graph.layers)


def weights_file(context: Context) -> str:
    return os.path.splitext(context.name)[0] + WEIGHTS_SUFFIX


def fixed_axes(written: list[int | str]) -> Shape:
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in written)


def _graphs(entry: Entry, at: Path, label: str, context: Context) -> Iterator[Graph]:
    graph = Graph(entry, at, label, context)
    yield graph
    for layer in graph.layers:
        for key, body in layer.entry.items():
            if isinstance(body, dict) and "layers" in body:
                inner = f"{label}/{layer.name}/{key}".lstrip("/")
                yield from _graphs(body, (*layer.at, key), inner, context)


def _constant(layer: Layer, index: int) -> Tensor:
    data = layer.data
    return Tensor(
        layer.name,
        layer.at,
        DATA_FIELDS,
        shape=tuple(data["shape"]),
        dtype=data["element_type"],
        nbytes=None if 0 in data["shape"] else data["size"],  # an empty one is given a byte
        offset=data["offset"],
        namespace=index,  # edges go by ids, so names may repeat
    )
