"""What onnxruntime's MatMulNBits and GatherBlockQuantized need of their attributes and operands."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.shapes import ceil_div
from qlint.api import Context, Dimensions, Problem, Related, Stage, quote, rule
from qlint.rules.checks.encodings.blocks import block_axis_out_of_range
from qlint.rules.checks.quantizers.packed_weights import quant_shape_mismatch
from qlint.rules.dialects.onnx.contents import Contents
from qlint.rules.dialects.onnx.graph import Node, blocked_shape, differ, shaped, show_shape
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.quantized import (
    DEQUANTIZE,
    GATHER,
    NBITS,
    QUANTIZE,
    skip_unknown_shapes,
)
from qlint.rules.dialects.onnx.scale_shapes import misplaced_axis
from qlint.rules.dialects.onnx.specification import is_float

GROUP_INDEX = 4


class _Operand(NamedTuple):
    slot: int
    role: str
    #: Any of these will do, and the first is the usual one. Empty accepts anything.
    shapes: tuple[Dimensions, ...]
    dtypes: tuple[str, ...] = ()


class BlockOperands(NamedTuple):
    #: What the shapes follow from, for a message.
    basis: str
    operands: list[_Operand]
    #: The weight's own shape, and the bits of each value if its type does not say.
    shape: Dimensions
    bits: int | None
    #: How many blocks a row of MatMulNBits has.
    blocks: int = 0


@rule("quant-attribute-invalid", "error", topic="quantizers", on=Onnx)
def quant_attribute_invalid(model: Onnx, context: Context) -> Iterator[Problem]:
    """A block-quantized ONNX operator lacks an attribute, or has a value that no kernel takes.

    The model does not load. `MatMulNBits` needs `K`, `N`, `bits` of 2, 4 or 8, and a `block_size`
    that is a power of two from 16. `GatherBlockQuantized` is alike, and gathers uint8 data along
    axis 0 only. The `block_size` of QuantizeLinear and DequantizeLinear may be any positive number.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        net (float[1, 32] x, uint8[1, 1, 16] w, float[1, 1] scales) => (float[1, 1] y) {
      -   y = com.microsoft.MatMulNBits<K = 32, N = 1, bits = 3, block_size = 32>(x, w, scales)
      +   y = com.microsoft.MatMulNBits<K = 32, N = 1, bits = 4, block_size = 32>(x, w, scales)
        }
    """
    for node in model.nodes(NBITS, GATHER, QUANTIZE, DEQUANTIZE):
        for name, needed in _bad_attributes(node):
            is_stated = name in node.attributes
            has = f"has {name} {node.integer(name)}" if is_stated else f"has no {name}"
            yield Problem(
                node.attribute_at(name),
                f"{node.label} {has}, but needs {needed}",
                subject=node.name,
                group=(node.op_type, name),
            )


def _bad_attributes(node: Node) -> Iterator[tuple[str, str]]:
    """Each with what it must be."""
    block_size = node.integer("block_size", 128 if node.op_type == GATHER else 0)
    if node.op_type in (QUANTIZE, DEQUANTIZE):
        if block_size is not None and block_size < 0:
            yield "block_size", "a positive one"
        return
    data = node.input(0)
    data_type = data.dtype if data and node.op_type == GATHER else None
    if node.op_type == NBITS:
        for name in ("K", "N"):
            size = node.integer(name, -1)
            if size is not None and size < 0:
                yield name, "the weight's size"
    if node.integer("bits", 4) not in (2, 4, 8, None):
        yield "bits", "2, 4 or 8"
    if data_type == "uint8" and node.integer("gather_axis", 0) not in (0, None):
        yield "gather_axis", "0 for uint8 data"
    may_be_whole_axis = node.op_type == GATHER and (data_type is None or is_float(data_type))
    if block_size is None or (block_size == 0 and may_be_whole_axis):
        return
    if block_size < 16 or block_size.bit_count() != 1:
        yield "block_size", "a power of two, 16 or more"


@block_axis_out_of_range.also(on=Onnx, stage=Stage.RELATIONS)
def gather_axis_is_out_of_range(model: Onnx, context: Context) -> Iterator[Problem]:
    for node in model.nodes(GATHER):
        data = node.input(0)
        if data is None or _is_disputed(node, context):
            continue
        for name, default in (("gather_axis", 0), ("quantize_axis", 1)):
            axis = node.integer(name, default)
            if axis is not None and (problem := misplaced_axis(node, name, axis, data)):
                yield problem


@quant_shape_mismatch.also(on=Onnx, stage=Stage.CONSEQUENCES)
def block_operand_does_not_fit(model: Onnx, context: Context) -> Iterator[Problem]:
    for node in model.nodes(NBITS, GATHER):
        if _is_disputed(node, context):
            continue
        layout = block_operands(node)
        if layout is None:
            skip_unknown_shapes(context)
            continue
        misfits = (_misfit(node, each, layout.basis) for each in layout.operands)
        problem = next(filter(None, misfits), None)
        if problem is None and node.op_type == NBITS:
            problem = _group_out_of_range(node, layout.blocks, context.derive(Contents, model))
        if problem:
            yield problem._replace(subject=node.name)


def _is_disputed(node: Node, context: Context) -> bool:
    shapes = (value.shape_at for value in node.inputs if value and value.stored)
    return context.reported(node.at, *shapes)


def _misfit(node: Node, operand: _Operand, basis: str) -> Problem | None:
    value = node.input(operand.slot)
    if value is None:
        return None
    at, group = node.input_at(operand.slot), (node.op_type, operand.role)
    if value.dtype and operand.dtypes and value.dtype not in operand.dtypes:
        return Problem(
            at,
            f"{node.label} has {operand.role} {quote(value.name)} as {value.dtype}, "
            f"but needs {' or '.join(operand.dtypes)}",
            related=(Related(value.dtype_at, "the type"),),
            group=group,
        )
    shape = value.shape
    if shape is None or not operand.shapes or any(not differ(shape, s) for s in operand.shapes):
        return None
    return Problem(
        at,
        f"{node.label} has {operand.role} {shaped(value.name, shape)}, "
        f"but {basis} needs {show_shape(operand.shapes[0])}",
        related=(Related(value.shape_at, "the shape"),),
        group=group,
    )


def _group_out_of_range(node: Node, blocks: int, contents: Contents) -> Problem | None:
    indexes = node.input(GROUP_INDEX)
    groups = contents.numbers(indexes.constant) if indexes else None
    wrong = next((group for group in groups or () if not 0 <= group < blocks), None)
    if indexes is None or wrong is None:
        return None
    return Problem(
        node.input_at(GROUP_INDEX),
        f"{node.label} has the group {wrong} in {quote(indexes.name)}, "
        f"but its groups are 0 to {blocks - 1}",
        group="g_idx",
    )


def block_operands(node: Node) -> BlockOperands | None:
    return _nbits_operands(node) if node.op_type == NBITS else _gather_operands(node)


def _nbits_operands(node: Node) -> BlockOperands | None:
    """None for a weight that is prepacked or omitted, or attributes that are not usable."""
    inner, outer = node.integer("K"), node.integer("N")
    bits, block_size = node.integer("bits", 4), node.integer("block_size")
    source, weight, scales, zeros = (node.input(index) for index in range(4))
    if inner is None or outer is None or not bits or not block_size:
        return None
    if node.integer("weight_prepacked", 0) != 0 or (weight and 0 in (weight.shape or ())):
        return None
    blocks = ceil_div(inner, block_size)
    float_type = next((each.dtype for each in (source, scales) if each and each.dtype), None)
    # Packed zero points are padded to a whole byte in each row.
    zeros_in_a_row = blocks if zeros and is_float(zeros.dtype) else ceil_div(blocks * bits, 8)
    operands = [
        _Operand(1, "the weight", ((outer, blocks, block_size * bits // 8),), ("uint8",)),
        _Operand(2, "the scales", ((outer, blocks), (outer * blocks,))),
        _Operand(
            3,
            "the zero points",
            ((outer, zeros_in_a_row), (outer * zeros_in_a_row,)) if zeros and zeros.dtype else (),
            ("uint8", float_type) if float_type else (),
        ),
        _Operand(GROUP_INDEX, "g_idx", ((inner,), (blocks * block_size,)), ("int32",)),
        _Operand(5, "the bias", ((outer,),)),
    ]
    if source and source.shape:
        operands.append(_Operand(0, "the input", ((*source.shape[:-1], inner),)))
    basis = f"K {inner} and N {outer} at {bits} bits in blocks of {block_size}"
    return BlockOperands(basis, operands, (inner, outer), bits, blocks)


def _gather_operands(node: Node) -> BlockOperands | None:
    """None unless the data's type and shape are known, and the attributes are usable."""
    data, axis = node.input(0), node.integer("quantize_axis", 1)
    bits, block_size = node.integer("bits", 4), node.integer("block_size", 128)
    if not data or not data.shape or not data.dtype or axis is None or block_size is None:
        return None
    if bits not in (2, 4, 8) or not -len(data.shape) <= axis < len(data.shape):
        return None
    # uint8 holds several values along the last axis, in the data and in the zero points.
    in_a_byte = 8 // bits if data.dtype == "uint8" else 1
    last = data.shape[-1]
    shape = (*data.shape[:-1], last * in_a_byte if isinstance(last, int) else None)
    blocks = list(blocked_shape(shape, axis, block_size or 1))
    if block_size == 0:
        blocks[axis] = 1
    scales = node.input(2)
    if is_float(data.dtype) and scales and scales.shape and len(scales.shape) == len(blocks):
        for index, size in enumerate(scales.shape):
            if size == 1 and index != axis % len(blocks):  # one scale may serve a whole axis
                blocks[index] = 1
    operands = [
        _Operand(2, "the scales", (tuple(blocks),)),
        _Operand(3, "the zero points", (blocked_shape(tuple(blocks), -1, in_a_byte),)),
    ]
    basis = f"axis {axis} of {show_shape(shape)} values in blocks of {block_size}"
    return BlockOperands(basis, operands, shape, bits if data.dtype == "uint8" else None)
