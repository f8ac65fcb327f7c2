import json
import os
import shutil
from pathlib import Path

import pytest

from tests.builders import (
    blob,
    header_of,
    safetensors_file,
    safetensors_index,
    shard_files,
    tensor_cache,
)
from tests.repositories import committed, git
from tests.support import edited, found, lfs_pointer, write

FAULTY = edited(tensor_cache(), {"/records/2/records/0/nbytes": 1})


def shapes(*empty):
    return {"layer_shapes": {"ok": blob(), **{name: blob(k=0) for name in empty}}}


def entry(name, indent="  "):
    lines = ["- rule: empty-dimension", '  file: "a.json"', f'  subject: "/layer_shapes/{name}/k"']
    return "".join(f"{indent}{line}\n" for line in lines)


def test_it_survives_reformatting_moved_entries_and_a_moved_checkout(cli, monkeypatch):
    write({"one/m/a.json": FAULTY})
    assert cli("one", "--write-baseline", "one/b.yaml").status == 0
    moved = {**FAULTY, "records": FAULTY["records"][::-1]}
    write({"one/m/a.json": json.dumps(moved, sort_keys=True)})
    os.rename("one", "two")
    monkeypatch.chdir("two/m")
    status, out, _ = cli("--baseline", "../b.yaml")
    assert (status, out.splitlines()[0]) == (
        0,
        "1 model file checked: no findings. 1 accepted by the baseline.",
    )
    write(
        {
            "a.json": edited(moved, {"/records/0/records/0/nbytes": 1}),
            "../qlint.toml": 'baseline = "b.yaml"',
        }
    )
    assert found() == ["E nbytes-mismatch a.json#/records/0/records/0/nbytes"]


def test_a_new_fault_cannot_hide_in_an_accepted_group(cli):
    names = [f"t{n}x" for n in range(40)]
    write({"a.json": shapes(*names)})
    cli("--write-baseline", "b.yaml")
    write({"a.json": shapes(*names, "new")})
    assert found(baseline="b.yaml") == ["W empty-dimension a.json#/layer_shapes/new/k"]


@pytest.mark.parametrize("indent", ["", "    "])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_rewriting_drops_mended_entries_and_keeps_comments(cli, indent, newline):
    head, about_y, tail = "# ours\nversion: 1\nfindings:\n", f"{indent}# y is known\n", "# end\n"
    kept = entry("y", indent).replace('json"', 'json"  # see the export notes')
    before = head + entry("x", indent) + about_y + kept + tail
    write({"b.yaml": before.replace("\n", newline), "a.json": shapes("y", "z")})
    assert cli("--write-baseline", "b.yaml").err.endswith("has 2 entries: 1 added, 1 dropped.\n")
    after = head + about_y + kept + entry("z", indent) + tail
    assert Path("b.yaml").read_bytes().decode() == after.replace("\n", newline)


def test_a_file_that_only_this_clone_lacks_is_not_gone(cli):
    folders = ("sparse", "ignored", "deleted", "kept")
    committed({f"{folder}/a.json": shapes("x") for folder in folders} | {".gitignore": "ignored"})
    cli("--write-baseline", "b.yaml", *folders)
    git("sparse-checkout", "set", "kept", "deleted")
    for folder in ("ignored", "deleted"):
        shutil.rmtree(folder, ignore_errors=True)
    assert cli("--write-baseline", "b.yaml").err.endswith("has 3 entries: 0 added, 1 dropped.\n")
    assert "deleted" not in Path("b.yaml").read_text()


def test_a_partial_run_keeps_what_it_did_not_check(cli):
    write({"a.json": shapes("x"), "c.json": shapes("y"), "d.json": shapes("z")})
    cli("--write-baseline", "b.yaml")
    os.unlink("d.json")
    assert "1 dropped" in cli("c.json", "--select", "zero-range", "--write-baseline", "b.yaml").err
    assert found(baseline="b.yaml") == []


@pytest.mark.parametrize(
    "start",
    [
        "",
        "version: 1\nfindings: []",
        '{"version": 1, "findings": [{"rule": "a", "file": "b", "subject": "c"}]}',
    ],
)
def test_any_name_round_trips_from_any_start(cli, start):
    write({"b.yaml": start, "é: #.json": shapes('\n"\\\x85\u2028\U0001f600', "null")})
    assert cli("--write-baseline", "b.yaml").status == 0
    assert found(baseline="b.yaml") == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version: 2\nentries: []\n", "needs a newer qlint"),
        ("version: 1\nfindings: [{rule: a}]\n", 'lacks the required keys "file" and "subject"'),
        ("name: my notes\n", 'lacks the required keys "version" and "findings"'),
        ("version: 1\n<<<<<<< ours\n", "merge conflict"),
    ],
)
@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
def test_a_file_that_is_no_baseline_is_refused_and_left_alone(cli, flag, content, message):
    write({"a.json": FAULTY, "b.yaml": content})
    status, _, err = cli("a.json", flag, "b.yaml")
    assert (status, Path("b.yaml").read_text()) == (2, content)
    assert message in err


