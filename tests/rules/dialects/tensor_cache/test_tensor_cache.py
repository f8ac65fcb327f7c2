import hashlib
from pathlib import Path

import pytest

from tests.builders import cache_of, shard_files, tensor_cache
from tests.support import DELETE, edited, found, found_in, lint, skipped, write

NAME = "tensor-cache.json"
FIRST = "/records/0/records/0"
NORM, WEIGHT, SCALE, *_, LAST = (f"/records/2/records/{n}" for n in range(6))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({f"{WEIGHT}/nbytes": 1530}, [f"E nbytes-mismatch {WEIGHT}/nbytes"]),
        ({f"{WEIGHT}/nbytes": 1536 + 192}, [f"E nbytes-mismatch {WEIGHT}/nbytes"]),
        ({f"{LAST}/nbytes": 0}, [f"E nbytes-mismatch {LAST}/nbytes"]),
        ({f"{WEIGHT}/shape/1": 16}, [f"E nbytes-mismatch {WEIGHT}/shape/1"]),
        ({"/records/0/records/0/shape/0": 101}, ["E nbytes-mismatch /records/0/records/0/shape/0"]),
        ({f"{NORM}/dtype": "float32"}, [f"E nbytes-mismatch {NORM}/dtype"]),
        (
            {f"{NORM}/dtype": "float32", f"{NORM}/format": "f32-to-bf16", "/metadata": {}},
            [f"W layer-outlier {NORM}/dtype"],
        ),
        ({f"{NORM}/format": "f32-to-bf16"}, []),
        (
            {f"{NORM}/dtype": "float32", f"{NORM}/format": "f32-to-bf16"},
            [f"W layer-outlier {NORM}/dtype"],
        ),
        (
            {f"{FIRST}/dtype": "float32", f"{FIRST}/format": "f32-to-bf16"},
            [f"W param-bytes-mismatch {FIRST}/dtype"],
        ),
        ({f"{NORM}/format": "zip"}, [f"W schema-violation {NORM}/format"]),
        (
            {f"{NORM}/dtype": "float32", f"{NORM}/format": "f32-to-bf1"},
            [f"E schema-violation {NORM}/format"],
        ),
        ({f"{NORM}/dtype": "fp16"}, [f"E unknown-dtype {NORM}/dtype"]),
        ({f"{NORM}/dtype": "f16"}, [f"W unknown-dtype {NORM}/dtype"]),
        ({f"{NORM}/byteOffset": 4}, [f"E offset-not-contiguous {NORM}/byteOffset"]),
        ({f"{SCALE}/byteOffset": 0}, [f"E offset-not-contiguous {SCALE}/byteOffset"]),
        ({f"{LAST}/byteOffset": 10**9}, [f"E offset-not-contiguous {LAST}/byteOffset"]),
        ({"/records/2/nbytes": 7}, ["E shard-total-mismatch /records/2/nbytes"]),
        ({f"{WEIGHT}/nbytes": 1536.0}, [f"E schema-violation {WEIGHT}/nbytes"]),
        ({f"{WEIGHT}/byteOffset": DELETE}, [f"E schema-violation {WEIGHT}"]),
        ({f"{NORM}/shape": [1] * 65}, [f"E input-too-large {NORM}/shape"]),
        ({"/records/2/dataPath": DELETE}, ["E schema-violation /records/2"]),
        ({"/records": DELETE}, ["E schema-violation"]),
        ({"/metadata": DELETE}, []),
        ({"/records/2/md5sum": "ABC"}, ["W schema-violation /records/2/md5sum"]),
        ({"/records/2/md5_sum": "0" * 32}, ["W misspelled-key /records/2/md5_sum"]),
        ({"/records/2/comment": "fine"}, []),
        ({f"{NORM}/name": "model.layers.0.norm.weight"}, [f"E duplicate-tensor {NORM}/name"]),
        ({f"{SCALE}/name": "model.layers.2.wo.bias"}, [f"E quant-companion-missing {WEIGHT}/name"]),
        ({f"{SCALE}/shape": [2, 48]}, [f"E quant-shape-mismatch {SCALE}/shape"]),
        (
            {f"{NORM}/name": "model.layers.2.nrom.weight"},
            ["W layer-tensor-missing /records/2/records/0/name"],
        ),
        ({"/metadata/ParamSize": 3}, ["W param-count-mismatch /metadata/ParamSize"]),
        ({"/metadata/ParamBytes": 3.0}, ["W param-bytes-mismatch /metadata/ParamBytes"]),
        (
            {"/records/1/records/0": DELETE},
            ["E offset-not-contiguous /records/1/records/0/byteOffset"],
        ),
        (
            {"/records/2/dataPath": "params_shard_1.bin"},
            ["E duplicate-payload-path /records/2/dataPath"],
        ),
        ({"/records/2/dataPath": "https://example.com/a.bin"}, []),
        ({"/records/2/dataPath": "C:\\a.bin"}, ["W payload-path-unsafe /records/2/dataPath"]),
    ],
)
def test_one_edit(changes, expected):
    assert found_in(NAME, edited(tensor_cache(), changes)) == expected


