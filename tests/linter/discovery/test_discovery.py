import os

import pytest

from tests.builders import espresso, tensor_cache
from tests.repositories import git
from tests.support import ROOT, lint, write


def checked(paths=".", **options):
    return [file.path for file in lint(paths, **options).files]


def test_a_walk_examines_known_suffixes_and_a_named_file_any():
    write(dict.fromkeys(["a.JSON", "b.txt", "c.Shape", "d.yml", "e.dat", "f"], espresso()))
    assert checked() == ["a.JSON", "b.txt", "c.Shape", "d.yml"]
    assert checked(["e.dat", "f", "./f"]) == ["e.dat", "f"]


def test_tool_folders_and_ignored_paths_are_skipped_unless_named():
    git("init", "-q")
    hidden = [
        ".git/a.json",
        "env/lib/a.json",
        "node_modules/a.json",
        "out/a.json",
        "src/a.tmp.json",
    ]
    write(dict.fromkeys([*hidden, "src/a.json", "src/keep.tmp.json"], espresso()))
    write(
        {"env/pyvenv.cfg": "", ".gitignore": "out/\n*.tmp.json\n\\\n", "src/.gitignore": "!keep*"}
    )
    assert checked() == checked("src") == ["src/a.json", "src/keep.tmp.json"]
    assert checked(hidden) == hidden
    assert checked(["env", "node_modules", "out"]) == hidden[1:4]


def test_links_to_folders_cannot_loop():
    write({"a/b.json": espresso()})
    os.symlink("..", "a/up")
    os.symlink("nowhere", "a/dangling.json")
    assert checked() == ["a/b.json"]
    assert checked("a/up") == ["a/up/a/b.json"]


def test_markers_are_found_past_the_head_of_a_large_file():
    write({"a.json": {"padding": "x" * 200_000, **espresso()}})
    assert checked() == ["a.json"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("broken.json", '{"name": '),
        ("empty.json", ""),
        ("metadata.yaml", "name: charm\nprovides: {}\n"),
        ("model.json", '{"format": "onnx", "weights": [], "paths": [], "shape": 1}'),
        ("notes.txt", 'The "layer_shapes": key holds {n, k, h, w}: see dataPath and records.'),
        ("template.yaml", "{{ if .x }}\nkind: a\n"),
        (
            "openapi.yaml",
            "components:\n  schemas:\n    T: {shape: a, dtype: b, inputs: !Ref}\n"[:-7] + "c}",
        ),
        ("graph.json", '{"Mode": "fast", "Nodes": {"a": {"inputs": []}}}'),
        ("table.json", '{"records": [{"dataPath": "/a"}]}'),
        ("binary.json", bytes(range(256))),
    ],
)
def test_unrelated_files_stay_silent(name, content):
    write({name: content})
    assert checked() == checked(name) == []


def test_qlints_own_schemas_are_no_manifests():
    assert checked(ROOT / "schemas") == []


def test_dialect_skips_detection_for_named_files_and_narrows_a_walk():
    write({"a.json": {}, "b.json": espresso(), "c.json": tensor_cache()})
    (finding,) = lint("a.json", dialect="espresso").findings
    assert finding.message == 'the document lacks the required key "layer_shapes"'
    assert checked(dialect="espresso") == ["b.json"]
