"""Nodes against their operators, and the build of graphs."""

import json

import onnx
import onnxruntime
import pytest

from qlint.rules.dialects.onnx.specification import STANDARD, newest_opset, operator_table
from tests.fuzz import onnx_mutations
from tests.rules.dialects.onnx.examples import parse
from tests.rules.dialects.onnx.support import FAILS, IS_RECENT, NAME, check, findings, model
from tests.support import lint, skipped
from tools.onnx_operators import derive

Y = "/graph/node/y"
INVALID, OLD, TYPE = "E operator-invalid", "E opset-too-old", "E operand-type-mismatch"
GRAPH = """(float[2] x, int32[2] i, bool[2] b) => (float[2] z)
  <int64[1] s = {2}, int64 zero = {0}> { %s z = Neg(x) }"""


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"),
    [
        (14, "y = Reshape<allowzero = 1>(x, s)", None),
        (13, "y = Reshape<allowzero = 1>(x, s)", f"{OLD} {Y}/attribute/allowzero"),
        (14, "y = Reshape<allowzero = 1.0>(x, s)", f"{INVALID} {Y}/attribute/allowzero"),
        (14, "y = Reshape<allow = 1>(x, s)", f"{INVALID} {Y}/attribute/allow"),
        (14, "y = Reshape<__note = 1>(x, s)", None),
        (14, "y = Elu<alpha = 1.0, alpha = 1.0>(x)", f"{INVALID} {Y}/attribute/alpha#2"),
        (14, "y = Concat(x, x)", f"{INVALID} {Y}"),
        (14, "y = Add(x)", f"{INVALID} {Y}"),
        (14, "y = Add(x, x, x)", f"{INVALID} {Y}/input/2"),
        (14, "y = Where(b, , x)", f"{INVALID} {Y}/input/1"),
        (14, "y, more = Neg(x)", f"{INVALID} {Y}/output/1"),
        (14, "y, m = BatchNormalization(x, x, x, x, x)", f"{INVALID} {Y}"),
        (14, "y = Rellu(x)", f"{INVALID} {Y}"),
        (14, "y = Gelu(x)", f"{OLD} {Y}"),
        (14, "y = Upsample(x, x)", f"{INVALID} {Y}"),
        (12, "y = Unsqueeze(x, s)", f"{OLD} {Y}"),
        (13, "y = Unsqueeze<axes = [0]>(x)", f"{INVALID} {Y}/attribute/axes"),
        (14, "y = LayerNormalization<other = 1>(x, x)", None),
        (14, "y = SimplifiedLayerNormalization(x, x)", None),
        (11, "y = Constant<value_int = 1>()", None),
        (14, "y = CumSum(i, zero)", None),
        (14, "y = CumSum(b, zero)", f"{TYPE} {Y}/input/0"),
        (14, "y = Sqrt(i) w = Exp(y)", f"{TYPE} {Y}/input/0"),
        (14, "y = SequenceLength(x)", f"{TYPE} {Y}/input/0"),
        (13, "y = Relu(i)", f"{OLD} {Y}/input/0"),
        (13, "h = Cast<to = 3>(x) y = Add(x, h)", f"{TYPE} {Y}/input/1"),
        (14, "y = com.microsoft.FastGelu(i)", f"{TYPE} {Y}/input/0"),
        (14, "y = com.microsoft.BiasGelu(x)", f"W operator-invalid {Y}"),
    ],
)
def test_a_node_against_its_operator(opset, nodes, expected):
    check(model(GRAPH % nodes, opset), expected, FAILS)


@pytest.mark.parametrize(
    ("opset", "nodes", "advice"),
    [
        (14, "y = Rellu(x)", 'did you mean "Relu"?'),
        (13, "y = Unsqueeze<axes = [0]>(x)", "the node fits opset 12"),
        (13, "y = Gelu(x) w = Relu(i)", "export the model again with opset 20"),
    ],
)
def test_the_advice(opset, nodes, advice):
    findings(model(GRAPH % nodes, opset))
    (finding,) = lint().findings
    assert finding.help.startswith(advice)


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [(newest_opset(STANDARD) + 1, "y = Add<new = 1>(x, i)"), (21, "y = com.microsoft.New(x)")],
)
def test_what_is_newer_than_the_table_is_a_skipped_check(opset, nodes):
    assert findings(model(GRAPH % nodes, opset)) == []
    assert "operators" in skipped()[NAME]


