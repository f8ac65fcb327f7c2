import hashlib
import os
from pathlib import Path

import pytest

from tests.builders import shard_files, tensor_cache
from tests.support import edited, found, lfs_pointer, lint, skipped, write

NAME, CONFIG, SHARD = "m/tensor-cache.json", "m/mlc-chat-config.json", "m/params_shard_2.bin"
SIZE = tensor_cache()["records"][2]["nbytes"]
AT = f"{NAME}#/records/2"


@pytest.fixture
def whole():
    write({"tensor-cache.json": tensor_cache(), **shard_files(tensor_cache())}, "m")


def test_a_manifest_alone_is_a_stated_skip_unless_payloads_are_required():
    write({NAME: tensor_cache()})
    assert (found(), skipped()) == ([], {NAME: ["payloads"]})
    assert found(payloads="require") == [f"E payload-missing {NAME}#/records/0/dataPath"]


@pytest.mark.parametrize(
    ("content", "auto", "require"),
    [
        (b"\1" * SIZE, [], []),
        (bytes(SIZE - 1), *[[f"E payload-size-mismatch {AT}/nbytes"]] * 2),
        (bytes(SIZE + 1), *[[f"E payload-size-mismatch {AT}/nbytes"]] * 2),
        (lfs_pointer(SIZE), [], [f"E payload-not-downloaded {AT}/dataPath"]),
        (
            lfs_pointer(7).replace("\n", "\r\n"),
            [f"E payload-size-mismatch {AT}/nbytes"],
            [f"E payload-not-downloaded {AT}/dataPath", f"E payload-size-mismatch {AT}/nbytes"],
        ),
    ],
    ids=["whole", "short", "long", "pointer", "wrong pointer"],
)
def test_modes(whole, content, auto, require):
    write({SHARD: content})
    assert found() == found(SHARD) == found([SHARD, NAME]) == auto
    assert found(payloads="require") == require
    assert (found(payloads="skip"), skipped(payloads="skip")) == ([], {NAME: ["payloads"]})


@pytest.mark.parametrize("name", ["params_shard_2 (1).bin", "Params_Shard_2.BIN", "params_shard_2"])
def test_a_renamed_payload_counts_as_a_sign_of_the_others(name):
    write({NAME: tensor_cache(), f"m/{name}": bytes(SIZE)})
    (finding,) = lint().findings
    assert finding.message.startswith('5 of 5 payloads are missing: "params_shard_0.bin", ')
    assert finding.help.startswith(f'"{name}" is here and has the right size')


def test_a_wrong_total_is_not_blamed_on_the_file_too(whole):
    write({NAME: edited(tensor_cache(), {"/records/2/nbytes": 7})})
    assert found() == [f"E shard-total-mismatch {AT}/nbytes"]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda at: os.symlink(Path(at).name, at)])
def test_a_payload_that_is_no_file(whole, make):
    os.unlink(SHARD)
    make(SHARD)
    assert found(deep=True) == [f"E payload-unreadable {AT}/dataPath"]


def test_symlinked_files_are_followed(whole):
    os.rename("m", "blobs")
    os.mkdir("m")
    for name in os.listdir("blobs"):
        os.symlink(f"../blobs/{name}", f"m/{name}")
    assert (found("m", payloads="require"), skipped("m")) == ([], {NAME: []})


@pytest.mark.parametrize("path", ["../outside.bin", "{cwd}/outside.bin"])
def test_a_path_that_leaves_the_folder_is_not_opened(whole, path):
    changed = edited(tensor_cache(), {"/records/2/dataPath": path.format(cwd=os.getcwd())})
    write({NAME: changed, "outside.bin": b"of the wrong size"})
    assert found() == [f"W payload-path-unsafe {AT}/dataPath"]


def test_time_does_not_depend_on_payload_size():
    """Reading these terabytes would never end."""
    changes = {"/metadata": {}, "/records/0/records/0/shape": [2**20, 2**19]}
    changes |= dict.fromkeys(["/records/0/nbytes", "/records/0/records/0/nbytes"], 2**40)
    write({"tensor-cache.json": edited(tensor_cache(), changes), **shard_files(tensor_cache())})
    os.truncate("params_shard_0.bin", 2**40)
    tail = ["W payload-all-zero tensor-cache.json#/records/0/records/0/name"]
    assert found(payloads="require") == found("params_shard_0.bin") == tail


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"quantization": ', [f"E syntax-error {CONFIG}#"]),
        (lfs_pointer(9), []),
        ("[]", [f"E schema-violation {CONFIG}#"]),
    ],
)
def test_a_config_that_cannot_be_used(whole, content, expected):
    write({CONFIG: content, "m/ndarray-cache.json": tensor_cache()})
    assert found() == found(CONFIG) == expected
    assert skipped(NAME) == {NAME: ["config"]}


def test_an_unreadable_config_is_a_stated_skip(whole):
    os.mkfifo(CONFIG)
    assert (found(), skipped()) == ([], {NAME: ["config"]})


def test_threads_find_what_one_thread_does(monkeypatch):
    monkeypatch.setattr("qlint.rules.checks.values.scan._BATCH_BYTES", 1)
    cache, files = tensor_cache(), shard_files(tensor_cache())
    for shard in cache["records"]:
        shard["md5sum"] = hashlib.md5(files[shard["dataPath"]]).hexdigest()
    files["params_shard_3.bin"] = b"\0\x7c" + files["params_shard_3.bin"][2:]
    write({"tensor-cache.json": cache, **files}, "m")
    assert found(NAME, deep=True, jobs=4) == found(NAME, deep=True, jobs=1)
    assert sorted(found(NAME, deep=True, jobs=4)) == [
        f"E checksum-mismatch {NAME}#/records/3/md5sum",
        f"E payload-non-finite {NAME}#/records/3/records/0/name",
    ]
