"""Rules about what a model's IR version and opsets allow."""

from collections.abc import Iterator

from qlint.api import Context, Path, Problem, Related, Stage, quote, rule
from qlint.rules.dialects.onnx.graph import Node
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.specification import BY_NAME, STANDARD, operator_table, type_name

#: Where a feature is used, what it is, and the first opset that has it.
Feature = tuple[Path, str, int]


@rule("opset-too-old", "error", topic="graphs", on=Onnx, stage=Stage.LATE_VALUES)
def opset_too_old(model: Onnx, context: Context) -> Iterator[Problem]:
    """A quantized ONNX operator uses an attribute or a type that its opset does not have.

    The model does not load. `axis` needs opset 13, float16 scales 19, and `block_size` and types of
    4 or 16 bits 21. onnxruntime's quantizer writes this fault when it is asked for `per_channel`
    on a model of opset 11. Reported once for a model.

    Example model.onnx:
      - <ir_version: 10, opset_import: ["": 11]>
      + <ir_version: 10, opset_import: ["": 13]>
        net (int8[2, 8] q) => (float[2, 8] y) <float[2] scale = {0.5, 0.25}> {
          y = DequantizeLinear<axis = 0>(q, scale)
        }
    """
    too_new = []
    for node in model.nodes(*operator_table()["features"]):
        if node.domain == STANDARD and node.opset is not None:
            at, feature, since = max(_features(node, context), key=lambda each: each[2])
            if since > node.opset:
                too_new.append((since, at, feature, node))
    enough = max((each[0] for each in too_new), default=0)
    for since, at, feature, node in too_new:
        yield Problem(
            at,
            f"{node.label} {feature}needs opset {since}, but the model imports {node.opset}",
            help=f"convert the model to opset {enough}, and quantize it again",
            related=(Related(("opset_import", STANDARD), "the opset"),),
            subject=node.name,
            group="opset",
        )


def _features(node: Node, context: Context) -> Iterator[Feature]:
    known = operator_table()["features"][node.op_type]
    yield node.at, "", known["since"]
    for name in node.attributes:
        if since := known["attributes"].get(name):
            yield node.attribute_at(name), f"has the attribute {name}, which ", since
    for index, (value, types) in enumerate(zip(node.inputs, known["inputs"], strict=False)):
        if value and value.dtype in types and not context.reported(value.dtype_at):
            yield node.input_at(index), f"takes {value.dtype}, which ", types[value.dtype]
    # Without a zero point, this is the only place that gives the quantized type.
    dtype = type_name(node.integer("output_dtype")) if node.op_type == "QuantizeLinear" else None
    if since := known["inputs"][-1].get(dtype):
        yield node.attribute_at("output_dtype"), f"makes {dtype}, which ", since


@rule("ir-version-too-old", "warning", topic="graphs", on=Onnx, stage=Stage.RELATIONS)
def ir_version_too_old(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX model holds a type that is newer than its IR version.

    onnxruntime runs it, but `onnx.checker` and the tools that call it refuse it. Float8 needs IR
    version 9, and int4 needs 10. Reported once for a model.

    Example model.onnx:
      - <ir_version: 9, opset_import: ["": 21]>
      + <ir_version: 10, opset_import: ["": 21]>
        net () => (uint4[2] w) <uint4[2] w = {33}> {}
    """
    too_new = [
        stored
        for stored in model.stored
        if stored.dtype in BY_NAME and BY_NAME[stored.dtype].since_ir > model.ir_version > 0
        if not context.reported(stored.dtype_at)
    ]
    if too_new:
        newest = max(too_new, key=lambda stored: BY_NAME[stored.dtype].since_ir)
        since = BY_NAME[newest.dtype].since_ir
        yield Problem(
            ("ir_version",),
            f"the IR version is {model.ir_version}, "
            f"but {quote(newest.name)} is {newest.dtype}, which needs {since}",
            help=f"set ir_version to {since}",
            related=(Related(newest.dtype_at, "the type"),),
        )


@rule("domain-not-imported", "warning", topic="graphs", on=Onnx, stage=Stage.LAST)
def domain_not_imported(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX node belongs to a domain that the model does not import.

    onnxruntime then assumes the newest version that it knows. `onnx.checker` and the tools that
    call it refuse the model. Reported once for each domain.

    Example model.onnx:
      - <ir_version: 10, opset_import: ["": 21]>
      + <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        net (float[4] x) => (float[4] y) { y = com.microsoft.FastGelu(x) }
    """
    for node in model.all_nodes():
        if node.opset is None:
            yield Problem(
                node.at,
                f"{node.label} is of the domain {quote(node.domain)}, which is not imported",
                help="add the domain to opset_import",
                related=(Related(("opset_import",), "the imports"),),
                subject=node.domain,
                group=node.domain,
            )
