import json
import shutil

import pytest

from tests.builders import blob
from tests.support import DELETE, EXAMPLES, edited, found, lint, skipped, write

EMPTY = {"layer_shapes": {"self_attention": blob(k=0), "mlp": blob(k=0)}}
BOTH = [f"W empty-dimension m/a.json#/layer_shapes/{name}/k" for name in EMPTY["layer_shapes"]]
OFF = 'rules = { empty-dimension = "off" }\n'


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (OFF, []),
        ('rules = { empty-dimension = "error" }', [f"E{each[1:]}" for each in BOTH]),
        ('exclude = ["m/**"]', []),
        ('exclude = ["./m"]', []),
        ('exclude = ["/a.json"]', BOTH),
        ('[[ignore]]\npointer = "/layer_shapes/*attention/**"\nreason = "unused"', BOTH[1:]),
        ('[[ignore]]\npointer = "/**/k"', []),
        ('[[ignore]]\npointer = "/layer_shapes/ml"', BOTH),
        ('[[ignore]]\nrules = ["empty-dimension"]\npaths = ["m/"]', []),
        ('[[ignore]]\nrules = ["empty-dimension"]\npaths = ["other/"]', BOTH),
        ('[[ignore]]\nrules = ["zero-range"]\npaths = ["m/"]', BOTH),
    ],
)
def test_settings(config, expected):
    write({"m/a.json": EMPTY, "qlint.toml": config})
    assert found() == expected
    assert found(isolated=True) == BOTH


@pytest.mark.parametrize("name", ["qlint.toml", ".qlint.toml", "pyproject.toml"])
def test_the_nearest_configuration_governs_each_file(name):
    text = f"[tool.qlint]\n{OFF}" if name == "pyproject.toml" else f"\ufeff{OFF}"
    write({name: text, "m/a.json": EMPTY, "n/a.json": EMPTY, "n/pyproject.toml": "[tool.other"})
    assert found() == found("n/a.json") == []
    write({"m/qlint.toml": ""})
    assert found() == BOTH
    assert found(config=name) == []


def test_flags_win(cli):
    write({"m/a.json": EMPTY, "qlint.toml": 'fail-on = "warning"'})
    assert (cli().status, cli("--fail-on", "error").status) == (1, 0)
    write({"qlint.toml": OFF})
    assert found(select=["empty-dimension"]) == BOTH


def test_what_is_named_escapes_excludes_unless_they_are_forced(cli):
    write({"m/a.json": EMPTY, "qlint.toml": 'exclude = ["m/**"]'})
    assert found("m") == found("m/a.json") == BOTH
    assert cli("--force-exclude", "--allow-empty", "m/a.json") == (0, "", "")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("exlude = []", 'the configuration has the unknown key "exlude"; did you mean "exclude"?'),
        ('exclude = "old"', 'exclude must be an array, but is the string "old"'),
        ("fail-on = 2026-01-01", "fail-on must be one of"),
        ('rules = { zero-rang = "off" }', 'rules: unknown rule "zero-rang"; did you mean'),
        ('rules = { zero-range = "warn" }', 'in rules, "zero-range" must be one of'),
        ('[[ignore]]\nreason = "x"', "ignore[0] must be a table with rules, paths or pointer"),
        ('[[ignore]]\npointer = "Nodes"', "ignore[0].pointer must be a JSON pointer"),
        ('plugins = ["evil.py"]', 'the configuration has the unknown key "plugins"'),
        ("[rules", "invalid TOML"),
        ('[[dialect]]\nname = "tfjs"\nfiles = ["*"]\nschema = "s.json"', "dialect[0]: name: the"),
        (
            '[[dialect]]\nname = "a"\nfiles = ["*"]\nschema = "s.json"',
            "dialect[0]: cannot read the",
        ),
    ],
)
def test_mistakes_name_the_file_and_the_key(cli, config, message):
    write({"m/a.json": EMPTY, "m/qlint.toml": config})
    status, out, err = cli()
    assert (status, out) == (2, "")
    assert err.startswith(f"qlint: error: m/qlint.toml: {message}")


