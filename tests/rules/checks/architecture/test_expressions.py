import pytest

from qlint.rules.checks.architecture.expressions import TableError, Unknown, evaluate, names_in

SETTINGS = {
    "hidden": 96,
    "heads": 6,
    "zero": 0,
    "text": "4096",
    "kinds": ["dense", "sparse"],
    "absent": None,
    "huge": 10**400,
    "nan": float("nan"),
    "by_layer": {"05": {"head_dim": 512}},
    "text_config.hidden": 7,
}


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("(heads + 2) * hidden // heads - 1", 127),
        ("ceil(hidden / 7) + int(2.9) + hidden % 5", 17),
        ("-heads", -6),
        ("absent or 4 * hidden", 384),
        ("zero and hidden // zero", 0),
        ("1 if not absent else 2", 1),
        ("1 < heads <= 6", True),
        ("1 < heads < 6", False),
        ("kinds[1] in ['sparse', null] and 'x' not in kinds", True),
        ("absent == null and true != false", True),
        ("min(heads, 2) + max(heads, 2) + len(kinds)", 10),
        ("[pick(kinds, 1), pick(heads, 1), count(kinds), count(heads)]", ["sparse", 6, 2, 1]),
        ("get(for_layer(by_layer, 5), 'head_dim')", 512),
        ("get(for_layer(by_layer, 4), 'head_dim')", None),
        ("lower('A')", "a"),
        ("text_config.hidden\n + 1", 8),
    ],
)
def test_values(expression, value):
    assert evaluate(expression, SETTINGS.__getitem__) == value


@pytest.mark.parametrize(
    "expression",
    [
        "hidden // zero",
        "text * 3",
        "kinds * hidden",
        "absent + 1",
        "huge * huge",
        "int(nan)",
        "kinds[2]",
        "heads < text",
        "len(heads)",
        "get(kinds, 0)",
    ],
)
def test_settings_of_the_wrong_kind_give_no_value(expression):
    with pytest.raises(Unknown):
        evaluate(expression, SETTINGS.__getitem__)


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os')",
        "text.upper()",
        "'a'.b",
        "2 ** hidden",
        "1 << hidden",
        "[x for x in kinds]",
        "lambda: 1",
        "kinds[0:1]",
        "max(kinds, key=len)",
        "None",
        "hidden +",
        "\0",
        "-" * 499 + "1",
        "1 + " * 200 + "1",
    ],
)
def test_other_syntax_is_refused(expression):
    with pytest.raises(TableError):
        evaluate(expression, SETTINGS.__getitem__)


def test_names_leave_out_functions_and_constants():
    assert sorted(names_in("max(count, a.b) if true else len(c)")) == ["a", "c", "count"]
