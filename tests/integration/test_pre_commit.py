import os
import sys

import pytest

from tests.builders import espresso, shard_files, tensor_cache, tfjs
from tests.linter.sources.test_commits import CHECKPOINTS
from tests.support import edited, spawn, succeed, write

pytestmark = pytest.mark.usefixtures("quick_pip")


def commit(files):
    """Whether the commit went through, and what the hooks printed. A refused one is undone."""
    write(files)
    succeed("git", "add", "-A")
    result = spawn("git", "commit", "-m", "change")
    succeed("git", "reset", "--hard")
    return result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def pre_commit_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("pre-commit")
        patch.setenv("PRE_COMMIT_HOME", str(home))
        yield home


def install(source, hook):
    revision = succeed("git", "rev-parse", "HEAD", cwd=source).strip()
    repos = [{"repo": str(source), "rev": revision, "hooks": [{"id": hook}]}]
    write({".pre-commit-config.yaml": {"repos": repos}})
    succeed("git", "init", "-q")
    succeed(sys.executable, "-m", "pre_commit", "install")


def test_real_pre_commit(source, pre_commit_home):
    install(source, "qlint")
    model = {"tensor-cache.json": tensor_cache(), **shard_files(tensor_cache())}
    others = {"broken.json": "{", "-x.yaml": "a: [", "qlint.toml": 'exclude = ["old/"]'}
    passed, output = commit({**model, **others, "old/tensor-cache.json": "{"})
    assert passed, output

    passed, output = commit({"tensor-cache.json": edited(tensor_cache(), {"/records/0/nbytes": 1})})
    assert (passed, "error[shard-total-mismatch]" in output) == (False, True)

    passed, output = commit({"params_shard_3.bin": b"truncated"})
    assert (passed, "error[payload-size-mismatch]" in output) == (False, True)

    passed, output = commit({"m.espresso.shape": edited(espresso(), {"/layer_shapes/image/k": 0})})
    assert (passed, "warning[empty-dimension]" in output) == (True, True)

    install(source, "qlint-all")
    assert commit({})[0]
    os.unlink("params_shard_3.bin")
    passed, output = commit({})
    assert (passed, "error[payload-missing]" in output) == (False, True)


@pytest.mark.parametrize("hook", ["qlint", "qlint-all"])
def test_the_hooks_judge_the_commit(source, pre_commit_home, hook):
    install(source, hook)
    manifest = edited(tfjs(), {"/weightsManifest/0/paths/0": "weights.bin"})
    write({"m/model.json": manifest, "m/weights.bin": bytes(12), "n/notes.md": ""})
    succeed("git", "add", "m/model.json", "n", ".pre-commit-config.yaml")
    forgotten = spawn("git", "commit", "-m", "change")
    assert (forgotten.returncode, "not in the commit" in forgotten.stderr) == (1, True)
    assert commit({})[0]

    moves = [("m/weights.bin", "m/other.bin"), ("m/model.json", "n/model.json")]
    moves.append(("m/weights.bin", os.path.join(pre_commit_home, "deleted")))
    for old, new in moves:
        os.rename(old, new)
        passed, output = commit({})
        assert (passed, "error[payload-missing]" in output) == (False, True), new

    checkpoint = {f"c/{name}": content for name, content in CHECKPOINTS["shards"].items()}
    assert commit(checkpoint)[0]
    config, *weights = checkpoint
    for deleted, rule in (([config], "folder-incomplete"), (weights, "payload-missing")):
        succeed("git", "rm", "-q", *deleted)
        passed, output = commit({})
        assert (passed, f"error[{rule}]" in output) == (False, True)
    succeed("git", "rm", "-rq", "c")
    assert commit({})[0]

    succeed("git", "rm", "-q", "--cached", "m/weights.bin")
    assert commit({".gitignore": "*.bin"})[0]

    assert commit({"m.espresso.shape": edited(espresso(), {"/layer_shapes/image/k": 0})})[0]
    passed, output = commit({"qlint.toml": 'fail-on = "warning"'})
    assert (passed, "warning[empty-dimension]" in output) == (False, True)

    write({"m/model.json": edited(manifest, {"/weightsManifest/0/weights/0/shape": [9]})})
    unstaged = spawn(sys.executable, "-m", "pre_commit", "run", "--all-files")
    assert (unstaged.returncode, "error[payload-size-mismatch]" in unstaged.stdout) == (1, True)
