"""A commit that takes the config away from a model which is no checkpoint."""

import json

import pytest

from tests.linter.showing.support import gguf, onnx
from tests.repositories import committed, git
from tests.support import found

CONFIG = {"config.json": {"model_type": "acme"}}
PROCESSOR = {"preprocessor_config.json": {}}


def at_commit(cli):
    report = json.loads(
        cli("--for-commit", "--no-default-path", "--allow-empty", "--format", "json").out
    )
    return [(each["severity"], each["rule"], each["path"]) for each in report["findings"]]


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({"a.gguf": gguf(), "b.gguf": gguf()}, "warning"),
        ({"model.onnx": onnx()}, "warning"),
        ({"model.onnx": onnx(), **PROCESSOR}, "error"),
        ({"onnx/a.onnx": onnx(), "onnx/b.onnx": onnx(), **PROCESSOR}, "error"),
    ],
)
def test_it_is_reported_once(files, severity, cli):
    committed(files | CONFIG)
    git("rm", "-q", "config.json")
    assert at_commit(cli) == [(severity, "folder-incomplete", "config.json")]
    assert found() == []


def test_a_runtime_with_its_own_config_does_without(cli):
    committed({"model.onnx": onnx(), "genai_config.json": {}, **PROCESSOR, **CONFIG})
    git("rm", "-q", "config.json")
    lost = [each for each in at_commit(cli) if each[1] == "folder-incomplete"]
    assert lost == [("warning", "folder-incomplete", "config.json")]


@pytest.mark.parametrize("files", [{"m.gguf": gguf()}, {"m.onnx": onnx()}])
def test_the_model_may_go_with_it(files, cli):
    committed(files | CONFIG)
    git("rm", "-q", "config.json", *files)
    assert at_commit(cli) == []
