"""Rules about the types of values, where those are declared or follow directly."""

from collections import Counter
from collections.abc import Iterator

from qlint.api import Context, Problem, Related, Stage, dims, quote, rule
from qlint.rules.checks.graphs.rules import value_info_mismatch
from qlint.rules.dialects.onnx.graph import Node, Value, differ, show_shape
from qlint.rules.dialects.onnx.inference import Clash, Contradiction
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.quantized import NBITS
from qlint.rules.dialects.onnx.signatures import Fault, misfits
from qlint.rules.dialects.onnx.specification import TABLE, is_float, type_name

_QUANTIZED = {name for each in TABLE["quantized"] for name in each["operators"]}
_HALF_CONVERTED = "a conversion stopped halfway: convert the operand too, or insert a Cast"


@rule("operand-type-mismatch", "error", topic="graphs", on=Onnx, stage=Stage.RELATIONS)
def operand_type_mismatch(model: Onnx, context: Context) -> Iterator[Problem]:
    """An operand of an ONNX node has a type that the operator or the other operands rule out.

    The model does not load. The usual causes are a half-finished conversion to float16, and a zero
    point of another type than its tensor. A result that is declared with another type than its
    node gives it counts too. Only types that are declared or follow directly are compared.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float16[2] x) => (float16[2] y)
      - <float[2] bias = {0.0, 0.0}>
      + <float16[2] bias = {0, 0}>
        { y = Add(x, bias) }
    """
    for fault in model.type_faults:
        node = fault.node
        if context.reported(node.at, *(value.dtype_at for value in node.inputs if value)):
            continue
        yield _clash(fault) if isinstance(fault, Clash) else _contradiction(fault)
    yield from _refusals(model, context, are_late=False)
    for node in model.nodes("QuantizeLinear"):
        stated, zero = type_name(node.integer("output_dtype")), node.input(2)
        if stated and zero and zero.dtype not in (None, stated) and not context.reported(node.at):
            yield Problem(
                node.attribute_at("output_dtype"),
                f"{node.label} has output_dtype {stated}, "
                f"but its zero point {quote(zero.name)} is {zero.dtype}",
                related=(Related(zero.dtype_at, "the zero point's type"),),
                subject=node.name,
                group=("output_dtype", stated, zero.dtype),
            )


@operand_type_mismatch.also(on=Onnx, stage=Stage.LATE_CONSEQUENCES)
def block_operand_type_refused(model: Onnx, context: Context) -> Iterator[Problem]:
    """Where a block operator has a choice of types, its layout says better which one it needs."""
    return _refusals(model, context, are_late=True)


def _refusals(model: Onnx, context: Context, *, are_late: bool) -> Iterator[Problem]:
    clashing = {fault.node for fault in model.type_faults if isinstance(fault, Clash)}
    for node, faults, _ in context.derive(misfits, model):
        fault = next((each for each in faults if each.dtypes is not None), None)
        if fault is None or node in clashing:
            continue
        is_late = node.is_a(NBITS) and len(fault.dtypes or ()) > 1
        types = (value.dtype_at for value in node.inputs if value)
        if is_late == are_late and not context.reported(node.at, *types):
            yield from _refused(node, fault)


def _clash(clash: Clash) -> Problem:
    node = clash.node
    operands = {index: value for index, value in enumerate(node.inputs) if value}
    operands = {index: operands[index] for index in clash.indexes}
    usual = _usual(node, list(operands.values()))
    index, odd = next(each for each in operands.items() if each[1].dtype != usual.dtype)
    return Problem(
        node.input_at(index),
        f"{node.label} takes {quote(odd.name)} as {odd.dtype}, "
        f"but {quote(usual.name)} as {usual.dtype}",
        help=_advice(node, odd, usual.dtype),
        related=(
            Related(odd.dtype_at, f"this is {odd.dtype}"),
            Related(usual.dtype_at, f"this is {usual.dtype}"),
        ),
        subject=node.name,
        group=frozenset((odd.dtype, usual.dtype)),
        covers=tuple(value.dtype_at for value in operands.values()),
    )