def test_a_schema_fault_hides_no_fault_in_another_entry():
    changes = {f"{NORM}/dtype": DELETE, f"{WEIGHT}/nbytes": 1, "/records/3/records/1/byteOffset": 1}
    assert found_in(NAME, edited(tensor_cache(), changes)) == [
        f"E schema-violation {NORM}",
        f"E nbytes-mismatch {WEIGHT}/nbytes",
        "E offset-not-contiguous /records/3/records/1/byteOffset",
    ]


def test_records_need_not_be_listed_in_offset_order():
    cache = tensor_cache()
    cache["records"][2]["records"].reverse()
    assert found_in(NAME, cache) == []
    assert found_in(NAME, edited(cache, {f"{SCALE}/byteOffset": 7})) == [
        f"E offset-not-contiguous {SCALE}/byteOffset"
    ]


def test_scalars_and_empty_tensors_are_legitimate():
    shard = [("a", [], "float32"), ("b", [0, 3], "int8"), ("c", [3], "int8"), ("d", [0], "int8")]
    assert found_in(NAME, cache_of(shard)) == []


@pytest.mark.parametrize(
    ("dtype", "nbytes", "rules"),
    [
        ("int4", 3, ["unknown-dtype"]),
        ("int4", 5, ["unknown-dtype"]),
        ("int4", 2, ["unknown-dtype", "nbytes-mismatch"]),
        ("float16x2", 20, ["unknown-dtype"]),
        ("e4m3_float8", 5, ["unknown-dtype"]),
        ("float8_e4m3fn", 5, []),
        ("bool", 5, []),
    ],
)
def test_sizes_of_unusual_dtypes(dtype, nbytes, rules):
    at = "/records/0/records/0"
    changes = {f"{at}/dtype": dtype, f"{at}/nbytes": nbytes, "/records/0/nbytes": nbytes}
    write({NAME: edited(cache_of([("w", [5], "int8")], metadata=False), changes)})
    assert sorted(each.rule for each in lint().findings) == sorted(rules)


@pytest.mark.parametrize(
    ("indexes", "declared", "expected"),
    [
        ([2, 0, 1], 3, []),
        ([0, 1, 3], 3, ["E param-count-mismatch /metadata/ParamSize"]),
        ([0, 1, 2], 4, ["E param-count-mismatch /metadata/ParamSize"]),
        ([0, 1, 2], 2, ["W param-count-mismatch /metadata/ParamSize"]),
        ([0, 1, 3], DELETE, ["W param-count-mismatch /records/0/records/2/name"]),
    ],
)
def test_positional_names(indexes, declared, expected):
    cache = cache_of([(f"param_{index}", [2], "int8") for index in indexes])
    assert found_in(NAME, edited(cache, {"/metadata/ParamSize": declared})) == expected


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({}, None),
        ({"/quantization": "a_mode_of_the_future"}, None),
        ({"/quantization": "e4m3_e4m3_f16"}, "/records/1/records/1/dtype"),
        ({"/quantization": "q0f16"}, "/records/1/records/2/dtype"),
        ({"/quantization": "q4f32_1"}, "/records/1/records/2/dtype"),
        ({"/quantization": "q4f16_0"}, "/records/1/records/2/dtype"),
        ({"/model_config/hidden_size": 128}, "/records/0/records/0/shape/1"),
        ({"/model_config/num_hidden_layers": 6}, "/records/4/records/0/name"),
        ({"/model_config": {"text_config": {"num_hidden_layers": 6}}}, "/records/4/records/0/name"),
    ],
)
def test_chat_config(changes, pointer):
    config = {
        "quantization": "q4f16_1",
        "model_config": {"hidden_size": 64, "num_hidden_layers": 8},
    }
    write({"mlc-chat-config.json": edited(config, changes)})
    assert found_in(NAME, tensor_cache()) == [f"W config-mismatch {pointer}"] * bool(pointer)


