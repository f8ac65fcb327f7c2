"""What a model gets from the engine and the shared checks."""

import hashlib
import json
import os
import struct
from math import nan

import pytest

from tests.hub_server import HubServer
from tests.rules.dialects.openvino.builder import (
    BIN,
    EXAMPLE_TEXTS,
    TEXT,
    WEIGHTS,
    XML,
    Builder,
    classifier,
    findings,
    place,
    replaced,
)
from tests.support import EXAMPLES, QLINT, found, lfs_pointer, lint, spawn, succeed, write


@pytest.mark.parametrize("kind", EXAMPLE_TEXTS)
def test_the_examples_are_current(kind):
    folder = EXAMPLES / kind / "openvino"
    stored = (folder / XML).read_text("utf-8"), (folder / BIN).read_bytes()
    assert stored == (EXAMPLE_TEXTS[kind], WEIGHTS), "run the builder as a program"


def test_show(cli):
    mode = '<nncf><weight_compression><mode value="int4_sym"/></weight_compression></nncf>'
    write({XML: replaced("</net>", f"<rt_info>{mode}</rt_info></net>"), BIN: WEIGHTS})
    (model,) = json.loads(cli("--show", "--format", "json", XML).out)["models"]
    assert [(each["name"], each["role"], each["dtype"]) for each in model["tensors"]] == [
        ("fc.weight", "weight", "uint4"),
        ("fc.weight/scale", "weight", "float32"),
        ("fc.bias", "weight", "float32"),
        ("x", "input", "float32"),
        ("y", "output", "float32"),
    ]
    assert "int4_sym" in cli("--show", XML).out


def test_against_an_earlier_export():
    write(classifier().files(), "old")
    write(classifier().files() | {XML: replaced('shape="1,8"', 'shape="2,8"')}, "new")
    assert found("new", against="old") == [f"E io-changed new/{XML}#/layers/0/data/shape"]


def test_a_weight_keeps_its_name_when_it_is_saved_in_half_precision():
    write(classifier().files(), "old")
    write({XML: replaced('"fc.bias"', '"fc.bias_compressed"'), BIN: WEIGHTS}, "new")
    assert found("new", against="old") == []


def test_a_policy():
    write({"qlint.toml": '[[policy]]\nid = "wide"\neach = "tensor"\nrequire.dtype = "float32"\n'})
    assert findings() == ["E wide " + place('element_type=|"u4"', TEXT)]


def test_a_baseline_outlasts_a_new_layer(cli):
    broken = EXAMPLE_TEXTS["broken"]
    write({XML: broken, BIN: WEIGHTS})
    cli("--write-baseline", "baseline.json")
    layer = '<layers><layer id="99" name="n" type="Sin" version="opset1"/>'
    assert findings(replaced("<layers>", layer, broken), baseline="baseline.json") == []
    renamed = replaced("fc.weight/scale", "other", broken)
    at = place('offset=|"12"', renamed)
    assert findings(renamed, baseline="baseline.json") == [f"E offset-not-contiguous {at}"]


@pytest.mark.parametrize("pointer", [lfs_pointer, "/annex/objects/SHA256E-s{}--00.bin\n".format])
def test_a_bin_that_is_a_pointer(pointer):
    assert findings(weights=pointer(48), deep=True) == []
    assert findings(weights=pointer(48), payloads="require") == ["E payload-not-downloaded 2:1"]
    assert findings(weights=pointer(47)) == ["E payload-size-mismatch " + place('t=|"32"', TEXT)]
    assert findings(weights=pointer(47), payloads="skip") == []


def test_an_xml_that_is_a_pointer():
    assert findings(lfs_pointer(999)) == ["W lfs-pointer 1:1"]


def test_values():
    at = place('name=|"fc.weight"', TEXT)
    assert findings(weights=bytes(16) + WEIGHTS[16:], deep=True) == [f"W payload-all-zero {at}"]
    at = place('name=|"fc.weight/scale"', TEXT)
    overflowed = WEIGHTS[:16] + struct.pack("<f", nan) + WEIGHTS[20:]
    assert findings(weights=overflowed) == [f"E payload-non-finite {at}"]
    blank = WEIGHTS[:16] + bytes(16) + WEIGHTS[32:]
    assert findings(weights=blank, deep=True) == [f"W payload-all-zero {at}"]


