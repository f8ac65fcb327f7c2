"""Checksums that `sha256sum`, the Hub's client and Ollama have left."""

import hashlib
import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from qlint.loading.neighbours import FolderNeighbours
from qlint.sources.disk import Disk
from tests.hub_server import HubServer, git_hash
from tests.rules.checks.quantizers.models import file_of
from tests.rules.checks.values import formats
from tests.rules.checks.values.formats import FORMATS, trained
from tests.rules.dialects.gguf.models import llama, part_name, split_llama
from tests.support import EXAMPLES, QLINT, found, lfs_pointer, lint, skipped, spawn, succeed, write

ARRAYS = {"a.weight": trained(32, 64), "b.weight": trained(32, 64)}
_FIRST, _SECOND = (value.tobytes() for value in trained(2))
SHARDS = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
WITH_PAYLOADS = [each for each in FORMATS if each is not formats.plugin]
INDEX = "model.safetensors.index.json"
CHECKPOINT = {
    INDEX: {"metadata": {}, "weight_map": dict(zip("abc", SHARDS, strict=True))},
    **{
        shard: file_of({name: ("F32", [8, 8], trained(8, 8).tobytes())})
        for name, shard in zip("abc", SHARDS, strict=True)
    },
    "config.json": {"model_type": "acme"},
    "merges.txt": "a b\n",
}

needs_sha256sum = pytest.mark.skipif(not shutil.which("sha256sum"), reason="no sha256sum")


def mismatch(*paths):
    return [f"E checksum-mismatch {path}#" for path in paths]


def all_files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def write_sums(*flags):
    write({"SHA256SUMS": succeed("sha256sum", *flags, *all_files())})


def damage(path):
    """Its size and its time stay, and it remains valid."""
    content, status = Path(path).read_bytes(), os.stat(path)
    if str(path).endswith(".json"):
        changed = content.replace(b" ", b"\t", 1)
    elif _SECOND in content:
        changed = content.replace(_SECOND, _FIRST, 1)
    else:
        changed = content[:-4] + bytes([content[-4] ^ 1]) + content[-3:]
    assert changed != content
    os.chmod(path, 0o644)
    Path(path).write_bytes(changed)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def streamed(monkeypatch):
    """The bytes that were streamed of each file."""
    counts, stream = Counter(), Disk.stream

    def counting(self, path, start, length):
        counts[os.path.relpath(path)] += length
        return stream(self, path, start, length)

    monkeypatch.setattr(Disk, "stream", counting)
    return counts


def with_last_weight():
    last = ARRAYS["b.weight"].tobytes()[-64:]
    return next(name for name in all_files() if last in Path(name).read_bytes())


@needs_sha256sum
@pytest.mark.parametrize("save", WITH_PAYLOADS)
def test_every_format_is_hashed_in_the_pass_over_its_values(save, streamed):
    save(ARRAYS)
    write_sums()
    assert found(deep=True) == []
    model_files = [name for name in all_files() if name != "SHA256SUMS"]
    assert streamed == {name: os.path.getsize(name) for name in model_files}
    name = with_last_weight()
    damage(name)
    assert found(deep=True) == mismatch(name)
    assert found() == []


@needs_sha256sum
@pytest.mark.parametrize("save", WITH_PAYLOADS)
def test_a_cut_file_is_one_finding(save):
    save(ARRAYS)
    write_sums()
    name = with_last_weight()
    os.truncate(name, os.path.getsize(name) - 100)
    (finding,) = lint(deep=True).findings
    assert finding.rule in ("payload-size-mismatch", "syntax-error")


@needs_sha256sum
def test_a_tensor_that_runs_through_hashed_files_is_still_judged():
    arrays = {"a.weight": trained(32, 64)}
    arrays["a.weight"][0, 0] = float("nan")
    formats.tfjs(arrays)
    write_sums()
    assert found(deep=True) == ["E payload-non-finite m.json#/0/weights/0/name"]


@needs_sha256sum
@pytest.mark.parametrize("folder", sorted(os.listdir(EXAMPLES / "healthy")))
def test_the_manifests_of_every_dialect_are_verified(folder):
    shutil.copytree(EXAMPLES / "healthy" / folder, ".", dirs_exist_ok=True)
    write_sums()
    report = lint(deep=True)
    assert report.findings == []
    write({"SHA256SUMS": "".join(f"{'0' * 64}  {name}\n" for name in all_files())})
    findings = found(deep=True)
    assert set(mismatch(*(file.path for file in report.files))) <= set(findings)
    assert Counter(findings) <= Counter(mismatch(*all_files()))


@needs_sha256sum
@pytest.mark.parametrize("name", CHECKPOINT)
def test_each_file_of_a_checkpoint_is_reported_once(name):
    write(CHECKPOINT)
    write_sums()
    damage(name)
    assert found(deep=True) == mismatch(name)
    assert found(deep=True, payloads="skip") == []


