"""Where each operator takes a quantized tensor, its scale and its zero point."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import Context, Path
from qlint.rules.dialects.onnx.graph import Node, Value
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.specification import TABLE

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
NBITS, GATHER = "MatMulNBits", "GatherBlockQuantized"
_INTEGER_OPERATORS = ("MatMulInteger", "ConvInteger")


class Slots(NamedTuple):
    """Indexes of a node's inputs. The data is None for the node's result."""

    data: int | None = None
    scale: int | None = None
    zero_point: int | None = None
    #: True for the weight of a fused operator, which may have a scale for each output channel.
    is_weight: bool = False


_SLOTS = {
    op_type: [Slots(**slots) for slots in entry["tensors"]]
    for entry in TABLE["quantized"]
    for op_type in entry["operators"]
}


class Use(NamedTuple):
    """One node's view of one quantized tensor."""

    node: Node
    slots: Slots
    data: Value | None
    scale: Value | None
    zero_point: Value | None
    #: The input that names the scale. That of an integer operator is in a later node.
    scale_at: Path

    @property
    def is_result(self) -> bool:
        return self.slots.data is None

    @property
    def is_blocked(self) -> bool:
        return self.node.op_type in (NBITS, GATHER) or self.node.integer("block_size", 0) != 0

    @property
    def zero_point_at(self) -> Path:
        index = self.slots.zero_point
        return (
            self.node.at if index is None or self.node.omits(index) else self.node.input_at(index)
        )

    def is_disputed(self, context: Context) -> bool:
        """Whether a fault in the node, or in the size of an operand, is already reported."""
        operands = [each for each in (self.data, self.scale, self.zero_point) if each]
        shapes = (each.shape_at for each in operands if each.stored)
        return context.reported(self.node.at, self.scale_at, *shapes)


class Uses:
    """Rules share one, through `context.derive(Uses, model)`."""

    def __init__(self, model: Onnx, _: Context) -> None:
        later = dict(_later_scales(model))
        self.all = [use for node in model.nodes(*_SLOTS) for use in _uses(node, later)]
        self._making = {use.data: use for use in self.all if use.is_result and use.data}
        self._dequantizing = {use.node: use for use in self.of(DEQUANTIZE)}

    def of(self, *op_types: str) -> list[Use]:
        return [use for use in self.all if use.node.op_type in op_types]

    def making(self, value: Value | None) -> Use | None:
        """The use whose result is this quantized value."""
        return self._making.get(value) if value else None

    def behind(self, value: Value | None) -> Use | None:
        """The DequantizeLinear whose result is this value."""
        return self._dequantizing.get(value.producer) if value and value.producer else None


def _uses(node: Node, later: dict[Node, tuple[Value, Path]]) -> Iterator[Use]:
    all_slots = list(_SLOTS[node.op_type])
    if node.op_type == "QLinearConcat":
        all_slots += [Slots(at, at + 1, at + 2) for at in range(2, len(node.inputs), 3)]
    for slots in all_slots:
        data = next(iter(node.outputs), None) if slots.data is None else node.input(slots.data)
        scale = node.input(slots.scale)
        scale_at = node.at if slots.scale is None else node.input_at(slots.scale)
        if slots.is_weight and node in later:
            scale, scale_at = later[node]
        yield Use(node, slots, data, scale, node.input(slots.zero_point), scale_at)


def _later_scales(model: Onnx) -> Iterator[tuple[Node, tuple[Value, Path]]]:
    """Dynamic quantization ends in Mul(Cast(product), Mul(the input's scale, the weight's))."""
    for node in model.nodes("Mul"):
        makers = {
            each.producer.op_type: each.producer for each in node.inputs if each and each.producer
        }
        product = makers["Cast"].input(0) if "Cast" in makers else None
        scales = makers.get("Mul")
        integer = product.producer if product else None
        if not scales or not integer or not integer.is_a(*_INTEGER_OPERATORS):
            continue
        for index in (0, 1):
            of_weight, of_input = scales.input(index), scales.input(1 - index)
            maker = of_input.producer if of_input else None
            if of_weight and maker and maker.is_a("DynamicQuantizeLinear"):
                yield integer, (of_weight, scales.input_at(index))


def skip_unknown_shapes(context: Context) -> None:
    context.skip("scale-shapes", "Some shapes are not declared", "scale shape checks")
