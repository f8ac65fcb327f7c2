"""A checkpoint's plain weights, read as numbers."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from qlint.api import DTYPES, Skipped
from qlint.rules.checks.values.rows import to_numbers
from qlint.sources.disk import Disk
from tests.builders import safetensors_file
from tests.rules.weights import weights_of, whole
from tests.support import lfs_pointer, write

INDEX = "model.safetensors.index.json"
MATRIX = np.random.default_rng(0).normal(size=(3, 200, 300)).astype(np.float32)


def write_shards():
    save_file({"a": MATRIX}, "a.safetensors")
    save_file({"b": MATRIX[0, 0], "c": np.array(2, np.int64)}, "b.safetensors")
    shards = {"a": "a.safetensors", "b": "b.safetensors", "c": "b.safetensors"}
    write({INDEX: {"metadata": {}, "weight_map": shards}})


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", ml_dtypes.bfloat16])
def test_rows_and_columns_come_in_the_order_asked(dtype):
    stored = (MATRIX * 9).astype(dtype)
    save_file({"a": stored}, "model.safetensors")
    weight = weights_of("model.safetensors")["a"]
    rows, columns = [599, 0, 1, 300, 1], [299, 0, 7]
    assert (weight.shape, weight.storage) == (MATRIX.shape, np.dtype(dtype).name)
    expected = stored.reshape(600, 300)[np.ix_(rows, columns)].astype(np.float32)
    assert np.array_equal(weight.read(rows, columns).values, expected)
    assert weight.read([], []).values.shape == (0, 0)


@pytest.mark.parametrize(
    "name",
    [
        "float4_e2m1fn",
        *(f"float8_{n}" for n in ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]),
    ],
)
def test_every_code_of_a_small_float(name):
    codes = np.arange(2 ** DTYPES[name].bits).astype(np.uint8)
    expected = codes.view(getattr(ml_dtypes, name)).astype(np.float32)
    expected[np.isinf(expected)] = np.nan
    assert np.array_equal(to_numbers(codes, DTYPES[name]), expected, equal_nan=True)


def test_an_index_has_the_weights_of_all_shards():
    write_shards()
    weights = weights_of(INDEX)
    assert np.array_equal(whole(weights["a"]).values, MATRIX.reshape(600, 300))
    assert np.array_equal(whole(weights["b"]).values, MATRIX[0, :1])
    assert whole(weights["c"]).values.tolist() == [[2]]
    assert weights_of("a.safetensors") == {}


def test_close_rows_take_one_read_and_distant_ones_do_not(monkeypatch):
    write_shards()
    weight, lengths, read = weights_of(INDEX)["a"], [], Disk.read

    def counted(self, path, start, length):
        lengths.append(length)
        return read(self, path, start, length)

    monkeypatch.setattr(Disk, "read", counted)
    weight.read([109, 100, 101, 599], [0])
    assert lengths == [10 * 1200, 1200]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "A weight file is missing"),
        (lambda path: path.write_text(lfs_pointer(9)), "Payloads are Git LFS pointers"),
        (lambda path: path.write_bytes(path.read_bytes()[:20]), "A weight file is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "A weight file is cut short"),
    ],
)
def test_a_shard_that_cannot_be_read(damage, cause):
    write_shards()
    damage(Path("a.safetensors"))
    with pytest.raises(Skipped, match=cause):
        weights_of(INDEX)["a"].read([0], [0])


def test_a_shape_that_does_not_fit_its_bytes():
    header = {"a": {"dtype": "F16", "shape": [2**40, 2**20], "data_offsets": [0, 8]}}
    write({"model.safetensors": safetensors_file(header)})
    with pytest.raises(Skipped, match="is damaged"):
        weights_of("model.safetensors")


def test_a_lone_pointer():
    write({"model.safetensors": lfs_pointer(9)})
    with pytest.raises(Skipped, match="Git LFS pointers"):
        weights_of("model.safetensors")


@pytest.mark.parametrize("name", [INDEX, "model.safetensors"])
def test_payloads_turned_off(name):
    write_shards()
    save_file({"a": MATRIX}, "model.safetensors")
    with pytest.raises(Skipped, match="Payloads turned off"):
        weights_of(name, payloads="skip")["a"].read([0], [0])
