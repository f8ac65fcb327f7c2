"""ONNX models against `onnx.checker`. As a program, writes one of the inputs."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.growth import grown
from benchmarks.measure import compare, installed, python
from benchmarks.rows import Row, faster, ms

_CHECK = "import onnx, sys; onnx.checker.check_model(sys.argv[1], full_check=True)"


def _generate(scratch: Path, layers: int, width: int, faults: int = 0) -> Path:
    """In another process, since a child's peak memory starts from that of its parent."""
    path = scratch / f"{layers}-{width}-{faults}" / "model.onnx"
    path.parent.mkdir()
    recipe = map(str, (path, layers, width, faults))
    subprocess.run([sys.executable, "-m", "benchmarks.onnx", *recipe], check=True)
    return path


def onnx(scratch: Path) -> Iterator[Row]:
    path = _generate(scratch, layers=128, width=840)
    ours, theirs = compare(installed("qlint", path), python(_CHECK, path), runs=9)
    work = f"{path.stat().st_size / 1e6:.0f} MB `onnx`, 640 nodes, in {ours.megabytes:.0f} MB"
    yield faster(work, ours, "`onnx.checker`", theirs, "at least 8")
    path = _generate(scratch, layers=128, width=2800)
    (ours,) = compare(installed("qlint", path), runs=3)
    work = f"Peak memory, {path.stat().st_size / 1e6:,.0f} MB `onnx`"
    yield work, f"{ours.megabytes:.0f} MB in {ms(ours)}", "", "", "under 60 MB"
    for faults in (0, 100):
        large, base = (_generate(scratch, n * 1000, 4, n * faults) for n in (10, 1))
        work = f"`onnx`, 50,000 nodes, {10 * faults:,} faults"
        yield grown(work, [large], [base], status=int(faults > 0))


def _write_model(path: str, layers: int, width: int, faults: int) -> None:
    """Layers of five nodes, with int8 weights. The first `faults` of them have a NaN scale."""
    import numpy
    from onnx import TensorProto, helper, numpy_helper

    def activation(layer: int) -> object:
        return helper.make_tensor_value_info(f"x{layer}", TensorProto.FLOAT, ["batch", width])

    graph = helper.make_graph([], "layers", [activation(0)], [activation(layers)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    for n in range(layers):
        for name, values in {
            f"w{n}_quantized": numpy.ones((width, width), "i1"),
            f"w{n}_scale": numpy.full(width, numpy.nan if n < faults else 0.5, "f4"),
            f"x{n}_scale": numpy.array(0.5, "f4"),
        }.items():
            model.graph.initializer.append(numpy_helper.from_array(values, name))
        for op_type, inputs, output in (
            ("QuantizeLinear", [f"x{n}", f"x{n}_scale"], f"q{n}"),
            ("DequantizeLinear", [f"q{n}", f"x{n}_scale"], f"a{n}"),
            ("DequantizeLinear", [f"w{n}_quantized", f"w{n}_scale"], f"w{n}"),
            ("MatMul", [f"a{n}", f"w{n}"], f"h{n}"),
            ("Relu", [f"h{n}"], f"x{n + 1}"),
        ):
            model.graph.node.append(
                helper.make_node(op_type, inputs, [output], f"/{output}/{op_type}")
            )
    Path(path).write_bytes(model.SerializeToString())


if __name__ == "__main__":
    _write_model(sys.argv[1], *map(int, sys.argv[2:]))
