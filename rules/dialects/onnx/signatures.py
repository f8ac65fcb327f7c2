"""Each node against its operator's signature, in the model's opset and in the others."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from qlint.api import Context, Path, Problem, Related, Stage, did_you_mean, plural, quote, rule
from qlint.rules.dialects.onnx.graph import Graph, Node
from qlint.rules.dialects.onnx.inference import by_variable
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.specification import (
    ATTRIBUTE_KINDS,
    MICROSOFT,
    STANDARD,
    TABLE,
    Signature,
    attribute_kind,
    newest_opset,
    operators_of,
    signature,
    type_at,
    type_name,
)

_EXPERIMENTAL = frozenset(TABLE["experimental_operators"])
_FIELD_OF = {each["name"]: each["field"] for each in ATTRIBUTE_KINDS.values()}
_VALUE_FIELDS = frozenset(_FIELD_OF.values())
#: A number, a text or a list that is not written is zero or empty. These have no such default.
_NEED_A_VALUE = ("tensor", "sparse_tensor", "graph", "type_proto")
#: Each suggestion takes a search of all the operators.
_MOST_SUGGESTIONS = 3


class _Attribute(NamedTuple):
    #: A name that repeats has a number here.
    key: str
    name: str
    kind: str | None
    #: Those that hold a value.
    fields: frozenset[str]
    is_reference: bool


class _Form(NamedTuple):
    """All that decides whether a node fits. Most of a model's nodes share theirs with others."""

    domain: str
    op_type: str
    opset: int
    #: Whether each is named, and not omitted.
    inputs: tuple[bool, ...]
    outputs: tuple[bool, ...]
    dtypes: tuple[str | None, ...]
    attributes: tuple[_Attribute, ...]
    #: The `output_dtype` of a QuantizeLinear.
    quantized_dtype: str | None


class Fault(NamedTuple):
    #: Within the node.
    at: Path
    #: What the node does, such as "has 3 inputs". Empty if the opset lacks its operator.
    feature: str
    #: What the operator wants instead.
    contrast: str = ""
    #: For an input of a wrong type, those that are allowed.
    dtypes: list[str] | None = None


class Misfit(NamedTuple):
    node: Node
    faults: list[Fault]
    #: The nearest opset that the node fits. A later one is preferred.
    fitting_opset: int | None

    @property
    def needs_later_opset(self) -> bool:
        return self.fitting_opset is not None and self.fitting_opset > (self.node.opset or 0)


def misfits(model: Onnx, context: Context) -> list[Misfit]:
    verdicts: dict[_Form, tuple[list[Fault], int | None]] = {}
    found = []
    for graph in model.running_graphs():
        is_function = graph.at == graph.function_at
        folds_constants = graph is model.main or graph.function_at
        for node in graph.nodes:
            is_folded = folds_constants and _is_folded(node, graph)
            if is_folded or not _is_judged(node, model, context):
                continue
            form = _form(node, is_function)
            if form not in verdicts:
                verdicts[form] = _judge(form)
            faults, fitting_opset = verdicts[form]
            if faults:
                found.append(Misfit(node, faults, fitting_opset))
    return found


def _is_judged(node: Node, model: Onnx, context: Context) -> bool:
    opset, newest = node.running_opset, newest_opset(node.domain)
    if opset is None or newest is None or not node.op_type or model.function_of(node):
        return False
    if opset > newest:
        cause = f"The opset of {node.domain} is newer than {newest}"
        context.skip("operators", cause, "operator checks")
        return False
    if node.domain == MICROSOFT and node.op_type not in operators_of(MICROSOFT):
        context.skip("operators", f"An operator of {MICROSOFT} is unknown", "checks of it")
        return False
    return node.domain != STANDARD or node.op_type not in _EXPERIMENTAL


