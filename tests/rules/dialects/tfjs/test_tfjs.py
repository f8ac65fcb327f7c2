import struct

import pytest

from tests.builders import tfjs
from tests.support import DELETE, edited, found, found_in, skipped, write

NAME, SHARD = "model.json", "group1-shard1of1.bin"
GROUP = "/weightsManifest/0"
WEIGHT = f"{GROUP}/weights/1"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({f"{WEIGHT}/shape/0": 3}, f"E payload-size-mismatch {GROUP}/paths/0"),
        ({f"{WEIGHT}/quantization": DELETE}, f"E payload-size-mismatch {GROUP}/paths/0"),
        ({f"{WEIGHT}/quantization": None}, f"E schema-violation {WEIGHT}/quantization"),
        ({f"{WEIGHT}/quantization/min": DELETE}, f"E schema-violation {WEIGHT}/quantization"),
        ({f"{WEIGHT}/quantization/scale": -1}, f"W scale-invalid {WEIGHT}/quantization/scale"),
        (
            {f"{WEIGHT}/quantization/scale": float("inf")},
            f"E scale-invalid {WEIGHT}/quantization/scale",
        ),
        (
            {f"{WEIGHT}/quantization/min": float("nan")},
            f"E scale-invalid {WEIGHT}/quantization/min",
        ),
        (
            {f"{WEIGHT}/quantization/dtype": "int8"},
            f"E quant-dtype-mismatch {WEIGHT}/quantization/dtype",
        ),
        ({f"{WEIGHT}/dtype": "bool"}, f"E quant-dtype-mismatch {WEIGHT}/dtype"),
        ({f"{WEIGHT}/dtype": "int32"}, None),
        ({f"{WEIGHT}/dtype": "float16"}, f"E unknown-dtype {WEIGHT}/dtype"),
        ({f"{WEIGHT}/name": "w0"}, f"E duplicate-tensor {WEIGHT}/name"),
        ({f"{WEIGHT}/name": "other"}, "E topology-mismatch /modelTopology/node/1/name"),
        ({f"{GROUP}/paths/0": f"./{SHARD}"}, None),
        ({f"{GROUP}/paths": []}, f"E payload-size-mismatch {GROUP}/paths"),
    ],
)
def test_one_edit(changes, expected):
    write({SHARD: bytes(12)})
    assert found_in(NAME, edited(tfjs(), changes)) == [expected] * bool(expected)


def bare(paths, dtype="float32"):
    return [{"paths": paths, "weights": [{"name": "w", "shape": [3], "dtype": dtype}]}]


@pytest.mark.parametrize(("second", "is_wrong"), [(6, False), (5, True), (7, True)])
def test_a_group_must_fill_its_files_exactly(second, is_wrong):
    write({"w.json": bare(["a", "b"]), "a": bytes(6), "b": bytes(second)})
    assert found("b") == ["E payload-size-mismatch w.json#/0/paths"] * is_wrong


def test_strings_give_a_least_size():
    write({"w.json": bare(["a"], "string"), "a": bytes(40)})
    assert (found(), skipped()) == ([], {"w.json": ["sizes"]})
    write({"a": bytes(11)})
    assert found() == ["E payload-size-mismatch w.json#/0/paths"]


def test_the_scan_joins_a_value_that_a_file_boundary_splits():
    data = struct.pack("<3f", 1, float("inf"), 2)
    write({"w.json": bare(["a", "b"]), "a": data[:7], "b": data[7:]})
    assert found(deep=True) == ["E payload-non-finite w.json#/0/weights/0/name"]


def test_shards_are_listed_in_numeric_order():
    paths = [f"group1-shard{n}of10.bin" for n in range(1, 11)]
    assert found_in("w.json", bare(paths)) == []
    assert found_in("w.json", bare(sorted(paths))) == ["W shard-sequence-gap /0/paths/0"]


@pytest.mark.parametrize(("size", "is_wrong"), [(6, False), (12, True)])
def test_a_repeated_file_does_not_hide_a_wrong_size(size, is_wrong):
    write({"w.json": bare(["a", "a"]), "a": bytes(size)})
    error = ["E payload-size-mismatch w.json#/0/paths"] * is_wrong
    assert found() == [*error, "W duplicate-payload-path w.json#/0/paths/1"]
