"""Files as people really save them, and files that are damaged."""

import json
import os
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from qlint import lint as lint_with_errors
from qlint.validation.native_errors import bounded_errors
from qlint.validation.schemas import bundled_schema
from tests.builders import ai_hub, blob, cache_of, tensor_cache
from tests.support import edited, found, found_in, lint, write

AT = "/components/ar1_cl64_2_of_2/outputs/a~1b \U0001f600é/quantization_parameters/scale"
FAULTY = edited(
    ai_hub(),
    {
        AT.rpartition("/quant")[0]: {
            "shape": [1],
            "dtype": "uint8",
            "quantization_parameters": {"offset": 0, "scale": -77.5},
        }
    },
)
JSON = json.dumps(FAULTY, indent=2, ensure_ascii=False)
YAML = yaml.safe_dump(FAULTY, allow_unicode=True, sort_keys=False)
FLOW = yaml.safe_dump(FAULTY, allow_unicode=True, default_flow_style=True, width=10**6)
FORMS = {
    "crlf.json": (JSON.replace("\n", "\r\n"), "utf-8"),
    "cr.json": (JSON.replace("\n", "\r"), "utf-8"),
    "tabs.JSON": (JSON.replace("  ", "\t"), "utf-8"),
    "one-line.json": (json.dumps(FAULTY, ensure_ascii=False), "utf-8"),
    "escaped.json": (json.dumps(FAULTY, sort_keys=True).replace("/", "\\/"), "utf-8"),
    "bom.json": (JSON, "utf-8-sig"),
    "powershell.json": (JSON.replace("\n", "\r\n"), "utf-16"),
    "unmarked.json": (JSON, "utf-16-be"),
    "json.txt": (JSON, "utf-8"),
    "json.yaml": (json.dumps(FAULTY), "utf-8"),
    "crlf.yaml": (YAML.replace("\n", "\r\n"), "utf-8"),
    "bom.yml": (YAML, "utf-8-sig"),
    "wide.yaml": (YAML, "utf-16"),
    "flow.yaml": (FLOW, "utf-8"),
    "flow.txt": (FLOW, "utf-8"),
    "yaml.txt": (f"# \U0001f600\n{YAML}", "utf-8"),
    "documents.yaml": (f"%YAML 1.2\n---\nkind: other\n---\n{YAML}---\n", "utf-8"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_finding_at_the_right_place(name):
    text, encoding = FORMS[name]
    write({name: text.encode(encoding)})
    *marks, finding = lint().findings
    is_marked_json = encoding != "utf-8" and name.endswith(".json")
    assert [each.rule for each in marks] == ["byte-order-mark"] * is_marked_json
    assert (finding.rule, finding.pointer) == ("scale-invalid", AT)
    line = re.split("\r\n|\r|\n", text)[finding.line - 1]
    assert line[finding.column - 1 : finding.end_column - 1] == "-77.5"


def test_anchors_and_merge_keys():
    text = """\
model_files:
  net.onnx:
    inputs:
      x: &tensor {shape: [0], dtype: uint8}
    outputs:
      y:
        <<: *tensor
        shape: [1]
        dtype: unit8
      z: {<<: [*tensor]}
"""
    write({"metadata.yaml": text})
    assert [(f.rule, f.line, f.pointer.split("/")[4]) for f in lint().findings] == [
        ("empty-dimension", 4, "x"),
        ("empty-dimension", 4, "z"),
        ("unknown-dtype", 9, "y"),
    ]


def test_a_duplicate_key_shows_both_places():
    entry = json.dumps(blob())
    write({"a.json": f'{{"layer_shapes": {{\n"x": {entry},\n"y": {entry},\n "x": {entry}}}}}'})
    (finding,) = lint().findings
    places = [(each.line, each.column) for each in (finding, *finding.related)]
    assert (finding.rule, finding.pointer, places) == (
        "duplicate-key",
        "/layer_shapes/x",
        [(4, 2), (2, 1)],
    )


CACHE = json.dumps(tensor_cache(), indent=1)
HEAD = "model_files:\n  a: {inputs: {x: {shape: [1], dtype: uint8}}, outputs: {}}\n"
BOMB = (
    HEAD + "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
)
DAMAGED = [
    ("tensor-cache.json", "", "syntax-error", "empty"),
    ("tensor-cache.json", bytes(range(256)) * 9, "syntax-error", "binary"),
    ("tensor-cache.json", bytes(4096), "syntax-error", "NUL"),
    ("tensor-cache.json", "<!DOCTYPE html><p>", "syntax-error", "web page"),
    ("tensor-cache.json", "[" * 100_000, "input-too-large", "nested"),
    ("tensor-cache.json", "[" * 201 + "1" + "]" * 201, "input-too-large", "nested"),
    ("tensor-cache.json", "[" * 200 + "]" * 200, "schema-violation", "must be an object"),
    ("tensor-cache.json", '"\\' * 100_000, "syntax-error", "truncated"),
    ("a.json", CACHE[:900], "syntax-error", "truncated"),
    ("a.json", CACHE.replace("\n", "\n<<<<<<< HEAD\n", 1), "syntax-error", "merge conflict"),
    ("a.txt", f"<<<<<<< HEAD\n{CACHE}", "syntax-error", "merge conflict"),
    ("a.txt", CACHE.replace(": 0\n", ": 0,\n", 1), "syntax-error", "trailing comma"),
    ("a.json", f"// weights\n{CACHE}", "syntax-error", "comments"),
    ("a.json", f"```json\n{CACHE}\n```\n", "syntax-error", "code fence"),
    ("a.json", CACHE[1:], "syntax-error", "more text"),
    ("a.yaml", "#" * 900 + f"\n{HEAD}b: *b", "syntax-error", "no anchor"),
    ("a.json", CACHE * 2, "syntax-error", "more text"),
    ("a.json", CACHE.replace('"', "'"), "syntax-error", "double quotes"),
    ("a.json", CACHE.replace("norm", "nörm").encode("cp1252"), "syntax-error", "bad encoding"),
    ("a.json", CACHE.replace("norm", "\\ud83d"), "syntax-error", "lone surrogate"),
    ("a.json", CACHE.replace("12800", "9" * 6000), "input-too-large", "digits"),
    ("a.yaml", HEAD + "b: " + "9" * 6000, "input-too-large", "digits"),
    ("a.yaml", HEAD + "b: " + "[" * 100_000, "input-too-large", "nested"),
    ("a.yaml", BOMB, "input-too-large", "aliases expand"),
    ("a.yaml", HEAD + "b: &b [*b]", "input-too-large", "recursive"),
    ("a.yaml", HEAD + "b: *b", "syntax-error", "no anchor"),
    ("a.yaml", HEAD + 'b: "\\ud83d"', "syntax-error", "lone surrogate"),
    ("a.yaml", HEAD + "7: 1", "schema-violation", "key must be a string"),
    ("a.yaml", HEAD + "[7]: 1", "syntax-error", "not a string"),
    ("a.yaml", HEAD + "b: !!python/object/apply:os.mkdir [ran]", "syntax-error", "!!python/object"),
    ("a.yaml", HEAD + "b:\n\tc: 1", "syntax-error", "tabs"),
    ("a.yaml", HEAD[:-8], "syntax-error", "truncated"),
    ("a.yaml", HEAD + "<<<<<<< ours: 1\n", "syntax-error", "merge conflict"),
    ("a.safetensors", (2**63).to_bytes(8, "little") + b"{}", "syntax-error", "header claims"),
    ("a.safetensors", b"\2" + bytes(7) + b"[]", "schema-violation", "must be an object"),
]


@pytest.mark.parametrize(("name", "content", "rule", "cause"), DAMAGED, ids=range(len(DAMAGED)))
def test_a_damaged_file_names_its_cause_and_stops_no_other(name, content, rule, cause):
    write({name: content, "z/healthy.json": tensor_cache()})
    report = lint()
    assert [(each.path, each.rule) for each in report.findings] == [(name, rule)]
    assert cause in report.findings[0].message
    assert [file.path for file in report.files] == [name, "z/healthy.json"]
    assert not Path("ran").exists()


def test_every_truncation_is_called_one():
    text = '{"records": [], "a": [true, null, -1.5e-3, NaN, -Infinity, "\\u00e9\\n"]}'
    for length in range(1, len(text)):
        write({"tensor-cache.json": text[:length]})
        assert ["truncated" in each.message for each in lint().findings] == [True], text[:length]


def test_brackets_in_strings_are_not_nesting():
    assert found_in("a.json", {**tensor_cache(), "note": '[{\\"' * 300}) == []


def test_validation_gives_up_on_a_flood():
    assert found_in("tensor-cache.json", {"records": [1] * 50_001}) == [
        "E input-too-large",
        "E schema-violation /records/0",
    ]


def test_the_size_limit_is_configurable():
    write({"a.json": tensor_cache(), "qlint.toml": "max-manifest-mib = 0.001"})
    assert found() == ["E input-too-large a.json#"]


@pytest.mark.parametrize("make", [os.mkfifo, lambda name: os.symlink(name, name)])
@pytest.mark.parametrize("paths", [".", ["tensor-cache.json", "healthy.json"]])
def test_a_manifest_that_is_no_file_is_an_error_of_the_run(make, paths):
    make("tensor-cache.json")
    make("unrelated.json")
    write({"healthy.json": tensor_cache()})
    report = lint_with_errors(paths)
    assert [error.partition(":")[0] for error in report.errors] == ["cannot read tensor-cache.json"]
    assert [file.path for file in report.files] == ["healthy.json"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_yaml_document_places_its_own_findings(newline):
    document = "layer_shapes:\n  é: {n: 1, k: 0, h: 1, w: 1}\n"
    text = f"# one\n{document}# two\n---\n{document}... # three\n%YAML 1.1\n---\n{document}"
    write({"a.yaml": text.replace("\n", newline)})
    assert [(each.line, each.column) for each in lint().findings] == [(3, 16), (7, 16), (12, 16)]


@pytest.mark.parametrize("padding", range(0, 300, 37))
def test_a_huge_integer_is_refused_wherever_it_lies(padding):
    write({"a.espresso.shape": " " * padding + '{"layer_shapes": {}, "n": ' + "7" * 301 + "}"})
    assert [each.rule for each in lint().findings] == ["input-too-large"]


def test_a_colon_in_a_string_is_no_repeated_key_and_hides_none():
    blob = '{"n": 1, "k": 1, "h": 1, "w": 1}'
    write({"a.json": f'{{"layer_shapes": {{"x:0": {blob}, "\\":": {blob}}}}}'})
    assert lint().findings == []
    write({"a.json": f'{{"layer_shapes": {{"x:0": {blob}, "x:0": {blob}}}}}'})
    assert [each.rule for each in lint().findings] == ["duplicate-key"]


def test_a_flood_is_listed_only_as_far_as_the_limit(monkeypatch):
    """The places are right, and a cut record does not seem to lack its keys."""
    monkeypatch.setattr("qlint.validation.native_errors._PORTION", 2000)
    monkeypatch.setattr("qlint.validation.native_errors.MAX_SCHEMA_ERRORS", 100)
    cache = cache_of([(f"t{n}", [1], "int8") for n in range(3000)])
    for record in cache["records"][0]["records"][1000:]:
        record["nbytes"] = "1"
    validator = jsonschema_rs.validator_for(bundled_schema("tensor-cache"))
    _, errors = bounded_errors(validator, cache)
    assert 100 < len(errors) < 400
    assert [error.instance_path for error in errors] == [
        ["records", 0, "records", 1000 + n, "nbytes"] for n in range(len(errors))
    ]
