"""Finding and reading the old version."""

import hashlib
import json
import os
import random
import shutil
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

import qlint
from qlint.sources.revision import Revision
from tests import builders
from tests.linter.showing.support import compared, gguf, messages, weights
from tests.linter.sources.test_hub import MODEL, hub, remote  # noqa: F401
from tests.repositories import committed, git
from tests.rules.dialects.gguf.models import split_llama
from tests.support import found, lfs_pointer, skipped, write

OLD, NEW = weights({"a": [2, 4]}), weights({"a": [4, 2]})
INDEX = builders.safetensors_index()
SHARDED = {"model.safetensors.index.json": INDEX, **builders.shards_of(INDEX)}
SINGLE = {"model.safetensors": weights(dict.fromkeys(INDEX["weight_map"], (2, 4)))}
RANKS = {f"a_hooks_maxabs_{n}_2.json": builders.inc_fp8(1, rank=n) for n in range(2)}


def reshaped(path):
    return [f"W tensors-changed {path}#/a/shape"]


def replace(old, new):
    committed(old)
    for name in old:
        os.remove(name)
    write(new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SHARDED, SINGLE),
        (SINGLE, SHARDED),
        ({"m.gguf": gguf()}, split_llama()),
        (split_llama(), {"m.gguf": gguf()}),
        ({"a.json": builders.ai_hub()}, {"a.json": json.dumps(builders.ai_hub(), sort_keys=True)}),
    ],
)
def test_packaging_is_no_change(old, new):
    replace(old, new)
    (model,) = qlint.show(against="HEAD").models
    assert (model.against, model.changes, model.notes) == (f"HEAD:{next(iter(old))}", [], [])
    assert compared() == []


def test_naming_a_part_compares_the_whole():
    committed(RANKS)
    changed = builders.inc_fp8(1, rank=1)
    del changed["Nodes"]["model.layers.0.self_attn.attn.impl.k_cache"]
    write({"a_hooks_maxabs_1_2.json": changed})
    for path in (".", *RANKS):
        assert compared(path) == ["W tensors-changed a_hooks_maxabs_1_2.json#/Nodes"]


def test_a_lost_rank_is_one_finding():
    committed(RANKS)
    os.remove("a_hooks_maxabs_0_2.json")
    assert messages() == ['graph "rank 0" is gone, and with it 30 tensors']


@pytest.mark.parametrize(
    ("path", "against"),
    [
        ("new/m.safetensors", "old/m.safetensors"),
        ("new/m.safetensors", "other.safetensors"),
        ("new/m.safetensors", "old"),
        ("new", "old"),
        ("new", "old/m.safetensors"),
        ("new", "checkout"),
    ],
)
def test_paths(path, against):
    olds = ["old/m.safetensors", "other.safetensors", "checkout/new/m.safetensors"]
    write({**dict.fromkeys(olds, OLD), "new/m.safetensors": NEW})
    assert compared(path, against) == reshaped("new/m.safetensors")


def test_a_path_wins_over_a_revision():
    committed({"m.safetensors": NEW})
    git("tag", "v1")
    write({"v1/m.safetensors": OLD})
    assert compared("m.safetensors", "v1") == reshaped("m.safetensors")


def test_a_revision_from_a_subfolder_and_from_outside(monkeypatch, tmp_path, tmp_path_factory):
    committed({"a b/m.safetensors": OLD})
    committed({"a b/m.safetensors": NEW})
    monkeypatch.chdir("a b")
    assert compared(against="HEAD~1") == reshaped("m.safetensors")
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert compared(tmp_path, "HEAD~1") == reshaped(tmp_path / "a b/m.safetensors")


def test_a_new_model_has_nothing_to_compare(cli):
    committed({})
    write({"m.safetensors": NEW})
    assert (compared(), skipped(against="HEAD")) == ([], {"m.safetensors": []})
    assert "new, with nothing to compare" in cli("--show", "--against", "HEAD").out


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ({"m.gguf": lfs_pointer(9)}, {"m.gguf": gguf()}, "The old version is a Git LFS pointer"),
        (
            {"tensor-cache.json": lfs_pointer(9)},
            {"tensor-cache.json": builders.tensor_cache()},
            "The old version is a Git LFS pointer",
        ),
        (
            SHARDED | dict.fromkeys(builders.shards_of(INDEX), lfs_pointer(999)),
            SHARDED,
            "The shards of the old version are Git LFS pointers",
        ),
        ({"m.gguf": gguf()[:30]}, {"m.gguf": gguf()}, "The old version is unreadable"),
    ],
)
def test_an_old_version_that_cannot_be_read_is_a_skipped_check(cli, old, new, note):
    replace(old, new)
    assert compared() == []
    assert "comparison" in skipped(against="HEAD")[next(iter(new))]
    assert note in cli("--against", "HEAD").out
    assert note in cli("--show", "--against", "HEAD").out