def test_inline_ignores():
    text = """\
model_files:
  net.onnx:
    inputs:
      a: {shape: [0], dtype: uint8}  # qlint: ignore[empty-dimension]
      # qlint: ignore[empty-dimension, unknown-dtype] is on purpose
      b:
        shape:
        - 0
        dtype: odd
      c:
        shape:  # qlint: ignore[empty-dimension]
        - 0
        dtype: odd
      d: {shape: [0], dtype: uint8, description: "# qlint: ignore[empty-dimension]"}
    outputs: {}  # qlint: ignore[empty-dimenson]
"""
    write({"a.yaml": text})
    assert [(each.line, each.rule) for each in lint().findings] == [
        (13, "unknown-dtype"),
        (14, "empty-dimension"),
        (15, "unused-ignore"),
    ]
    assert [each.line for each in lint(ignore=["unknown-dtype"]).findings] == [14, 15]


ENCODER, BIAS = "/blobs/0/items/0", "/blobs/0/items/1"


@pytest.fixture
def acme():
    shutil.copytree(EXAMPLES / "declared", ".", dirs_exist_ok=True)
    return json.loads((EXAMPLES / "declared/speech.acme.json").read_text())


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({f"{ENCODER}/size": 255}, f"E nbytes-mismatch {ENCODER}/size"),
        ({f"{BIAS}/start": 260}, f"E offset-not-contiguous {BIAS}/start"),
        ({f"{BIAS}/type": "BF16"}, None),
        ({f"{BIAS}/type": "hlaf"}, f"E unknown-dtype {BIAS}/type"),
        ({f"{BIAS}/id": "encoder"}, f"E duplicate-tensor {BIAS}/id"),
        ({f"{BIAS}/dims": "8"}, f"E schema-violation {BIAS}/dims"),
        ({f"{ENCODER}/size": DELETE}, f"E schema-violation {ENCODER}"),
        ({f"{ENCODER}/quant/block": 24}, f"E block-not-dividing {ENCODER}/quant/block"),
        ({f"{ENCODER}/quant/scale": [1, 0]}, f"E scale-invalid {ENCODER}/quant/scale/1"),
        ({f"{ENCODER}/quant/zero": 8}, f"E zero-point-out-of-range {ENCODER}/quant/zero"),
    ],
)
def test_a_declared_dialect_gets_the_shared_rules(acme, changes, expected):
    write({"speech.acme.json": edited(acme, changes)})
    assert [each.replace("speech.acme.json#", "") for each in found()] == [expected] * bool(
        expected
    )


DECLARED = '[[dialect]]\nname = "a"\nfiles = ["*.idx"]\nschema = "s.json"\n'


def test_keys_as_names_and_a_schema_in_two_files(cli):
    mapping = 'tensors = { each = "/*/*", shape = "s", dtype = "t", nbytes = "n", offset = "o" }'
    entry = {"s": [2], "t": "u8", "n": 2, "o": 0}
    write(
        {
            "qlint.toml": DECLARED + mapping,
            "s.json": {"$ref": "t.json"},
            "t.json": {"required": ["x"]},
        }
    )
    write({"m.idx": {"x": {"w": entry}, "y": {"w": {**entry, "n": 3}, "b": {**entry, "o": 2}}}})
    assert found() == ["E nbytes-mismatch m.idx#/y/w/n"]
    assert "a              declared" in cli("--list-dialects").out
    write({"m.idx": {"x": {"w": edited(entry, {"/s": DELETE})}}})
    assert (found(), skipped()) == ([], {"m.idx": ["shape"]})
    write({"m.idx": {}})
    assert (found(), skipped()) == (["E schema-violation m.idx#"], {"m.idx": ["tensors"]})


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "objcet"}, "invalid at /type"),
        ({"$ref": "http://127.0.0.1:9/s"}, "only local files"),
    ],
)
def test_an_unusable_schema(cli, schema, message):
    write({"qlint.toml": DECLARED, "s.json": schema})
    status, _, err = cli()
    assert status == 2
    assert message in err
