"""Packages and compiled folders as files: whole, damaged, remote and under version control."""

import hashlib
import json
import random
import shutil
import struct
import sys
from pathlib import Path

import pytest

from tests.fuzz.coreml import coreml_model, seeds
from tests.hub_server import HubServer
from tests.repositories import committed, git
from tests.rules.dialects.coreml.builder import (
    FOLDER,
    ITEMS,
    MANIFEST,
    MODEL,
    PROGRAM_TEXT,
    WEIGHTS,
    Blobs,
    const,
    encode,
    field,
    package,
    program,
    quantized,
    tensor,
)
from tests.support import (
    DELETE,
    EXAMPLES,
    QLINT,
    edited,
    found,
    lfs_pointer,
    lint,
    skipped,
    spawn,
    succeed,
    write,
)

HEALTHY = package(*quantized())
RAW, SPEC = HEALTHY[WEIGHTS], HEALTHY[MODEL]
OPERATIONS = f"{MODEL}#/program/functions/main/blocks/CoreML8/operations"
DATA, SCALE = f"{OPERATIONS}/w/operands/data", f"{OPERATIONS}/w/operands/scale"
BIAS = f"{OPERATIONS}/b/operands/val"


def patched(position, content):
    return RAW[:position] + content + RAW[position + len(content) :]


@pytest.mark.parametrize(
    "named", [".", "m.mlpackage", MANIFEST, MODEL, WEIGHTS, [MANIFEST, MODEL, WEIGHTS]]
)
def test_a_package_is_one_model_however_it_is_named(named, cli):
    write({**package(*quantized(blocks=3)), MANIFEST: {**ITEMS, "fileFormatVersion": "2.0.0"}})
    report = lint(named)
    assert ([file.path for file in report.files], report.unchecked) == ([MODEL], [])
    assert found(named) == [
        f"E quant-shape-mismatch {SCALE}/shape",
        f"W schema-violation {MANIFEST}#/fileFormatVersion",
    ]
    paths = [named] if isinstance(named, str) else named
    assert cli("--show", *paths).out.count(MODEL) == 1


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (RAW + b"more", None),
        (patched(64 + 24, b"junk"), None),
        (b"", f"E payload-size-mismatch {DATA}/blob/offset"),
        (RAW[:300], f"E payload-size-mismatch {SCALE}/blob/offset"),
        (RAW[:-1], f"E payload-size-mismatch {BIAS}/blob/offset"),
        (patched(4, b"\3"), f"E payload-unreadable {DATA}/blob/file"),
        (bytes(len(RAW)), f"E payload-unreadable {DATA}/blob/file"),
        (b"<html>", f"E payload-unreadable {DATA}/blob/file"),
        (RAW[:256].ljust(len(RAW), b"\0"), f"E weights-mismatch {SCALE}/blob/offset"),
        (patched(64 + 4, b"\x0b"), f"E weights-mismatch {DATA}/blob/offset"),
        (patched(64 + 16, b"\xc0"), f"E weights-mismatch {SCALE}/blob/offset"),
        (patched(64 + 20, b"\1"), f"E weights-mismatch {DATA}/blob/offset"),
        (quantized(blocks=1)[1], f"E weights-mismatch {SCALE}/blob/offset"),
        (patched(320, struct.pack("<e", float("nan"))), f"E payload-non-finite {SCALE}"),
        (lfs_pointer(len(RAW)), None),
        (lfs_pointer(len(RAW) - 1), f"E payload-size-mismatch {BIAS}/blob/offset"),
    ],
    ids=lambda value: str(len(value or "")),
)
def test_a_weight_file_has_one_fault_at_most(weights, expected):
    write({**HEALTHY, WEIGHTS: weights})
    assert found() == found(deep=True) == ([expected] if expected else [])


def test_packed_values_are_a_weight_by_their_use():
    write({**HEALTHY, WEIGHTS: patched(128, bytes(128))})
    assert found(deep=True) == [f"W payload-all-zero {DATA}"]


def test_constants_may_share_a_blob():
    blobs = Blobs()
    shared = const(blobs.add("float16", 8, 32))
    write(package(program({"w": shared, "tied": shared}), blobs.raw))
    assert found(deep=True) == []


