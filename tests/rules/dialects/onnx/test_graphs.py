"""Names, scopes, versions and operand types."""

import onnx
import pytest

from qlint.plugins.registry import Registry
from qlint.rules.dialects.onnx.model import Onnx
from tests.rules.dialects.onnx.examples import parse
from tests.rules.dialects.onnx.support import FAILS, RUNS, check, findings, model
from tests.support import lint

Y = "/graph/node/y"
IF = """(bool c, float[2] x) => (float[2] y) {
  y = If<then_branch = a () => (float[2] p) <float[2] k = {1, 2}> { p = Add(x, k) },
         else_branch = b () => (float[2] q) <%s> { q = Add(x, k) }>(c)
}"""
ELSE = f"{Y}/attribute/else_branch/g"


@pytest.mark.parametrize(
    ("graph", "expected", "outcome"),
    [
        ("(float[2] x) => (float[2] y) { y = Neg(h) }", f"E input-undefined {Y}/input/0", FAILS),
        ("(float[2] x) => (float[2] y) { h = Neg(x) }", "E input-undefined /graph/output/y", FAILS),
        ("(float[2] x) => (float[2] y) { y = Neg(h) h = Neg(x) }", None, RUNS),
        (
            "(float[2] x) => (float[2] y) { y = Add(x, h) h = Neg(y) }",
            f"E input-undefined {Y}",
            FAILS,
        ),
        ("(float[2] x) => (float[2] y) <float m = {1}> { y = Clip(x, , m) }", None, RUNS),
        (IF % "float[2] k = {3, 4}", None, RUNS),
        (IF % "float[2] j = {3, 4}", f"E input-undefined {ELSE}/node/q/input/1", FAILS),
        (IF % "float[2] k = {3}", f"E nbytes-mismatch {ELSE}/initializer/k/float_data", FAILS),
        (IF % "double[2] k = {3, 4}", f"E operand-type-mismatch {ELSE}/node/q/input/1", FAILS),
        (
            "() => (float y) <float w = {1}, float w = {2}> { y = Neg(w) }",
            "E duplicate-tensor /graph/initializer/w#2",
            RUNS,
        ),
        (
            "(float x) => (float y) { y = Neg(x) y = Abs(x) }",
            f"E duplicate-tensor {Y}#2/output/0",
            FAILS,
        ),
        ("(float w) => (float y) <float w = {1}> { y = Neg(w) }", None, RUNS),
        (
            "() => (int64[2] y) <int64 c> { c = Constant<value = int64[2] {1, 2}>() y = Neg(c) }",
            None,
            RUNS,
        ),
        (
            "(float w) => (float[N] y) <float[2] w = {1, 2}> { y = Neg(w) }",
            "E value-info-mismatch /graph/input/w/shape",
            FAILS,
        ),
        ("() => (float[1] y) <float[1] w = {1}, float[N] w> { y = Neg(w) }", None, RUNS),
        (
            "() => (float[1] y) <float[1] w = {1}, float[2] w> { y = Neg(w) }",
            "W value-info-mismatch /graph/value_info/w/shape",
            RUNS,
        ),
        (
            "() => (float[1] y) <float[1] w = {1}, float16[1] w> { y = Neg(w) }",
            "W value-info-mismatch /graph/value_info/w/elem_type",
            RUNS,
        ),
        (
            "(float16[1] w) => (float[1] y) <float[1] w = {1}> { y = Neg(w) }",
            "E value-info-mismatch /graph/input/w/elem_type",
            FAILS,
        ),
        (
            "(float[2] w) => (float[N] y) <float[1] w = {1}> { y = Neg(w) }",
            "E value-info-mismatch /graph/input/w/shape",
            FAILS,
        ),
    ],
)
def test_names(graph, expected, outcome):
    check(graph, expected, outcome)


