"""What follows from the declarations of companions, and what must agree with them."""

import re
import shutil

import pytest
import yaml

from qlint.loading.detector import Detector, match_companion
from qlint.loading.neighbours import FolderNeighbours
from qlint.plugins.registry import Registry
from tests.support import EXAMPLES, ROOT, found, lint, write

DIALECTS = Registry().dialects
DETECTOR = Detector(DIALECTS.values())
HOOK = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))[0]
#: A name for each pattern of the declarations, and for the payloads that manifests usually name.
SAMPLES = """
    a.tflite, a.task, a.litertlm,
    a.encodings, a.espresso.shape, a.espresso.net, a.espresso.weights, a.gguf, a.onnx, a.onnx.data,
    a.onnx_data_1, a_hooks_maxabs.json, a_hooks_maxabs_mod_list.json, a_hooks_maxabs.npz, a.npy,
    a.safetensors, adapter_model.bin, tensor-cache.json, params_shard_0.bin, params_shard_0,
    weights_manifest.json, group1-shard1of1, group1-shard1of1 (1), group1-shard1of1 (1).bin,
    tool_use.jinja, a.mlmodel, model.mil, openvino_model.xml
"""
SAMPLE_NAMES = [name.strip() for name in SAMPLES.split(",")]
PLUGIN = """
from qlint.api import *

class Notes(Model):
    def inventory(self, context):
        return super().inventory(context)._replace(scope="model")

notes = Dialect(name="notes", description="", build=lambda context: Notes(), schema={}, %s)
"""


def files_of(example):
    return (path for path in (EXAMPLES / example).rglob("*") if path.is_file())


def checked(*paths, **options):
    return sorted({file.dialect for file in lint(list(paths), **options).files})


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_the_hook_is_given_every_file_that_a_dialect_declares(dialect):
    names = [each.name for each in dialect.companions if each.name]
    names += [f"a{suffix}" for suffix in DETECTOR.suffixes]
    for pattern in filter(None, [dialect.names, *(each.pattern for each in dialect.companions)]):
        assert any(re.fullmatch(pattern, name) for name in SAMPLE_NAMES), f"no sample of {pattern}"
    assert [name for name in names + SAMPLE_NAMES if not re.search(HOOK["files"], name)] == []


def test_the_hook_is_given_every_file_that_leads_to_an_example_model():
    passed_over = [path for path in files_of("healthy") if not re.search(HOOK["files"], path.name)]
    assert [path for path in passed_over if checked(path)] == []


@pytest.mark.parametrize("name", ["README.md", "train.py", "logo.png", "model"])
def test_the_hook_is_not_given_other_files(name):
    assert not re.search(HOOK["files"], name)


@pytest.mark.parametrize("example", ["checkpoint", *(f"healthy/{name}" for name in DIALECTS)])
def test_every_neighbour_that_is_read_is_declared(example, monkeypatch):
    shutil.copytree(EXAMPLES / example, "m")
    (dialect,) = checked("m")
    # Rules ask for most of a tokenizer's files only once they have seen one.
    write({"m/tokenizer_config.json": {}, "m/chat_template.jinja": "hello"})
    asked = set()

    def noting(method):
        def note(neighbours, name, *more):
            asked.add(name.rpartition("/")[2])
            return method(neighbours, name, *more)

        return note

    for method in ("data", "whole", "read"):
        monkeypatch.setattr(FolderNeighbours, method, noting(getattr(FolderNeighbours, method)))
    lint("m", strict=True, deep=True)
    undeclared = [name for name in asked if not match_companion(DIALECTS[dialect], name)]
    # What is left must be a manifest or a payload, and naming one of those checks its model.
    paths = {path.name: f"m/{path.relative_to(EXAMPLES / example)}" for path in files_of(example)}
    assert [name for name in undeclared if name not in paths or not checked(paths[name])] == []


@pytest.mark.parametrize(
    ("name", "readers"),
    [
        (
            "chat_template.jinja",
            ["ai-hub", "onnx", "openvino", "safetensors", "tensor-cache", "torch"],
        ),
        ("tokenizer.json", ["ai-hub", "onnx", "openvino", "safetensors", "tensor-cache", "torch"]),
        ("generation_config.json", ["onnx", "openvino", "safetensors", "tensor-cache", "torch"]),
        ("preprocessor_config.json", ["onnx", "openvino", "safetensors", "tensor-cache", "torch"]),
        ("quant_config.json", ["safetensors", "torch"]),
        ("package.json", []),
    ],
)
def test_naming_a_companion_checks_the_models_that_read_it_and_no_others(name, readers):
    reached = []
    for dialect in sorted(DIALECTS):
        shutil.copytree(EXAMPLES / "healthy" / dialect, dialect)
        write({f"{dialect}/{name}": {}})
        reached += checked(f"{dialect}/{name}")
    assert reached == readers


def test_a_plugins_rule_may_read_a_file_that_the_dialect_does_not_list():
    shutil.copytree(EXAMPLES / "healthy/aimet", ".", dirs_exist_ok=True)
    source = 'from qlint.api import *\nr = rule("r", "note", reads=r"own\\.txt")(lambda m, c: [])'
    write({"p.py": source, "own.txt": "", "other.txt": ""})
    assert checked("own.txt", plugins="p.py") == ["aimet"]
    assert checked("other.txt", plugins="p.py") == []


def test_a_required_companion_is_asked_for_under_strict():
    declaration = 'names="notes.json", companions=(Companion("key.txt", required=True),)'
    write({"p.py": PLUGIN % declaration, "notes.json": {}})
    assert found(plugins="p.py") == []
    assert found(plugins="p.py", strict=True) == ["E folder-incomplete notes.json#"]
    write({"key.txt": ""})
    assert found(plugins="p.py", strict=True) == []


@pytest.mark.parametrize(
    ("declaration", "unread"),
    [
        ('names="notes.json"', {".pte": 1}),
        ('names=r".*[.]pte"', {}),
        ('names="notes.json", suffixes=(".pte",)', {}),
        ('names="notes.json", companions=(Companion("a.pte"),)', {}),
    ],
)
def test_a_format_is_unread_until_a_dialect_claims_it(declaration, unread):
    write({"p.py": PLUGIN % declaration, "a.pte": {}})
    assert lint(plugins="p.py").unread == unread


def test_a_format_that_is_read_is_never_counted_as_unread():
    write({"a.gguf": "", "._a.onnx": "", "a.mlmodelc/x": "", "a.npz": "", "a.llamafile": ""})
    assert lint(dialect="aimet").unread == {".llamafile": 1}


@pytest.mark.parametrize("name", ["merges.txt", "quanto_qmap.json", "video_config.json"])
def test_a_report_does_not_replace_a_companion(cli, name):
    write({name: "{}"})
    status, _, error = cli("--allow-empty", "--output", name)
    assert (status, "looks like a model's file" in error) == (2, True)
