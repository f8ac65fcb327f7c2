"""An OpenVINO model in the terms that the shared checks ask for."""

import re
from collections.abc import Collection, Iterator
from math import prod

from qlint.analysis.payloads import Unfetched
from qlint.api import (
    Aspect,
    Context,
    Fields,
    Inventory,
    Item,
    Model,
    Packing,
    Payload,
    Role,
    SavedFolder,
    Setting,
    Tensor,
    Tokenizer,
    Values,
    value_at,
    values_of,
)
from qlint.api.aspects import Aspects
from qlint.rules.checks.changes.conversions import kept_aspects
from qlint.rules.checks.folder.exports import config_folder, tokenizer_folder
from qlint.rules.checks.settings.aspects import folder_aspects
from qlint.rules.checks.tensors.parts import row_count, with_most_rows
from qlint.rules.checks.tokenizer.aspects import tokenizer_aspects
from qlint.rules.checks.tokenizer.configs import describe_by_config
from qlint.rules.dialects.openvino import EXPORT_FOLDER
from qlint.rules.dialects.openvino.model import (
    DATA_FIELDS,
    TABLE,
    Layer,
    Net,
    Port,
    fixed_axes,
    weights_file,
)

_COMPRESSION = ("rt_info", "nncf", "weight_compression")
_PORT_FIELDS = Fields(shape=("dim",), dtype=("precision",))
#: A constant of one value, or of no more 32-bit or 64-bit integers than this, is no weight.
_LARGEST_LITERAL = 64
_TOKEN_INPUT = r"(?:decoder_)?input_ids"
#: The operators that lie between a stored weight and its use, or between token ids and theirs.
_DECOMPRESSION = ("Convert", "Subtract", "Multiply", "Reshape", "FakeQuantize")
_KEEP_IDS = ("Convert", "Reshape", "Squeeze", "Unsqueeze")
#: Ends the search in a graph that has a cycle.
_MOST_STEPS = 8


class _Exported(Model):
    def saved_folder(self, context: Context) -> SavedFolder:
        return config_folder(context, EXPORT_FOLDER)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        folder = tokenizer_folder(context, EXPORT_FOLDER)
        return None if folder is None else describe_by_config(context, folder)


class UnfetchedNet(_Exported, Unfetched):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if weights_file(context) in context.neighbours.names():
            self.payloads = [Payload(weights_file(context), ())]


class TranslatedNet(_Exported, Net):
    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        tokenizer = super().describe_tokenizer(context)
        if tokenizer is None:
            return None
        embedding = with_most_rows(self._embeddings(context))
        if embedding is None:  # such as the tokenizer's own model, or an encoder of images
            return tokenizer._replace(is_whole=False)
        return tokenizer._replace(embedding=embedding, embeds_tokens=True)

    def _embeddings(self, context: Context) -> Iterator[Item]:
        """The tables whose rows the token ids select."""
        for layer in self.main.layers:
            ids = _origin(layer.producer(1), _KEEP_IDS) if layer.kind == "Gather" else None
            if ids and ids.kind == "Parameter" and re.fullmatch(_TOKEN_INPUT, _input_name(ids)):
                table, source = _origin(layer.producer(0), _DECOMPRESSION), layer.source(0)
                if table and table.tensor and source and not context.reported(table.at):
                    # A table that is stored in groups has three axes until it is reshaped.
                    item = self.item(table.tensor)._replace(shape=source.shape)
                    if row_count(item) in table.data["shape"][:1]:
                        yield item

    def aspects(self, context: Context) -> Iterator[Aspect]:
        folder = tokenizer_folder(context, EXPORT_FOLDER) or ""
        yield from folder_aspects(context, folder)
        yield from tokenizer_aspects(context, folder)
        at = (*_COMPRESSION, "group_size", "value")
        if size := value_at(context.data, at):
            yield Aspect("group_size", Setting(size, at))

    def kept_aspects(self, own: Aspects, source: Aspects, context: Context) -> Iterator[Aspect]:
        return kept_aspects(own, source)

    def inventory(self, context: Context) -> Inventory:
        packings = context.derive(_packings, self)
        items = [
            self._constant(layer.tensor)._replace(graph=graph.label, packing=packings.get(layer))
            for graph in self.graphs
            for layer in graph.layers
            if layer.tensor and (layer in packings or not _is_literal(layer.tensor))
        ]
        for layer in self.main.layers:
            if layer.kind == "Parameter":
                items.append(self._input(layer))
            elif layer.kind == "Result":
                items += [self._output(port) for port in layer.ports("input")[:1]]
        return Inventory(items, complete=self.complete, quantization=self._quantization(context))

    def _constant(self, tensor: Tensor) -> Item:
        name = _weight_name(tensor.name)
        return self.item(tensor)._replace(name=name, payload=self.weights_file, start=tensor.offset)

    def _input(self, layer: Layer) -> Item:
        written = Tensor(
            _input_name(layer), layer.at, DATA_FIELDS, dtype=layer.data["element_type"]
        )
        return self._declared(written, layer.data["shape"], "input")

    def _output(self, port: Port) -> Item:
        layer, source = port.layer, port.layer.source(0)
        names = layer.entry.get("output_names") or (source.entry.get("names") if source else None)
        dtype = (source or port).element_type or None
        written = Tensor(_best_name(names, layer.name), port.at, _PORT_FIELDS, dtype=dtype)
        return self._declared(written, port.entry["dim"], "output")

    def _declared(self, written: Tensor, axes: list[int | str], role: Role) -> Item:
        if axes != ["..."]:  # the rank is dynamic
            shape = tuple(-1 if size is None else size for size in fixed_axes(axes))
            written = written._replace(shape=shape)
        return self.item(written)._replace(role=role)

    def _quantization(self, context: Context) -> str | None:
        mode: str | None = value_at(context.data, (*_COMPRESSION, "mode", "value"))
        is_static = any(layer.kind == "FakeQuantize" for layer in self.layers())
        return mode or ("FakeQuantize" if is_static else None)

    def siblings(self, context: Context) -> Inventory:
        """Equal constants are merged, and most names end in a counter."""
        return Inventory(())

    def locate_values(self, context: Context) -> Iterator[Values]:
        """A literal is left out: it may be a bound or a filler. Shared bytes are read once."""
        packings, weights = context.derive(_packings, self), _weights(self)
        constants = [each for each in self.layers() if each.tensor and not _is_literal(each.tensor)]
        constants.sort(key=lambda layer: (layer.data["offset"], layer not in weights))
        products = (each for each in self.layers() if each.kind == "Multiply")
        factors = {_origin(each.producer(1), ("Convert",)) for each in products}
        scales = {each for each, part in packings.items() if each in factors and not part.is_values}
        end = 0
        for layer in constants:
            if layer.tensor and layer.data["offset"] >= end and not context.reported(layer.at):
                item = self._constant(layer.tensor)._replace(packing=packings.get(layer))
                if values := values_of(item):
                    end = layer.data["offset"] + values.nbytes
                    yield values._replace(is_weight=layer in weights, is_scale=layer in scales)


