"""PyTorch checkpoints against `torch.load`. As a program, writes one of the inputs."""

import subprocess
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks.growth import grown
from benchmarks.measure import compare, installed, python
from benchmarks.rows import Row, faster

_LOAD = "import sys, torch; torch.load(sys.argv[1])"


def _generate(scratch: Path, tensors: int, width: int) -> Path:
    """In another process, since a child's peak memory starts from that of its parent."""
    path = scratch / f"{tensors}-{width}" / "pytorch_model.bin"
    path.parent.mkdir()
    recipe = map(str, (path, tensors, width))
    subprocess.run([sys.executable, "-m", "benchmarks.torch", *recipe], check=True)
    return path


def torch(scratch: Path) -> Iterator[Row]:
    if find_spec("torch") is None:
        yield "`torch`", "not run: it needs the extra `torch`", "", "", ""
        return
    path = _generate(scratch, tensors=1000, width=280)
    ours, theirs = compare(installed("qlint", path), python(_LOAD, path), runs=5)
    work = f"{path.stat().st_size / 1e6:.0f} MB `torch`, 1,000 tensors, in {ours.megabytes:.0f} MB"
    yield faster(work, ours, "`torch.load`", theirs, "at least 5, under 80 MB")
    large, base = (_generate(scratch, tensors, 4) for tensors in (30_000, 3000))
    yield grown("`torch`, 30,000 tensors", [large], [base])


def _write_model(path: str, tensors: int, width: int) -> None:
    library = import_module("torch")
    names = (f"layers.{n // 10}.part_{'abcdefghij'[n % 10]}.weight" for n in range(tensors))
    library.save({name: library.randn(width, width) for name in names}, path)


if __name__ == "__main__":
    _write_model(sys.argv[1], *map(int, sys.argv[2:]))
