"""An export: graphs, each with named inputs and outputs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from qlint.analysis.shapes import Shape
from qlint.analysis.voting import majority
from qlint.api import (
    DTYPES,
    Context,
    DTypeNames,
    Encoding,
    EncodingPair,
    Fields,
    Inventory,
    Model,
    ModelSettings,
    Path,
    Role,
    Tensor,
    Tokenizer,
)
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.checks.tokenizer.configs import strings_at
from qlint.rules.dialects.ai_hub import CONTAINERS, GENIE, GENIE_CONFIG

PARAMETERS = "quantization_parameters"
_COUNT = r"(\d{1,9})"
_GRAPH_NAME = re.compile(rf"(?:[A-Za-z]+_)?ar{_COUNT}_cl{_COUNT}_{_COUNT}_of_{_COUNT}")
_STEP_NAME = re.compile(rf"(prompt|token)_{_COUNT}_of_{_COUNT}")
_BINARY_NAME = re.compile(rf"(.*_)?part_?{_COUNT}_of_{_COUNT}\.bin")


class Port(NamedTuple):
    """An input or an output of a graph."""

    tensor: Tensor
    encoding: Encoding
    #: The name of the graph.
    graph: str
    shape: Shape


class Part(NamedTuple):
    """What the name of an LLM's graph says about it."""

    number: int
    of: int
    tokens: int | None = None
    context: int | None = None
    series: str = ""
    #: One binary with all its graphs merged, whose sequence axes may come from any of them.
    merged: bool = False


class Graph(NamedTuple):
    name: str
    at: Path
    part: Part | None
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    complete: bool

    @property
    def ports(self) -> Iterator[Port]:
        yield from self.inputs.values()
        yield from self.outputs.values()


def _parse_part(name: str) -> Part | None:
    if match := _GRAPH_NAME.fullmatch(name):
        tokens, context, number, of = map(int, match.groups())
        return Part(number, of, tokens, context)
    if match := _STEP_NAME.fullmatch(name) or _BINARY_NAME.fullmatch(name):
        merged = name.endswith(".bin")
        return Part(int(match[2]), int(match[3]), series=match[1] or "", merged=merged)
    return None


def unpaired_name(name: str) -> str:
    return name.removesuffix("_in") if name.endswith("_in") else name.removesuffix("_out")


class AiHub(Model):
    dtypes = DTypeNames(
        name
        for name, dtype in DTYPES.items()
        if re.fullmatch(r"bool|u?int\d+|float\d\d", name) and dtype.bits >= 8
    )
    allows_empty = False

    def __init__(self, context: Context) -> None:
        self.severities = {"unknown-dtype": "warning"}
        self.graphs = [
            _graph(name, (container, name), zero_key, context)
            for container, zero_key in CONTAINERS.items()
            for name in context.members((container,))
        ]
        self.parts = [(graph, graph.part) for graph in self.graphs if graph.part]
        self.tensors = [port.tensor for graph in self.graphs for port in graph.ports]
        #: The uses of each tensor in the parts of an LLM. `X_in` and `X_out` are one tensor.
        self.uses: dict[str, list[Port]] = defaultdict(list)
        for graph, _ in self.parts:
            for port in graph.ports:
                self.uses[unpaired_name(port.tensor.name)].append(port)
        self._usual_dtypes = {
            name: majority(port.tensor.dtype for port in ports) for name, ports in self.uses.items()
        }
        self.pairs = list(self._pairs())
        self.genie_config = context.neighbours.data(GENIE_CONFIG, "config")
        #: The places that its schema refuses.
        self.genie_faults: list[Path] = []
        if self.genie_config is not None:
            self.genie_faults = context.neighbours.validate(GENIE)

    def _pairs(self) -> Iterator[EncodingPair]:
        witnesses = {name: [port.encoding for port in ports] for name, ports in self.uses.items()}
        for graph in self.graphs:
            for name, port in graph.inputs.items():
                stem = unpaired_name(name)
                if name.endswith("_in") and (output := graph.outputs.get(f"{stem}_out")):
                    # Outside the parts of an LLM, equal names in other graphs imply nothing.
                    others = witnesses[stem] if graph.part else ()
                    yield EncodingPair(port.encoding, output.encoding, others)

    def encodings(self) -> Iterator[Encoding]:
        for graph in self.graphs:
            for tensor, encoding, *_ in graph.ports:
                name = unpaired_name(tensor.name)
                # Where other uses outvote the dtype, it is the dtype that is wrong, not the offset.
                outvoted = graph.part and len(self.uses[name]) > 2 and name != "logits"
                if outvoted and tensor.dtype != self._usual_dtypes[name]:
                    encoding = encoding._replace(zero_range=None)
                yield encoding

    def read_settings(self, context: Context) -> ModelSettings | None:
        if not isinstance(self.genie_config, dict):
            return None
        return read_config("genie", self.genie_config, GENIE_CONFIG)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        settings = context.model_settings(self)
        if settings is None:
            return None
        widths = {port.shape[-1] for port in self.uses.get("logits", ()) if port.shape}
        if widths and settings.vocabulary and settings.vocabulary.value not in widths:
            settings = settings._replace(vocabulary=None)  # `config-mismatch` reports it
        return Tokenizer.from_settings(settings)._replace(
            stop_strings=strings_at(self.genie_config, ("dialog", "stop-sequence")),
            follows_chat_template=False,
        )

    def inventory(self, context: Context) -> Inventory:
        items = []
        for graph in self.graphs:
            sides: dict[Role, dict[str, Port]] = {"input": graph.inputs, "output": graph.outputs}
            for role, ports in sides.items():
                for port in ports.values():
                    item = self.item(port.tensor, encoding=port.encoding)
                    items.append(item._replace(role=role, graph=graph.name))
        return Inventory(items, quantization=context.get(("precision",)))


def _graph(name: str, at: Path, zero_key: str, context: Context) -> Graph:
    fields = Fields(scale=(PARAMETERS, "scale"), zero_point=(PARAMETERS, zero_key))
    inputs = _ports(name, (*at, "inputs"), fields, context)
    outputs = _ports(name, (*at, "outputs"), fields, context)
    return Graph(name, at, _parse_part(name), inputs, outputs, context.valid(at))


def _ports(graph: str, side_at: Path, fields: Fields, context: Context) -> dict[str, Port]:
    ports = {}
    for name, spec in context.members(side_at).items():
        at = (*side_at, name)
        if context.valid(at):
            # The writer drops an empty shape, so an absent one is a scalar's.
            shape = tuple(map(int, spec.get("shape", ())))
            tensor = Tensor(name, at, fields, shape, spec["dtype"])
            ports[name] = Port(tensor, _encoding(tensor, spec), graph, shape)
    return ports


def _encoding(tensor: Tensor, spec: dict[str, Any]) -> Encoding:
    parameters = spec.get(PARAMETERS) or {}
    zero_key = tensor.fields.zero_point[-1]
    dtype = AiHub.dtypes.get(spec["dtype"])
    zero_range = dtype.limits if dtype else None
    if zero_range and zero_key == "offset":
        # An offset is a negated zero point, and AIMET counts even signed grids from 0.
        zero_range = zero_range[0] - zero_range[1], -zero_range[0]
    scale, zero = parameters.get("scale"), parameters.get(zero_key)
    return Encoding(tensor.name, tensor.at, tensor.fields, scale, zero, tensor.dtype, zero_range)