def _weight_name(name: str) -> str:
    """Without what `save_model` adds as it rounds a constant to half precision."""
    return name.removesuffix("_compressed")


def _is_literal(tensor: Tensor) -> bool:
    is_index = tensor.dtype in ("i32", "i64")
    return prod(tensor.shape or ()) <= (_LARGEST_LITERAL if is_index else 1)


def _best_name(names: str | None, fallback: str) -> str:
    """A tensor has several names, in no fixed order. Those that tracing gives are numbers."""
    listed = [each.replace("\\,", ",") for each in re.split(r"(?<!\\),", names or "") if each]
    return min(listed, key=lambda name: (name != fallback, name.isdigit(), name), default=fallback)


def _input_name(layer: Layer) -> str:
    ports = layer.ports("output")
    return _best_name(ports[0].entry.get("names") if ports else None, layer.name)


def _origin(layer: Layer | None, kinds: Collection[str]) -> Layer | None:
    """The layer that gives the first operand, before these operators."""
    for _ in range(_MOST_STEPS):
        if layer and layer.kind in kinds:
            layer = layer.producer(0)
    return layer


def _packings(model: Net, context: Context) -> dict[Layer, Packing]:
    """A compressed weight is converted, may lose a zero point, and is multiplied by its scale."""
    packings = {}
    for layer in model.layers():
        if layer.kind != "Multiply":
            continue
        shifted, parts = layer.producer(0), [layer.producer(1)]
        if shifted and shifted.kind == "Subtract":
            parts.append(shifted.producer(1))
        values = _origin(shifted, ("Convert", "Subtract"))
        tensor = values.tensor if values else None
        dtype = model.dtypes.get(tensor.dtype or "") if tensor else None
        if values and tensor and dtype and dtype.bits <= 8 and dtype.kind != "bool":
            name = _weight_name(values.name)
            for part in (_origin(each, ("Convert",)) for each in parts):
                if part and part.tensor:
                    packings[part] = Packing(name)
            packings[values] = Packing(name, True, tensor.shape, dtype.bits)
    return packings


def _weights(model: Net) -> set[Layer | None]:
    """By their use, since names say little. The factor of a LoRA may well be zero."""
    return {
        _origin(layer.producer(1), _DECOMPRESSION)
        for layer in model.layers()
        if layer.kind in TABLE["weighted"] and "lora" not in layer.name.lower()
    }
