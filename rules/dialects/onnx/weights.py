"""The weights of a graph as numbers."""

from math import prod

import numpy as np

from qlint.analysis.shapes import Shape, ceil_div
from qlint.api import DTYPES, Context, Item, Skipped, Values, Weight
from qlint.rules.checks.values.grids import Grid, Scaled, grouped, spread, stored, unpacked
from qlint.rules.checks.values.rows import is_decodable, plain_weight, require_file
from qlint.rules.dialects.onnx.block_operators import GROUP_INDEX, block_operands
from qlint.rules.dialects.onnx.contents import Contents
from qlint.rules.dialects.onnx.graph import Value
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.quantized import GATHER, NBITS, Use, Uses
from qlint.rules.dialects.onnx.scale_shapes import output_channel
from qlint.rules.dialects.onnx.stored import StoredTensor

#: They move the codes of their first operand, which are dequantized only afterwards.
_MOVING = ("Gather", "Identity", "Reshape", "Transpose")


class _Undecodable(Exception):
    """An operand is computed, or does not fit the others."""


def graph_weights(model: Onnx, context: Context) -> list[Weight]:
    """Shapes and indexes are left out. That of MatMulNBits is [outputs, inputs], as stored.

    Raises `Skipped` unless the data of every weight is at hand.
    """
    if not model.complete:
        raise Skipped("The graph is damaged")
    uses, decoder = context.derive(Uses, model).all, _Decoder(model, context)
    encodings = {each.stored for use in uses for each in (use.scale, use.zero_point) if each}
    readers: dict[StoredTensor | None, Use] = {}
    for use in sorted(uses, key=lambda use: not (use.data and use.data.stored)):
        readers.setdefault(_codes_of(use), use)
    items = {item.written.at: item for item in context.inventory(model).items}
    weights = []
    for tensor in model.stored:
        item = items.get(tensor.at)
        if item is None or item.dtype is None or tensor in encodings or not tensor.elements:
            continue
        name = item.packing.weight if item.packing else item.name
        if tensor in readers:
            weights.append(decoder.weight(item, name, tensor, readers[tensor]))
        elif item.dtype.kind == "float" and item.dtype.bits > 8:
            weights.append(plain_weight(decoder.values(tensor, item), tensor.shape, context))
        elif (item.dtype.bits <= 8 and item.dtype.kind != "bool") or name.endswith("_quantized"):
            weights.append(Weight(item, name, tensor.shape, item.dtype.name, None))
    return weights


def _codes_of(use: Use) -> StoredTensor | None:
    data = use.data
    if data and data.producer and data.producer.is_a(*_MOVING):
        data = data.producer.input(0)
    return data.stored if data else None


