"""Patterns and schemas that would take for ever. Without its guard, each run here times out."""

import pytest

from tests.builders import blob
from tests.support import QLINT, found, lint, spawn, write

DIALECT = '[[dialect]]\nname = "a"\nfiles = ["m.json"]\nschema = "s.json"\n'
STARS = "*a" * 20 + "*b"


def run():
    result = spawn(*QLINT, "--format", "concise", "-q", timeout=120)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.parametrize("pattern", ["*a*a*a*a*b", "*a*/*a*a*", "a/" + "**/a/" * 5, STARS])
def test_a_glob_with_too_many_wildcards_is_refused(cli, pattern):
    write({"a" * 200 + ".json": {"layer_shapes": {"x": blob()}}})
    refusal = f'the pattern "{pattern}" has more than 4 wildcards'
    assert cli("--exclude", pattern) == (2, "", f"qlint: error: {refusal}\n")
    write({"qlint.toml": f'exclude = ["{pattern}"]'})
    assert cli() == (2, "", f"qlint: error: qlint.toml: {refusal}\n")


@pytest.mark.parametrize("pattern", ["**/*a*a*a*b/**", "*/*/*/*/*/*b/*.json", "**/a/" * 5 + "*b"])
def test_a_glob_within_the_limit_matches(pattern):
    kept, excluded = (f"a/a/a/a/a/aaa{last}/m.json" for last in "cb")
    write({name: {"layer_shapes": {"x": blob(k=0)}} for name in (kept, excluded)})
    write({"qlint.toml": f'exclude = ["{pattern}"]'})
    assert found() == [f"W empty-dimension {kept}#/layer_shapes/x/k"]


def test_pointer_globs_with_many_wildcards():
    write({"qlint.toml": f'ignore = [{{ pointer = "{"/**" * 30}/{STARS}" }}]'})
    write({"m.json": {"layer_shapes": {"a" * 300: blob(k=0), "a" * 300 + "b": blob(k=0)}}})
    assert len(run()[1].splitlines()) == 1


def test_only_the_star_is_special_in_a_pointer():
    write({"qlint.toml": 'ignore = [{ pointer = "/*/x[0]?" }]'})
    write({"m.json": {"layer_shapes": {"x[0]?": blob(k=0), "x0a": blob(k=0)}}})
    assert found() == ["W empty-dimension m.json#/layer_shapes/x0a/k"]


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=a)(a|aa)+\\1$"])
def test_patterns_that_backtrack(pattern):
    write({"qlint.toml": DIALECT, "s.json": {"items": {"pattern": pattern}}})
    write({"m.json": ["a" * 90 + "b"]})
    assert found() == ["E schema-violation m.json#/0"]


# Each step looks ahead to the end, and none backtracks.
SCANNING = "^(?:(?=.*[xy]).)*$"


def test_a_pattern_that_looks_ahead_in_long_strings():
    write({"qlint.toml": DIALECT, "s.json": {"items": {"$ref": "t.json"}}})
    write({"t.json": {"pattern": SCANNING}})
    write({"m.json": ["ax", "a" * 3000 + "x", 1, "a", "a" * 3000, "x" + "a" * 400_000 + "y"]})
    findings = lint().findings
    assert [each.pointer for each in findings] == ["/3", "/4", "/5"]
    assert findings[0].message == f'[3] must match {SCANNING}, but is "a"'
    assert findings[2].message == "[5] takes too many steps to match against its pattern"


@pytest.mark.parametrize(
    ("pattern", "length", "rule"),
    [
        (SCANNING, 400_000, "input-too-large"),
        (SCANNING, 100, "schema-violation"),
        ("x$", 400_000, "schema-violation"),
    ],
)
def test_a_pattern_that_looks_ahead_in_long_keys(pattern, length, rule):
    write({"qlint.toml": DIALECT, "s.json": {"patternProperties": {pattern: {"type": "string"}}}})
    write({"m.json": {"a" * length + "x": 1}})
    assert [each.rule for each in lint().findings] == [rule]


def doubling(levels, place="#/$defs/"):
    steps = {f"d{n}": {"allOf": [{"$ref": f"{place}d{n + 1}"}] * 2} for n in range(levels)}
    return {**steps, f"d{levels}": {"type": "object"}}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"s.json": {"$ref": "#"}}, "leads back to itself"),
        ({"s.json": {"$ref": "t.json"}, "t.json": {"not": {"$ref": "s.json"}}}, "leads back to it"),
        ({"s.json": {"$ref": "#/$defs/d0", "$defs": doubling(60)}}, "over 100000 subschemas"),
        (
            {
                "s.json": {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "t.json"},
                "t.json": {"allOf": [{"$ref": "#/x/d0"}], "x": doubling(60, "#/x/")},
            },
            "over 100000 subschemas",
        ),
    ],
)
def test_references_without_end(files, message):
    write({"qlint.toml": DIALECT, "m.json": {}, **files})
    status, output = run()
    assert status == 2
    assert output.startswith("qlint: error: qlint.toml: dialect[0]: the schema")
    assert message in output


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def test_a_schema_that_branches_at_every_level_limits_the_depth():
    itself = {"items": {"$ref": "#"}}
    schema = {"type": "array", "anyOf": [itself, {**itself, "minItems": 1}]}
    write({"qlint.toml": DIALECT, "s.json": schema, "m.json": nested(4)})
    assert found() == ["E schema-violation m.json#"]
    write({"m.json": nested(60)})
    status, output = run()
    assert (status, "input-too-large" in output) == (1, True)


def test_an_ordinary_recursive_schema_takes_any_depth():
    schema = {"anyOf": [{"type": "integer"}, {"type": "array", "items": {"$ref": "#"}}]}
    write({"qlint.toml": DIALECT, "s.json": schema, "m.json": nested(150)})
    assert found() == []
