"""What a run promises whatever the rules are: whose word counts, and where checking stops."""

import hashlib
import json
from pathlib import Path

import pytest
import yaml

from tests.builders import cache_of, espresso, inc_fp8, safetensors_index, shard_files, shards_of
from tests.support import edited, found, found_in, lint, write

SELF_GRADING_PLUGIN = """
from qlint.api import Problem, rule

@rule("graded", "note")
def graded(model, context):
    yield Problem((), "the rule has a severity of its own for this", severity="error")
"""

PEEKING_PLUGIN = """
from qlint.api import Problem, rule

@rule("peek", "note")
def peek(model, context):
    files, name = context.neighbours, "../x.json"
    try:
        head = files.read(name, 0, 1)
    except OSError:
        head = None
    seen = files.state(name).kind, files.data(name, "peek"), head, "x.json" in files.names("..")
    yield Problem((), repr(seen))
"""


def test_the_users_severity_beats_the_one_that_a_rule_gives_a_problem():
    write({"a.json": espresso(1), "plugin.py": SELF_GRADING_PLUGIN})
    assert found(plugins="plugin.py") == ["E graded a.json#"]
    write({"qlint.toml": '[rules]\ngraded = "warning"\n'})
    assert found(plugins="plugin.py") == ["W graded a.json#"]


@pytest.mark.parametrize(
    ("root", "seen"),
    [(".", ("file", [1], b"[", True)), ("model", ("missing", None, None, False))],
    ids=["inside", "outside"],
)
def test_neighbours_end_at_the_checked_tree(monkeypatch, tmp_path, root, seen):
    write({"model/a.json": espresso(1), "x.json": [1], f"{root}/.git/HEAD": ""})
    write({"plugin.py": PEEKING_PLUGIN})
    monkeypatch.chdir(root)
    findings = lint(plugins=tmp_path / "plugin.py").findings
    assert [each.message for each in findings] == [repr(seen)]


def accepted_rules():
    entries = yaml.safe_load(Path("accepted.yaml").read_text())["findings"]
    return [entry["rule"] for entry in entries or []]


def test_a_problem_of_a_set_is_baselined_once(cli):
    write({f"fp8_hooks_maxabs_{rank}_4.json": inc_fp8(1, rank=rank) for rank in range(3)})
    cli("--write-baseline", "accepted.yaml", "--select", "rank-missing")
    assert accepted_rules() == ["rank-missing"]
    report = lint(baseline="accepted.yaml", select=["rank-missing"])
    assert (report.findings, report.baselined) == ([], 1)


@pytest.mark.parametrize("by", ["option", "configuration"])
def test_an_excluded_file_is_not_checked_through_another(by):
    index = safetensors_index(2)
    shards = shards_of(index)
    name, (first, second) = "model.safetensors.index.json", shards
    write({name: index, **shards})
    assert [file.path for file in lint(name).files] == [first, second, name]
    if by == "configuration":
        write({"qlint.toml": f'exclude = ["{second}"]\n'})
    report = lint(name, exclude=[second] if by == "option" else [])
    assert [file.path for file in report.files] == [first, name]


def test_only_a_deep_run_drops_a_deep_baseline_entry(cli):
    cache = cache_of([("a", [4], "int8")])
    cache["records"][0]["md5sum"] = hashlib.md5(b"good").hexdigest()
    (shard,) = shard_files(cache)
    write({"tensor-cache.json": cache, shard: b"evil"})
    cli("--write-baseline", "accepted.yaml", "--deep")
    assert accepted_rules() == ["checksum-mismatch"]
    cli("--write-baseline", "accepted.yaml")
    assert accepted_rules() == ["checksum-mismatch"]
    write({shard: b"good"})
    cli("--write-baseline", "accepted.yaml", "--deep")
    assert accepted_rules() == []


@pytest.mark.parametrize(("name", "dump"), [("a.json", json.dumps), ("a.yaml", yaml.safe_dump)])
def test_nesting_may_reach_the_limit_and_not_pass_it(name, dump):
    def nested(levels):
        arrays = levels - 1  # the manifest's own object is a level too
        text = dump(edited(espresso(1), {"/extra": 12345}))
        return text.replace("12345", "[" * arrays + "1" + "]" * arrays)

    assert found_in(name, nested(200)) == []
    assert found_in(name, nested(201)) == ["E input-too-large"]


def test_json_that_is_cut_short_has_the_same_nesting_limit():
    assert found_in("tensor-cache.json", "[" * 200) == ["E syntax-error"]
    assert found_in("tensor-cache.json", "[" * 201) == ["E input-too-large"]
    assert [each.column for each in lint().findings] == [201]
