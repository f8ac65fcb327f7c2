"""An export: graphs, each with named inputs and outputs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from qlint.analysis.shapes import Shape
from qlint.analysis.voting import majority
from qlint.api import (
    DTYPES,
    Aspect,
    Context,
    DTypeNames,
    Encoding,
    EncodingPair,
    Fields,
    Inventory,
    Item,
    Model,
    ModelSettings,
    Path,
    Role,
    Setting,
    Tensor,
    Tokenizer,
    Trait,
    Variant,
    value_at,
)
from qlint.api.aspects import Aspects
from qlint.rules.checks.settings.aspects import config_aspects
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.checks.tokenizer.aspects import tokenizer_aspects
from qlint.rules.checks.tokenizer.configs import strings_at
from qlint.rules.companions import MODEL_CONFIG
from qlint.rules.dialects.ai_hub import CONTAINERS, GENIE, GENIE_CONFIG
from qlint.rules.dialects.ai_hub.bundle import Bundle, entries
from qlint.rules.dialects.ai_hub.converted_aspects import converted_aspects

PARAMETERS = "quantization_parameters"
_FILES = ("model_files",)
_SIDES = ("inputs", "outputs")
_DTYPES = [
    name
    for name, dtype in DTYPES.items()
    if re.fullmatch(r"bool|u?int\d+|float\d\d", name) and dtype.bits >= 8
]
_DTYPE_ENUM = {f"DTYPE_{name.upper()}": name for name in _DTYPES}
_COUNT = r"(\d{1,9})"
_GRAPH_NAME = re.compile(rf"(?:[A-Za-z]+_)?ar{_COUNT}_cl{_COUNT}_{_COUNT}_of_{_COUNT}")
_STEP_NAME = re.compile(rf"(prompt|token)_{_COUNT}_of_{_COUNT}")
_BINARY_NAME = re.compile(rf"(.*_)?part_?{_COUNT}_of_{_COUNT}\.bin")
_RUNTIME_NAMES = ("input_ids", "inputs_embeds", "attention_mask", "logits")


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
    name_at: Path
    part: Part | None
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    complete: bool
    #: All its entries, even those that repeat a name.
    tensors: list[Tensor]

    @property
    def ports(self) -> Iterator[Port]:
        yield from self.inputs.values()
        yield from self.outputs.values()


def parse_part(name: str) -> Part | None:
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
    has_values = False
    dtypes = DTypeNames(_DTYPES)
    allows_empty = False
    has_uniform_layers = False

    def __init__(self, context: Context) -> None:
        self.severities = {"unknown-dtype": "warning"}
        #: Written by protobuf: lists in place of objects, enum names, and no value that is zero.
        self.is_list_form = isinstance(value_at(context.data, _FILES), list)
        if self.is_list_form:
            self.dtypes = DTypeNames((), _DTYPE_ENUM)
        self.graphs = list(_graphs(context))
        self.complete = len(self.graphs) >= len(context.elements(_FILES))
        self.parts = [(graph, graph.part) for graph in self.graphs if graph.part]
        self.tensors = [tensor for graph in self.graphs for tensor in graph.tensors]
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
        files = [(graph.name, graph.name_at) for graph in self.graphs if graph.at[:1] == _FILES]
        self.bundle = Bundle(files, self.genie_config if self.parts else None, context)
        self.payloads = self.bundle.payloads(context)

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
        settings = read_config("genie", self.genie_config, GENIE_CONFIG)
        if MODEL_CONFIG.name in context.neighbours.names():
            return settings._replace(rope_base=None)  # genie-setting-mismatch knows the right one
        return settings

    def aspects(self, context: Context) -> Iterator[Aspect]:
        yield from config_aspects("genie", context, GENIE_CONFIG)
        if self.parts:
            yield from config_aspects("transformers", context, MODEL_CONFIG.name)
        yield from tokenizer_aspects(context)

    def kept_aspects(self, own: Aspects, source: Aspects, context: Context) -> Iterator[Aspect]:
        return converted_aspects(own, source, context)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        settings = context.model_settings(self)
        if settings is None:
            is_listed = any(file.path == "tokenizer.json" for file in self.bundle.supplements)
            if not (is_listed and self.parts):
                return None
            settings = ModelSettings()
        settings = settings._replace(vocabulary=self._vocabulary(settings.vocabulary))
        return Tokenizer.from_settings(settings)._replace(
            stop_strings=strings_at(self.genie_config, ("dialog", "stop-sequence")),
            follows_chat_template=False,
        )

    def _vocabulary(self, declared: Setting | None) -> Setting | None:
        """Genie's size, or else that of the logits. None if another rule reports a dispute."""
        widths = {
            port.shape[-1]: port.tensor.dimension_at(-1)
            for port in self.uses.get("logits", ())
            if port.shape
        }
        if declared:
            return declared if not widths or declared.value in widths else None
        return Setting(*widths.popitem()) if len(widths) == 1 and min(widths) > 0 else None

    def variants(self, context: Context) -> list[list[Variant]]:
        groups: dict[tuple[int, int], list[Variant]] = defaultdict(list)
        parts = [(graph, part) for graph, part in self.parts if not part.merged]
        fewest_tokens = min((part.tokens or 1 for _, part in parts), default=1)
        read = {name for graph, _ in parts for name in graph.inputs}
        caches = {name for name in read if name.endswith("_in")}
        # Each export may name the tensors between its parts anew.
        links = read & {name for graph, _ in parts for name in graph.outputs}
        with_logits = links | {"logits"}
        with_caches = with_logits | caches
        for graph, part in parts:
            may_lack = links
            if part.series == "prompt" or (part.tokens or 1) > fewest_tokens:
                may_lack = with_caches if caches.isdisjoint(graph.inputs) else with_logits
            variant = Variant(graph.name, graph.at, may_lack, _RUNTIME_NAMES)
            groups[part.number, part.of].append(variant)
        return list(groups.values())

    def traits(self, item: Item, context: Context) -> dict[str, Trait]:
        """The axes that count neither tokens nor context. Other rules hold those."""
        tensor = item.written
        shape = tensor.shape or ()
        traits = {"rank": Trait(tensor.fields.shape if shape else (), len(shape))}
        if len(shape) == 4:
            traits["a second axis of"] = Trait((*tensor.fields.shape, 1), shape[1])
        return traits

    def inventory(self, context: Context) -> Inventory:
        items = []
        for graph in self.graphs:
            sides: dict[Role, dict[str, Port]] = {"input": graph.inputs, "output": graph.outputs}
            for role, ports in sides.items():
                for port in ports.values():
                    item = self.item(port.tensor, encoding=port.encoding)
                    items.append(item._replace(role=role, graph=graph.name))
        return Inventory(items, quantization=self.target("precision", context))

    def target(self, key: str, context: Context) -> str | None:
        """The `precision` or the `runtime`, with an enum's name spelled as in the other forms."""
        value: str | None = context.get((key,))
        prefix = f"{key.upper()}_"
        if self.is_list_form and value and value.startswith(prefix):
            return value.removeprefix(prefix).lower()
        return value


