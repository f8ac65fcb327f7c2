import os
import sys

from tests.builders import espresso, shard_files, tensor_cache
from tests.support import edited, spawn, succeed, write


def commit(files):
    """Whether the commit went through, and what the hooks printed. A refused one is undone."""
    write(files)
    succeed("git", "add", "-A")
    result = spawn("git", "commit", "-m", "change")
    succeed("git", "reset", "--hard")
    return result.returncode == 0, result.stdout + result.stderr


def test_real_pre_commit(source, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path_factory.mktemp("pre-commit")))
    revision = succeed("git", "rev-parse", "HEAD", cwd=source).strip()

    def config(hook):
        repos = [{"repo": str(source), "rev": revision, "hooks": [{"id": hook}]}]
        return {".pre-commit-config.yaml": {"repos": repos}}

    succeed("git", "init", "-q")
    succeed(sys.executable, "-m", "pre_commit", "install")
    model = {"tensor-cache.json": tensor_cache(), **shard_files(tensor_cache())}
    others = {"broken.json": "{", "-x.yaml": "a: [", "qlint.toml": 'exclude = ["old/"]'}
    passed, output = commit({**config("qlint"), **model, **others, "old/tensor-cache.json": "{"})
    assert passed, output

    passed, output = commit({"tensor-cache.json": edited(tensor_cache(), {"/records/0/nbytes": 1})})
    assert (passed, "error[shard-total-mismatch]" in output) == (False, True)

    passed, output = commit({"params_shard_3.bin": b"truncated"})
    assert (passed, "error[payload-size-mismatch]" in output) == (False, True)

    passed, output = commit({"m.espresso.shape": edited(espresso(), {"/layer_shapes/image/k": 0})})
    assert (passed, "warning[empty-dimension]" in output) == (True, True)

    assert commit(config("qlint-all"))[0]
    os.unlink("params_shard_3.bin")
    passed, output = commit({})
    assert (passed, "error[payload-missing]" in output) == (False, True)