def test_rewriting_keeps_the_entries_of_skipped_checks(cli):
    write({"tensor-cache.json": FAULTY, "params_shard_0.bin": b"short"})
    assert "6 added" in cli("--write-baseline", "b.yaml").err
    assert "0 dropped" in cli("--payloads", "skip", "--write-baseline", "b.yaml").err
    write({"tensor-cache.json": "{"})
    assert "0 dropped" in cli("--write-baseline", "b.yaml").err


def test_each_missing_payload_is_accepted_by_itself(cli):
    files = shard_files(tensor_cache())
    write({"a.json": tensor_cache(), "params_shard_0.bin": files["params_shard_0.bin"]})
    cli("--write-baseline", "b.yaml")
    write({"params_shard_1.bin": files["params_shard_1.bin"]})
    assert found(baseline="b.yaml") == []
    os.unlink("params_shard_0.bin")
    assert found(baseline="b.yaml") == ["E payload-missing a.json#/records/0/dataPath"]


STALE = {"model.safetensors.index.json": safetensors_index(), "w.safetensors": lfs_pointer(9)}
NARROW = {
    "config.json": {"hidden_size": 9},
    "model.safetensors.index.json": {
        "metadata": {},
        "weight_map": {"embed_tokens.weight": "a.safetensors"},
    },
    "a.safetensors": safetensors_file(header_of({"embed_tokens.weight": ("F16", [2, 4])})),
}
READS_A_NEIGHBOUR = """
from qlint.api import Problem, rule

def settings(model, context):
    return context.neighbours.data("extra.json", "extra")

@rule("first", "note")
def first(model, context):
    context.derive(settings, model)
    return ()

@rule("second", "note")
def second(model, context):
    if context.derive(settings, model):
        yield Problem((), "it declares nothing that it needs")
"""


@pytest.mark.parametrize(
    ("files", "rule", "changes", "flags"),
    [
        (STALE, "index-stale", {}, "--payloads skip"),
        (NARROW, "config-mismatch", {}, "--payloads skip"),
        (NARROW, "config-mismatch", {"config.json": lfs_pointer(9)}, ""),
        (NARROW, "config-mismatch", {"a.safetensors": lfs_pointer(9)}, ""),
        ({"a.json": shapes(), "extra.json": [1]}, "second", {"extra.json": lfs_pointer(9)}, ""),
        (
            {"a.json": FAULTY},
            "nbytes-mismatch",
            {"a.json": edited(FAULTY, {"/records/2/records/0/dtype": 1})},
            "",
        ),
    ],
    ids=["stale index", "unread header", "config", "shard", "plugin", "entry left out"],
)
def test_an_entry_stays_if_its_rule_did_not_see_everything(cli, files, rule, changes, flags):
    write(files)
    write({"plugin.py": READS_A_NEIGHBOUR})
    cli("--plugin", "plugin.py", "--write-baseline", "b.yaml")
    assert f"rule: {rule}\n" in Path("b.yaml").read_text()
    write(changes)
    options = ["--plugin", "plugin.py", *flags.split()]
    assert "no longer" not in cli(*options, "--baseline", "b.yaml").out
    cli(*options, "--write-baseline", "b.yaml")
    assert f"rule: {rule}\n" in Path("b.yaml").read_text()


def test_an_entry_goes_if_its_rule_saw_everything(cli):
    write(NARROW)
    cli("--select", "config-mismatch", "--write-baseline", "b.yaml")
    write({"config.json": {"hidden_size": 4}})
    assert "1 dropped" in cli("--write-baseline", "b.yaml").err


def test_the_summary_counts_the_entries_that_no_longer_match(cli):
    write({"a.json": shapes("x", "y", "z")})
    cli("--write-baseline", "b.yaml")
    write({"a.json": shapes("x")})
    assert cli("--baseline", "b.yaml").out.splitlines()[0] == (
        "1 model file checked: no findings. 1 accepted by the baseline. "
        "2 baseline entries no longer match."
    )


def test_a_file_name_that_is_not_utf8(cli):
    name = os.fsdecode(b"caf\xe9.json")
    write({name: shapes("x"), "other.json": shapes()})
    assert cli("--write-baseline", "b.yaml").status == 0
    assert "0 dropped" in cli("other.json", "--write-baseline", "b.yaml").err
    assert (len(found()), found(baseline="b.yaml")) == (1, [])
