"""No value in a manifest crashes a declared dialect or a policy. QLINT_DAMAGES sets the tries."""

import os
import random

import pytest

from qlint.api.paths import to_pointer
from qlint.options import Options
from qlint.runs import check_paths
from qlint.workspace import Workspace
from tests.support import DELETE, edited, write

TRIES = 2 * int(os.environ.get("QLINT_DAMAGES", 40))
CONFIG = """
policy = [
    { id = "t", each = "tensor", require = { shape.items.maximum = 99, scale.maximum = 1 } },
    { id = "f", each = "file", require = { nbytes.maximum = 999 } },
    { id = "m", each = "model", require = { nbytes.maximum = 999, parameters.maximum = 999 } },
]
[[dialect]]
name = "a"
files = ["m.json"]
dtypes = { q4 = { elements = 32, bytes = 18 } }
pairs = { input = "*_in", output = "*_out" }
[dialect.tensors]
each = "/t/*"
name = "id"
shape = "s"
dtype.inherit = "type"
file.inherit = "file"
sha256.inherit = "sum"
alignment.inherit = "align"
start.inherit = "start"
block-size = "block"
block-axis = "axis"
scale-axis = "channel"
scale = "scale"
zero-point = "zero"
"""
SIZES = {
    "bytes": 'offset = "/r/0"\nend = "/r/1"\nfile-size.inherit = "size"',
    "elements": 'offset = "first"\noffset-unit = "elements"\nelements = "n"\nshared = true',
    "in order": 'elements = "n"',
}
GRID = {"s": [2, 4], "n": 8, "scale": [0.5, 0.5], "zero": [0, 0]}
HEALTHY = {
    "file": "w.bin",
    "size": 34,
    "sum": None,
    "align": 8,
    "start": 0,
    "type": "int8",
    "t": [
        {"id": "k_in", "r": [0, 8], "first": 0, "channel": 0, **GRID},
        {"id": "k_out", "r": [8, 16], "first": 8, "block": 4, "axis": 1, **GRID},
        {"id": "w", "type": "q4", "s": [32], "n": 32, "r": [16, 34], "first": 0},
    ],
}
ODD = [DELETE, None, True, -1, 0, 1, 3, 2.5, 8.0, 2**63 - 1, 10**200, float("nan"), float("inf")]
ODD += ["", "q4", "f32", "\0", ".", "a.npy", "0" * 8, [], [[]], [0, 0, 0], [None], {}, {"a": 1}]


def pointers(value, at=()):
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield to_pointer((*at, step))
            yield from pointers(child, (*at, step))


@pytest.mark.parametrize("sizes", SIZES)
def test_odd_values(sizes):
    generator = random.Random(sizes)
    write({"qlint.toml": CONFIG + SIZES[sizes], "w.bin": b"\1" * 34})
    workspace = Workspace(Options(deep=True))
    rules = set()
    for _ in range(TRIES):
        manifest = HEALTHY
        for _ in range(generator.randint(1, 3)):
            place = generator.choice(list(pointers(manifest)))
            manifest = edited(manifest, {place: generator.choice(ODD)})
        write({"m.json": manifest})
        workspace.invalidate()
        outcome = check_paths(workspace, ["m.json"])
        assert outcome.errors == [], manifest
        rules.update(each.rule for each in outcome.findings)
    assert {"schema-violation", "scale-invalid", "nbytes-mismatch"} <= rules