def test_a_scalar_may_be_infinite():
    model = Builder()
    model.constant("bound", [], content=struct.pack("<f", float("inf")))
    assert findings(*model.files().values(), deep=True) == []


def test_a_recorded_checksum():
    write({"SHA256SUMS": f"{hashlib.sha256(WEIGHTS).hexdigest()}  {BIN}\n"})
    assert findings(deep=True) == []
    assert findings(weights=b"\1" + WEIGHTS[1:], deep=True) == ["E checksum-mismatch 1:1"]


def language_model(rows):
    model = Builder()
    table = model.constant("table", [rows, 2], "f16")
    table = model.layer("Convert", "converted", [table], ([rows, 2], "f32"))
    ids = model.parameter("input_ids", [1, 1], "i64")
    model.layer("Result", "y", [model.layer("Gather", "rows", [table, ids], ([1, 1, 2], "f32"))])
    return model.files("openvino_model")


TOKENIZER = {"model": {"type": "WordLevel", "vocab": {"a": 0, "b": 1, "c": 2}, "unk_token": "a"}}


@pytest.mark.parametrize("folder", [".", "openvino"])
def test_the_files_around_the_weights(folder):
    write({"config.json": {"model_type": "acme"}, "tokenizer.json": TOKENIZER})
    write(language_model(rows=3), folder)
    assert (found(), lint().unread) == ([], {})
    write(language_model(rows=2), folder)
    assert found("tokenizer.json") == ["E token-out-of-range tokenizer.json#/model/vocab/c"]
    write(language_model(rows=3), folder)
    write({"config.json": "{"})
    assert found() == ["E syntax-error config.json#"]


def test_a_tokenizer_model_gets_one_note():
    model = Builder()
    inputs = [model.parameter("text", [-1], "string"), model.constant("v", [1], "string", b"abc")]
    split = model.layer("RegexSplit", "split", inputs, ([-1], "u8"), version="extension")
    model.layer("BPETokenizer", "merge", [split], ([-1], "i32"), version="extension")
    write({"tokenizer.json": TOKENIZER, **model.files("openvino_tokenizer")})
    assert found(deep=True) == ["N operator-unknown openvino_tokenizer.xml#/layers/2/version"]


def test_weights_without_their_graph():
    write({"openvino_model.bin": WEIGHTS})
    assert found() == ["W folder-incomplete openvino_model.bin#"]
    assert found(strict=True) == ["E folder-incomplete openvino_model.bin#"]


def test_the_hook_checks_a_model_whose_bin_changes():
    write({XML: TEXT, BIN: WEIGHTS, "layout.xml": "<!DOCTYPE a><a>"})
    succeed("git", "init")
    succeed("git", "add", ".")
    hook = [*QLINT, "--allow-empty", "--force-exclude", "--for-commit", "--no-default-path"]
    assert "layout" not in succeed(*hook, XML, BIN, "layout.xml")
    write({BIN: WEIGHTS[:-1]})
    succeed("git", "add", ".")
    assert spawn(*hook, BIN).stdout.count("error[payload-size-mismatch]") == 1


def test_a_walk_finds_a_model_that_git_ignores():
    succeed("git", "init")
    write({".gitignore": "*.xml\n*.bin\n"})
    assert findings(weights=None) == ["E payload-missing 2:1"]


def test_the_hub_sends_none_of_the_weights():
    pytest.importorskip("huggingface_hub")
    files = classifier(columns=1 << 20).files()
    hub = HubServer()
    hub.hold(files | {BIN: files[BIN][:-1]})
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": os.getcwd(), "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
    try:
        result = spawn(*QLINT, "hf://acme/model", env=env | {"HF_HUB_DISABLE_TELEMETRY": "1"})
    finally:
        hub.shutdown()
        hub.server_close()
    assert (result.returncode, "payload-size-mismatch" in result.stdout) == (1, True)
    assert len(hub.requests) <= 4
    assert hub.bytes_sent < 1 << 14
