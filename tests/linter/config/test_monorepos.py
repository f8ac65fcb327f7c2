"""`extend` and `[[override]]`."""

import os
import sys

import pytest

from qlint.options import Options
from qlint.workspace import Workspace
from tests.builders import blob, cache_of
from tests.support import found, lint, succeed, write

EMPTY = {"layer_shapes": {"x": blob(k=0)}}
EXTEND = 'extend = "../qlint.toml"\n'
CACHE = cache_of([("w", [4], "int8")])


def empty(level, path):
    return f"{level} empty-dimension {path}#/layer_shapes/x/k"


def test_settings_override_and_lists_add_up_from_their_own_folders():
    root = """
        fail-on = "note"
        exclude = ["team/old/**"]
        rules = { empty-dimension = "error" }
        ignore = [{ paths = ["team/a.json"] }]
    """
    team = f'{EXTEND}exclude = ["/new/**"]\nignore = [{{ paths = ["/b.json"] }}]\n'
    names = ("a.json", "b.json", "c.json", "old/a.json", "new/c.json")
    write({"qlint.toml": root, "team/qlint.toml": team})
    write(dict.fromkeys(names, EMPTY), "team")
    assert found() == [empty("E", "team/c.json")]
    write({"team/qlint.toml": team + 'rules = { empty-dimension = "note" }'})
    assert (found(), lint().failed) == ([empty("N", "team/c.json")], True)


def test_the_baseline_is_inherited(cli):
    write({"qlint.toml": 'baseline = "b.yaml"', "team/qlint.toml": EXTEND, "team/a.json": EMPTY})
    assert cli("--write-baseline", "b.yaml").status == 0
    assert (found("team"), lint("team").baselined) == ([], 1)


def test_dialects_policies_and_overrides_are_inherited_from_a_pyproject():
    root = """
        [tool.qlint]
        dialect = [{ name = "a", files = ["*.idx"], tensors = { each = "/*", shape = "s" } }]
        policy = [{ id = "flat", each = "tensor", require = { rank = 1 } }]
        override = [{ paths = ["team/x.idx"], rules.flat = "note" }]
    """
    team = 'extend = "../pyproject.toml"\nrules.flat = "warning"'
    write({"pyproject.toml": root, "team/qlint.toml": team})
    write({"x.idx": [{"s": [1, 1]}], "y.idx": [{"s": [1, 1]}]}, "team")
    assert found() == ["N flat team/x.idx#/0/s", "W flat team/y.idx#/0/s"]


def test_settings_for_rules():
    def settings(folder):
        return Workspace(Options()).configs.for_file(f"{folder}/a.json").rule_settings

    assert settings(".") == {"architectures": (), "range-jump-factor": 16}
    write({"qlint.toml": 'range-jump-factor = 2.5\narchitectures = ["a.toml"]'})
    write({"team/qlint.toml": f'{EXTEND}architectures = ["a.toml"]'})
    write({"a.toml": 'name = "ours"', "team/a.toml": 'name = "theirs"'})
    root, team = settings("."), settings("team")
    assert (root["range-jump-factor"], team["range-jump-factor"]) == (2.5, 2.5)
    assert team["architectures"] == ({"name": "ours"}, {"name": "theirs"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"qlint.toml": 'extend = "qlint.toml"'}, "qlint.toml: extend: qlint.toml extends itself"),
        (
            {"qlint.toml": 'extend = "a/b.toml"', "a/b.toml": EXTEND},
            "qlint.toml: extend: a/b.toml: extend: qlint.toml extends itself",
        ),
        ({"qlint.toml": 'extend = "no.toml"'}, "qlint.toml: extend: cannot read no.toml"),
        ({"qlint.toml": 'extend = "a\\u0000"'}, "qlint.toml: extend: a path cannot hold"),
        (
            {"qlint.toml": 'extend = "b.toml"', "b.toml": "fail-on = 1"},
            "qlint.toml: extend: b.toml: fail-on must be one of",
        ),
        (
            {"qlint.toml": 'extend = "pyproject.toml"', "pyproject.toml": ""},
            "qlint.toml: extend: pyproject.toml has no [tool.qlint] table",
        ),
        (
            {"qlint.toml": 'extend = "0"', **{f"{n}": f'extend = "{n + 1}"' for n in range(40)}},
            "more than 32 files extend one another",
        ),
        ({"qlint.toml": "range-jump-factor = 1"}, "range-jump-factor must be above 1"),
        (
            {"qlint.toml": 'override = [{ paths = ["*"], dialect = "aihub" }]'},
            'override[0]: dialect: unknown dialect "aihub"; did you mean "ai-hub"?',
        ),
        (
            {"qlint.toml": 'override = [{ paths = ["*"], rules.zero-rang = "off" }]'},
            'override[0]: rules: unknown rule "zero-rang"; did you mean',
        ),
    ],
)
def test_mistakes(cli, files, message):
    write(files)
    status, _, err = cli()
    assert status == 2
    assert message in err


def test_a_cycle_through_a_link(cli):
    os.symlink(".", "here")
    write({"qlint.toml": 'extend = "here/qlint.toml"'})
    assert "here/qlint.toml extends itself" in cli().err


def test_a_report_never_overwrites_an_extended_file(cli):
    write({"qlint.toml": 'extend = "base.toml"', "base.toml": "", "a.json": EMPTY})
    assert "would overwrite base.toml" in cli("--output", "base.toml").err


def test_later_overrides_win_and_flags_win_over_them():
    config = """override = [
        { paths = ["a/**"], payloads = "present", fail-on = "never" },
        { paths = ["a/b/**"], payloads = "auto" },
    ]"""
    write({"qlint.toml": config})
    write({f"{folder}/tensor-cache.json": CACHE for folder in ("a", "a/b", "c")})
    assert found() == ["E payload-missing a/tensor-cache.json#/records/0/dataPath"]
    assert (lint().failed, lint(fail_on="error").failed) == (False, True)
    assert found(payloads="auto") == []


def test_an_override_makes_a_file_a_manifest_of_its_dialect():
    write({"qlint.toml": 'override = [{ paths = ["hub/*.idx"], dialect = "espresso" }]'})
    write({"hub/a.idx": EMPTY, "hub/b.idx": {}, "c.idx": {}})
    named = ["hub/a.idx", "hub/b.idx", "c.idx"]
    assert found() == found(named) == [empty("W", "hub/a.idx"), "E schema-violation hub/b.idx#"]


@pytest.mark.parametrize("config", [None, 'fail-on = "note"'])
def test_a_run_imports_only_what_its_configuration_declares(config):
    write({"tensor-cache.json": CACHE, **({"qlint.toml": config} if config else {})})
    script = "import sys, qlint.cli.main as m; m.main(['-q']); print(*sys.modules)"
    loaded = set(succeed(sys.executable, "-c", script).split())
    assert ("qlint.config.parsing" in loaded) is bool(config)
    lazy = {"declared", "policies", "config.dialects"}
    assert loaded & {f"qlint.{name}" for name in lazy} == set()
