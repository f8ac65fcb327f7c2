"""Properties of the ONNX reader that hold for any bytes.

To search: python -m tests.fuzz.onnx_targets -max_total_time=600
"""

import tempfile
from functools import cache
from pathlib import Path

from tests.fuzz.guided import fuzz


@cache
def _workspace():
    from qlint.options import Options
    from qlint.workspace import Workspace

    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "d.bin").write_bytes(bytes(range(16)))
    return folder, Workspace(Options(isolated=True, deep=True))


def onnx_model(raw):
    """Findings at most and no crash, each inside the file, and an inventory of whatever parses."""
    from qlint.loading.job import Job
    from qlint.pipeline import check_file

    folder, workspace = _workspace()
    path = Path(folder.name, "model.onnx")
    path.write_bytes(raw)
    workspace.invalidate()
    job = Job(str(path), folder.name)
    outcome = check_file(workspace, job)
    assert outcome.errors == []
    for finding in outcome.findings:
        start, end = finding.byte_range
        assert 0 <= start <= end <= len(raw)
    for manifest in workspace.load(job):
        if manifest.model:
            manifest.context.inventory(manifest.model)


def seeds():
    from tests.rules.dialects.onnx import test_fused, test_graphs, test_qdq
    from tests.rules.dialects.onnx.decoders import decoder
    from tests.rules.dialects.onnx.support import model

    graphs = [
        test_graphs.IF % 'float[2] k = ["location": "d.bin", "offset": "8", "length": "8"]',
        test_graphs.HALF
        % "h = Constant<value_floats = [2.0]>() g = Cast<to = 10>(h) y = Mul(x, g)",
        test_qdq.PAIR % "q = QuantizeLinear(x, c) y = DequantizeLinear<axis = -1>(q, c, nine)",
        test_fused.qlinear_conv(),
        test_fused.nbits(more=(4, "int32", [40], 2)),
        test_fused.gather(zeros=[3, 3]),
    ]
    blocked = test_qdq.dequantize([4, 4], [4, 4], "block_size = 3", dtype="int4")
    models = [*map(model, graphs), blocked, test_qdq.gemm(), decoder(layers=1)]
    return [each.SerializeToString() for each in models]


def misedit(model, chance):
    """Change one number or name of a parsed model. Such faults get past the reader to the rules."""
    graph = model.graph
    node, tensor = chance.choice(graph.node), chance.choice([*graph.initializer, None])
    number = chance.choice([-2, -1, 0, 1, 2, 3, 4, 8, 16, 22, 1 << 40])
    kind = chance.randrange(6)
    if kind == 0 and tensor:
        tensor.data_type = abs(number) % 30
    elif kind == 1 and tensor:
        tensor.dims[:] = chance.choice([[], [number], tensor.dims[::-1], [1, *tensor.dims]])
    elif kind == 2 and node.input:
        names = ["", *(each.name for each in (*graph.initializer, *graph.input))]
        node.input[chance.randrange(len(node.input))] = chance.choice(names)
    elif kind == 3:
        side = chance.choice([node.input, node.output])
        del side[chance.randrange(len(side) + 1) :]
    elif kind == 4 and node.attribute:
        chance.choice(node.attribute).i = number
    else:
        name = chance.choice(["axis", "block_size", "bits", "output_dtype", "quantize_axis"])
        node.attribute.add(name=name, i=number, type="INT")


if __name__ == "__main__":
    fuzz(onnx_model, seeds, longest=1200)
