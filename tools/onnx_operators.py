"""Prints rules/tables/onnx-operators.json, from the schemas of onnx and onnxruntime.

A version of an operator is null if it withdraws the operator. Otherwise it has:

- `operands`: each input and output as a dtype, a type variable, or "-" for any type. "?" marks one
  that may be omitted, and "*" one that repeats.
- `least`: the fewest inputs and outputs. `output_counts` is there if only some counts are allowed.
- `types`: for each variable of an input, its place in `type_sets`.
- `attributes`: each as name:kind, with "!" if it is required. `is_open` allows any others.
"""

import json

import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from qlint.rules.dialects.onnx.specification import (
    ATTRIBUTE_KINDS,
    ELEMENT_TYPES,
    MICROSOFT,
    domain_name,
)

_DTYPES = {
    f"tensor({onnx.TensorProto.DataType.Name(number).lower()})": each.name
    for number, each in ELEMENT_TYPES.items()
}
_MARKS = {"Single": "", "Optional": "?", "Variadic": "*"}


def _operand(schema, operand):
    """Its type as the table writes it, and the dtypes that it may have as a tensor."""
    constraints = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    variable = getattr(operand, "type_str", None) or operand.typeStr
    allowed = constraints.get(variable, [variable])
    dtypes = [name for written, name in _DTYPES.items() if written in allowed]
    is_alike = getattr(operand, "is_homogeneous", getattr(operand, "isHomogeneous", None))
    if operand.option.name == "Variadic" and not is_alike:
        return "-", dtypes
    if len(allowed) == len(dtypes) == 1:
        return dtypes[0], dtypes
    return variable if variable in constraints else "-", dtypes


def _written(schema, operands):
    return [_operand(schema, each)[0] + _MARKS[each.option.name] for each in operands]


def _refusal(schema, outputs, **attributes):
    """What the checker says of a node. Some of a schema shows in no other way."""
    node = helper.make_node(
        schema.name, ["x"] * schema.min_input, ["y"] * outputs, domain=schema.domain, **attributes
    )
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {schema.domain: schema.since_version}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError as error:
        return str(error)
    return ""


def _version(schema, is_standard, type_sets):
    if schema.deprecated:
        return None
    operands = [*_written(schema, schema.inputs), "->", *_written(schema, schema.outputs)]
    types = {}
    for variable, dtypes in (_operand(schema, each) for each in schema.inputs):
        if variable != "-" and variable not in dtypes:
            types[variable] = type_sets.setdefault(" ".join(dtypes), len(type_sets))
    version = {
        "operands": " ".join(operands),
        "least": [schema.min_input, schema.min_output],
        "types": types,
        "attributes": " ".join(
            f"{name}:{ATTRIBUTE_KINDS[int(each.type)]['name']}{'!' * each.required}"
            for name, each in sorted(schema.attributes.items())
        ),
        "is_open": not is_standard or _takes_any_attribute(schema),
        "output_counts": is_standard and _output_counts(schema),
    }
    return {key: value for key, value in version.items() if value}


def _takes_any_attribute(schema):
    refusal = _refusal(schema, schema.min_output, no_such_attribute=1)
    return "Unrecognized attribute" not in refusal and "deprecated" not in refusal


def _output_counts(schema):
    counts = range(schema.min_output, len(schema.outputs) + 1)
    allowed = [count for count in counts if "allowed output sizes" not in _refusal(schema, count)]
    return allowed if len(allowed) < len(counts) else None


def _by_version(schemas):
    return {(each.domain, each.name, each.since_version): each for each in schemas}


def derive():
    standard = _by_version(onnx.defs.get_all_schemas_with_history())
    domains = {domain for domain, _, _ in standard}
    # onnxruntime adds operators to the standard domain, and goes on running some withdrawn ones.
    of_runtime = _by_version(
        each for each in get_all_operator_schema() if each.domain in (*domains, MICROSOFT)
    )
    operators, type_sets = {}, {}
    for key, schema in sorted((standard | of_runtime).items()):
        domain, name, since = key
        versions = operators.setdefault(domain_name(domain), {}).setdefault(name, {})
        version = _version(schema, key in standard, type_sets)
        if list(versions.values())[-1:] != [version]:
            versions[str(since)] = version
    ranges = onnx.defs.C.schema_version_map()
    newest = {domain_name(domain): ranges[domain][1] for domain in sorted(domains)}
    return {
        "generated": "by python -m tools.onnx_operators: do not edit",
        "onnx": onnx.__version__,
        "onnxruntime": onnxruntime.__version__,
        "newest_opsets": {**newest, MICROSOFT: 1},
        "type_sets": list(type_sets),
        "operators": operators,
    }


def _render(value, levels):
    """JSON with a line for each operator."""
    if levels and isinstance(value, dict):
        lines = [f'"{key}":{_render(each, levels - 1)}' for key, each in value.items()]
        return "{\n" + ",\n".join(lines) + "\n}"
    return json.dumps(value, indent=0 if levels else None, separators=(",", ":"))


if __name__ == "__main__":
    print(_render(derive(), levels=3))
