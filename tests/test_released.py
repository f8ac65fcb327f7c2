"""What the user pages of a release show keeps working, and so does what users have stored.

In `released/`, each project has the configuration and the baseline of the release that it is named
after, and a report of that name, which for 0.1.0 was written by 0.2.0. `surface.json` lists the
names in the pages of 0.2.0, and `surface-0.3.0.json` those of 0.3.0. A failure here is a break for
users: mend qlint, and leave those files alone.
"""

import inspect
import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

import qlint
import qlint.analysis
from qlint.validation.schemas import bundled_schema, subschemas
from tests.support import ROOT, lint, write

RELEASED = ROOT / "tests" / "released"
PLUGIN = RELEASED / "plugin.py"

in_each_project = pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
in_the_crates_project = pytest.mark.parametrize("release", ["0.1.0"])


@pytest.fixture
def run(cli, release):
    """The command, with the plugin, in a copy of a project."""
    shutil.copytree(RELEASED / release, ".", dirs_exist_ok=True)
    write({".git/HEAD": "", "nothing.yaml": "version: 1\nfindings: []\n"})
    return lambda *arguments: cli("--plugin", PLUGIN, "--deep", *arguments)


@pytest.fixture
def report(run):
    status, out, _ = run("--baseline", "nothing.yaml", "--format", "json")
    now = json.loads(out)
    assert (status, now["version"], now["errors"]) == (1, 1, [])
    return now


@pytest.fixture
def stored(release):
    return json.loads((RELEASED / f"{release}.json").read_text())


@pytest.fixture(params=["surface.json", "surface-0.3.0.json"])
def surface(request):
    return json.loads((RELEASED / request.param).read_text())


def picked(entries, *keys):
    return [tuple(entry[key] for key in keys) for entry in entries]


def key_paths(value, at=""):
    if isinstance(value, list):
        return {path for each in value for path in key_paths(each, at)}
    if isinstance(value, dict):
        return {path for key, each in value.items() for path in key_paths(each, f"{at}/{key}")}
    return {at}


def cut_to(value, model):
    """Without the keys that were added since `model` was written."""
    if isinstance(model, dict):
        return {key: cut_to(value[key], each) for key, each in model.items()}
    if isinstance(model, list):
        return [cut_to(*pair) for pair in zip(value, model, strict=True)]
    return value


@in_each_project
def test_the_baseline_accepts_every_finding(run):
    entries = yaml.safe_load(Path("baseline.yaml").read_text())["findings"]
    result = lint(plugins=PLUGIN, deep=True)
    assert (result.findings, result.baselined) == ([], len(entries))
    assert run().status == 0


@in_each_project
def test_writing_the_baseline_again_changes_nothing(run):
    before = Path("baseline.yaml").read_text()
    assert run("--write-baseline", "baseline.yaml").status == 0
    assert Path("baseline.yaml").read_text() == before


@in_each_project
def test_the_same_faults_are_found_in_the_same_places(report, stored):
    keys = "path", "line", "column", "pointer", "rule", "severity", "occurrences"
    assert picked(report["findings"], *keys) == picked(stored["findings"], *keys)
    assert picked(report["files"], "path", "dialect") == picked(stored["files"], "path", "dialect")


@in_each_project
def test_no_json_key_is_gone(report, stored):
    assert key_paths(stored) - key_paths(report) == set()


@in_each_project
def test_files_and_findings_have_the_json_keys_as_attributes(run, stored):
    result = lint(plugins=PLUGIN, baseline="nothing.yaml")
    assert set(stored["files"][0]) - set(dir(result.files[0])) == set()
    assert set(stored["findings"][0]) - set(dir(result.findings[0])) == set()


@pytest.mark.parametrize("release", ["0.2.0"])
def test_show_describes_models_as_it_did(run, cli):
    before = json.loads((RELEASED / "show.json").read_text())
    now = json.loads(cli("--show", "--format", "json", "gguf", "onnx", "team/acme").out)
    assert cut_to(now, before) == before


@in_the_crates_project
def test_the_plugin_sees_and_says_the_same(report, stored):
    def said(whole):
        own = [each for each in whole["findings"] if each["rule"].startswith("crate-")]
        places = [place for each in own for place in each["related"]]
        crates = [file for file in whole["files"] if file["dialect"] == "crate"]
        return (
            picked(own, "message", "help", "fixable"),
            picked(places, "path", "line", "column", "message"),
            picked(crates, "path", "skipped_checks"),
        )

    assert said(report) == said(stored)


@in_the_crates_project
def test_the_plugins_fix_is_written(run):
    run("--baseline", "nothing.yaml", "--fix", "crates/listed")
    assert json.loads(Path("crates/listed/all.crates").read_text())["count"] == 2


@in_the_crates_project
def test_a_file_that_a_rule_reads_leads_to_its_manifest(run):
    files = lint("crates/unused/crate-info.json", plugins=PLUGIN).files
    assert [file.path for file in files] == ["crates/unused/a.crate"]


@in_the_crates_project
def test_the_plugin_can_refuse_a_setting(run):
    write({"qlint.toml": "range-jump-factor = 1001"})
    status, _, err = run("crates/listed")
    assert (status, err.splitlines()[0]) == (2, "qlint: error: crates cannot jump that far")


def test_the_plugin_reads_a_binary_file_that_it_knows_by_its_first_bytes():
    write({"flat": b"TAG1\2", "square": b"TAG1\2\2"})
    findings = lint(["flat", "square"], plugins=PLUGIN).findings
    assert [(each.rule, each.path, each.byte_range) for each in findings] == [
        ("crate-damaged", "flat", (4, 5)),
        ("crate-damaged", "square", (0, 4)),
    ]


def test_no_name_is_gone(cli, surface):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    tables = subschemas(bundled_schema("config"))
    names = {
        "configuration": [key for table in tables for key in table.get("properties", {})],
        "rules": re.findall(r"(?m)^\S+", cli("--list-rules").out),
        "dialects": re.findall(r"(?m)^\S+", cli("--list-dialects").out),
        "hooks": [hook["id"] for hook in hooks],
        "qlint": [name for name in qlint.__all__ if hasattr(qlint, name)],
        "qlint.analysis": qlint.analysis.__all__,
        "lint": inspect.signature(qlint.lint).parameters,
        "show": inspect.signature(qlint.show).parameters,
    }
    for kind, present in names.items():
        assert set(surface[kind]) - set(present) == set(), kind


def test_no_flag_is_gone(cli, capsys, surface):
    with pytest.raises(SystemExit):
        cli("--help")
    flags = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", capsys.readouterr().out)
    assert set(surface["flags"]) - set(flags) == set()