@needs_sha256sum
@pytest.mark.parametrize("files", [CHECKPOINT, split_llama()], ids=["safetensors", "gguf"])
def test_the_parts_of_a_model_are_read_once_and_side_by_side(files, streamed, monkeypatch):
    together, stream_groups = [], FolderNeighbours.stream_groups

    def watching(self, label, groups, consume):
        together.append({ranges[0][0] for ranges in groups})
        return stream_groups(self, label, groups, consume)

    monkeypatch.setattr(FolderNeighbours, "stream_groups", watching)
    write(files)
    write_sums()
    assert found(deep=True) == []
    assert streamed == {name: os.path.getsize(name) for name in files}
    assert {name for name in files if "-of-" in name} <= together[0]


def test_a_plain_run_opens_no_record(monkeypatch):
    write({"m.gguf": llama(), "SHA256SUMS": f"{'0' * 64}  m.gguf\n"})
    monkeypatch.delattr(FolderNeighbours, "recorded_checksums")
    assert found() == []


@needs_sha256sum
def test_a_cut_part_is_reported_by_itself_alone():
    write(split_llama())
    write_sums()
    os.truncate(part_name(2), os.path.getsize(part_name(2)) - 100)
    damage(part_name(3))
    findings = [(each.rule, each.path) for each in lint(deep=True).findings]
    assert findings == [
        ("payload-size-mismatch", part_name(2)),
        ("checksum-mismatch", part_name(3)),
    ]


@needs_sha256sum
def test_a_companion_that_does_not_parse_is_one_finding():
    write(CHECKPOINT)
    write_sums()
    write({"config.json": '{"model_type": '})
    assert found(deep=True) == ["E syntax-error config.json#"]


@needs_sha256sum
def test_a_payload_that_fails_its_manifest_is_not_reported_again():
    data = b"".join(each.tobytes() for each in ARRAYS.values())
    formats.tensor_cache(ARRAYS, md5sum=hashlib.md5(data).hexdigest())
    write_sums()
    damage("a.bin")
    assert found(deep=True) == ["E checksum-mismatch tensor-cache.json#/records/0/md5sum"]


@needs_sha256sum
@pytest.mark.parametrize("flags", [(), ("--binary",), ("--tag",)])
@pytest.mark.parametrize("name", ["m.gguf", "in side/m (1).gguf", "a\\b\n.gguf"])
def test_what_sha256sum_writes(flags, name):
    write({name: llama()})
    write_sums(*flags)
    assert found(deep=True) == []
    damage(name)
    assert found(deep=True) == mismatch(name)


@pytest.mark.parametrize(
    ("sums", "expected"),
    [
        ("\ufeff{UPPER} *./m.gguf\r\n", []),
        ("\ufeff {wrong} *./m.gguf \r\n", mismatch("m.gguf")),
        ("# sums\n\n{wrong}  absent.gguf\n{wrong}  SHA256SUMS\n{wrong}  README.md\n", []),
        ("{wrong}  config.json\n{wrong}  ../m.gguf\n\0\n", []),
        ("{UPPER}  m.gguf\n{wrong}  m.gguf", mismatch("m.gguf")),
    ],
)
def test_lists_written_by_hand(sums, expected):
    upper = hashlib.sha256(llama()).hexdigest().upper()
    write({"m.gguf": llama(), "config.json": lfs_pointer(9000), "README.md": "A model"})
    write({"SHA256SUMS": sums.format(UPPER=upper, wrong="0" * 64)})
    assert found(deep=True) == expected


def test_a_list_that_powershell_saved_is_read():
    write({"m.gguf": llama(), "SHA256SUMS": f"{'0' * 64}  m.gguf\r\n".encode("utf-16")})
    assert found(deep=True) == mismatch("m.gguf")


def test_a_list_in_another_form_is_a_skipped_check():
    write({"m.gguf": llama(), "SHA256SUMS": f"m.gguf: {'0' * 64}\n"})
    assert found(deep=True) == []
    assert list(skipped(deep=True)["m.gguf"]) == ["checksums"]


def test_a_list_outside_the_checked_tree_is_not_read(monkeypatch):
    write({"in/m.gguf": llama(), "SHA256SUMS": f"{'0' * 64}  in/m.gguf\n"})
    assert found("in", deep=True) == mismatch("in/m.gguf")
    monkeypatch.chdir("in")
    assert found(deep=True) == []


