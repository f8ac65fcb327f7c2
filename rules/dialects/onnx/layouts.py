"""What the operands of MatMulNBits and GatherBlockQuantized must look like."""

from typing import NamedTuple

from qlint.api import Dimensions
from qlint.rules.dialects.onnx.dtypes import is_float
from qlint.rules.dialects.onnx.findings import show_shape
from qlint.rules.dialects.onnx.graph import Node
from qlint.rules.dialects.onnx.qdq_shapes import blocked_shape


class Operand(NamedTuple):
    slot: int
    role: str
    #: Any of these will do, and the first is the usual one. Empty accepts anything.
    shapes: tuple[Dimensions, ...]
    dtypes: tuple[str, ...] = ()


class Layout(NamedTuple):
    #: What the shapes follow from, for a message.
    basis: str
    operands: list[Operand]
    #: The weight's own shape, and the bits of each value if its type does not say.
    shape: Dimensions
    bits: int | None
    #: How many blocks a row of MatMulNBits has.
    blocks: int = 0


def nbits_operands(node: Node) -> Layout | None:
    """None for a weight that is prepacked or omitted, or attributes that are not usable."""
    inner, outer = node.integer("K"), node.integer("N")
    bits, block_size = node.integer("bits", 4), node.integer("block_size")
    source, weight, scales, zeros = (node.input(index) for index in range(4))
    if inner is None or outer is None or not bits or not block_size:
        return None
    if node.integer("weight_prepacked", 0) != 0 or (weight and 0 in (weight.shape or ())):
        return None
    blocks = -(-inner // block_size)
    float_type = next((each.dtype for each in (source, scales) if each and each.dtype), None)
    # Packed zero points are padded to a whole byte in each row.
    zeros_in_a_row = blocks if zeros and is_float(zeros.dtype) else -(-blocks * bits // 8)
    operands = [
        Operand(1, "the weight", ((outer, blocks, block_size * bits // 8),), ("uint8",)),
        Operand(2, "the scales", ((outer, blocks), (outer * blocks,))),
        Operand(
            3,
            "the zero points",
            ((outer, zeros_in_a_row), (outer * zeros_in_a_row,)) if zeros and zeros.dtype else (),
            ("uint8", float_type) if float_type else (),
        ),
        Operand(4, "g_idx", ((inner,), (blocks * block_size,)), ("int32",)),
        Operand(5, "the bias", ((outer,),)),
    ]
    if source and source.shape:
        operands.append(Operand(0, "the input", ((*source.shape[:-1], inner),)))
    basis = f"K {inner} and N {outer} at {bits} bits in blocks of {block_size}"
    return Layout(basis, operands, (inner, outer), bits, blocks)


def gather_operands(node: Node) -> Layout | None:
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
        Operand(2, "the scales", (tuple(blocks),)),
        Operand(3, "the zero points", (blocked_shape(tuple(blocks), -1, in_a_byte),)),
    ]
    basis = f"axis {axis} of {show_shape(shape)} values in blocks of {block_size}"
    return Layout(basis, operands, shape, bits if data.dtype == "uint8" else None)
