"""The world around the process goes wrong: pipes, disks, signals, workers and terminals."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from tests.builders import blob, shard_files, tensor_cache
from tests.support import QLINT, edited, spawn, write

FIXABLE = edited(tensor_cache(), {"/records/0/nbytes": 1})
PLUGIN = """
import os, pathlib, time
from qlint.api import rule

@rule("trouble", "note")
def trouble(model, context):
    if context.name == "bad.json":
        {action}
    yield from ()
"""


def test_a_closed_pipe_keeps_the_status():
    write({"a.json": FIXABLE})
    reader, writer = os.pipe()
    os.close(reader)
    result = spawn(*QLINT, stdout=writer, stderr=subprocess.PIPE, capture_output=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


@pytest.mark.parametrize("flags", ["--fix", "--output old.txt", "--write-baseline old.txt"])
def test_a_full_disk_damages_no_file(flags):
    write({"a.json": FIXABLE, "old.txt": "version: 1\nfindings: []\n"})
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = spawn(
        *QLINT,
        *flags.split(),
        env={"PYTHONDONTWRITEBYTECODE": "1"},  # the limit would cut cached bytecode short too
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)),
    )
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].endswith(": file too large")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c(jobs):
    action = "print('ready', flush=True); time.sleep(600)"
    write({"a/a.json": FIXABLE, "b/bad.json": FIXABLE, "plugin.py": PLUGIN.format(action=action)})
    with subprocess.Popen(
        [*QLINT, "--plugin", "plugin.py", "--jobs", jobs],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "qlint: interrupted\n")
    assert process.returncode == 130


def test_a_dead_worker_loses_only_its_own_file():
    write(dict.fromkeys(["a.json", "bad.json", "c.json", "d.json", "e.json"], FIXABLE))
    write({"plugin.py": PLUGIN.format(action="os.kill(os.getpid(), 9)")})
    result = spawn(*QLINT, "--plugin", "plugin.py", "--jobs", "2", "--format", "concise", "-q")
    assert [line[0] for line in result.stdout.splitlines()] == list("acde")
    assert result.stderr == "qlint: error: cannot check bad.json: its worker process died\n"
    assert result.returncode == 2


def test_workers_that_are_not_forked():
    write({"a/a.json": FIXABLE, "b/b.json": FIXABLE})
    script = (
        "import multiprocessing, qlint; multiprocessing.set_start_method('spawn');"
        "print(qlint.lint(jobs=2) == qlint.lint())"
    )
    assert spawn(QLINT[0], "-c", script).stdout == "True\n"


def test_an_ascii_terminal_keeps_the_frame_aligned():
    write({"é.json": '{"layer_shapes": {"日本": {"n": 1, "k": 0, "h": 1, "w": 1}}}'})
    result = spawn(*QLINT, env={"PYTHONIOENCODING": "ascii"})
    source, underline = result.stdout.splitlines()[3:5]
    assert (result.returncode, result.stderr) == (0, "")
    assert source[underline.index("^")] == "0"


def test_an_unreadable_file(cli, monkeypatch):
    """Permissions do not bind root, so the refusal is injected."""
    write({"a.json": {"layer_shapes": {"x": blob()}}, "secret.json": {}})
    real_open = os.open

    def refuse(path, *arguments, **options):
        if str(path).endswith("secret.json"):
            raise PermissionError(13, "Permission denied", path)
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", refuse)
    status, out, err = cli()
    assert (status, err) == (2, "qlint: error: cannot read secret.json: permission denied\n")
    assert out.startswith("1 model file checked")


def on_a_terminal(*arguments, **env):
    controller, terminal = pty.openpty()
    streams = {"stdout": terminal, "stderr": terminal, "capture_output": False}
    spawn(*QLINT, *arguments, env={"TERM": "xterm", **env}, **streams)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(controller, 4096):
            shown += chunk
    os.close(controller)
    return shown.decode()


def test_colour_and_progress_are_for_terminals_only():
    write({"a.json": FIXABLE, **shard_files(tensor_cache())})
    assert "\x1b[1;31merror" in on_a_terminal()
    assert "\x1b" not in on_a_terminal(NO_COLOR="1")
    assert "% of 0 MiB value scan of a.json" in on_a_terminal("--deep")
    piped = spawn(*QLINT, "--deep")
    assert "\x1b" not in piped.stdout + piped.stderr