def _is_folded(node: Node, graph: Graph) -> bool:
    """Whether onnxruntime can make it an initializer unchecked, from its first attribute."""
    if node.op_type != "Constant" or len(node.outputs) != 1 or not node.attributes:
        return False
    if node.inputs and graph.function_at:
        return False
    first = next(iter(node.attributes.values()))
    kind = attribute_kind(first)
    return kind is not None and (kind not in _NEED_A_VALUE or _FIELD_OF[kind] in first)


def _form(node: Node, is_in_function: bool) -> _Form:
    attributes = [_attribute(key, each) for key, each in node.attributes.items()]
    if is_in_function:  # there onnxruntime takes the last of a name that repeats
        attributes = list({each.name: each for each in attributes}.values())
    is_quantize = node.op_type == "QuantizeLinear"
    return _Form(
        node.domain,
        node.op_type,
        node.running_opset or 0,
        inputs=tuple(map(bool, node.entry.get("input", ()))),
        outputs=tuple(map(bool, node.outputs)),
        dtypes=tuple(value.dtype if value else None for value in node.inputs),
        attributes=tuple(attributes),
        quantized_dtype=type_name(node.integer("output_dtype")) if is_quantize else None,
    )


def _attribute(key: str, entry: dict[str, Any]) -> _Attribute:
    fields = _VALUE_FIELDS.intersection(entry)
    is_reference = bool(entry.get("ref_attr_name"))
    return _Attribute(key, entry.get("name", ""), attribute_kind(entry), fields, is_reference)


def _judge(form: _Form) -> tuple[list[Fault], int | None]:
    faults = list(_faults(form, form.opset))
    fitting_opset = _fitting_opset(form) if faults else None
    if fitting_opset and fitting_opset > form.opset:
        # What is to blame is what the opset just before that one still lacks.
        faults = list(_faults(form, fitting_opset - 1)) or faults
    return faults, fitting_opset


def _fitting_opset(form: _Form) -> int | None:
    starts = [int(since) for since in operators_of(form.domain).get(form.op_type, ())]
    later = [since for since in starts if since > form.opset]
    earlier = [since - 1 for since in reversed(starts) if since <= form.opset]
    for opset in later + earlier:
        known = signature(form.domain, form.op_type, opset)
        if known and not any(_faults(form, opset)):
            sharing = by_variable(known, form.dtypes).values()
            if all(len(set(dtypes.values())) == 1 for dtypes in sharing):
                return opset
    return None


def _faults(form: _Form, opset: int) -> Iterator[Fault]:
    known = signature(form.domain, form.op_type, opset)
    if known is None:
        yield Fault((), "")
        return
    yield from _attribute_faults(form, known)
    yield from _operand_faults(form, known)
    for index, dtype in enumerate(form.dtypes):
        allowed = known.dtypes.get(type_at(known.inputs, index))
        if dtype and allowed is not None and dtype not in allowed:
            yield Fault(("input", index), f"takes {dtype}", dtypes=allowed)
    # Without a zero point, this is the only place that gives the quantized type.
    made = form.quantized_dtype if "output_dtype" in known.attributes else None
    if made and made not in known.dtypes.get(known.outputs[0].type, ()):
        yield Fault(("attribute", "output_dtype"), f"makes {made}", "that is no quantized type")


def _attribute_faults(form: _Form, known: Signature) -> Iterator[Fault]:
    names: set[str] = set()
    for attribute in form.attributes:
        contrast = "it has that already" if attribute.name in names else _flaw(attribute, known)
        if contrast:
            feature = f"has the attribute {quote(attribute.name)}"
            yield Fault(("attribute", attribute.key), feature, contrast)
        names.add(attribute.name)
    for name in known.required_attributes:
        if name not in names:
            yield Fault((), f"omits the attribute {quote(name)}", "the operator requires it")