def _refused(node: Node, fault: Fault) -> Iterator[Problem]:
    allowed = fault.dtypes or []
    needed = allowed[0] if len(allowed) == 1 else None
    wanted = needed or (
        f"one of {', '.join(allowed)}" if allowed else "a sequence, map or optional"
    )
    if odd := node.input(int(fault.at[-1])):
        yield Problem(
            (*node.at, *fault.at),
            f"{node.label} takes {quote(odd.name)} as {odd.dtype}, but needs {wanted} there",
            help=_advice(node, odd, needed) if allowed else None,
            related=(Related(odd.dtype_at, f"this is {odd.dtype}"),),
            subject=node.name,
            group=frozenset((odd.dtype, needed)),
            covers=(odd.dtype_at,),
        )


def _usual(node: Node, operands: list[Value]) -> Value:
    """By majority, with the result's vote. In a tie, a converter more likely missed a constant."""
    votes = Counter(value.dtype for value in operands)
    votes.update(each.declared.dtype for each in node.outputs[:1] if each and each.declared)
    return max(operands, key=lambda value: (votes[value.dtype], value.stored is None))


def _advice(node: Node, odd: Value, usual_type: str | None) -> str:
    if is_float(odd.dtype) and is_float(usual_type):
        return _HALF_CONVERTED
    if node.op_type in _QUANTIZED and usual_type and not is_float(usual_type):
        return "a zero point has the type of its quantized tensor"
    return "insert a Cast"


def _contradiction(fault: Contradiction) -> Problem:
    node, result, made = fault
    declared = result.declared.dtype if result.declared else None
    return Problem(
        result.dtype_at,
        f"{quote(result.name)} is declared as {declared}, but {node.label} makes {made}",
        help="correct the declaration, or insert a Cast",
        related=(Related(node.at, "the node"),),
        subject=result.name,
        group=frozenset((declared, made)),
    )


@value_info_mismatch.also(on=Onnx)
def initializer_is_misdeclared(model: Onnx, context: Context) -> Iterator[Problem]:
    for graph in model.graphs:
        inputs = {each.at for each in graph.inputs}
        for value in graph.values.values():
            is_input = value.declared is not None and value.declared.at in inputs
            if not is_input and (problem := _misdeclared(value, context)):
                yield problem


@value_info_mismatch.also(on=Onnx, stage=Stage.LATE_VALUES)
def input_does_not_fit_its_default(model: Onnx, context: Context) -> Iterator[Problem]:
    """This runs early, as it explains faults of the nodes. The warning must not hide those."""
    for graph in model.graphs:
        for declared in graph.inputs:
            value = graph.values[declared.name]
            if value.declared is declared and (problem := _misdeclared(value, context)):
                yield problem._replace(severity="error")


def _misdeclared(value: Value, context: Context) -> Problem | None:
    stored, declared = value.stored, value.declared
    if not stored or not declared or context.reported(stored.shape_at, stored.dtype_at):
        return None
    name = quote(value.name)
    if declared.dtype not in (None, stored.dtype):
        return Problem(
            declared.dtype_at,
            f"{name} is declared as {declared.dtype}, but holds {stored.dtype}",
            related=(Related(stored.dtype_at, "the tensor's own type"),),
            subject=value.name,
            group="type",
            covers=(stored.dtype_at,),
        )
    # onnxruntime-genai's builder writes an empty shape for one that it does not state.
    is_unstated = declared.shape == () and declared.at[-2] == "value_info"
    if declared.shape is None or is_unstated or not differ(declared.shape, stored.shape):
        return None
    return Problem(
        declared.shape_at,
        f"{name} is declared as {show_shape(declared.shape)}, "
        f"but has the shape {dims(stored.shape)}",
        related=(Related(stored.shape_at, "the tensor's own shape"),),
        subject=value.name,
        group="shape",
    )
