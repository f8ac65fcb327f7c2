"""An ONNX model in the terms that the shared checks ask for."""

import re
from collections.abc import Iterator, Sequence

from qlint.analysis.payloads import Unfetched
from qlint.api import (
    DTYPES,
    Aspect,
    Context,
    Encoding,
    Fidelity,
    Fields,
    GraphValue,
    Inventory,
    Item,
    Packing,
    Payload,
    Role,
    SavedFolder,
    Setting,
    SourceRole,
    Tensor,
    Tokenizer,
    Values,
    Weight,
)
from qlint.api.aspects import Aspects
from qlint.rules.checks.changes.conversions import kept_aspects, without_window
from qlint.rules.checks.folder.exports import config_folder, tokenizer_folder
from qlint.rules.checks.settings.aspects import config_aspects, folder_aspects
from qlint.rules.checks.tokenizer.aspects import tokenizer_aspects
from qlint.rules.dialects.onnx import EXPORT_FOLDER, GENAI_CONFIG
from qlint.rules.dialects.onnx.block_operators import GROUP_INDEX, block_operands
from qlint.rules.dialects.onnx.contents import Contents
from qlint.rules.dialects.onnx.dataflow import graph_values
from qlint.rules.dialects.onnx.genai_decoder import GenaiModel
from qlint.rules.dialects.onnx.graph import Declaration, Value
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.quantized import DEQUANTIZE, GATHER, NBITS, QUANTIZE, Use, Uses
from qlint.rules.dialects.onnx.specification import STANDARD
from qlint.rules.dialects.onnx.stored import StoredTensor
from qlint.rules.dialects.onnx.tokenizer import describe_tokenizer

#: What onnxruntime's quantizers and model builder add to the name of a weight.
_QUANTIZED_SUFFIX = re.compile(r"(?:_quantized|(?:_DQ)?_Q[248](?:G\d+)?)$")
#: A node's own tensor of no more values than this is a shape or an index, and no weight.
_LARGEST_LITERAL = 64
_WEIGHTED_OPERATORS = ("MatMul", "FusedMatMul", "Gemm", "Conv", "ConvTranspose")
_DECLARED_FIELDS = Fields(dtype=("elem_type",))


class TranslatedOnnx(GenaiModel, Onnx):
    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)

    def saved_folder(self, context: Context) -> SavedFolder | None:
        return config_folder(context, EXPORT_FOLDER)

    def aspects(self, context: Context) -> Iterator[Aspect]:
        folder = tokenizer_folder(context, EXPORT_FOLDER) or ""
        yield from config_aspects("genai", context, GENAI_CONFIG)
        yield from folder_aspects(context, folder)
        yield from tokenizer_aspects(context, folder)
        for use in context.derive(Uses, self).all:
            if use.data and (size := use.node.integer("block_size", 0)):
                setting = Setting(size, use.node.attribute_at("block_size"))
                yield Aspect("block_size", setting, tensor=_weight_name(use.data.name))

    def kept_aspects(self, own: Aspects, source: Aspects, context: Context) -> Iterator[Aspect]:
        return kept_aspects(without_window(own), source)

    def as_source(self, context: Context) -> SourceRole:
        return SourceRole("graph")

    def graph_values(self, context: Context) -> dict[str, GraphValue] | None:
        return graph_values(self) if self.complete else None

    def inventory(self, context: Context) -> Inventory:
        uses, contents = context.derive(Uses, self).all, context.derive(Contents, self)
        packings = dict(each for use in reversed(uses) for each in _packings(use))
        encoded = {value: use for use in reversed(uses) for value in _encoded_values(use)}
        by_tensor = {value.stored: use for value, use in encoded.items() if value.stored}
        items = []
        for stored, tensor in zip(self.stored, self.tensors, strict=True):
            is_initializer = stored.at[-2] == "initializer" or stored.at[-3] == "sparse_initializer"
            is_literal = not is_initializer and stored.elements <= _LARGEST_LITERAL
            if is_literal and stored not in packings:
                continue
            encoding = _encoding(stored.name, by_tensor.get(stored), contents)
            item = self.item(tensor, encoding=encoding)._replace(
                graph=stored.graph,
                payload=stored.file or context.name,
                start=stored.start,
                packing=packings.get(stored),
            )
            items.append(item)
        sides: dict[Role, list[Declaration]] = {
            "input": self.main.inputs,
            "output": self.main.outputs,
        }
        for role, declarations in sides.items():
            for declared in declarations:
                value = self.main.values.get(declared.name)
                if role == "input" and value and value.stored:
                    continue  # a weight that may be overridden
                encoding = _encoding(declared.name, encoded.get(value) if value else None, contents)
                items.append(_declared_item(declared, role, encoding))
        return Inventory(
            items, complete=self.complete, quantization=_quantization(uses), opset=_opset(context)
        )

    def weights(self, context: Context) -> Sequence[Weight]:
        from qlint.rules.dialects.onnx.weights import graph_weights

        return graph_weights(self, context)

    def compare_with_source(self, context: Context) -> Fidelity:
        from qlint.rules.checks.conversion.comparison.run import compare_by_value

        return compare_by_value(self, context)

    def locate_values(self, context: Context) -> Iterator[Values]:
        """A scalar or an attribute is left out: it may be a bound or a filler."""
        uses, contents = context.derive(Uses, self), context.derive(Contents, self)
        packings = dict(each for use in reversed(uses.all) for each in _packings(use))
        weights = _weights(self, uses)
        for graph in self.graphs:
            for value in graph.values.values():
                stored = value.stored
                if stored is None or stored in contents.deferred:
                    continue
                if stored.elements > 1 and contents.is_readable(stored):
                    item = self.item(stored.as_tensor())._replace(packing=packings.get(stored))
                    yield contents.values(stored, item)._replace(is_weight=stored in weights)


