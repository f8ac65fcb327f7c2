"""A Core ML model in the terms that the shared checks ask for."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from qlint.analysis.payloads import locate_payloads
from qlint.api import (
    Context,
    Inventory,
    Item,
    Model,
    PackedWeight,
    Packing,
    Path,
    Payload,
    Role,
    Severity,
    Tensor,
    Values,
)
from qlint.api.inventory import Dimensions, values_of
from qlint.rules.dialects.coreml import PACKAGE_MANIFEST
from qlint.rules.dialects.coreml.compression import packed_weight, packings
from qlint.rules.dialects.coreml.network import LayerWeight, layer_weights
from qlint.rules.dialects.coreml.program import Function, Value
from qlint.rules.dialects.coreml.specification import COMPRESSIONS, ELEMENT_TYPES, TABLE
from qlint.rules.dialects.coreml.weight_files import RECORD_BYTES, WeightFiles

#: From the folder of a package's model.
PACKAGE_FOLDER = "../../"
MAIN = "main"
_SIDES: tuple[Role, ...] = ("input", "output")
_GRAY = (10, 40)
_SEVERITIES: Mapping[str, Severity] = {
    "ir-version-too-old": "error",
    "unknown-dtype": "warning",
}


class Part(NamedTuple):
    """The model itself, or a stage of its pipeline."""

    at: Path
    entry: dict[str, Any]
    functions: dict[str, Function]


class CoreMl(Model):
    has_uniform_layers = False
    needs_payloads = True
    dtypes = ELEMENT_TYPES
    role = "weight"
    severities = _SEVERITIES

    def __init__(self, context: Context) -> None:
        self.parts: list[Part] = []
        self.layer_weights: list[LayerWeight] = []
        self._add_part((), "", context)
        self.functions = [each for part in self.parts for each in part.functions.values()]
        #: The constants that lie in each weight file.
        self.blobs: dict[str, list[Value]] = {}
        for function in self.functions:
            for value in function.constants:
                if value.file:
                    self.blobs.setdefault(value.file, []).append(value)
        self.payloads = [
            Payload(file, (*values[0].at, "blob", "file")) for file, values in self.blobs.items()
        ]
        self.tensors = [
            *(value.as_tensor() for values in self.blobs.values() for value in values),
            *(weight.tensor for weight in self.layer_weights),
        ]
        self.complete = context.valid(()) and not context.get(("unread_blobs",))
        if context.get(("unread_blobs",)):
            context.skip("blobs", "Some constants are written in an unknown way", "weight checks")
        around = context.neighbours.names(PACKAGE_FOLDER)
        if PACKAGE_MANIFEST.name in around and "Data" in around:
            self.members = [PACKAGE_FOLDER + PACKAGE_MANIFEST.name]

    def _add_part(self, at: Path, label: str, context: Context) -> None:
        functions_at = *at, "program", "functions"
        functions = {}
        for name in context.members(functions_at):
            graph = label if name == MAIN else f"{label} {name}".strip()
            functions[name] = Function(name, (*functions_at, name), graph, context)
        self.parts.append(Part(at, context.members(at), functions))
        self.layer_weights += layer_weights((*at, "network"), label, context)
        for index, _ in enumerate(context.elements((*at, "pipeline", "models"))):
            stage = f"{label}.{index}" if label else f"stage {index}"
            self._add_part((*at, "pipeline", "models", index), stage, context)

    def packed_weights(self, context: Context) -> list[PackedWeight]:
        weights = [each.packed for each in self.layer_weights]
        for function in self.functions:
            weights += [packed_weight(function, each) for each in function.operations]
        return [weight for weight in weights if weight]

    def inventory(self, context: Context) -> Inventory:
        items = [*self._constants(), *self._layer_items(context), *self._interface(context)]
        used = {each.type for function in self.functions for each in function.operations}
        kinds = sorted(name.removeprefix("constexpr_") for name in used & COMPRESSIONS.keys())
        return Inventory(items, complete=self.complete, quantization=", ".join(kinds) or None)

    def _constants(self) -> Iterator[Item]:
        """Other small constants are axes, strides and the like. Functions share their weights."""
        listed = set()
        for function in self.functions:
            parts = packings(function)
            for value in function.constants:
                item = None
                if value.file and (value.name, value.file, value.offset) not in listed:
                    listed.add((value.name, value.file, value.offset))
                    start = value.offset + RECORD_BYTES
                    item = self.item(value.as_tensor())._replace(payload=value.file, start=start)
                elif not value.file and value.at in parts:
                    item = self.item(value.as_tensor())
                if item:
                    yield item._replace(graph=function.graph, packing=parts.get(value.at))

    def _layer_items(self, context: Context) -> Iterator[Item]:
        for tensor, graph, start, packed in self.layer_weights:
            item = self.item(tensor)._replace(graph=graph, payload=context.name, start=start)
            if packed and item.dtype:
                item = item._replace(
                    packing=Packing(tensor.name, True, tensor.shape, item.dtype.bits)
                )
            yield item

    def _interface(self, context: Context) -> Iterator[Item]:
        """As it is described to an app. A compiled program has only its functions."""
        if "description" not in self.parts[0].entry:
            for function in self.functions:
                results = [function.values.get(name) for name in function.outputs]
                for role, values in zip(_SIDES, (function.inputs.values(), results), strict=True):
                    for value in values:
                        if value and context.valid(value.at):
                            item = self._feature(value.name, value.at, value.entry)
                            yield item._replace(role=role, graph=function.graph)
        for function_name, at in descriptions(self.parts[0], context).items():
            graph = "" if function_name == MAIN else function_name
            for role in _SIDES:
                for name, entry in context.members((*at, role)).items():
                    if context.valid((*at, role, name)):
                        item = self._feature(name, (*at, role, name), entry)
                        yield item._replace(role=role, graph=graph)

    def _feature(self, name: str, at: Path, entry: dict[str, Any]) -> Item:
        dtype = entry.get("dtype") or TABLE["array_types"].get(str(entry.get("array_type")))
        shape: Dimensions | None = tuple(entry["shape"]) if "shape" in entry else None
        if image := entry.get("image"):
            channels = 1 if image.get("color_space") in _GRAY else 3
            sizes = (None, None) if "is_flexible" in image else map(image.get, ("height", "width"))
            shape = (channels, *sizes)
        elif shape and "is_flexible" in entry:
            shape = (None,) * len(shape)
        written = None if shape is None else tuple(n if isinstance(n, int) else -1 for n in shape)
        return self.item(Tensor(name, at, shape=written, dtype=dtype))

    def locate_values(self, context: Context) -> Iterator[Values]:
        starts = context.derive(read_weight_files, self).starts
        weights = {each.tensor.name for each in self.layer_weights} | self._operands("weight")
        scales = self._operands("scale", COMPRESSIONS)
        for item in context.inventory(self).items:
            at = item.written.at
            if item.payload != context.name:
                item = item._replace(start=starts.get(at))
            if not context.reported(at) and (values := values_of(item)):
                name = item.packing.weight if item.packing and item.packing.is_values else item.name
                # A factor of a LoRA may well be zero.
                is_weight = name in weights and "lora" not in name.lower()
                yield values._replace(is_weight=is_weight, is_scale=item.name in scales)

    def _operands(self, key: str, types: Collection[str] | None = None) -> set[str]:
        """The names of the values that operations, or those of some types, take under a key."""
        return {
            value.name
            for function in self.functions
            for operation in function.operations
            if types is None or operation.type in types
            if (value := function.operand(operation, key))
        }


def read_weight_files(model: CoreMl, context: Context) -> WeightFiles:
    return WeightFiles(model.blobs, context.derive(locate_payloads, model).found, context)


def descriptions(part: Part, context: Context) -> dict[str, Path]:
    """Where each function's inputs and outputs are described."""
    at = *part.at, "description"
    functions = {name: (*at, "functions", name) for name in context.members((*at, "functions"))}
    return functions or ({MAIN: at} if "description" in part.entry else {})
