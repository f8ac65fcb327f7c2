"""What a LiteRT file gets from the engine and the shared checks."""

import hashlib
import json
import os
import random
import sys
from math import nan

import pytest

from tests.fuzz.litert import litert_file, seeds
from tests.hub_server import HubServer
from tests.rules.dialects.litert.builder import flatbuffer, from_example, parsed, tflite, zipped
from tests.rules.dialects.litert.support import (
    NAME,
    TENSORS,
    bare,
    classifier,
    findings,
    outline,
    quantized,
)
from tests.support import EXAMPLES, QLINT, found, lfs_pointer, spawn, succeed, write


@pytest.mark.parametrize("kind", ["healthy", "broken"])
def test_the_examples_are_current(kind):
    assert (EXAMPLES / kind / "litert" / NAME).read_bytes() == from_example(outline(kind)), (
        "run `python -m tests.rules.dialects.litert.support`"
    )


def shown(cli, name=NAME):
    (model,) = json.loads(cli("--show", "--format", "json", name).out)["models"]
    return [(each["graph"], each["name"], each["role"], each["shape"]) for each in model["tensors"]]


def test_show_lists_weights_and_ports_by_their_signature(cli):
    signature = {"inputs": [{"name": "pixels"}]}
    write({NAME: bare({"/signature_defs": [signature], f"{TENSORS}/0/shape_signature": [-1, 4]})})
    assert shown(cli) == [
        (None, "w", "weight", [3, 4]),
        (None, "b", "weight", [3]),
        (None, "pixels", "input", [None, 4]),
        (None, "y", "output", [1, 3]),
    ]


def test_graphs_that_share_a_weight_count_it_once(cli):
    model = parsed({"w": quantized([8], data=range(8))})
    model["subgraphs"] *= 2
    write({"a.task": zipped({"a.tflite": flatbuffer(model)})})
    assert shown(cli, "a.task") == [("a.tflite", "w", "weight", [8])]


def test_against_an_earlier_export():
    write({f"old/{NAME}": bare(), f"new/{NAME}": bare({f"{TENSORS}/0/shape": [2, 4]})})
    assert found("new", against="old") == [f"E io-changed new/{NAME}#{TENSORS}/0/shape"]


def test_a_policy():
    policy = 'id = "wide"\neach = "tensor"\nwhere = {role = "input"}\nrequire = {dtype = "int16"}'
    write({"qlint.toml": f"[[policy]]\n{policy}\n"})
    assert findings(classifier()) == [f"E wide {TENSORS}/0/type"]


def test_a_baseline_outlasts_a_renumbering(cli):
    faulty = {"w": quantized([4], nan)}
    write({NAME: tflite(faulty)})
    cli("--write-baseline", "baseline.json")
    assert findings(tflite({"x": {}} | faulty), baseline="baseline.json") == []
    assert findings(tflite({"x": faulty["w"]}), baseline="baseline.json") != []


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [("auto", ["W lfs-pointer"]), ("require", ["E payload-not-downloaded"]), ("present", [])],
)
@pytest.mark.parametrize("pointer", [lfs_pointer(99), "/annex/objects/SHA256E-s99--00.tflite\n"])
def test_a_pointer(pointer, payloads, expected):
    assert findings(pointer, payloads=payloads) == expected


def dense(values, name="w"):
    tensors = {"x": {"shape": [1, 4]}, name: {"shape": [4, 4], "data": values}, "y": {}}
    return tflite(tensors, [f"FULLY_CONNECTED x {name} -> y"])


def test_values():
    at = f"{TENSORS}/1/name"
    assert findings(dense([1] * 15 + [nan])) == [f"E payload-non-finite {at}"]
    assert findings(dense([1] * 15 + [nan]), payloads="skip") == []
    assert findings(dense([0] * 16), deep=True) == [f"W payload-all-zero {at}"]
    assert findings(dense([0] * 16, "lora_up"), deep=True) == []


def test_a_recorded_checksum():
    write({"SHA256SUMS": f"{hashlib.sha256(classifier()).hexdigest()}  {NAME}\n"})
    assert findings(classifier(), deep=True) == []
    assert findings(bare(), deep=True) == ["E checksum-mismatch"]


@pytest.mark.parametrize("content", [b"", lfs_pointer(99), bare()[:99]], ids=range(3))
@pytest.mark.parametrize("payloads", ["auto", "require"])
def test_the_payload_of_an_export_is_not_reported_twice(content, payloads):
    ports = {side: {"x": {"shape": [1], "dtype": "float32"}} for side in ("inputs", "outputs")}
    write({"metadata.json": {"model_files": {NAME: ports}}, NAME: content})
    assert len(found(payloads=payloads)) == 1


def test_the_hub_sends_little_of_the_weights():
    pytest.importorskip("huggingface_hub")
    weights = {f"w{n}": quantized([1 << 21], data=bytes(1 << 21)) for n in range(4)}
    hub = HubServer()
    hub.hold({NAME: tflite(weights | {"x": quantized([4], nan)})})
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": os.getcwd(), "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
    try:
        result = spawn(*QLINT, "hf://acme/model", env=env | {"HF_HUB_DISABLE_TELEMETRY": "1"})
    finally:
        hub.shutdown()
        hub.server_close()
    assert (result.returncode, "scale-invalid" in result.stdout) == (1, True)
    assert len(hub.requests) <= len(weights) + 5
    assert hub.bytes_sent < 1 << 19


def test_other_runs_import_none_of_the_reader():
    script = "import sys, qlint.cli.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    loaded = succeed(sys.executable, "-c", script, EXAMPLES / "healthy/tfjs").split()
    ours = [name for name in loaded if "litert" in name or "flatbuffer" in name]
    assert ours == ["qlint.rules.dialects.litert"]


def test_spoilt_bytes_never_crash():
    chance = random.Random(0)
    for seed in seeds():
        for _ in range(int(os.environ.get("QLINT_DAMAGES", 25))):
            raw = bytearray(seed)
            for _ in range(chance.choice([1, 2, 4])):
                raw[chance.randrange(len(raw) // 4) * 4] = chance.choice([0, 1, 2, 3, 9, 128, 255])
            litert_file(bytes(raw))
