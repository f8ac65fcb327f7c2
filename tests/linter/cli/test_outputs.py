"""Where a report or a baseline may be written, and that it arrives whole."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

from tests.builders import espresso, shard_files, tensor_cache, tfjs
from tests.support import QLINT, lfs_pointer, spawn, write

MODELS = {
    "m/tensor-cache.json": tensor_cache(),
    **{f"m/{name}": content for name, content in shard_files(tensor_cache()).items()},
    "m/mlc-chat-config.json": "",
    "m/merges.txt": "a b\n",
    "m/tokenizer.model": b"\n\x0e\n\x05<unk>\x15\xff\xff\x18\x02",
    "m/extra.data": lfs_pointer(9),
    "web/model.json": tfjs(),
    "web/group1-shard1of1.bin": "twelve bytes",
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("checked", [".", "other.json"])
@pytest.mark.parametrize("flags", ["--output", "--show --output", "--write-baseline"])
def test_no_file_of_a_model_is_replaced(cli, flags, checked, name):
    write({**MODELS, "other.json": espresso()})
    os.symlink(name, "link")
    before = Path(name).read_bytes()
    for target in (name, "link"):
        status, _, err = cli(checked, *flags.split(), target)
        assert (status, Path(name).read_bytes()) == (2, before)
        assert f"would overwrite {target}" in err


@pytest.mark.parametrize(
    "flags",
    ["--output", "--format json --output", "--show --format json --output", "--write-baseline"],
)
@pytest.mark.parametrize("name", ["m/report.json", "m/report"])
def test_an_earlier_output_is_replaced(cli, flags, name):
    write(MODELS)
    assert [cli(*flags.split(), name).err.count("error:") for _ in range(2)] == [0, 0]
    assert Path(name).stat().st_size


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/stderr", "/dev/fd/{}", "build.log"])
@pytest.mark.parametrize(
    ("flags", "written"),
    [("--format json --output", '"findings"'), ("--write-baseline", "findings:")],
)
def test_a_stream_is_added_to(flags, written, path):
    write({"a.json": espresso(), "build.log": "earlier\n"})
    with open("build.log", "ab") as log:
        streams = {"pass_fds": [log.fileno()]} if "{}" in path else {"stdout": log, "stderr": log}
        result = spawn(
            *QLINT, *flags.split(), path.format(log.fileno()), capture_output=False, **streams
        )
        log.write(b"later\n")
    text = Path("build.log").read_text()
    assert (result.returncode, text[:8], text[-6:]) == (0, "earlier\n", "later\n")
    assert written in text


def test_a_short_write_does_not_pass_for_a_whole_one():
    write({"a.json": espresso()})
    with open("report", "wb") as report:
        result = spawn(
            *QLINT,
            "--format=json",
            env={"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            stdout=report,
            stderr=subprocess.PIPE,
            capture_output=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)),
        )
    assert result.returncode == 2
    assert result.stderr == "qlint: error: cannot write to standard output: file too large\n"


def test_the_language_server_answers_on_an_unbuffered_stream():
    body = '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}'
    request = f"Content-Length: {len(body)}\r\n\r\n{body}"
    result = spawn(*QLINT, "--lsp", input=request, env={"PYTHONUNBUFFERED": "1"})
    assert '"capabilities"' in result.stdout