def test_a_walk_finds_ollamas_models_and_no_other_blob():
    blobs = [llama(), b"{{ .Prompt }}", b'{"weight_map": {}}', b"", CHECKPOINT[SHARDS[0]]]
    names = [f"blobs/sha256-{hashlib.sha256(each).hexdigest()}" for each in blobs]
    write(dict(zip(names, blobs, strict=True)) | {f"{names[0]}-partial": llama()[:900]})
    assert [file.path for file in lint(deep=True).files] == names[:1]
    assert found(deep=True) == []
    damage(names[0])
    assert found(deep=True) == mismatch(names[0])
    os.symlink(names[0], "linked.gguf")
    assert found("linked.gguf", deep=True) == mismatch("linked.gguf")


@pytest.fixture(scope="module")
def hub():
    server = HubServer()
    server.hold({f"unet/{name}": content for name, content in CHECKPOINT.items()})
    yield server
    server.shutdown()
    server.server_close()


def on_hub(hub, home):
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(home), "HF_HUB_OFFLINE": "0"}
    return settings | {"NO_PROXY": "*", "HF_HUB_DISABLE_TELEMETRY": "1"}


@pytest.fixture(scope="module")
def downloads(hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    program = (
        "from huggingface_hub import snapshot_download as download\n"
        "download('acme/model', cache_dir='cache')\n"
        "download('acme/model', local_dir='local')\n"
    )
    succeed(sys.executable, "-c", program, cwd=folder, env=on_hub(hub, folder / "home"))
    return folder


@pytest.fixture
def local(downloads):
    shutil.copytree(downloads / "local", ".", dirs_exist_ok=True)


@pytest.fixture
def snapshot(downloads, hub):
    shutil.copytree(downloads / "cache", ".", symlinks=True, dirs_exist_ok=True)
    return f"models--acme--model/snapshots/{hub.commit_of('main')}"


@pytest.mark.parametrize("name", [SHARDS[1], INDEX, "config.json"])
def test_a_download_is_held_to_its_record(local, name):
    assert found(deep=True) == []
    damage(f"unet/{name}")
    assert found("unet", deep=True) == mismatch(f"unet/{name}")


@pytest.mark.parametrize(("delay", "is_trusted"), [(0.9, True), (1.1, False)])
def test_a_record_does_not_bind_a_file_that_was_written_later(local, delay, is_trusted):
    path = f"unet/{SHARDS[0]}"
    record = Path(f".cache/huggingface/download/{path}.metadata")
    later = float(record.read_text().split()[2]) + delay
    os.utime(path, (later, later))
    assert "checksums" not in skipped(deep=True)[path]
    damage(path)
    assert found(deep=True) == (mismatch(path) if is_trusted else [])
    assert ("checksums" in skipped(deep=True)[path]) != is_trusted


@pytest.mark.parametrize("record", ["", "a\nb\n9e99\n", f"a\n{'0' * 32}\n9999999999\n", b"\xff"])
def test_a_record_without_a_checksum_is_passed_over(record):
    write({"m.gguf": llama(), ".cache/huggingface/download/m.gguf.metadata": record})
    assert found(deep=True) == []


@pytest.mark.parametrize("name", [SHARDS[1], "config.json"])
def test_a_cached_file_is_held_to_the_name_of_its_blob(snapshot, name):
    assert found(deep=True) == []
    path = f"{snapshot}/unet/{name}"
    damage(path)
    assert found(deep=True) == mismatch(path)
    (finding,) = lint(snapshot, deep=True).findings
    assert finding.message.endswith(f"the name of its blob says {Path(path).resolve().name}")


def test_a_blob_may_lead_to_a_store_that_names_it_by_another_hash(snapshot):
    path = Path(snapshot, "unet", SHARDS[0])
    blob, stored = path.resolve(), Path("blobs", "f" * 64).absolute()
    stored.parent.mkdir()
    blob.rename(stored)
    blob.symlink_to(stored)
    os.symlink(stored, "m.safetensors")
    assert found(deep=True) == []
    damage(stored)
    assert found(deep=True) == mismatch(path.as_posix())


def test_a_remote_file_is_held_to_the_listing(hub, tmp_path, monkeypatch):
    listed = {
        f"unet/{SHARDS[0]}": {"lfs": {"oid": "0" * 64}},
        f"unet/{SHARDS[1]}": {"lfs": {"oid": "*" * 64}},  # as for a gated repository
        "unet/config.json": {"oid": git_hash(b"{}")},
    }
    monkeypatch.setattr(hub, "listed", listed)
    arguments = "--deep", "--format", "json", "hf://acme/model"
    findings = json.loads(spawn(*QLINT, *arguments, env=on_hub(hub, tmp_path)).stdout)["findings"]
    assert [(each["rule"], each["path"]) for each in findings] == [
        ("checksum-mismatch", "hf://acme/model/unet/config.json"),
        ("checksum-mismatch", f"hf://acme/model/unet/{SHARDS[0]}"),
    ]