class UnfetchedOnnx(Unfetched):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Only the graph could name its external data, but exporters name that after the model.
        is_data = re.compile(re.escape(context.name) + r"[._]data(?:_\d+)?").fullmatch
        names = sorted(context.neighbours.names())
        self.payloads = [Payload(name, ()) for name in names if is_data(name)]

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)

    def saved_folder(self, context: Context) -> SavedFolder | None:
        return config_folder(context, EXPORT_FOLDER)


def _opset(context: Context) -> Setting | None:
    """Of the standard domain. If that is imported twice, the last counts."""
    imports = context.members(("opset_import",))
    keys = [key for key in imports if key.partition("#")[0] == STANDARD]
    return Setting(imports[keys[-1]], ("opset_import", keys[-1])) if keys else None


def _weights(model: Onnx, uses: Uses) -> set[StoredTensor]:
    """The operands that are weights, which exporters often leave without a telling name.

    Only the node's name then shows the factor of a LoRA, which may well be zero.
    """
    operands = []
    for node in model.nodes(*_WEIGHTED_OPERATORS):
        dequantized = uses.behind(node.input(1))
        operands.append((node, dequantized.data if dequantized else node.input(1)))
    for use in uses.all:
        if use.slots.is_weight or use.node.op_type == NBITS:
            operands.append((use.node, use.data))
    return {
        value.constant
        for node, value in operands
        if value and value.constant and "lora" not in node.name.lower()
    }


def _declared_item(declared: Declaration, role: Role, encoding: Encoding | None) -> Item:
    shape = declared.shape
    sizes = None if shape is None else tuple(n if isinstance(n, int) else -1 for n in shape)
    item = Item(
        name=declared.name,
        role=role,
        written=Tensor(declared.name, declared.at, _DECLARED_FIELDS, sizes, declared.dtype),
        shape=shape,
        dtype=DTYPES.get(declared.dtype or ""),
        encoding=encoding,
    )
    if item.dtype is None or item.elements is None:
        return item
    return item._replace(nbytes=item.dtype.nbytes(item.elements))


def _encoded_values(use: Use) -> Iterator[Value]:
    """The quantized tensor, and a float weight that is quantized only as the model loads."""
    if use.data:
        yield use.data
    source = use.node.input(0) if use.node.op_type == QUANTIZE else None
    if source and source.stored:
        yield source


def _weight_name(packed: str) -> str:
    return _QUANTIZED_SUFFIX.sub("", packed).replace(".qweight", ".weight")


def _packings(use: Use) -> Iterator[tuple[StoredTensor, Packing]]:
    values = use.data.stored if use.data else None
    if values is None or values.dtype not in DTYPES:
        return
    weight = _weight_name(values.name)
    packing = Packing(weight, True, values.shape, DTYPES[values.dtype].bits)
    if use.node.op_type in (NBITS, GATHER):
        layout = block_operands(use.node)
        if layout is None:
            packing = Packing(weight, is_values=True)
        else:
            packing = packing._replace(shape=layout.shape, bits=layout.bits or packing.bits)
    yield values, packing
    group_index = use.node.input(GROUP_INDEX) if use.node.op_type == NBITS else None
    for part in (use.scale, use.zero_point, group_index):
        if part and part.stored:
            yield part.stored, Packing(weight)


def _encoding(name: str, use: Use | None, contents: Contents) -> Encoding | None:
    """Block scales are left out: they grow with the weights."""
    if use is None or use.is_blocked or use.scale is None:
        return None
    scales = contents.numbers(use.scale.constant)
    if not scales:
        return None
    zeros = contents.numbers(use.zero_point.constant) if use.zero_point else (0,)
    zero_point = None
    if zeros:
        zero_point = zeros[0] if len(zeros) == 1 else list(zeros)
    # The scale of an integer operator is named in another node.
    at = use.node.at if use.scale_at[: len(use.node.at)] == use.node.at else use.node.at[:-1]
    return Encoding(
        name,
        at,
        Fields(scale=use.scale_at[len(at) :], zero_point=use.zero_point_at[len(at) :], dtype=()),
        scale=scales[0] if len(scales) == 1 else list(scales),
        zero_point=zero_point,
        dtype=use.data.dtype if use.data else None,
    )


def _quantization(uses: list[Use]) -> str | None:
    """The form of the quantization, as onnxruntime names it."""
    op_types = {use.node.op_type for use in uses}
    if NBITS in op_types:
        return NBITS
    if any(name.startswith(("QLinear", "QGemm")) for name in op_types):
        return "QOperator"
    if op_types - {QUANTIZE, DEQUANTIZE, GATHER}:
        return "dynamic"
    if op_types - {GATHER}:
        return "QDQ"
    return GATHER if op_types else None
