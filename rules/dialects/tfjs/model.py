"""Groups of weights, each lying back to back in the joined files of its group."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import isfinite
from typing import Any, NamedTuple

from qlint.analysis.payloads import is_local
from qlint.analysis.sizes import needed_bytes
from qlint.api import (
    DTYPES,
    Context,
    Dimensions,
    DTypeNames,
    Encoding,
    Fields,
    Inventory,
    Item,
    Model,
    Path,
    Payload,
    Role,
    Shard,
    Tensor,
    Values,
    value_at,
    values_of,
)
from qlint.api.files import ByteRange
from qlint.rules.dialects.tfjs.layers import read_layers

QUANTIZATION = "quantization"
#: Each stored type, and what it can decode to.
DECODES_TO = {
    "uint8": ("float32", "int32"),
    "uint16": ("float32", "int32"),
    "float16": ("float32",),
}
_FIELDS = Fields(name=("name",), scale=(QUANTIZATION, "scale"))

_SIGNATURES: tuple[Path, ...] = (("signature",), ("userDefinedMetadata", "signature"))
_SIDES: dict[str, Role] = {"inputs": "input", "outputs": "output"}
_GRAPH_DTYPES = {"DT_FLOAT": "float32", "DT_HALF": "float16", "DT_DOUBLE": "float64"}
_SHAPE_KEYS = ("batch_input_shape", "batchInputShape", "batch_shape")


class _TfjsDTypes(DTypeNames):
    def knows(self, spelling: str) -> bool:
        return spelling == "string" or super().knows(spelling)


class WeightGroup(NamedTuple):
    at: Path
    paths: list[str]
    #: None if some weight's size is unknown.
    size: int | None
    #: False if the group has strings, whose lengths are in the data: `size` is then the least.
    exact: bool


class Tfjs(Model):
    dtypes = _TfjsDTypes(["float32", "int32", "bool", "complex64"])
    has_uniform_layers = False
    role = "weight"
    payload_names = r"group\d+-shard\d+of\d+.*|.*weights.*\.bin"

    def __init__(self, context: Context) -> None:
        self.severities = {"duplicate-payload-path": "warning"}
        self.tensors: list[Tensor] = []
        self.payloads: list[Payload] = []
        self._placed_groups: list[Shard] = []
        self.groups: list[WeightGroup] = []
        self.quantized: list[tuple[Tensor, dict[str, Any]]] = []
        #: Weights whose stored type cannot decode to their dtype, with that stored type.
        self.undecodable: dict[Path, tuple[Tensor, str]] = {}
        self.optimizer_weights: set[str] = set()
        root: Path = () if isinstance(context.data, list) else ("weightsManifest",)
        self.complete = context.valid(root)
        for index in range(len(context.elements(root))):
            self._add_group((*root, index), context)
        if context.deep:  # baselines of such runs know a group by its shard's name
            self.shards = self._placed_groups

    def locate_values(self, context: Context) -> Iterator[Values]:
        """A weight may lie across several files of its group, so all of them must be whole."""
        for group in self._placed_groups:
            states = [context.neighbours.state(name) for name in group.files if is_local(name)]
            starts = [0, *accumulate(state.size for state in states)]
            if len(states) < len(group.files) or starts[-1] != group.size:
                continue
            if any(state.kind != "file" for state in states):
                continue
            for tensor in group.tensors:
                values = values_of(self.item(tensor, group))
                if values and not context.reported(tensor.at):
                    ranges = _split(tensor.offset or 0, values.nbytes, group.files, starts)
                    yield values._replace(ranges=list(ranges))

    def _add_group(self, at: Path, context: Context) -> None:
        weights_at = (*at, "weights")
        tensors = [
            self._add_weight((*weights_at, index), raw)
            for index, raw in enumerate(context.elements(weights_at))
            if context.valid((*weights_at, index))
        ]
        sizes = [self._least_bytes(tensor) for tensor in tensors]
        is_known = context.get(weights_at) is not None and None not in sizes
        size = sum(each or 0 for each in sizes) if is_known else None
        exact = all(tensor.dtype != "string" for tensor in tensors)
        paths = context.get((*at, "paths"))
        if paths is None:
            return
        self.groups.append(WeightGroup(at, paths, size, exact))
        file_size = size if exact and len(paths) == 1 else None
        self.payloads += [Payload(p, (*at, "paths", i), file_size) for i, p in enumerate(paths)]
        if exact and size is not None:
            offset, placed = 0, []
            for tensor, length in zip(tensors, sizes, strict=True):
                placed.append(tensor._replace(offset=offset))
                offset += length or 0
            self._placed_groups.append(Shard(f"group {at[-1]}", at, placed, size, files=paths))

    def _add_weight(self, at: Path, raw: dict[str, Any]) -> Tensor:
        tensor = Tensor(raw["name"], at, _FIELDS, tuple(map(int, raw["shape"])), raw["dtype"])
        if quantization := raw.get(QUANTIZATION):
            stored = quantization["dtype"]
            if stored in DECODES_TO and tensor.dtype in DECODES_TO[stored]:
                tensor = tensor._replace(stored_as=stored)
            else:
                self.undecodable[at] = tensor, stored
            self.quantized.append((tensor, quantization))
        if raw.get("group") == "optimizer":
            self.optimizer_weights.add(tensor.name)
        self.tensors.append(tensor)
        return tensor

    def _least_bytes(self, tensor: Tensor) -> int | None:
        if tensor.at in self.undecodable:
            return None
        # Each string starts with a 32-bit length.
        return needed_bytes(
            tensor._replace(stored_as="uint32") if tensor.dtype == "string" else tensor, self
        )

    def encodings(self) -> Iterator[Encoding]:
        for tensor, quantization in self.quantized:
            if tensor.stored_as in ("uint8", "uint16"):
                scale = quantization["scale"]
                yield Encoding(
                    tensor.name,
                    tensor.at,
                    _FIELDS,
                    scale,
                    severity="warning" if isfinite(scale) else None,
                )

    def inventory(self, context: Context) -> Inventory:
        """A weight has a file of its own only if its group is not split."""
        files = {group.at: group.paths[0] for group in self.groups if len(group.paths) == 1}
        encodings = {encoding.at: encoding for encoding in self.encodings()}
        items = [
            self.item(tensor, encoding=encodings.get(tensor.at))._replace(
                payload=files.get(tensor.at[:-2])
            )
            for tensor in self.tensors
        ]
        return Inventory([*_declared_ports(context), *items], complete=self.complete)


def _split(start: int, length: int, files: Sequence[str], starts: list[int]) -> Iterator[ByteRange]:
    """A range of the joined files, as ranges of each. `starts` says where each begins."""
    end = start + length
    while start < end:
        index = bisect_right(starts, start) - 1
        taken = min(end, starts[index + 1]) - start
        yield files[index], start - starts[index], taken
        start += taken


def _declared_ports(context: Context) -> Iterator[Item]:
    for at in _SIGNATURES:
        if context.members(at):
            yield from _signature_ports(at, context)
            return
    yield from _input_layers(context)


def _signature_ports(at: Path, context: Context) -> Iterator[Item]:
    for side, role in _SIDES.items():
        for name, raw in context.members((*at, side)).items():
            spelling = str(value_at(raw, ("dtype",)))
            dimensions = value_at(raw, ("tensorShape", "dim"))
            sizes = None
            if isinstance(dimensions, list):
                sizes = [value_at(each, ("size",)) for each in dimensions]
            yield Item(
                name=name,
                role=role,
                written=Tensor(name, (*at, side, name), Fields(shape=("tensorShape",))),
                shape=_shape(sizes),
                dtype=DTYPES.get(_GRAPH_DTYPES.get(spelling) or spelling[3:].lower()),
            )


def _input_layers(context: Context) -> Iterator[Item]:
    """A layers model states the shapes of its inputs, and leaves its outputs to be worked out."""
    for layer in read_layers(context):
        at, config = layer.at, layer.config
        key = next((key for key in _SHAPE_KEYS if config.get(key) is not None), None)
        is_outermost = at.count("config") == 1
        is_input = layer.kind == "InputLayer" or at[-1] == 0
        if key and is_outermost and is_input:
            name = str(config.get("name"))
            yield Item(
                name=name,
                role="input",
                written=Tensor(name, (*at, "config"), Fields(name=("name",), shape=(key,))),
                shape=_shape(config[key]),
                dtype=DTYPES.get(str(config.get("dtype"))),
            )


def _shape(sizes: Any) -> Dimensions | None:
    """A graph writes its sizes as strings, and -1 or null where one is dynamic."""
    if not isinstance(sizes, list):
        return None
    texts = [str(size) for size in sizes]
    return tuple(int(text) if text.isdecimal() and len(text) < 20 else None for text in texts)