def test_payload_modes_and_pointers():
    write({MANIFEST: ITEMS, MODEL: SPEC})
    assert found() == [f"E payload-missing {DATA}/blob/file"]
    assert found(payloads="skip") == []
    write({WEIGHTS: lfs_pointer(len(RAW))})
    assert found(payloads="require") == [f"E payload-not-downloaded {DATA}/blob/file"]
    write({WEIGHTS: RAW, MODEL: lfs_pointer(len(SPEC))})
    assert found() == [f"W lfs-pointer {MODEL}#"]
    Path(MODEL).unlink()
    Path(MODEL).symlink_to(f"../../../.git/annex/objects/a/b/SHA256E-s9--{'0' * 64}/SHA256E-s9--0")
    assert found() == [f"W lfs-pointer {MODEL}#"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (b"", "empty"),
        (SPEC[:-9], "truncated"),
        (SPEC[:2], "holds no model"),
        (SPEC + bytes(99), "followed by 99 bytes of zeros"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"GGUF\3\0\0\0", "not Core ML"),
        (SPEC[:2] + field(202, b"\n\0" * 50_000), "entries that are empty"),
    ],
    ids=lambda value: str(len(value)),
)
def test_a_damaged_model_has_one_finding(spec, words):
    write({**HEALTHY, MODEL: spec})
    (finding,) = lint().findings
    assert (finding.path, finding.severity) == (MODEL, "error")
    assert words in finding.message


def test_another_kind_of_model_is_only_parsed():
    write({"trees.mlmodel": field(1, 1) + field(402, b"\xff")})
    assert (found(), len(lint().files)) == ([], 1)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/rootModelIdentifier": "z"}, "package-item-missing {}#/rootModelIdentifier"),
        ({"/itemInfoEntries/a/path": "x"}, "package-item-missing {}#/itemInfoEntries/a/path"),
        ({"/itemInfoEntries/b/path": "../.."}, "package-item-missing {}#/itemInfoEntries/b/path"),
        ({"/itemInfoEntries/b/path": 1}, "schema-violation {}#/itemInfoEntries/b/path"),
        ({"/rootModelIdentifier": DELETE}, "schema-violation {}#"),
    ],
)
def test_the_list_of_items(changes, expected):
    write({**HEALTHY, MANIFEST: edited(ITEMS, changes)})
    assert found() == found(MANIFEST) == ["E " + expected.format(MANIFEST)]


def test_a_manifest_that_is_broken_absent_or_of_another_program():
    write({**HEALTHY, MANIFEST: "{"})
    assert found() == found(MANIFEST) == [f"E syntax-error {MANIFEST}#"]
    write({MANIFEST: "null"})
    assert found() == [f"E schema-violation {MANIFEST}#"]
    Path(MANIFEST).unlink()
    assert found() == [f"E manifest-missing {MODEL}#"]
    write({"app/Manifest.json": "{", "app/Data/x": ""})
    assert (found("app"), lint("app").files) == ([], [])


def test_git_drops_an_empty_weights_folder():
    write({MANIFEST: ITEMS, MODEL: encode(program({"w": const(tensor("float16", 8, 32))}))})
    assert found() == [f"E package-item-missing {MANIFEST}#/itemInfoEntries/b/path"]
    assert "placeholder" in lint().findings[0].help
    Path(FOLDER, "weights").mkdir()
    assert found() == []


TEXT = "m.mlmodelc/model.mil"
COMPILED = {TEXT: PROGRAM_TEXT, "m.mlmodelc/weights/weight.bin": RAW}
COMPILED |= {"m.mlmodelc/coremldata.bin": "?", "m.mlmodelc/analytics/coremldata.bin": "?"}
OLDER_TEXT = PROGRAM_TEXT.replace("string(", "tensor<string, []>(").replace(
    "uint64(", "tensor<uint64, []>("
)


@pytest.mark.parametrize("text", [PROGRAM_TEXT, OLDER_TEXT, PROGRAM_TEXT.replace("\n", "\r\n")])
def test_a_compiled_program(text):
    def lines(text):
        write({**COMPILED, TEXT: text})
        return [(each.rule, each.line) for each in lint().findings]

    assert lines(text) == []
    assert skipped() == {TEXT: []}
    assert lines(text.replace("[8]>(", "[9]>(")) == [("weights-mismatch", 6)]
    assert lines(text.replace("[8, 2]", "[8, 3]")) == [("quant-shape-mismatch", 5)]
    assert lines(text[:-1]) == [("syntax-error", 8)]
    assert lines("hello") == [("syntax-error", 1)]
    assert lines(text.replace("offset =", "start =")) == []
    assert skipped() == {TEXT: ["blobs"]}