def test_a_new_version_that_is_a_pointer():
    replace({"m.gguf": gguf()}, {"m.gguf": lfs_pointer(9)})
    (model,) = qlint.show(against="HEAD").models
    assert (model.changes, model.notes) == ([], ["The new version is a Git LFS pointer"])
    assert (compared(), bool(skipped(against="HEAD")["m.gguf"])) == ([], True)


def test_links_in_the_revision_lead_to_the_revisions_files():
    write({"store/blob": OLD})
    os.symlink("store", "shelf")
    os.symlink("shelf/../shelf/blob", "m.safetensors")
    os.symlink("loop.safetensors", "loop.safetensors")
    committed({})
    os.remove("loop.safetensors")
    write({"store/blob": NEW, "loop.safetensors": NEW})
    assert compared() == reshaped("m.safetensors")
    assert skipped(against="HEAD")["loop.safetensors"] == ["comparison"]


@pytest.mark.parametrize("flags", [[], ["--show"]])
def test_usage_errors_say_what_to_do(cli, monkeypatch, flags):
    def error(against):
        status, out, err = cli(*flags, f"--against={against}")
        assert (status, out) == (2, "")
        return err

    write({"m.safetensors": OLD, "m.gguf": gguf()})
    assert "is in no Git repository: name the old file" in error("HEAD")
    assert "is one file: name the file" in error("m.gguf")
    assert "is empty" in error("")
    committed({})
    committed({})
    assert "no path and no revision: check its spelling" in error("mian")
    assert "no path and no revision" in error("--all")
    git("clone", "-q", "--depth=1", Path.cwd().as_uri(), "shallow")
    monkeypatch.chdir("shallow")
    assert "fetch-depth: 0" in error("HEAD~1")


def test_a_partial_clone_is_not_made_to_fetch(cli, monkeypatch):
    committed({"m.safetensors": OLD})
    committed({"m.safetensors": NEW})
    git("config", "uploadpack.allowFilter", "true")
    git("clone", "-q", "--filter=blob:none", Path.cwd().as_uri(), "partial")
    monkeypatch.chdir("partial")
    _, out, err = cli("--against", "HEAD~1")
    # Some versions of git refuse to list the revision, and others only to read the file.
    assert "clone without `--filter`" in err or "unreadable (not in this clone)" in out


def test_no_filter_of_the_repository_runs():
    committed({"m.safetensors": OLD, ".gitattributes": "* filter=odd diff=odd\n"})
    for key in ("filter.odd.smudge", "filter.odd.clean", "diff.odd.textconv", "core.fsmonitor"):
        git("config", key, "touch ran")
    write({"m.safetensors": NEW})
    assert (compared(), os.path.exists("ran")) == (reshaped("m.safetensors"), False)


def test_a_large_blob_is_read_anywhere_without_being_held():
    content = random.Random(0).randbytes(1 << 16) * 400
    committed({"big": content})
    tracemalloc.start()
    with closing(Revision(os.getcwd(), "HEAD")) as revision:
        for start in (0, 20_000_001, 70_000, len(content) - 5):
            assert revision.read("big", start, 40_000) == content[start : start + 40_000]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20


def test_either_side_on_the_hub(hub, remote):  # noqa: F811
    hub.hold({"m.safetensors": NEW})
    hub.hold({"m.safetensors": OLD}, "v1")
    committed({"m.safetensors": OLD})
    write({"new/m.safetensors": NEW})
    for path, against in (
        ("new", f"{MODEL}@v1"),
        (MODEL, f"{MODEL}@v1"),
        (MODEL, "."),
        (MODEL, "HEAD"),
    ):
        flags = path, "--against", against, "--format", "json", "--ignore", "model-removed"
        (finding,) = json.loads(remote(*flags).stdout)["findings"]
        assert (finding["path"], finding["rule"]) == (f"{path}/m.safetensors", "tensors-changed")
    (model,) = json.loads(
        remote("--show", MODEL, "--against", f"{MODEL}@v1", "--format", "json").stdout
    )["models"]
    assert (model["against"], len(model["changes"])) == (f"{MODEL}@v1/m.safetensors", 1)


def pointer_to(content, oid=None):
    oid = oid or hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.parametrize("storage", ["lfs", "elsewhere"])
