"""`--strict`, the gate before a release."""

import json
import os

import pytest

from tests.builders import espresso, header_of, safetensors_file, tfjs
from tests.support import found, lfs_pointer, lint, write

_HEADER = header_of({"w": ("F16", [2, 2])})
WEIGHTS = safetensors_file(_HEADER, data_bytes=0) + b"\0\x3c" * 4
CONFIG = {"model_type": "acme"}
INCOMPLETE = ["folder-incomplete"]


def incomplete(paths="."):
    assert found(paths, select=INCOMPLETE) == [], "a plain run asks for no complete folder"
    return found(paths, select=INCOMPLETE, strict=True)


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 0),
        ("--strict", 1),
        ("--strict --payloads present", 0),
        ("--payloads present --strict", 1),
        ("--strict --fail-on never", 0),
        ("--strict --payloads present --fail-on note", 1),
    ],
)
def test_later_flags_override_it(cli, flags, status):
    write({"model.json": tfjs(), "group1-shard1of1.bin": lfs_pointer(12)})
    assert cli(*flags.split()).status == status


def test_it_fails_on_a_warning_and_scans_the_values():
    header = header_of({"head.weight": ("F16", [8, 8])})
    write({"w.safetensors": safetensors_file(header, data_bytes=0) + bytes(128)})
    assert found(strict=True) == ["W payload-all-zero w.safetensors#/head.weight"]
    assert lint(strict=True).failed
    assert not lint(strict=True, fail_on="error").failed


def test_each_skipped_check_is_a_note():
    write({"a.json": espresso(), "b.espresso.shape": b"pbze...."})
    assert found() == []
    assert [(f.path, f.severity, f.rule, f.message) for f in lint(strict=True).findings] == [
        ("a.json", "note", "check-skipped", "graph checks were skipped: No .net graph"),
        (
            "b.espresso.shape",
            "note",
            "check-skipped",
            "content checks were skipped: Compressed with pbze",
        ),
    ]


@pytest.mark.parametrize(
    ("weights", "config"),
    [("model.safetensors", "config.json"), ("adapter_model.safetensors", "adapter_config.json")],
)
def test_weights_and_their_config_need_each_other(weights, config):
    write({weights: WEIGHTS})
    assert incomplete() == [f"E folder-incomplete {weights}#"]
    write({config: {"model_type": "acme", "peft_type": "LORA"}})
    assert incomplete() == []
    os.rename(weights, "training_args.bin")
    assert incomplete() == incomplete(config) == [f"E folder-incomplete {config}#"]


@pytest.mark.parametrize(
    "files",
    [
        {"flux.safetensors": WEIGHTS},
        {"config.json": {"port": 8080}},
        {"config.json": CONFIG, "pytorch_model.bin": b"PK"},
        {"config.json": CONFIG, "onnx/notes.md": ""},
    ],
    ids=["a file that stands alone", "another tool's config", "a pickle", "an export"],
)
def test_folders_that_are_complete_in_another_way(files):
    write(files)
    assert incomplete() == []


def test_a_large_config_without_weights():
    write({"config.json": {**CONFIG, "id2label": dict.fromkeys(map(str, range(9000)), "x")}})
    assert incomplete() == ["E folder-incomplete config.json#"]


def test_the_code_that_auto_map_names():
    classes = {"AutoConfig": "settings.Config", "AutoModel": "acme/base--modeling.Model"}
    tokenizer = {"auto_map": {"AutoTokenizer": [None, "words.Tokenizer"]}}
    write({"model.safetensors": WEIGHTS, "config.json": {**CONFIG, "auto_map": classes}})
    write({"tokenizer_config.json": tokenizer})
    assert incomplete() == [
        "E folder-incomplete config.json#/auto_map/AutoConfig",
        "E folder-incomplete tokenizer_config.json#/auto_map/AutoTokenizer/1",
    ]
    write({"settings.py": "", "words.py": ""})
    assert incomplete() == []


def test_the_folders_that_modules_json_names():
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    modules = [{"path": path, "type": f"models.{kind}"} for path, kind in kinds.items()]
    write(
        {"model.safetensors": WEIGHTS, "config.json": CONFIG, "modules.json": json.dumps(modules)}
    )
    assert (
        incomplete() == incomplete("modules.json") == ["E folder-incomplete modules.json#/1/path"]
    )
    write({"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}})
    assert incomplete() == []
