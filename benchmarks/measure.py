"""Timing whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median_low
from typing import NamedTuple


class Command(NamedTuple):
    words: list[str]
    status: int = 0


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def installed(program: str, *arguments: object, status: int = 0) -> Command:
    return Command([str(Path(sys.executable).with_name(program)), *map(str, arguments)], status)


def python(script: str, *arguments: object) -> Command:
    return Command([sys.executable, "-c", script, *map(str, arguments)])


def _run(command: Command) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command.words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != command.status:
        raise SystemExit(f"{' '.join(command.words)} ended with status {process.returncode}")
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def compare(*commands: Command, runs: int) -> list[Cost]:
    """The median of several runs of each. They take turns, so that noise hits all alike.

    The best run would favour the shorter command, which more often finds a quiet moment.
    """
    rounds = [[_run(command) for command in commands] for _ in range(runs)]
    return [median_low(costs) for costs in zip(*rounds, strict=True)]