def test_a_model_in_git_lfs_is_read_from_the_store(monkeypatch, storage):
    git("init", "-q")
    if storage != "lfs":
        git("config", "lfs.storage", storage)
    git("lfs", "install", "--local")
    git("lfs", "track", "*.safetensors")
    committed({"m.safetensors": OLD})
    git("worktree", "add", "-q", "linked")
    for key in ("smudge", "clean", "process"):
        git("config", f"filter.lfs.{key}", "touch ran")
    monkeypatch.chdir("linked")
    write({"m.safetensors": NEW})
    assert (compared(), os.path.exists("ran")) == (reshaped("m.safetensors"), False)
    shutil.rmtree(f"../.git/{storage}/objects")
    assert (compared(), skipped(against="HEAD")["m.safetensors"]) == ([], ["comparison"])


def test_an_object_is_read_only_if_it_is_whole_and_in_the_store():
    oid = hashlib.sha256(OLD).hexdigest()
    pointers = {"a.safetensors": pointer_to(OLD), "b.safetensors": pointer_to(OLD, "../../x")}
    replace(pointers, dict.fromkeys(pointers, NEW))
    stored = f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"
    write({stored: OLD, "x": OLD, ".git/x": OLD})
    assert compared() == reshaped("a.safetensors")
    write({stored: OLD[:-1]})
    assert compared() == []


@pytest.mark.parametrize("flags", [[], ["--show"]])
@pytest.mark.parametrize("against", ["old", "old/notes.json"])
def test_a_named_old_version_without_a_model_to_pair(cli, flags, against):
    write({"m.safetensors": NEW, "old/other.safetensors": OLD, "old/notes.json": {}})
    status, _, err = cli("m.safetensors", "--against", against, *flags)
    assert (status, "holds no model to compare with" in err) == (2, True)


def test_a_first_commit_has_only_new_models(cli):
    git("init", "-q")
    write({"m.safetensors": NEW})
    assert cli("--against", "HEAD").status == 0
    committed({})
    statuses = [cli("--against", name).status for name in ("HEAD^", "HEAD~1", "0" * 40, "mian^")]
    assert statuses == [0, 0, 0, 2]


def removed(paths=".", against="HEAD", **options):
    return found(paths, against=against, select=["model-removed"], **options)


@pytest.mark.parametrize(
    "files", [SINGLE, SHARDED, split_llama(), RANKS, {"m.gguf": lfs_pointer(9)}]
)
def test_a_deleted_model_is_one_warning(cli, files):
    committed({"a/m.safetensors": OLD, "b/notes.json": {}})
    committed({f"b/{name}": content for name, content in files.items()})
    shutil.rmtree("b")
    path = f"b/{next(iter(files))}"
    assert removed() == [f"W model-removed {path}#"]
    assert qlint.show(against="HEAD").removed == [path]
    assert "removed" in cli("--show", "--against", "HEAD").out
    assert removed("a") == removed("a/m.safetensors") == removed(exclude=["b"]) == []


def test_resharding_and_a_sparse_checkout_delete_no_model():
    committed({"b/m.safetensors": OLD})
    replace(SHARDED, SINGLE)
    git("sparse-checkout", "set", "a")
    assert (os.path.exists("b"), removed()) == (False, [])


@pytest.mark.parametrize("paths", [["."], ["m.safetensors", "old"]])
def test_the_old_folder_is_not_checked(paths):
    write({"m.safetensors": OLD, "old/m.safetensors": OLD, "old/broken.gguf": b""})
    report = qlint.lint(paths, against="old")
    assert ([each.path for each in report.files], report.findings) == (["m.safetensors"], [])
    assert [each.path for each in qlint.show(paths, against="old").models] == ["m.safetensors"]


def test_an_old_folder_that_holds_the_new_one():
    write({"m.safetensors": OLD, "gone.safetensors": OLD, "new/m.safetensors": OLD})
    assert removed("new", ".") == ["W model-removed new/gone.safetensors#"]


@pytest.mark.parametrize("name", ["onnx::MatMul_{}", "onnx::MatMul_{}_scale", "val_{}", "{}"])
@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({8: [2], 9: [3], 10: [3]}, []),
        ({8: [2], 9: [5], 10: [3]}, ["has the shape [5], but had [3]"]),
        ({10: [3], 11: [3]}, ["is gone: it was float16 [2]"]),
    ],
)
def test_generated_names_may_move(name, new, expected):
    def numbered(shapes):
        return {"m.safetensors": weights({name.format(n): shape for n, shape in shapes.items()})}

    replace(numbered({7: [2], 8: [3], 9: [3]}), numbered(new))
    assert [message.partition('" ')[2] for message in messages()] == expected