HALF = "(float16[2] x) => (float16[2] y) <float[2] b = {1, 2}, float16[2] c = {0, 0}> { %s }"


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Add(x, c)", None),
        ("y = Add(x, b)", f"{Y}/input/1"),
        ("y = Add(b, x)", f"{Y}/input/0"),
        ("y = Sum(x, c, b)", f"{Y}/input/2"),
        ("h = Cast<to = 10>(b) y = Add(x, h)", None),
        ("y = Add(c, g) g = Relu(h) h = Cast<to = 1>(x)", f"{Y}/input/1"),
        ("y = Pow(x, b)", None),
        ("h = Add(x, b) g = Mul(h, c) y = Mul(g, x)", "/graph/node/h/input/1"),
        ("h = Constant<value_float = 2.0>() y = Mul(x, h)", f"{Y}/input/1"),
        ("h = Constant<value_int = 2>() y = Mul(x, h)", f"{Y}/input/1"),
        ("h = Constant<value = float16 {0}>() y = Mul(x, h)", None),
        ("s = Shape(x) h = ConstantOfShape(s) y = Mul(x, h)", f"{Y}/input/1"),
        ("s = Shape(x) h = ConstantOfShape<value = float16[1] {0}>(s) y = Mul(x, h)", None),
        ("e = Less(b, b) y = Where(e, x, c)", None),
        ("e = Less(b, b) y = Where(e, x, b)", f"{Y}/input/2"),
        ("y = Resize(x, , c)", f"{Y}/input/2"),
        ("y = com.microsoft.BiasGelu(x, b)", f"{Y}/input/1"),
        ("y = Relu(b)", "/graph/output/y/elem_type"),
        ("y = Cast<to = 1>(x)", "/graph/output/y/elem_type"),
    ],
)
def test_operand_types(nodes, expected):
    check(HALF % nodes, expected and f"E operand-type-mismatch {expected}", FAILS)


def test_stale_value_info_is_one_finding():
    graph = "(float16 x) => (float16 y) <float h, float g> { h = Neg(x) g = Neg(h) y = Add(g, x) }"
    check(graph, "E operand-type-mismatch /graph/value_info/h/elem_type", FAILS)


def test_a_stale_declaration_does_not_hide_a_clash_of_types():
    graph = "(float16[1] x) => (float16[1] y) <float[1] b = {1}, float16[1] b> { y = Add(x, b) }"
    check(graph, f"E operand-type-mismatch {Y}/input/1", FAILS)


def test_an_operator_of_another_domain_is_not_judged():
    result = model(HALF % "y = acme.Add(x, b)")
    assert findings(result) == [f"W domain-not-imported {Y}"]
    result.opset_import.add(domain="acme", version=1)
    assert findings(result) == []


def test_domains():
    graph = "(float[2] x) => (float[2] y) { y = com.microsoft.FastGelu(x) }"
    check(model(graph, microsoft=False), f"W domain-not-imported {Y}", RUNS)
    spelled_out = model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    spelled_out.opset_import[0].domain = "ai.onnx"
    check(spelled_out, None)


@pytest.mark.parametrize("name", ["a", "lost"])
def test_functions_have_their_own_names(name):
    result = parse(f"""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        net (float[2] x) => (float[2] y) {{ y = local.Twice<to = 1>(x) }}
        <domain: "local", opset_import: ["": 21]>
        Twice <to> (a) => (b) {{ c = Cast<to: int = @to>(a) b = Add(c, {name}) }}
    """)
    expected = "E input-undefined /functions/Twice/node/b/input/1"
    check(result, expected if name == "lost" else None, FAILS)


def test_sparse_initializers():
    result = model("() => (float[4] y) { y = Neg(w) }")
    values = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [1], [5])
    indices = onnx.helper.make_tensor("", onnx.TensorProto.INT64, [1], [2])
    result.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))
    check(result, None)
    result.graph.sparse_initializer[0].values.float_data.append(6)
    check(result, "E nbytes-mismatch /graph/sparse_initializer/w/values/float_data", FAILS)


def test_a_renamed_value_is_suggested():
    findings("(float x) => (float y) { hidden = Neg(x) y = Add(hiden, hiden) }")
    (finding,) = lint().findings
    assert (finding.help, finding.occurrences) == ('did you mean "hidden"?', 2)


def test_every_borrowed_id_is_declared():
    registry = Registry()
    used = {rule.id for rule in registry.rules_for(registry.dialects["onnx"], Onnx)}
    assert {"duplicate-key", "kv-pair-missing"} <= used <= registry.catalogue().keys()