@pytest.mark.parametrize("named", [".", NAME, "ndarray-cache.json"])
def test_a_stale_twin_is_reported_once_whichever_is_named(named):
    stale = edited(tensor_cache(), {"/records/1/md5sum": "0" * 32})
    write({NAME: tensor_cache(), "ndarray-cache.json": stale})
    assert found(named) == ["W twin-mismatch ndarray-cache.json#/records/1/md5sum"]


def test_a_broken_manifest_is_not_blamed_on_its_twin_too():
    write(
        {NAME: edited(tensor_cache(), {f"{NORM}/nbytes": 1}), "ndarray-cache.json": tensor_cache()}
    )
    assert found() == [f"E nbytes-mismatch {NAME}#{NORM}/nbytes"]


@pytest.mark.parametrize("named", [".", "params_shard_1.bin", "mlc-chat-config.json"])
def test_shards_without_a_manifest(named):
    write({"mlc-chat-config.json": {}, **shard_files(tensor_cache())})
    assert found(named) == ["E manifest-missing mlc-chat-config.json#"]
    write({"renamed.txt": tensor_cache()})
    assert found(named) == []


def test_deep_checks():
    cache = tensor_cache()
    files = shard_files(cache)
    for shard in cache["records"]:
        shard["md5sum"] = hashlib.md5(files[shard["dataPath"]]).hexdigest()
    write({NAME: cache, **files})
    assert (found(deep=True), skipped(deep=True)) == ([], {NAME: []})
    # The same bits are NaN in the float16 norm, and an ordinary word in the packed weight.
    Path("params_shard_2.bin").write_bytes(b"\0\x7e" + files["params_shard_2.bin"][2:])
    Path("params_shard_3.bin").write_bytes(
        b"\1" * 128 + b"\xff" * 4 + files["params_shard_3.bin"][132:]
    )
    assert found() == [f"E payload-non-finite {NAME}#{NORM}/name"]
    assert found(deep=True) == [
        f"E payload-non-finite {NAME}#{NORM}/name",
        f"E checksum-mismatch {NAME}#/records/2/md5sum",
        f"E checksum-mismatch {NAME}#/records/3/md5sum",
    ]


@pytest.mark.parametrize(("outputs", "is_wrong"), [(32, False), (31, False), (30, True)])
def test_the_ft_layout(outputs, is_wrong):
    write({"mlc-chat-config.json": {"quantization": "q4f16_ft"}})
    cache = cache_of([("a.q_weight", [64, 16], "int8"), ("a.q_scale", [1, outputs], "float16")])
    assert (
        found_in(NAME, cache) == ["E quant-shape-mismatch /records/0/records/1/shape/1"] * is_wrong
    )


def test_numbered_names_are_not_always_positional():
    names = ["conv_1", "conv_2", "fc_0", "fc_2"]
    assert found_in(NAME, cache_of([(name, [2], "int8") for name in names])) == []


@pytest.mark.parametrize(
    ("preset", "meant"),
    [
        ("q4f16-1", "q4f16_1"),
        ("Q4F16_1", "q4f16_1"),
        ("q4f61_1", "q4f16_1"),
        ("q4fp16_1", "q4f16_1"),
        ("q8f16_1", None),
        ("q4f16_ft_g64", None),
        ("in_house", None),
    ],
)
def test_an_unknown_preset_is_never_silent(preset, meant):
    cache = tensor_cache()
    write({NAME: cache, **shard_files(cache), "mlc-chat-config.json": {"quantization": preset}})
    warning = "W preset-misspelled mlc-chat-config.json#/quantization"
    assert found() == ([warning] if meant else [])
    assert [each.help for each in lint().findings] == [f'did you mean "{meant}"?'] * bool(meant)
    assert skipped() == {NAME: ["quantization"]}


