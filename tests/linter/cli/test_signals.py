"""Real signals, sent to real processes at the worst moments."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.builders import tensor_cache
from tests.support import QLINT, edited, write

FIXABLE = edited(tensor_cache(), {"/records/0/nbytes": 1})
INTERRUPTED = (130, "", "qlint: interrupted\n")
START_METHODS = ["fork", "spawn", "forkserver"]

STALLING_PLUGIN = """
import os, time
from qlint.api import rule

@rule("stall", "note")
def stall(model, context):
    os.write(1, b"ready\\n")
    time.sleep(600)
    yield from ()
"""


@contextlib.contextmanager
def started(*arguments, first="", ctrl_c=signal.SIG_DFL):
    """The command in a process group of its own. Each new interpreter runs `first` at its start."""
    write({"a/a.json": FIXABLE, "b/b.json": FIXABLE})
    write({"site/sitecustomize.py": f"import multiprocessing, os, signal, sys\n{first}"})

    def as_from_a_shell():
        signal.signal(signal.SIGINT, ctrl_c)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen(
        [*QLINT, *arguments],
        env={**os.environ, "PYTHONPATH": os.path.abspath("site")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
        preexec_fn=as_from_a_shell,
    ) as process:
        try:
            yield process
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise


def ending(process):
    """Workers hold the pipes too, so this returns only when they have all gone."""
    out, err = process.communicate(timeout=60)
    return process.returncode, out.decode(), err.decode()


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL", "SIGINT"])
def test_workers_end_with_their_parent(name, method):
    write({"plugin.py": STALLING_PLUGIN})
    first = f"multiprocessing.set_start_method({method!r})"
    with started("--plugin", "plugin.py", "--jobs", "2", first=first) as process:
        assert [process.stdout.readline(), process.stdout.readline()] == [b"ready\n"] * 2
        number = signal.Signals[name]
        process.send_signal(number)
        assert ending(process) == (INTERRUPTED if name == "SIGINT" else (-number, "", ""))


MOMENTS = {
    "the package is imported": """
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "qlint.errors":
        os.killpg(0, signal.SIGINT)
sys.addaudithook(interrupt)
""",
    "the command is imported": """
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "qlint.workspace":
        os.killpg(0, signal.SIGINT)
sys.addaudithook(interrupt)
""",
    "the parent forks": """
multiprocessing.set_start_method("fork")
os.register_at_fork(after_in_parent=lambda: os.killpg(0, signal.SIGINT))
""",
    "a worker is forked": """
multiprocessing.set_start_method("fork")
os.register_at_fork(after_in_child=lambda: os.killpg(0, signal.SIGINT))
""",
    "a worker is spawned": """
multiprocessing.set_start_method("spawn")
if "--multiprocessing-fork" in sys.argv:
    os.killpg(0, signal.SIGINT)
""",
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_ctrl_c_while(moment):
    with started("--jobs", "2", first=MOMENTS[moment]) as process:
        assert ending(process) == INTERRUPTED


SECOND_CTRL_C = """
real_write = os.write
def write_and_interrupt(descriptor, content):
    os.write = real_write
    real_write(descriptor, content)
    signal.raise_signal(signal.SIGINT)
os.write = write_and_interrupt
"""


def test_a_second_ctrl_c_is_not_announced_again():
    with started(first=MOMENTS["the command is imported"] + SECOND_CTRL_C) as process:
        assert ending(process) == INTERRUPTED


def test_an_ignored_ctrl_c_stays_ignored():
    with started(first=MOMENTS["the command is imported"], ctrl_c=signal.SIG_IGN) as process:
        status, _, err = ending(process)
    assert (status, err) == (1, "")


@pytest.mark.parametrize("flags", ["--fix", "--output report", "--write-baseline accepted"])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_during_a_write_leaves_no_temporary_file(name, flags):
    first = f"os.fsync = lambda _: os.kill(os.getpid(), signal.{name})"
    with started(*flags.split(), first=first) as process:
        assert ending(process)[0] == (130 if name == "SIGINT" else -signal.Signals[name])
    assert list(Path().rglob("*.tmp")) == []
