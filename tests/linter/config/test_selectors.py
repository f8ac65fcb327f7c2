"""Naming rules by id, pattern and topic."""

import json

import pytest

import qlint
from tests.support import lint, write

DTYPE, EMPTY, SCALE = "unknown-dtype", "empty-dimension", "scale-invalid"
PORT = {"dtype": "flaot32", "shape": [0]}
SCALED = {"dtype": "uint8", "shape": [1], "quantization_parameters": {"scale": -1, "zero_point": 0}}
POLICY = '[[policy]]\nid = "{}"\neach = "model"\nrequire = {{ tensors = 0 }}\n'
PLUGIN = """
from qlint.api import Problem, rule

@rule("{}", "note", topic="{}")
def house(model, context):
    yield Problem((), "seen")
"""


@pytest.fixture(autouse=True)
def _faulty_manifest(_in_empty_folder):
    graph = {"inputs": {"a": PORT, "b": SCALED}, "outputs": {}}
    write({"m/a.json": {"model_files": {"net": graph}}})


def graded(**options):
    return {each.rule: each.severity for each in lint(**options).findings}


@pytest.mark.parametrize(
    ("select", "ignore", "left"),
    [
        (None, [], {DTYPE, EMPTY, SCALE}),
        (["tensors"], [], {DTYPE, EMPTY}),
        (["*-d*"], [], {DTYPE, EMPTY}),
        (None, ["tensors"], {SCALE}),
        (None, ["scale-*"], {DTYPE, EMPTY}),
        (["tensors"], [EMPTY], {DTYPE}),
        ([EMPTY], ["tensors"], {EMPTY}),
        ([EMPTY], ["empty-dimension*"], {EMPTY}),
        (["*"], ["tensors"], {DTYPE, EMPTY, SCALE}),
        (["empty-*"], ["*"], {EMPTY}),
        (["tensors"], ["tensors"], set()),
    ],
)
def test_of_the_flags_the_more_specific_wins(select, ignore, left):
    assert set(graded(select=select, ignore=ignore)) == left


@pytest.mark.parametrize("step", [1, -1])
def test_in_a_table_the_more_specific_wins_in_any_order(step):
    lines = ['tensors = "off"', '"*-d*" = "note"', f'{EMPTY} = "error"', 'encodings = "off"']
    write({"qlint.toml": "\n".join(["[rules]", *lines[::step]])})
    assert graded() == {DTYPE: "note", EMPTY: "error"}


def test_a_later_layer_wins_however_specific_the_earlier_is():
    write({"base.toml": f'rules = {{ {EMPTY} = "error", {SCALE} = "off" }}'})
    override = '[[override]]\npaths = ["m/**"]\nrules = { tensors = "note" }'
    write({"qlint.toml": f'extend = "base.toml"\nrules.encodings = "warning"\n{override}'})
    assert graded() == {DTYPE: "note", EMPTY: "note", SCALE: "warning"}
    assert graded(ignore=["tensors"]) == {SCALE: "warning"}


def test_an_ignore_takes_topics_and_patterns():
    write({"qlint.toml": '[[ignore]]\nrules = ["encodings", "empty-*"]'})
    assert set(graded()) == {DTYPE}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("architecure", "architecture"),
        ("adaptor-*", "adapter-*"),
        ("tensor-mising", "tensor-missing"),
    ],
)
def test_a_name_that_matches_nothing_is_a_mistake(cli, written, meant):
    complaint = f'unknown rule "{written}"; did you mean "{meant}"?'
    results = [cli("--select", written), cli("--ignore", written)]
    for config in (
        f'rules."{written}" = "off"',
        f'[[ignore]]\nrules = ["{written}"]',
        f'[[override]]\npaths = ["*"]\nrules."{written}" = "off"',
    ):
        write({"qlint.toml": config})
        results.append(cli())
    assert [(each.status, complaint in each.err) for each in results] == [(2, True)] * 5


def test_a_selection_needs_deep_only_if_nothing_else_would_run():
    assert graded(select=["payload-*"]) == {}
    with pytest.raises(qlint.UsageError, match="needs --deep"):
        qlint.lint(select=["checksum-mism*"])


def test_a_policy_of_a_folder_below_is_selected_by_pattern_and_topic():
    write({"m/qlint.toml": POLICY.format("house-size")})
    assert set(graded(select=["house-*"])) == set(graded(select=["policy"])) == {"house-size"}


def test_a_policy_with_a_topics_name_is_meant_alone():
    write({"qlint.toml": POLICY.format("tensors")})
    assert set(graded(select=["tensors"])) == {"tensors"}
    write({"qlint.toml": 'rules.tensors = "off"\n' + POLICY.format("tensors")})
    assert set(graded()) == {DTYPE, EMPTY, SCALE}


@pytest.mark.parametrize(
    ("rule", "topic", "selector", "left"),
    [
        ("tensors", "plugins", "tensors", {"tensors"}),
        ("house", "tensors", "tensors", {"house", DTYPE, EMPTY}),
        ("house", "acme", "acme", {"house"}),
    ],
)
def test_a_plugins_rule_has_an_id_and_a_topic(rule, topic, selector, left):
    write({"plugin.py": PLUGIN.format(rule, topic)})
    assert set(graded(select=[selector], plugins=["plugin.py"])) == left


def test_the_list_is_grouped_by_topic_and_names_the_dialects(cli):
    write({"plugin.py": PLUGIN.format("house", "acme").replace("topic=", 'on="tfjs", topic=')})
    sections = cli("--plugin", "plugin.py", "--list-rules").out.split("\n\n")
    topics = {each.splitlines()[0]: each.splitlines()[1:] for each in sections}
    assert [line.split() for line in topics["# acme"]] == [["house", "note", "house", "[tfjs]"]]
    (line,) = [line for line in topics["# syntax"] if line.startswith("syntax-error ")]
    assert line.endswith(" [all dialects]")


def test_sarif_has_the_topic_as_a_tag(cli):
    rules = json.loads(cli("--format", "sarif").out)["runs"][0]["tool"]["driver"]["rules"]
    assert {each["id"]: each["properties"]["tags"] for each in rules} == {
        DTYPE: ["correctness", "tensors"],
        EMPTY: ["correctness", "tensors"],
        SCALE: ["correctness", "encodings"],
    }