def _flaw(attribute: _Attribute, known: Signature) -> str | None:
    _, name, kind, fields, is_reference = attribute
    wanted = known.attributes.get(name)
    # Two underscores mark a tool's own note.
    if wanted is None and not (name and known.is_open) and not name.startswith("__"):
        return f"the operator has {', '.join(known.attributes) or 'none'}"
    if kind is None:
        return "does not state its kind"
    if wanted not in (None, kind):
        return f"as {kind} where the operator takes {wanted}"
    if fields - {_FIELD_OF[kind]}:
        return f"its value is not of the kind that it states, {kind}"
    if kind in _NEED_A_VALUE and wanted and not fields and not is_reference:
        return "no value for it"
    return None


def _operand_faults(form: _Form, known: Signature) -> Iterator[Fault]:
    for side, named, operands, least in (
        ("input", form.inputs, known.inputs, known.least_inputs),
        ("output", form.outputs, known.outputs, known.least_outputs),
    ):
        count, most = len(named), len(operands)
        feature = f"has {plural(count, side)}"
        if count < least:
            yield Fault((), feature, f"needs at least {least}")
        elif count > most and not (operands and operands[-1].repeats):
            yield Fault((side, most), feature, f"may have at most {most}")
        elif side == "output" and known.output_counts and count not in known.output_counts:
            yield Fault((), feature, f"needs {' or '.join(map(str, known.output_counts))}")
        for index, (is_named, operand) in enumerate(zip(named, operands, strict=False)):
            if operand.is_required and not is_named:
                yield Fault((side, index), f"omits {side} {index}", "the operator requires it")


@rule("operator-invalid", "error", topic="graphs", on=Onnx, stage=Stage.LATE_VALUES)
def operator_invalid(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX node does not fit its operator, or its opset has no such operator.

    It has too few or too many inputs or outputs, or an attribute that is missing, unknown, repeated
    or of the wrong kind. The model does not load. The usual cause is an opset that was raised
    without converting the nodes. In `com.microsoft`, whose operators change between releases of
    onnxruntime, this is a warning.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[2, 3] x) => (float[3, 2] y) {
      -   y = Transpose<axes = [1, 0]>(x)
      +   y = Transpose<perm = [1, 0]>(x)
        }
    """
    return _problems([each for each in context.derive(misfits, model) if not _is_own(each)])


@operator_invalid.also(on=Onnx, stage=Stage.LAST)
def runtime_operator_invalid(model: Onnx, context: Context) -> Iterator[Problem]:
    own = [each for each in context.derive(misfits, model) if _is_own(each)]
    for problem in _problems([each for each in own if not context.reported(each.node.at)]):
        yield problem._replace(severity="warning")


def _is_own(misfit: Misfit) -> bool:
    return misfit.node.domain == MICROSOFT


def _problems(found: list[Misfit]) -> Iterator[Problem]:
    suggestions: dict[str, str | None] = {}
    for misfit in found:
        node, faults, fitting_opset = misfit
        fault = next((each for each in faults if each.dtypes is None), None)
        if fault is None or misfit.needs_later_opset:
            continue
        message, advice = f"{node.label} {fault.feature}, but {fault.contrast}", None
        if not fault.feature:
            message = f"{node.label} is no operator of {node.domain} in opset {node.opset}"
            operators = operators_of(node.domain)
            is_new = node.op_type not in operators and node.op_type not in suggestions
            if is_new and len(suggestions) < _MOST_SUGGESTIONS:
                suggestions[node.op_type] = did_you_mean(node.op_type, list(operators))
            advice = suggestions.get(node.op_type) or "a custom operator needs a domain of its own"
        if fitting_opset:
            advice = f"the node fits opset {fitting_opset}: raising an opset takes a conversion"
        yield Problem(
            (*node.at, *fault.at),
            message,
            help=advice,
            related=(Related(("opset_import", node.domain), "the opset"),) if fitting_opset else (),
            subject=node.name,
            group="opset" if fitting_opset else (node.op_type, fault.feature, fault.contrast),
        )
