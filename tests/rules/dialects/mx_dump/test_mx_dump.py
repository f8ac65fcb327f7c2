import io
from pathlib import Path

import numpy
import pytest

from tests.builders import dumped, mx_dump
from tests.support import DELETE, edited, found, found_in, skipped, write

NAME = "dump.json"
WEIGHT, OUTPUT, OTHER, SUM = (
    f"/layers.1.{name}/tensor_meta"
    for name in ("fc.weight", "fc.output", "scores.other", "add.other")
)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({f"{WEIGHT}/shape/1": 65}, f"E block-not-dividing {WEIGHT}/shape/1"),
        ({f"{WEIGHT}/shape/1": 96}, f"E op-shape-mismatch {WEIGHT}/shape/1"),
        ({f"{WEIGHT}/shape/1": 16}, f"E op-shape-mismatch {WEIGHT}/shape/1"),
        ({f"{WEIGHT}/block_size": 48}, f"E block-not-dividing {WEIGHT}/block_size"),
        ({f"{WEIGHT}/block_size": 16}, f"W block-size-mismatch {WEIGHT}/block_size"),
        ({f"{WEIGHT}/block_size": 128}, f"W block-exceeds-axis {WEIGHT}/block_size"),
        ({f"{WEIGHT}/block_size": 0}, f"E schema-violation {WEIGHT}/block_size"),
        ({f"{WEIGHT}/block_size": DELETE}, f"E emulation-mismatch {WEIGHT}"),
        ({f"{WEIGHT}/block_axis": -3}, f"E block-axis-out-of-range {WEIGHT}/block_axis"),
        ({f"{WEIGHT}/block_axis": 1}, None),
        ({f"{OTHER}/block_axis": -1}, f"W block-axis-not-contraction {OTHER}/block_axis"),
        ({f"{WEIGHT}/is_emulated": False}, f"E emulation-mismatch {WEIGHT}/is_emulated"),
        ({f"{WEIGHT}/dtype": "torch.bfloat16"}, f"E emulation-mismatch {WEIGHT}/dtype"),
        ({f"{WEIGHT}/dtype": "emulated_mxfp4"}, None),
        ({f"{WEIGHT}/dtype": "emulatd_mxint8"}, f"W unknown-dtype {WEIGHT}/dtype"),
        ({f"{OUTPUT}/block_size": 32}, f"E emulation-mismatch {OUTPUT}/block_size"),
        ({f"{OUTPUT}/shape/2": 127}, f"E op-shape-mismatch {OUTPUT}/shape/2"),
        ({f"{OTHER}/shape/0": 3}, f"E op-shape-mismatch {OTHER}/shape/0"),
        ({f"{OTHER}/shape/0": 1}, None),
        ({f"{SUM}/shape/1": 5}, f"E op-shape-mismatch {SUM}/shape/1"),
        ({f"{SUM}/shape": [128]}, None),
        ({"/layers.1.fc.output/hex": DELETE}, "E schema-violation /layers.1.fc.output"),
        ({"/layers.1.fc.input/tensor_meta": DELETE}, "E schema-violation /layers.1.fc.input"),
        (
            {"/layers.1.fc.output/hex": "saved/layers.0.fc.output.npy"},
            "W duplicate-payload-path /layers.1.fc.output/hex",
        ),
    ],
)
def test_one_edit(changes, expected):
    assert found_in(NAME, edited(mx_dump(), changes)) == [expected] * bool(expected)


def test_a_norm_is_a_warning():
    dump = dumped("ln.input", [1, 8]) | dumped("ln.weight", [9]) | dumped("ln.output", [1, 8])
    assert found_in(NAME, dump) == ["W op-shape-mismatch /ln.weight/tensor_meta/shape/0"]


def npy(array):
    numpy.save(saved := io.BytesIO(), array)
    return saved.getvalue()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (npy(numpy.zeros((7, 7), "u2")), []),
        (npy(numpy.array([Trap()], dtype=object)), []),
        (npy(numpy.zeros(8))[:-1], [f"E payload-unreadable {NAME}#/x/hex"]),
        (npy(numpy.zeros(8))[:40], [f"E payload-unreadable {NAME}#/x/hex"]),
        (b"", [f"E payload-unreadable {NAME}#/x/hex"]),
    ],
    ids=range(5),
)
def test_npy_files(content, expected):
    write({NAME: dumped("x", [4]), "saved/x.npy": content})
    assert found(deep=True) == found("saved/x.npy") == expected
    assert not Path("unpickled").exists()


def test_paths_may_start_from_a_parent_but_not_from_outside_the_tree(monkeypatch):
    write({"run/index/dump.json": dumped("x", [4]) | dumped("y", [4]), "saved/x.npy": npy([1])})
    assert found("run/index") == ["E payload-missing run/index/dump.json#/y/hex"]
    monkeypatch.chdir("run")
    assert (found(), skipped()) == ([], {"index/dump.json": ["payloads"]})


@pytest.mark.parametrize(
    ("name", "shapes"), [("multihead", ([4, 64], [64, 32], [4, 32])), ("residual", ([4, 64],) * 3)]
)
def test_neither_a_prefix_nor_emulation_makes_an_operation_what_it_is_not(name, shapes):
    dump = dumped(f"{name}.input", shapes[0], -1) | dumped(f"{name}.other", shapes[1])
    assert found_in(NAME, dump | dumped(f"{name}.output", shapes[2])) == []


@pytest.mark.parametrize(("axis", "is_wrong"), [(-3, True), (-2, False), (1, False), (2, True)])
def test_the_block_axis_runs_from_minus_rank(axis, is_wrong):
    expected = ["E block-axis-out-of-range /cache/tensor_meta/block_axis"] * is_wrong
    assert found_in("tensors.json", dumped("cache", [32, 64], axis)) == expected


def test_an_unknown_dtype_does_not_hide_a_lost_block_size():
    changes = {f"{WEIGHT}/dtype": "emulated_novel", f"{WEIGHT}/block_size": DELETE}
    assert found_in(NAME, edited(mx_dump(), changes)) == [
        f"E emulation-mismatch {WEIGHT}",
        f"W unknown-dtype {WEIGHT}/dtype",
    ]