def test_a_misspelled_preset_is_reported_once_for_both_names_of_a_cache():
    write({NAME: tensor_cache(), "ndarray-cache.json": tensor_cache()})
    write({"mlc-chat-config.json": {"quantization": "q4f16-1"}})
    assert found() == ["W preset-misspelled mlc-chat-config.json#/quantization"]


@pytest.mark.parametrize(("odd", "is_reported"), [(0, False), (1, True), (6, True), (7, False)])
def test_the_first_and_the_last_layer_may_have_another_width(odd, is_reported):
    norms = [(f"layers.{n}.norm", [32 if n == odd else 64], "float16") for n in range(8)]
    outlier = f"W layer-outlier /records/0/records/{odd}/shape/0"
    assert found_in(NAME, cache_of(norms)) == [outlier] * is_reported


def test_an_upper_case_md5_is_still_compared():
    cache = cache_of([("w", [4], "int8")])
    cache["records"][0]["md5sum"] = hashlib.md5(bytes(4)).hexdigest().upper()
    spelling = "W schema-violation /records/0/md5sum"
    write({"params_shard_0.bin": bytes(4)})
    assert found_in(NAME, cache, deep=True) == [spelling]
    assert skipped(deep=True) == {NAME: []}
    write({"params_shard_0.bin": b"\1" * 4})
    assert sorted(found_in(NAME, cache, deep=True)) == [
        "E checksum-mismatch /records/0/md5sum",
        spelling,
    ]


def cache_with_checksums():
    return edited(tensor_cache(), {f"/records/{n}/md5sum": str(n) * 32 for n in range(5)})


@pytest.mark.parametrize("spoilt", [NAME, "ndarray-cache.json"])
@pytest.mark.parametrize(
    ("changes", "finding", "pointer"),
    [
        ({"/records/1/md5sum": DELETE}, "W checksum-missing", "/records/1/dataPath"),
        ({f"{SCALE}/dtype": "int16"}, "W layer-outlier", f"{SCALE}/dtype"),
        (
            {"/records/1/dataPath": "params_shard_1.ibn"},
            "W shard-sequence-gap",
            "/records/1/dataPath",
        ),
    ],
)
def test_a_sharper_finding_in_either_twin_stands_alone(changes, finding, pointer, spoilt):
    cache = cache_with_checksums()
    write({NAME: cache, "ndarray-cache.json": cache})
    write({spoilt: edited(cache, changes)})
    assert found() == [f"{finding} {spoilt}#{pointer}"]


def test_a_fault_that_twins_share_does_not_hide_their_difference():
    cache = edited(cache_with_checksums(), {"/records/2/md5sum": DELETE})
    write({NAME: cache, "ndarray-cache.json": edited(cache, {"/records/1/md5sum": "f" * 32})})
    assert found() == [
        "W twin-mismatch ndarray-cache.json#/records/1/md5sum",
        "W checksum-missing ndarray-cache.json#/records/2/dataPath",
        f"W checksum-missing {NAME}#/records/2/dataPath",
    ]


def test_a_slip_that_moves_a_tensor_to_another_layer_is_shown_at_its_name():
    place = "/records/7/records/0/name"
    cache = edited(tensor_cache(layers=16), {place: "model.layers.1.2norm.weight"})
    assert found_in(NAME, cache) == [f"W layer-tensor-missing {place}"]


@pytest.mark.parametrize(("record", "part"), [(1, "q_weight"), (2, "q_scale")])
def test_a_slip_in_one_part_of_a_packed_weight_is_one_finding(record, part):
    place = f"/records/7/records/{record}/name"
    cache = edited(tensor_cache(layers=16), {place: f"model.layers.1.2wo.{part}"})
    assert found_in(NAME, cache) == [f"E quant-companion-missing {place}"]
