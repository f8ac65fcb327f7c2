"""Shard records against each other, and against the totals."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.builders import cache_of, shard_files, tensor_cache
from tests.rules.dialects.tensor_cache.mlc_models import chat_config, records
from tests.support import DELETE, edited, found, found_in, lint, write

NAME = "tensor-cache.json"


def without(index, cache=None):
    return edited(cache or tensor_cache(), {f"/records/{index}": DELETE})


@pytest.mark.parametrize("has_files", [False, True])
@pytest.mark.parametrize(("index", "nearest"), [(0, 0), (2, 2), (3, 3), (4, 3)])
def test_a_lost_record_is_one_error_that_no_fix_hides(index, nearest, has_files, cli):
    write({NAME: without(index), **(shard_files(tensor_cache()) if has_files else {})})
    assert found() == [f"E shard-record-missing {NAME}#/records/{nearest}/dataPath"]
    assert cli("--fix").status == 1
    assert json.loads(Path(NAME).read_text()) == without(index)


def test_the_message_has_the_evidence():
    write({NAME: without(0)})
    assert [each.message for each in lint().findings] == [
        '"params_shard_0.bin" has no record: ParamSize counts 1 more than is listed and '
        "ParamBytes counts 12800 more than is listed"
    ]


def test_a_baseline_with_the_three_warnings_accepts_the_error():
    subjects = {
        "param-count-mismatch": "/metadata/ParamSize",
        "param-bytes-mismatch": "/metadata/ParamBytes",
        "layer-tensor-missing": "model.layers.2.norm.weight",
    }
    entries = [{"rule": rule, "file": NAME, "subject": each} for rule, each in subjects.items()]
    write({NAME: without(2), "baseline.json": {"version": 1, "findings": entries}})
    assert found(baseline="baseline.json") == []


def test_the_table_and_the_twin_keep_quiet():
    cache = cache_of(*([(name, *rest)] for name, rest in records().items()))
    config = chat_config()
    write({NAME: without(3, cache), "ndarray-cache.json": cache, "mlc-chat-config.json": config})
    assert found() == [f"E shard-record-missing {NAME}#/records/3/dataPath"]


@pytest.mark.parametrize(
    ("index", "has_files", "expected"),
    [
        (0, False, "E shard-record-missing {}#/records/0/dataPath"),
        (4, True, "E shard-record-missing {}#/records/3/dataPath"),
        (4, False, "W param-count-mismatch {}#/metadata/ParamSize"),
    ],
)
def test_one_total_needs_a_second_sign(index, has_files, expected):
    cache = edited(without(index), {"/metadata/ParamBytes": DELETE})
    write({NAME: cache, **(shard_files(tensor_cache()) if has_files else {})})
    assert found() == [expected.format(NAME)]


@pytest.mark.parametrize("index", [0, 1, 3])
def test_without_totals_a_skipped_number_is_a_warning(index):
    cache = cache_of(*([(name, [4], "int8")] for name in "abcde"), metadata=False)
    expected = [f"W shard-sequence-gap /records/{index}/dataPath"]
    assert found_in(NAME, without(index, cache)) == expected


def test_a_shard_that_was_removed_with_its_totals_is_healthy():
    cache = without(0)
    cache["metadata"]["ParamSize"] -= 1
    cache["metadata"]["ParamBytes"] -= 12800
    assert found_in(NAME, cache) == []


def test_a_hole_in_a_shard_is_no_lost_record():
    cache = edited(
        cache_of([("a", [4], "int8"), ("b", [4], "int8")]), {"/records/0/records/1": DELETE}
    )
    assert found_in(NAME, cache) == ["E shard-total-mismatch /records/0/nbytes"]


def test_a_wrong_name_is_not_taken_for_the_lost_record():
    write({NAME: edited(without(4), {"/records/1/dataPath": "params_shard_11.bin"})})
    assert found() == [f"E shard-record-missing {NAME}#/records/3/dataPath"]


@pytest.mark.parametrize(
    ("index", "name", "expected"),
    [
        (0, "params_shard_10.bin", "W shard-sequence-gap"),
        (2, "params_shard_22.bin", "W shard-sequence-gap"),
        (2, "param_shard_2.bin", "W shard-sequence-gap"),
        (4, "params_shard_44.bin", "W shard-sequence-gap"),
        (4, "params_shard_4.bim", "W shard-sequence-gap"),
        (2, "params_shard_1.bin", "E duplicate-payload-path"),
        (2, 2, "E schema-violation"),
        (4, "overlay.bin", None),
    ],
)
def test_a_name_out_of_sequence(index, name, expected):
    pointer = f"/records/{index}/dataPath"
    cache = edited(tensor_cache(), {pointer: name})
    assert found_in(NAME, cache) == ([f"{expected} {pointer}"] if expected else [])


def test_the_files_decide_on_an_odd_name():
    cache = edited(tensor_cache(), {"/records/2/dataPath": "params_shard_22.bin"})
    write({NAME: cache, **shard_files(tensor_cache())})
    assert found() == [f"E payload-missing {NAME}#/records/2/dataPath"]
    Path("params_shard_2.bin").rename("params_shard_22.bin")
    assert found() == []


def test_two_shards_are_no_sequence():
    cache = edited(tensor_cache(2), {"/records/0/dataPath": "embedding.bin"})
    assert found_in(NAME, cache) == []


def with_checksums():
    """The four shards of layers are equal, and so are their checksums."""
    cache = tensor_cache()
    for shard, data in zip(cache["records"], shard_files(cache).values(), strict=True):
        shard["md5sum"] = hashlib.md5(data).hexdigest()
    return cache


def test_one_checksum_for_two_sizes():
    cache = with_checksums()
    assert found_in(NAME, cache) == []
    cache["records"][0]["md5sum"] = cache["records"][1]["md5sum"]
    assert found_in(NAME, cache) == ["W duplicate-checksum /records/0/md5sum"]
    write(shard_files(cache))
    assert found(deep=True) == [f"E checksum-mismatch {NAME}#/records/0/md5sum"]


def test_a_wrong_size_is_not_also_a_wrong_checksum():
    cache = edited(with_checksums(), {"/records/2/nbytes": 7})
    assert found_in(NAME, cache) == ["E shard-total-mismatch /records/2/nbytes"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["W checksum-missing /records/4/dataPath"]),
        ({"/records/4/dm5sum": "4" * 32}, ["W misspelled-key /records/4/dm5sum"]),
        ({"/records/4/dataPath": "adapter.bin"}, []),
        ({"/records/3/md5sum": DELETE}, []),
    ],
)
def test_the_only_shard_without_a_checksum(changes, expected):
    cache = edited(with_checksums(), {"/records/4/md5sum": DELETE, **changes})
    assert found_in(NAME, cache) == expected


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        (0, "E offset-not-contiguous /records/2/records/0/byteOffset"),
        (1, "E shard-total-mismatch /records/2/nbytes"),
    ],
)
def test_a_lost_tensor_is_one_finding_at_its_hole(lost, expected):
    layers = [[(f"layers.{n}.{w}.weight", [4, 4], "float16") for w in "ab"] for n in range(8)]
    cache = edited(cache_of(*layers), {f"/records/2/records/{lost}": DELETE})
    assert found_in(NAME, cache) == [expected]


def test_a_hole_of_another_size_does_not_explain_a_lost_tensor():
    layers = [[(f"layers.{n}.{w}.weight", [4, 4], "float16") for w in "ab"] for n in range(8)]
    del layers[2][0]
    assert found_in(NAME, edited(cache_of(*layers), {"/records/6/nbytes": 72})) == [
        "W layer-tensor-missing /records/1/records/0/name",
        "E shard-total-mismatch /records/6/nbytes",
    ]


def test_a_short_key_that_is_misspelled_is_reported_at_the_key():
    at = "/records/1/records/0"
    cache = edited(tensor_cache(), {f"{at}/name": DELETE, f"{at}/nae": "w"})
    assert found_in(NAME, cache) == [f"E schema-violation {at}/nae"]


def test_a_transposed_weight_is_blamed_and_not_its_scale():
    at = "/records/1/records/1/shape"
    assert found_in(NAME, edited(tensor_cache(), {at: [8, 48]})) == [f"E quant-shape-mismatch {at}"]


def test_a_stray_layer_number_is_one_finding_against_the_config():
    meant, written = (f"model.layers.{layer}.input_layernorm.weight" for layer in (1, 11))
    tensors = [(written if name == meant else name, *rest) for name, rest in records().items()]
    write({NAME: cache_of(tensors), "mlc-chat-config.json": chat_config()})
    index = list(records()).index(meant)
    assert found() == [f"E tensor-missing {NAME}#/records/0/records/{index}/name"]
