"""LiteRT models against LiteRT's interpreter. As a program, writes one of the inputs."""

import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.growth import grown
from benchmarks.measure import compare, installed, python
from benchmarks.rows import Row, faster, ms

_LOAD = (
    "import sys; from ai_edge_litert.interpreter import Interpreter; "
    "Interpreter(sys.argv[1]).allocate_tensors()"
)


def _generate(scratch: Path, layers: int, width: int, faults: int = 0) -> Path:
    """In another process, since a child's peak memory starts from that of its parent."""
    path = scratch / f"{layers}-{width}-{faults}.tflite"
    recipe = map(str, (path, layers, width, faults))
    subprocess.run([sys.executable, "-m", "benchmarks.litert", *recipe], check=True)
    return path


def litert(scratch: Path) -> Iterator[Row]:
    if find_spec("ai_edge_litert"):
        path = _generate(scratch, layers=1000, width=552)
        ours, theirs = compare(installed("qlint", path), python(_LOAD, path), runs=5)
        size = path.stat().st_size / 1e6
        work = f"{size:.0f} MB `litert`, 4,000 operators, in {ours.megabytes:.0f} MB"
        yield faster(work, ours, "`allocate_tensors`", theirs, "at least 1")
    path = _generate(scratch, layers=300, width=2048)
    (ours,) = compare(installed("qlint", path), runs=2)
    work = f"Peak memory, {path.stat().st_size / 1e6:,.0f} MB `litert`"
    yield work, f"{ours.megabytes:.0f} MB in {ms(ours)}", "", "", "under 80 MB"
    for faults in (0, 50):
        large, base = (_generate(scratch, n * 500, 8, n * faults) for n in (10, 1))
        work = f"`litert`, 20,000 operators, {10 * faults:,} faults"
        yield grown(work, [large], [base], status=int(faults > 0))


def _write_model(path: str, layers: int, width: int, faults: int) -> None:
    """Layers of four operators, with int8 weights. The first `faults` of them have a NaN scale."""
    from tests.rules.dialects.litert.builder import flatbuffer, parsed

    activation = {"type": "int8", "shape": [1, width], "scale": [0.5]}
    tensors: dict[str, object] = {"x": activation}
    operators, last = [], "x"
    weight = {"type": "int8", "shape": [width, width], "data": b"\1" * width**2}
    for n in range(layers):
        tensors[f"w{n}"] = weight | {"scale": [float("nan") if n < faults else 0.5] * width}
        for step, kind in enumerate(("FULLY_CONNECTED {} w{} -1", *["MAXIMUM {0} {0}"] * 3)):
            result = "y" if (n, step) == (layers - 1, 3) else f"h{n}.{step}"
            tensors[result] = activation
            operators.append(f"{kind.format(last, n)} -> {result}")
            last = result
    Path(path).write_bytes(flatbuffer(parsed(tensors, operators)))


if __name__ == "__main__":
    _write_model(sys.argv[1], *map(int, sys.argv[2:]))