class _Decoder:
    def __init__(self, model: Onnx, context: Context) -> None:
        self._contents, self._context = context.derive(Contents, model), context

    def weight(self, item: Item, name: str, codes: StoredTensor, use: Use) -> Weight:
        dtype, node = DTYPES[codes.dtype], use.node
        layout = block_operands(node) if node.op_type in (NBITS, GATHER) else None
        shape, bits = codes.shape, dtype.bits
        if layout and use.data and use.data.stored:
            shape = tuple(size for size in layout.shape if isinstance(size, int))
            shape, bits = shape[::-1] if node.op_type == NBITS else shape, layout.bits or bits
        storage = dtype.name if dtype.kind == "float" else f"int{bits}"
        try:
            if node.op_type in (NBITS, GATHER) and (layout is None or not 0 < bits <= 8):
                raise _Undecodable
            decode = self._nbits if node.op_type == NBITS else self._linear
            return Weight(item, name, shape, storage, decode(use, codes, shape, bits).read)
        except _Undecodable:
            return Weight(item, name, shape, storage, None)

    def values(self, tensor: StoredTensor, item: Item) -> Values:
        if self._contents.is_readable(tensor):
            return self._contents.values(tensor, item)
        require_file(tensor.file or self._context.name, self._context)
        raise Skipped("The data of a tensor is damaged")

    def _grid(self, tensor: StoredTensor, shape: Shape) -> Grid:
        is_known = tensor.dtype in DTYPES and is_decodable(DTYPES[tensor.dtype])
        if not is_known or not 0 < tensor.elements == prod(shape):
            raise _Undecodable
        item = Item(tensor.name, "weight", tensor.as_tensor())
        return stored(self.values(tensor, item), shape, self._context)

    def _fields(self, tensor: StoredTensor, shape: Shape, bits: int) -> Grid:
        """Narrow values in uint8 share its bytes along the last axis, each row starting anew."""
        if tensor.dtype != "uint8" or bits == 8:
            return self._grid(tensor, shape)
        octets = self._grid(tensor, (*shape[:-1], ceil_div(shape[-1] * bits, 8)))
        return unpacked(octets, 8, bits, -1)

    def _zeros(self, use: Use, counts: Shape, bits: int, default: int) -> Grid:
        if use.slots.zero_point is None or use.node.omits(use.slots.zero_point):
            return lambda at: np.array(default)
        zeros = _constant(use.zero_point)
        if zeros.elements == 1 and not use.is_blocked:
            return spread(self._grid(zeros, (1,) * len(counts)), (0,) * len(counts))
        return self._fields(zeros, counts, bits)

    def _nbits(self, use: Use, codes: StoredTensor, shape: Shape, bits: int) -> Scaled:
        size = use.node.integer("block_size") or 0
        if size < 1 or len(shape) != 2 or not (use.data and use.data.stored):
            raise _Undecodable
        counts = shape[0], ceil_div(shape[1], size)
        grids = [
            self._grid(_constant(use.scale), counts),
            self._zeros(use, counts, bits, 1 << bits - 1),
        ]
        if use.node.omits(GROUP_INDEX):
            scales, zeros = (spread(grid, (1, size)) for grid in grids)
        else:
            order = _constant(use.node.input(GROUP_INDEX))
            groups = self._grid(order, (order.elements,))
            scales, zeros = (grouped(grid, groups) for grid in grids)
        return Scaled(shape, self._fields(codes, (shape[0], counts[1] * size), bits), scales, zeros)

    def _linear(self, use: Use, codes: StoredTensor, shape: Shape, bits: int) -> Scaled:
        scale, axes = _constant(use.scale), shape or (1,)
        block = _block(use, scale, axes)
        counts = tuple(
            ceil_div(n, size) if size else 1 for n, size in zip(axes, block, strict=True)
        )
        is_centered = use.node.op_type == GATHER and codes.dtype == "uint8"
        zeros = self._zeros(use, counts, bits, 1 << bits - 1 if is_centered else 0)
        scales = spread(self._grid(scale, counts), block)
        return Scaled(axes, self._fields(codes, axes, bits), scales, spread(zeros, block))


def _constant(value: Value | None) -> StoredTensor:
    if value is None or value.stored is None:
        raise _Undecodable
    return value.stored


def _block(use: Use, scale: StoredTensor, shape: Shape) -> Shape:
    """For each axis, how many indexes share a scale. 0 is the whole axis."""
    node, rank = use.node, len(shape)
    if scale.elements == 1 and not use.is_blocked:
        return (0,) * rank
    if node.op_type == GATHER:
        axis, size = node.integer("quantize_axis", 1), node.integer("block_size", 128)
    elif use.is_blocked:
        axis, size = node.integer("axis", 1), node.integer("block_size")
    else:
        axis, size = output_channel(node) if use.slots.is_weight else node.integer("axis", 1), 1
    is_moved = use.data is None or use.data.stored is None
    if is_moved or axis is None or size is None or size < 0 or not -rank <= axis < rank:
        raise _Undecodable
    block = [1 if use.is_blocked else 0] * rank
    block[axis] = size
    return tuple(block)
