"""Links and pointers that stand in for files."""

import json
import os

import pytest

from qlint.reports import FORMATS
from tests.builders import (
    espresso,
    safetensors_index,
    shard_files,
    shards_of,
    tensor_cache,
    tfjs,
)
from tests.support import found, lfs_pointer, lint, skipped, write

NAME, SHARD = "tensor-cache.json", "group1-shard1of1.bin"


def annex_key(size):
    return f"SHA256E-s{size}--{'0' * 64}.bin"


def annex_link(name, size):
    os.symlink(f".git/annex/objects/ab/cd/{annex_key(size)}/{annex_key(size)}", name)


def annex_pointer(name, size):
    write({name: f"/annex/objects/{annex_key(size)}\n"})


def early_lfs_pointer(name, size):
    write({name: lfs_pointer(size).replace("git-lfs", "hawser")})


STAND_INS = pytest.mark.parametrize("stand_in", [annex_link, annex_pointer, early_lfs_pointer])


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(
    "name", [NAME, "mlc-chat-config.json", "a.espresso.shape", "a.safetensors"]
)
@pytest.mark.parametrize(
    "secret", ["hunter2 " * 9, '{"hunter2": 1, "hunter2": hunter2}', '{"layer_shapes": "hunter2"}']
)
def test_no_report_quotes_what_a_link_out_of_the_tree_points_at(cli, secret, name, format_name):
    write({"secret": secret, "tree/ndarray-cache.json": tensor_cache()})
    os.symlink("../secret", f"tree/{name}")
    _, out, err = cli("tree", "-v", "--format", format_name)
    assert "hunter2" not in out + err
    assert str(int.from_bytes(secret[:8].encode(), "little")) not in out + err


def test_a_link_inside_the_tree_is_quoted():
    write({"notes": "hunter2"})
    os.symlink("notes", NAME)
    assert [each.excerpt.text for each in lint().findings] == ["hunter2"]


def test_a_manifest_behind_a_link_is_quoted_and_its_companion_is_only_located():
    config = {"model_config": {"num_hidden_layers": 3}}
    write({"blobs/a": tensor_cache(), "blobs/b": config, "blobs/c": json.dumps(espresso())[:60]})
    os.mkdir("snapshot")
    for name, blob in ((NAME, "a"), ("mlc-chat-config.json", "b"), ("m.espresso.shape", "c")):
        os.symlink(f"../blobs/{blob}", f"snapshot/{name}")
    truncated, mismatch = lint("snapshot", select=["syntax-error", "config-mismatch"]).findings
    assert truncated.message.startswith("the file is truncated")
    assert '"model.layers.3.' in mismatch.excerpt.text
    assert [(each.line, each.excerpt) for each in mismatch.related] == [(3, None)]


@STAND_INS
def test_a_stand_in_is_sized_like_its_payload(stand_in):
    write({"model.json": tfjs()})
    stand_in(SHARD, 12)
    at = "model.json#/weightsManifest/0/paths/0"
    assert found() == found(SHARD) == found(payloads="present") == []
    assert skipped() == {"model.json": ["payload-pointers"]}
    assert found(payloads="require") == [f"E payload-not-downloaded {at}"]
    os.unlink(SHARD)
    stand_in(SHARD, 13)
    assert found() == found(SHARD) == [f"E payload-size-mismatch {at}"]


@STAND_INS
def test_a_stand_in_for_a_manifest(stand_in):
    for name in (NAME, "w.safetensors"):
        stand_in(name, 2048)
    assert found() == [f"W lfs-pointer {NAME}#", "W lfs-pointer w.safetensors#"]
    assert found(payloads="present") == [f"W lfs-pointer {NAME}#"]


@STAND_INS
def test_stand_ins_for_the_shards_of_an_index(stand_in):
    write({"model.safetensors.index.json": safetensors_index()})
    for name, content in shards_of(safetensors_index()).items():
        stand_in(name, len(content))
    assert found() == []


def test_an_annex_key_without_a_size():
    write({"model.json": tfjs(), SHARD: "/annex/objects/URL--https&c%%example.com%w.bin\n"})
    assert found() == found(payloads="present") == []
    assert [each.rule for each in lint(payloads="require").findings] == ["payload-not-downloaded"]


def test_the_summary_says_that_payloads_are_pointers(cli):
    pointers = {name: lfs_pointer(len(data)) for name, data in shard_files(tensor_cache()).items()}
    write({NAME: tensor_cache(), **pointers})
    assert cli("--deep").out.splitlines()[:2] == [
        "1 model file checked: no findings.",
        "  - Payloads are Git LFS pointers for 1 model file, "
        "so its content checks and --deep checks were skipped.",
    ]


@pytest.mark.parametrize("target", ["nowhere", "link.json"], ids=["dangling", "a loop"])
def test_a_link_to_nothing_fails_no_run_unless_it_is_named_like_a_manifest(cli, target):
    write({"a.json": espresso()})
    os.symlink(target, "link.json")
    assert cli("a.json", "link.json").status == cli().status == 0
    os.symlink(target, NAME)
    assert cli().status == 2


def test_a_named_dangling_payload_leads_to_its_manifest():
    write({NAME: tensor_cache(), **shard_files(tensor_cache())})
    os.unlink("params_shard_1.bin")
    os.symlink("nowhere", "params_shard_1.bin")
    assert found("params_shard_1.bin") == [f"E payload-missing {NAME}#/records/1/dataPath"]
