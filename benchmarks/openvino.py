"""OpenVINO models against OpenVINO's loader. As a program, writes one of the inputs."""

import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.growth import grown
from benchmarks.measure import compare, installed, python
from benchmarks.rows import Row, faster, ms

#: Without its telemetry package, OpenVINO sends nothing.
_LOAD = "import sys; sys.modules['openvino_telemetry'] = None; import openvino; openvino.Core()."


def _generate(scratch: Path, layers: int, width: int, faults: int = 0) -> Path:
    """In another process, since a child's peak memory starts from that of its parent."""
    folder = scratch / f"openvino-{layers}-{width}-{faults}"
    recipe = map(str, (folder, layers, width, faults))
    subprocess.run([sys.executable, "-m", "benchmarks.openvino", *recipe], check=True)
    return folder / "model.xml"


def openvino(scratch: Path) -> Iterator[Row]:
    path = _generate(scratch, layers=600, width=1024)
    work = f"{path.with_suffix('.bin').stat().st_size / 1e6:.0f} MB `openvino`, 3,000 layers"
    qlint = installed("qlint", path)
    if find_spec("openvino"):
        ours, theirs = compare(qlint, python(_LOAD + "read_model(sys.argv[1])", path), runs=5)
        yield faster(work, ours, "`read_model`", theirs, "at least 1")
    (ours,) = compare(qlint, runs=2)
    yield f"Peak memory, {work}", f"{ours.megabytes:.0f} MB in {ms(ours)}", "", "", "under 80 MB"
    for faults in (0, 50):
        large, base = (_generate(scratch, n * 400, 8, n * faults) for n in (10, 1))
        work = f"`openvino`, 20,000 layers, {10 * faults:,} faults"
        yield grown(work, [large], [base], status=int(faults > 0))


def _write_model(folder: str, layers: int, width: int, faults: int) -> None:
    """Products of five layers each. The first `faults` of them have a scale of the wrong shape."""
    from tests.rules.dialects.openvino.builder import XML, Builder
    from tests.support import write

    model = Builder()
    last = model.parameter("x", [1, width])
    for number in range(layers):
        last = model.dense(f"layers.{number}", last, width, width)
    model.layer("Result", "y", [last])
    files = model.files()
    files[XML] = files[XML].replace(f'shape="{width}, 1"', f'shape="{width // 2}, 2"', faults)
    write(files, folder)


if __name__ == "__main__":
    _write_model(sys.argv[1], *map(int, sys.argv[2:]))
