"""Alignment, headers, tied tensors and block types, as any dialect gets them from the views."""

import pytest

from tests.support import edited, found_in, lint, write

PLUGIN = """
from qlint.api import *

class Table(Model):
    dtypes = DTypeNames()
    dtypes.spellings["q4"] = DType("q4", 4, "int", block_elements=32, block_bytes=18)
    dtypes.spellings["rows"] = dtypes.spellings["q4"]._replace(block_axis=0)

    def __init__(self, context):
        data = context.data
        self.tensors = [
            Tensor(name, ("table", name), **{**entry, "shape": tuple(entry["shape"])})
            for name, entry in data["table"].items()
        ]
        self.shards = [Shard("data", (), self.tensors, data["size"], ("size",), **data["layout"])]

table = Dialect(name="table", description="", build=Table, names=r"t\\.json", schema={})
"""
ALIGNED = {
    "layout": {"alignment": 16, "first_offset": 10},
    "size": 87,
    "table": {
        "a": {"shape": [5], "dtype": "int8", "nbytes": 5, "offset": 16},
        "b": {"shape": [32, 2], "dtype": "q4", "nbytes": 36, "offset": 32},
        "c": {"shape": [7], "dtype": "int8", "nbytes": 7, "offset": 80},
    },
}
TIED = {
    "layout": {"shares_ranges": True},
    "size": 12,
    "table": {
        "a": {"shape": [8], "dtype": "int8", "nbytes": 8, "offset": 0},
        "b": {"shape": [4], "dtype": "int8", "nbytes": 4, "offset": 8},
        "tied": {"shape": [8], "dtype": "int8", "nbytes": 8, "offset": 0},
    },
}


def check(data, changes):
    write({"plugin.py": PLUGIN})
    return found_in("t.json", edited(data, changes), plugins=["plugin.py"])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/size": 96, "/table/a/nbytes": 16, "/table/c/nbytes": 16}, []),
        ({"/table/b/dtype": "rows"}, []),
        ({"/table/b/shape": [2, 32]}, []),
        ({"/size": 90}, ["E shard-total-mismatch /size"]),
        ({"/size": 112}, ["E shard-total-mismatch /size"]),
        ({"/table/a/offset": 10}, ["E offset-not-contiguous /table/a/offset"]),
        ({"/table/b/offset": 21}, ["E offset-not-contiguous /table/b/offset"]),
        ({"/table/c/offset": 81}, ["E offset-not-contiguous /table/c/offset"]),
        ({"/table/a/nbytes": 6}, ["E nbytes-mismatch /table/a/nbytes"]),
        ({"/table/b/nbytes": 32}, ["E nbytes-mismatch /table/b/nbytes"]),
        ({"/table/b/shape": [32, 4]}, ["E nbytes-mismatch /table/b/nbytes"]),
        ({"/table/b/shape": [31, 2]}, ["E block-not-dividing /table/b/shape"]),
        ({"/table/b/shape": [7]}, ["E block-not-dividing /table/b/shape"]),
        (
            {"/table/b/shape": [2, 32], "/table/b/dtype": "rows"},
            ["E block-not-dividing /table/b/shape/0"],
        ),
    ],
)
def test_an_aligned_table(changes, expected):
    assert check(ALIGNED, changes) == expected


def test_a_misplaced_tensor_is_told_its_boundary():
    check(ALIGNED, {"/table/b/offset": 21})
    (finding,) = lint("t.json", plugins=["plugin.py"]).findings
    assert finding.message == '"b" starts at byte 21, but the first multiple of 16 after "a" is 32'


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/layout": {}}, ["E offset-not-contiguous /table/tied/offset"]),
        ({"/table/tied/offset": 1}, ["E offset-not-contiguous /table/tied/offset"]),
        ({"/table/tied/shape": [9]}, ["E nbytes-mismatch /table/tied/nbytes"]),
        ({"/table/b/offset": 0}, ["E offset-not-contiguous /table/b/offset"]),
    ],
)
def test_tied_tensors(changes, expected):
    assert check(TIED, changes) == expected
