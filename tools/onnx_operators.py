"""Prints rules/tables/onnx-operators.json, from the schemas of onnx and onnxruntime."""

import json
import re

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from qlint.rules.dialects.onnx.specification import ELEMENT_TYPES, MICROSOFT, STANDARD

_QUANTIZED = re.compile(r"QLinear.*|.*[qQ]uantizeLinear|.*Integer")
_DTYPES = {
    f"tensor({onnx.TensorProto.DataType.Name(number).lower()})": each.name
    for number, each in ELEMENT_TYPES.items()
}


def _allowed(schema, operand):
    constraints = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    variable = getattr(operand, "type_str", None) or operand.typeStr
    return variable, constraints.get(variable, [variable])


def _operand(schema, operand):
    variable, allowed = _allowed(schema, operand)
    is_variadic = operand.option.name == "Variadic"
    is_alike = getattr(operand, "is_homogeneous", getattr(operand, "isHomogeneous", None))
    if is_variadic and not is_alike:
        return "-*"
    written = _DTYPES.get(allowed[0], "-") if len(allowed) == 1 else variable
    return written + "*" * is_variadic


def _signatures(schemas):
    table = {}
    for schema in sorted(schemas, key=lambda each: (each.name, each.since_version)):
        inputs = [_operand(schema, each) for each in schema.inputs]
        outputs = [_operand(schema, each) for each in schema.outputs]
        written = " ".join([*inputs, "->", *outputs])
        versions = table.setdefault(schema.name, {})
        if list(versions.values())[-1:] != [written]:
            versions[str(schema.since_version)] = written
    return table


def _features(schemas):
    """For each quantized operator, the first opset with it, each attribute and each input type."""
    table = {}
    for schema in sorted(schemas, key=lambda each: (each.name, each.since_version)):
        if not _QUANTIZED.fullmatch(schema.name):
            continue
        since = schema.since_version
        blank = {"since": since, "attributes": {}, "inputs": [{} for _ in schema.inputs]}
        known = table.setdefault(schema.name, blank)
        for name in sorted(schema.attributes):
            known["attributes"].setdefault(name, since)
        for types, operand in zip(known["inputs"], schema.inputs, strict=True):
            for name in _allowed(schema, operand)[1]:
                types.setdefault(_DTYPES[name], since)
    return table


def derive(newest_opset):
    standard = [
        each
        for each in onnx.defs.get_all_schemas_with_history()
        if each.domain == "" and each.since_version <= newest_opset
    ]
    known = {(each.name, each.since_version) for each in standard}
    of_runtime = get_all_operator_schema()
    # onnxruntime puts some operators of its own, such as an early LayerNormalization, among them.
    added = [
        each
        for each in of_runtime
        if each.domain == "" and each.since_version == 1 and (each.name, 1) not in known
    ]
    return {
        "newest_opset": newest_opset,
        "features": _features(standard),
        "signatures": {
            STANDARD: _signatures(standard + added),
            MICROSOFT: _signatures(each for each in of_runtime if each.domain == MICROSOFT),
        },
    }


def _render(value, levels, indent=""):
    """JSON with a line for each operator."""
    if levels == 0 or not isinstance(value, dict):
        return json.dumps(value)
    inner = indent + "  "
    lines = [f'{inner}"{key}": {_render(each, levels - 1, inner)}' for key, each in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    print(_render(derive(onnx.defs.onnx_opset_version()), levels=3))
