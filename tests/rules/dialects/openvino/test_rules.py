"""The faults of a model whose XML parses."""

import pytest

from tests.rules.dialects.openvino.builder import (
    TEXT,
    WEIGHTS,
    Builder,
    classifier,
    findings,
    place,
    replaced,
)
from tests.rules.dialects.openvino.faults import HARMLESS, LOADED, REFUSED, spoilt


@pytest.mark.parametrize(("old", "new", "expected"), REFUSED + LOADED)
def test_one_edit_is_one_finding_at_that_edit(old, new, expected):
    text, at = spoilt(old, new)
    assert findings(text) == [f"{expected} {at}"]


@pytest.mark.parametrize(("old", "new"), HARMLESS)
def test_a_harmless_edit(old, new):
    assert findings(replaced(old, new), strict=True, deep=True) == []


def of(model, **options):
    return findings(*model.files().values(), **options)


def in_model(marked, model):
    return place(marked, model.files()["model.xml"])


@pytest.mark.parametrize(
    ("weights", "expected", "marked"),
    [
        (None, "E payload-missing", "|<net"),
        (b"", "E payload-size-mismatch", 'offset=|"0"'),
        (WEIGHTS[:20], "E payload-size-mismatch", 'offset=|"16"'),
        (WEIGHTS[:-1], "E payload-size-mismatch", 'offset=|"32"'),
        (WEIGHTS + b"\0", "W payload-size-mismatch", 'offset=|"32"'),
        (b"\xff" * 96, "W payload-size-mismatch", 'offset=|"32"'),
    ],
)
def test_a_bin_of_another_size(weights, expected, marked):
    assert findings(weights=weights, deep=True) == [f"{expected} {place(marked, TEXT)}"]


@pytest.mark.parametrize("weights", [None, b"", b"\0"])
def test_a_model_without_constants_needs_no_bin(weights):
    model = Builder()
    model.layer("Result", "y", [model.parameter("x", [1])])
    assert findings(model.files()["model.xml"], weights, strict=True) == []


def test_empty_constants_strings_padding_and_odd_widths():
    model = Builder()
    for dtype in ("u1", "u2", "u3", "u6"):
        model.constant(dtype, [9], dtype)
    model.weights += bytes(3)
    model.constant("words", [2], "string", b"\2\0\0\0ab")
    model.constant("nothing", [0], content=b"\0")
    assert of(model, deep=True) == []


def test_an_input_without_an_edge():
    model = classifier()
    model.edges.pop()
    at = in_model('"Result" version="opset1">\n      <input>\n        |<port', model)
    assert of(model) == [f"E input-undefined {at}"]


def test_a_layer_that_nothing_uses_may_lack_an_edge_and_still_load():
    model = classifier()
    model.layer("Relu", "spare", [0], ([1, 8], "f32"))
    model.edges.pop()
    at = in_model('"Relu" version="opset1">\n      <input>\n        |<port', model)
    assert of(model) == [f"W input-undefined {at}"]


def test_the_edges_of_a_lost_layer_are_one_finding():
    model = classifier()
    model.layers[4] = (0, [])
    at = in_model('to-layer=|"4"', model)
    assert of(model) == [f"E input-undefined {at}"]


def test_a_cycle():
    text, at = spoilt('from-layer="0" from-port="0"', 'from-layer=|"7" from-port="2"')
    assert findings(text) == [f"E input-undefined {at}"]


def test_a_matrix_that_does_not_fit_its_input():
    model = Builder()
    operands = [model.parameter("x", [1, 8]), model.constant("w", [4, 8])]
    model.layer("MatMul", "product", operands, ([1, 4], "f32"), 'transpose_b="false"')
    text, weights = model.files().values()
    at = place('shape=|"4, 8"', text)
    assert findings(text, weights) == [f"E op-shape-mismatch {at}"]
    assert findings(replaced('"false"', '"true"', text), weights) == []
    assert findings(replaced('shape="1,8"', 'shape="1,4"', text), weights) == []


def test_the_limits_of_a_fake_quantize():
    model = Builder()
    limits = [model.constant(f"limit{n}", [1, size]) for n, size in enumerate((8, 8, 1, 7))]
    model.layer("FakeQuantize", "q", [model.parameter("x", [-1, 8]), *limits], ([-1, 8], "f32"))
    text, weights = model.files().values()
    at = place('shape=|"1, 7"', text)
    assert findings(text, weights) == [f"E op-shape-mismatch {at}"]


def test_a_body_has_its_own_ids_and_the_same_bin():
    model = Builder()
    body = f"<then_body>\n{classifier().graph()}\n</then_body>"
    model.layer("If", "if", [model.parameter("c", [], "boolean")], version="opset8", body=body)
    text = model.files()["model.xml"]
    assert findings(text) == []
    for old, new, expected in (REFUSED[1], REFUSED[2], REFUSED[4]):
        broken = replaced(old, new.replace("|", ""), text)
        assert findings(broken) == [f"{expected} {place(new, broken)}"]
