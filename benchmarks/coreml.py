"""Core ML packages against coremltools. As a program, writes one of the inputs."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.growth import grown
from benchmarks.measure import compare, installed, python
from benchmarks.rows import Row, faster

_LOAD = """
import sys, coremltools
from coremltools.converters.mil.frontend.milproto.load import load
model = coremltools.models.MLModel(sys.argv[1], skip_model_load=True)
spec = model.get_spec()
load(spec, spec.specificationVersion, model.weights_dir)
"""


def _generate(scratch: Path, layers: int, width: int) -> Path:
    """In another process, since a child's peak memory starts from that of its parent."""
    path = scratch / f"{layers}-{width}.mlpackage"
    recipe = map(str, (path, layers, width))
    subprocess.run([sys.executable, "-m", "benchmarks.coreml", *recipe], check=True)
    return path


def coreml(scratch: Path) -> Iterator[Row]:
    path = _generate(scratch, layers=150, width=1024)
    ours, theirs = compare(installed("qlint", path), python(_LOAD, path), runs=5)
    size = sum(file.stat().st_size for file in path.rglob("*.bin"))
    work = f"{size / 1e6:.0f} MB `coreml`, 150 layers, in {ours.megabytes:.0f} MB"
    yield faster(work, ours, "coremltools", theirs, "at least 5, under 80 MB")
    large, base = (_generate(scratch, layers, 16) for layers in (2000, 200))
    yield grown("`coreml`, 2,000 layers", [large], [base])


def _write_model(path: str, layers: int, width: int) -> None:
    """Layers of four operations: a float16 weight, a bias, a product and an activation."""
    import coremltools
    import numpy
    from coremltools.converters.mil import Builder
    from coremltools.converters.mil.mil import types

    target = coremltools.target.iOS18

    def network(x: object) -> object:
        for layer in range(layers):
            weight, bias = (numpy.full(n, 1 + layer / 1024, "f2") for n in ((width, width), width))
            x = Builder.relu(x=Builder.linear(x=x, weight=weight, bias=bias))
        return x

    inputs = [Builder.TensorSpec((1, width), types.fp16)]
    program = Builder.program(inputs, opset_version=target)(network)
    coremltools.convert(
        program,
        minimum_deployment_target=target,
        pass_pipeline=coremltools.PassPipeline.EMPTY,
        skip_model_load=True,
    ).save(path)


if __name__ == "__main__":
    _write_model(sys.argv[1], *map(int, sys.argv[2:]))