def test_a_compiled_folder_is_whole():
    write(COMPILED)
    Path(TEXT).unlink()
    assert found() == ["E manifest-missing m.mlmodelc/coremldata.bin#"]
    write({"m.mlmodelc/model.espresso.net": ""})
    assert found() == []
    write(COMPILED)
    Path("m.mlmodelc/coremldata.bin").unlink()
    assert found() == [f"E folder-incomplete {TEXT}#"]


def test_the_inventory_serves_policies_and_comparisons(cli):
    write(HEALTHY, "old")
    write(HEALTHY, "new")
    shown = cli("--show", "new").out
    assert "264 parameters" in shown
    assert found("new", against="old") == []
    model = edited(quantized()[0], {"/description/input": {}})
    write({MODEL: encode(model)}, "new")
    assert [each.rule for each in lint("new", against="old").findings] == ["io-changed"]
    needs = 'require = { name = { pattern = "^[bxy]|scale" } }'
    write({"qlint.toml": f'[[policy]]\nid = "wide"\neach = "tensor"\n{needs}'})
    assert found("old") == [f"E wide old/{DATA}"]


def test_a_baseline_outlives_a_move_of_the_blobs(cli):
    write(package(*quantized(blocks=3)))
    cli("--write-baseline", "base.yaml")
    write(package(*quantized(blocks=50)))
    assert (cli().status, cli("--baseline", "base.yaml").status) == (1, 0)


def test_a_recorded_checksum():
    write({**HEALTHY, "SHA256SUMS": f"{hashlib.sha256(RAW).hexdigest()}  {WEIGHTS}\n"})
    assert found(deep=True) == []
    write({WEIGHTS: patched(130, b"=")})
    assert found(deep=True) == [f"E checksum-mismatch {WEIGHTS}#"]


@pytest.mark.parametrize(
    ("lost", "rule"),
    [
        (WEIGHTS, "payload-missing"),
        (MODEL, "package-item-missing"),
        (MODEL.partition("Data/")[0] + "Manifest.json", "manifest-missing"),
    ],
)
def test_a_commit_that_loses_a_file(lost, rule, cli):
    committed(HEALTHY)
    git("rm", "-q", lost)
    result = cli("--for-commit", "--no-default-path", "--format", "json")
    assert [each["rule"] for each in json.loads(result.out)["findings"]] == [rule]


def test_the_hub_is_asked_for_few_records(tmp_path_factory):
    blobs = Blobs()
    constants = {f"c{n}": const(blobs.add("float16", 256, 256)) for n in range(40)}
    files = package(program(constants), blobs.raw)
    files[WEIGHTS] = files[WEIGHTS][:-200_000].ljust(len(blobs.raw), b"\0")
    hub = HubServer()
    hub.hold(files)
    home = str(tmp_path_factory.mktemp("hf-home"))
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": home, "NO_PROXY": "*"}
    try:
        result = spawn(*QLINT, "--format", "json", "hf://acme/model", env=settings)
    finally:
        hub.shutdown()
        hub.server_close()
    assert [each["rule"] for each in json.loads(result.stdout)["findings"]] == ["weights-mismatch"]
    assert len(hub.requests) < 15


def test_other_runs_do_not_import_the_reader():
    shutil.copytree(EXAMPLES / "healthy/onnx", "onnx")
    write({"manifest.json": {}})
    script = "import sys, qlint.cli.main as m; m.main([]); print(*sys.modules)"
    assert "qlint.rules.dialects.coreml." not in succeed(sys.executable, "-c", script)


def test_damage_never_crashes():
    chance = random.Random(0)
    for seed in seeds():
        for _ in range(20):
            raw = bytearray(seed)
            raw[chance.randrange(1, len(raw))] = chance.choice([0, 1, 2, 8, 48, 127, 255])
            coreml_model(bytes(raw))


EXAMPLE_FILES = {"healthy": HEALTHY, "broken": package(*quantized(blocks=3))}


@pytest.mark.parametrize("kind", EXAMPLE_FILES)
def test_the_examples_are_current(kind):
    for name in (MODEL, WEIGHTS):
        advice = "run `python -m tests.rules.dialects.coreml.test_files`"
        assert (EXAMPLES / kind / "coreml" / name).read_bytes() == EXAMPLE_FILES[kind][name], advice


if __name__ == "__main__":
    for kind, files in EXAMPLE_FILES.items():
        write(files, EXAMPLES / kind / "coreml")