def _graphs(context: Context) -> Iterator[Graph]:
    namespaces = count()
    for container, zero_key in CONTAINERS.items():
        if container == "components" and context.elements((container,)):
            continue  # it has no list form
        fields = Fields(scale=(PARAMETERS, "scale"), zero_point=(PARAMETERS, zero_key))
        for name, at, name_field in entries((container,), "filename", context):
            sides = [
                list(_ports(name, (*at, side), fields, next(namespaces), context))
                for side in _SIDES
            ]
            tensors = [port.tensor for ports in sides for port in ports]
            inputs, outputs = ({port.tensor.name: port for port in ports} for ports in sides)
            complete = (
                context.valid(at)
                and len(inputs) + len(outputs) == len(tensors)
                and all(side in context.members(at) for side in _SIDES)
            )
            part = parse_part(name)
            yield Graph(name, at, at + name_field, part, inputs, outputs, complete, tensors)


def _ports(
    graph: str, side_at: Path, fields: Fields, namespace: int, context: Context
) -> Iterator[Port]:
    for name, at, name_field in entries(side_at, "name", context):
        # The schema does not look into a list where it wants an object, or the reverse.
        if context.valid(at) and isinstance(at[-1], int) == isinstance(at[1], int):
            spec = context.members(at)
            # The writer drops an empty shape, so an absent one is a scalar's.
            shape = tuple(map(int, spec.get("shape", ())))
            own_fields = fields._replace(name=name_field)
            tensor = Tensor(name, at, own_fields, shape, spec["dtype"], namespace=namespace)
            yield Port(tensor, _encoding(tensor, spec), graph, shape)


def _encoding(tensor: Tensor, spec: dict[str, Any]) -> Encoding:
    parameters = spec.get(PARAMETERS) or {}
    zero_key = tensor.fields.zero_point[-1]
    dtype_name = _DTYPE_ENUM.get(spec["dtype"], spec["dtype"])
    dtype = AiHub.dtypes.get(dtype_name)
    zero_range = dtype.limits if dtype else None
    if zero_range and zero_key == "offset":
        # An offset is a negated zero point, and AIMET counts even signed grids from 0.
        zero_range = zero_range[0] - zero_range[1], -zero_range[0]
    # Only the list form may leave out the zero point, and does so when it is 0.
    scale, zero = parameters.get("scale"), parameters.get(zero_key, 0 if parameters else None)
    return Encoding(tensor.name, tensor.at, tensor.fields, scale, zero, dtype_name, zero_range)
