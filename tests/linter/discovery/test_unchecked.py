"""What a run did not look at is said, and does not pass for checked."""

import json
import os

import pytest

import qlint
from tests.builders import espresso, shard_files, tensor_cache, tfjs
from tests.linter.test_strict import WEIGHTS
from tests.repositories import committed
from tests.support import EXAMPLES, found, lfs_pointer, lint, write

GATE = ("--strict", "--fail-on", "note")


@pytest.mark.parametrize("name", ["net.pte", "flax_model.msgpack", "net.mlpackage/data"])
def test_the_gate_refuses_an_unread_format(cli, name):
    write({"w.safetensors": WEIGHTS})
    assert cli(*GATE).status == 0
    write({name: "x"})
    path = name.partition("/")[0]
    assert found() == []
    assert found(strict=True) == found([path], strict=True) == [f"N check-skipped {path}#"]
    assert (cli("--strict").status, cli(*GATE).status) == (0, 1)
    assert cli(*GATE, "--exclude", path).status == 0


def test_a_named_file_that_is_excluded_is_no_skipped_check():
    write({"a.pte": ""})
    assert found("a.pte", strict=True, exclude=["*.pte"]) == []


def test_the_gate_refuses_a_linked_folder(cli):
    write({"release/w.safetensors": WEIGHTS, "store/w.safetensors": WEIGHTS})
    os.symlink("../store", "release/linked")
    assert found("release", strict=True) == ["N check-skipped release/linked#"]
    assert cli(*GATE, "release").status == 1
    assert cli("--deep", "release").out.splitlines() == [
        "1 model file checked: no findings.",
        "  - Not checked: 1 linked folder. Name a link to walk it.",
    ]
    for paths in (["."], ["release", "release/linked"]):
        assert found(paths, strict=True) == [], "its target is walked"


def test_a_linked_folder_that_a_walk_would_leave_out_anyway():
    committed({"m/.gitignore": "ignored", "m/notes.md": "", "store/notes.md": ""})
    for name in ("ignored", "excluded", "node_modules"):
        os.symlink("../store", f"m/{name}")
    assert found("m", strict=True, exclude=["excluded/"]) == []


def test_the_note_can_be_baselined_or_ignored(cli):
    write({"w.safetensors": WEIGHTS, "a.pte": "", "b.pte": ""})
    write({"qlint.toml": '[[ignore]]\npaths = ["a.pte"]\nrules = ["check-skipped"]\n'})
    assert found(strict=True) == ["N check-skipped b.pte#"]
    assert cli("--strict", "--write-baseline", "accepted.yaml").status == 0
    report = lint(strict=True, baseline="accepted.yaml")
    assert (report.findings, report.baselined, report.unmatched) == ([], 1, 0)


def test_a_file_that_was_read_after_all_is_not_counted():
    write({"shapes.param": espresso()})
    assert (lint().unread, lint("shapes.param").unread) == ({".param": 1}, {})


def test_reports_for_machines_name_the_path(cli):
    write({"w.safetensors": WEIGHTS, "a.pte": ""})
    report = json.loads(cli("--format", "json").out)
    assert report["unchecked"] == [{"path": "a.pte", "skipped_checks": ["format"]}]
    (invocation,) = json.loads(cli("--format", "sarif").out)["runs"][0]["invocations"]
    (note,) = invocation["toolExecutionNotifications"]
    assert note["message"]["text"] == "Not checked: qlint does not read .pte files."
    assert note["locations"] == [{"physicalLocation": {"artifactLocation": {"uri": "a.pte"}}}]


@pytest.mark.parametrize(
    "files",
    [
        {"w.safetensors": WEIGHTS},
        {"model.json": tfjs(), "group1-shard1of1.bin": bytes(12)},
        {"tensor-cache.json": tensor_cache(), **shard_files(tensor_cache())},
        *({path.name: path.read_bytes()} for path in EXAMPLES.glob("healthy/*/*.gguf")),
        *({path.name: path.read_bytes()} for path in EXAMPLES.glob("healthy/*/*.onnx")),
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_plain_run_says_that_it_sampled_the_values(cli, files):
    write(files)
    note = "  - Weight values were sampled for 1 model file: --deep reads them all."
    assert note in cli().out.splitlines()
    assert note not in cli("--deep").out + cli("--payloads", "skip").out


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": espresso()},
        {"tensor-cache.json": tensor_cache()},
        {"model.json": tfjs(), "group1-shard1of1.bin": lfs_pointer(12)},
    ],
    ids=["no payloads", "absent", "a pointer"],
)
def test_it_does_not_where_there_are_none_to_read(cli, files):
    write(files)
    assert "Weight values" not in cli().out


@pytest.mark.parametrize(
    ("paths", "status"),
    [("empty", 2), ("mistyped", 2), ("a.json mistyped", 2), ("notes.md", 2), ("a.json", 0)],
)
def test_the_library_fails_where_the_command_does(cli, paths, status):
    write({"a.json": espresso(), "notes.md": ""})
    os.mkdir("empty")
    result, report = cli("--format", "json", *paths.split()), qlint.lint(paths.split())
    assert (result.status, report.failed) == (status, status != 0)
    assert report.errors == json.loads(result.out)["errors"]


def test_the_library_accepts_nothing_only_if_asked():
    assert qlint.lint([]).failed
    assert not qlint.lint(allow_empty=True).failed
    assert qlint.lint("mistyped", allow_empty=True, fail_on="never").failed


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"select": []}, ["--select", ""]),
        ({"jobs": -1}, ["--jobs=-1"]),
        ({"config": "qlint.toml", "isolated": True}, ["--config", "qlint.toml", "--isolated"]),
    ],
)
def test_the_library_refuses_the_options_that_the_command_does(cli, options, flags):
    write({"a.json": espresso(), "qlint.toml": ""})
    assert cli(*flags).status == 2
    with pytest.raises(qlint.UsageError):
        qlint.lint(**options)