THEN = f"{Y}/attribute/then_branch/g"
BRANCH = """(bool c, float x) => (float z) {
  before = Neg(x)
  y = If<else_branch = a () => (float p) { p = Neg(before) }, then_branch = b () => %s>(c)
  apart = Abs(x)
  z = Add(y, apart)
}"""


@pytest.mark.parametrize(
    ("branch", "expected"),
    [
        ("(float q) { q = Neg(apart) }", None),
        ("(float y) { y = Neg(x) }", None),
        ("(float q) { q = Neg<a = 1>(x) }", f"{INVALID} {THEN}/node/q/attribute/a"),
        ("(float q) { q = Neg(h) h = Neg(x) }", f"E graph-invalid {THEN}/node/q/input/0"),
        ("(float x) { }", f"E graph-invalid {THEN}/output/x"),
        ("(float lost) { }", f"E input-undefined {THEN}/output/lost"),
        ("(float before) { before = Neg(x) }", f"E graph-invalid {THEN}/node/before/output/0"),
        ("(float q) { q = Neg(z) }", f"E graph-invalid {Y}"),
    ],
)
def test_subgraphs(branch, expected):
    check(BRANCH % branch, expected, FAILS)


def test_an_earlier_name_is_taken_even_if_the_node_does_not_wait_for_it():
    graph = """(bool c, float x) => (float y, float other) {
      other = Neg(x)
      y = If<else_branch = a () => (float p) { p = Neg(x) },
             then_branch = b () => (float other) { other = Abs(x) }>(c)
    }"""
    check(graph, "E graph-invalid /graph/node/y/attribute/then_branch/g/node/other/output/0", FAILS)


@pytest.mark.parametrize(
    ("call", "opset", "body", "expected"),
    [
        ("local.F", 21, "b = Neg<k = 1>(a)", f"{INVALID} /functions/F/node/b/attribute/k"),
        ("Neg", 21, "b = Neg<k = 1>(a)", None),
        ("local.F", 13, "b = Gelu(a)", None),
        ("local.F", 21, "b = Neg(h) h = Neg(a)", "E graph-invalid /functions/F/node/b/input/0"),
        ("local.F", 21, "b = local.F(a)", "E graph-invalid /functions/F"),
        (
            "local.F",
            11,
            "s = Constant<value_ints = [0]>() b = ReduceSum(a, s)",
            "E graph-invalid /functions/F/opset_import/ai.onnx",
        ),
    ],
)
def test_functions(call, opset, body, expected):
    result = parse(f"""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        net (float[1] x) => (float[1] y) {{ y = {call}(x) }}
        <domain: "local", opset_import: ["": {opset}, "local": 1]>
        F (a) => (b) {{ {body} }}
    """)
    check(result, expected, FAILS)


def test_an_input_needs_a_type_and_an_output_does_not():
    result = model("(float x) => (float y) { y = Neg(x) }")
    result.graph.output[0].ClearField("type")
    check(result, None)
    result.graph.input[0].ClearField("type")
    check(result, "E graph-invalid /graph/input/x", FAILS)


@pytest.mark.skipif(not IS_RECENT, reason="other releases refuse other models")
def test_edits_of_onnxs_own_models_are_errors_where_both_loaders_refuse_them():
    cases = onnx_mutations.node_models("if_", "scan", "clip", "cumsum", "gemm", "unsqueeze")
    models = dict(list(cases.items())[::8])
    models |= {f"{name} in a function": onnx_mutations.in_function(models[name]) for name in models}
    outcomes = []
    for name, each in models.items():
        assert onnx_mutations.errors(each, ".") == [], name
        outcomes += [(name, *trial) for trial in onnx_mutations.trials(name, each, 10, ".")]
    # onnxruntime takes this malformed Constant, and fails only as it infers the branches' types.
    needs_inference = ("test_if in a function", "attribute_mislabelled", "missed")
    assert [each for each in outcomes if each[-1] in onnx_mutations.WRONG] == [needs_inference]
    assert sum(each[-1] == "both refuse" for each in outcomes) > 50


def test_the_table_is_not_stale():
    table = operator_table()
    for package in (onnx, onnxruntime):
        installed, recorded = (
            [int(part) for part in version.split(".")[:2]]
            for version in (package.__version__, table[package.__name__])
        )
        if installed < recorded:
            pytest.skip(f"this {package.__name__} is older than the table")
    derived = json.loads(json.dumps(derive()))
    for key in ("newest_opsets", "type_sets", "operators"):
        assert table[key] == derived[key], "run python -m tools.onnx_operators"
