"""Rules about what a model's IR version and opsets allow."""

from collections.abc import Iterator

from qlint.api import Context, Former, Problem, Related, Stage, quote, rule
from qlint.rules.checks.graphs.rules import ir_version_too_old
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.signatures import misfits
from qlint.rules.dialects.onnx.specification import BY_NAME


@rule("opset-too-old", "error", topic="graphs", on=Onnx, stage=Stage.LATE_VALUES)
def opset_too_old(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX node uses an operator, an attribute, an input or a type of a later opset.

    The model does not load. In quantized operators `axis` needs opset 13, float16 scales 19, and
    `block_size` and types of 4 or 16 bits 21. onnxruntime's quantizer writes this fault when it is
    asked for `per_channel` on a model of opset 11. Reported once for a model.

    Example model.onnx:
      - <ir_version: 10, opset_import: ["": 11]>
      + <ir_version: 10, opset_import: ["": 13]>
        net (int8[2, 8] q) => (float[2, 8] y) <float[2] scale = {0.5, 0.25}> {
          y = DequantizeLinear<axis = 0>(q, scale)
        }
    """
    too_new = [each for each in context.derive(misfits, model) if each.needs_later_opset]
    enough: dict[str, int] = {}
    for node, _, since in too_new:
        enough[node.domain] = max(enough.get(node.domain, 0), since or 0)
    for misfit in too_new:
        node, fault = misfit.node, misfit.faults[0]
        if any(context.reported(value.dtype_at) for value in node.inputs if value):
            continue
        feature = f"{fault.feature}, which " if fault.feature else ""
        had_one_type = len(fault.dtypes or ()) == 1
        yield Problem(
            (*node.at, *fault.at),
            f"{node.label} {feature}needs opset {misfit.fitting_opset}, "
            f"but the model imports {node.opset}",
            help=f"export the model again with opset {enough[node.domain]}, or convert it",
            related=(Related(("opset_import", node.domain), "the opset"),),
            subject=node.name,
            group="opset",
            formerly=(Former("operand-type-mismatch", node.name),) if had_one_type else (),
        )


@ir_version_too_old.also(on=Onnx)
def types_newer_than_the_model(model: Onnx, context: Context) -> Iterator[Problem]:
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
