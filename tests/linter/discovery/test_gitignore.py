"""A walk leaves out what git ignores, except for models."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.builders import espresso
from tests.repositories import committed, git
from tests.support import found, lint, write

FILES = [
    f"{folder}{name}"
    for folder in ("", "models/", "models/m/", "models/m/models/", "out/")
    for name in ("a.json", "mz.yaml", "b c.txt")
]
NAMES = st.sampled_from(
    ["*", "**", "models", "m", "out", "a.json", "*.json", "m?.*", "[a-m]*", "m[z-a].yaml", "b\\ c*"]
)
PATTERNS = st.builds(
    lambda negation, anchor, names, slash: negation + anchor + "/".join(names) + slash,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "", "/", "./"]),
    st.lists(NAMES, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


def checked(paths="."):
    return sorted(file.path for file in lint(paths).files)


@settings(max_examples=60)
@given(st.lists(PATTERNS, max_size=4), st.lists(PATTERNS, max_size=2))
@example(["*", "!*/", "!*.json"], [])
@example(["models/**", "!models/**/", "!models/**/*.json"], [])
@example(["models/", "!models/a.json"], ["!*"])
@example(["./models", "m[z-a]", "[", "\\", "[[:alpha:]].json", "#a.json", "[!a]z.yaml"], [])
def test_the_walk_agrees_with_git(outer, inner):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write(dict.fromkeys(FILES, '{"layer_shapes": {"x": {"n": 1, "k": 1, "h": 1, "w": 1}}}'))
        write({".gitignore": "\n".join(outer), "models/.gitignore": "\r\n".join(inner)})
        assert checked() == sorted(FILES), "outside a work tree nothing is ignored"
        git("init", "-q")
        listed = git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        assert checked() == sorted(set(listed) & set(FILES))


def test_a_tracked_file_is_never_ignored():
    committed({"out/a.json": espresso()})
    write({".gitignore": "out/\n*.json\n", "out/b.json": espresso()})
    assert checked() == checked("out") == ["out/a.json"]


def test_gits_other_ignore_files_and_nested_repositories():
    git("init", "-q")
    git("init", "-q", "inner")
    write({".git/info/exclude": "a.json", "inner/.gitignore": "b.json"})
    write(dict.fromkeys(["a.json", "b.json", "inner/a.json", "inner/b.json"], espresso()))
    assert checked() == ["b.json", "inner/a.json"]


def test_a_named_folder_is_walked_although_it_is_ignored():
    git("init", "-q")
    write({".gitignore": "out/", "cache/.gitignore": "*", "src/.gitignore": "b.json"})
    write(dict.fromkeys(["out/x/a.json", "cache/a.json", "src/a.json", "src/b.json"], espresso()))
    assert checked() == checked("src") == ["src/a.json"]
    assert checked(["out/x", "cache"]) == ["cache/a.json", "out/x/a.json"]


def test_no_setting_of_the_repository_starts_a_program(cli):
    committed({"a.json": espresso(), ".gitattributes": "* filter=spy diff=spy"})
    spy = f"{shutil.which('touch')} {os.path.abspath('spied')}; :"
    write({"b.json": espresso()})
    git("add", "b.json")
    write({"a.json": espresso(2)})
    for key in ("core.fsmonitor", "filter.spy.clean", "diff.spy.textconv", "core.pager"):
        git("config", key, spy)
    assert (cli().status, cli("--for-commit").status) == (0, 0)
    assert not Path("spied").exists()


def test_without_git_nothing_is_ignored(monkeypatch):
    committed({".gitignore": "out/"})
    write({"out/a.json": espresso()})
    assert checked() == []
    monkeypatch.setenv("PATH", "")
    assert checked() == ["out/a.json"]


@pytest.mark.parametrize("name", ["a.gguf", "a.onnx", "a.safetensors", "tensor-cache.json"])
@pytest.mark.parametrize("pattern", ["{name}", "{name}\nalone/deep/*"])
def test_an_ignored_model_is_checked_unless_its_folder_is_ignored(name, pattern):
    committed({".gitignore": pattern.format(name=name) + "\nscratch/", "beside/notes.md": ""})
    folders = ["alone/deep/", "beside/", ""]
    write({folder + name: b"\xff" * 40 for folder in [*folders, "scratch/", "alone/scratch/"]})
    assert [each.path for each in lint().findings] == sorted(each + name for each in folders)
    assert found(exclude=[name]) == []


def test_an_ignored_model_in_an_unread_format_is_counted():
    committed({".gitignore": "*.pte\nruns/"})
    write({"m/a.pte": "", "runs/b.pte": ""})
    assert [each.path for each in lint().unchecked] == ["m/a.pte"]


@pytest.mark.parametrize("is_staged", [True, False])
@pytest.mark.parametrize("name", ["model.gguf", "model.onnx", "model.safetensors"])
def test_a_hook_checks_ignored_weights_only_with_a_kept_config(cli, name, is_staged):
    committed({".gitignore": f"{name}\n*.pte", "kept/config.json": {}})
    write({f"kept/{name}": b"\xff" * 40, f"scratch/{name}": b"\xff" * 40, "a.pte": ""})
    if is_staged:
        write({"notes.md": ""})
        git("add", "-A")
    report = json.loads(cli("--for-commit", "--format", "json").out)
    assert [finding["path"] for finding in report["findings"]] == [f"kept/{name}"]
    assert report["unchecked"] == []
