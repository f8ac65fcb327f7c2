from pathlib import Path

import pytest

from tests.builders import header_of, safetensors_file, safetensors_index, shards_of
from tests.support import DELETE, edited, found, found_in, lfs_pointer, skipped, write

INDEX, MODEL = "model.safetensors.index.json", "model.safetensors"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
UP = "/weight_map/model.layers.3.up.weight"
HEADER = header_of({"c": ("F16", [4]), "a": ("F32", [2, 3]), "b": ("U8", [5])})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"/__metadata__": None, "/a/note": 1}, None),
        ({"/__metadata__": {"step": 1}}, "E schema-violation /__metadata__/step"),
        ({"/a/data_offsets/1": 30}, "E nbytes-mismatch /a/data_offsets/1"),
        ({"/b/data_offsets/1": 36}, "E nbytes-mismatch /b/data_offsets/1"),
        ({"/a/data_offsets/0": 9}, "E offset-not-contiguous /a/data_offsets/0"),
        ({"/a/data_offsets": [100, 124]}, "E offset-not-contiguous /a/data_offsets/0"),
        ({"/a/dtype": "f32"}, "E unknown-dtype /a/dtype"),
        ({"/a/shape/0": 2.0}, "E schema-violation /a/shape/0"),
        ({"/b/dtype": "F4", "/b/shape": [10]}, None),
        ({"/b/dtype": "F4", "/b/shape": [9]}, "E nbytes-mismatch /b/shape"),
        ({"/b": DELETE}, "E payload-size-mismatch /a/data_offsets/1"),
    ],
)
def test_one_edit_of_a_header(changes, expected):
    header = dict(sorted(edited(HEADER, changes).items()))
    assert found_in(MODEL, safetensors_file(header, 37)) == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({UP: SECOND}, f"E index-header-mismatch {UP}"),
        ({UP: DELETE}, "W index-header-mismatch /weight_map"),
        ({UP: 3}, f"E schema-violation {UP}"),
        ({"/metadata": DELETE}, "E schema-violation"),
        ({"/metadata/total_size": 255}, "W total-size-mismatch /metadata/total_size"),
        ({"/metadata/total_size": 0}, None),
        ({"/metadata/total_size": "256"}, None),
    ],
)
def test_one_edit_of_an_index(changes, expected):
    write(shards_of(safetensors_index()))
    assert found_in(INDEX, edited(safetensors_index(), changes)) == [expected] * bool(expected)


@pytest.mark.parametrize(("written", "is_typo"), [("pu", True), ("ub", True), ("gate", False)])
def test_a_name_misspelled_in_a_shard_is_one_finding(written, is_typo):
    index = safetensors_index()
    held = {name.replace("3.up", f"3.{written}"): s for name, s in index["weight_map"].items()}
    write(shards_of({"weight_map": held}))
    unmapped = [] if is_typo else ["W index-header-mismatch /weight_map"]
    assert found_in(INDEX, index) == [*unmapped, f"E index-header-mismatch {UP}"]


@pytest.mark.parametrize("named", [".", INDEX, FIRST, SECOND])
@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        (-1, f"E payload-size-mismatch {SECOND}#/model.layers.7.down.weight/data_offsets/1"),
        (50, f"E syntax-error {SECOND}#"),
        (0, f"E syntax-error {SECOND}#"),
    ],
)
def test_a_truncated_shard_is_reported_once_whichever_file_is_named(named, keep, expected):
    shards = shards_of(safetensors_index())
    write({INDEX: safetensors_index(), **shards, SECOND: shards[SECOND][:keep]})
    assert found(named) == [expected]


def test_pointers_are_sized_through_the_index():
    write({INDEX: safetensors_index(), FIRST: lfs_pointer(900), SECOND: lfs_pointer(900)})
    assert (found(), skipped()) == ([], {INDEX: ["config", "headers", "payload-pointers"]})
    write({SECOND: lfs_pointer(10**9)})
    assert found() == [f"W total-size-mismatch {INDEX}#/metadata/total_size"]


def test_other_weight_files():
    other = safetensors_file(HEADER)
    write(
        {INDEX: safetensors_index(), "training_args.bin": b"", "adapter_model.safetensors": other}
    )
    assert found() == []
    write({"model-4bit.safetensors": other})
    stale = f"index-stale {INDEX}#/weight_map/model.layers.0.up.weight"
    assert found() == found(payloads="require") == [f"E {stale}"]
    write({"config.json": {"quantization": {"bits": 4, "group_size": 64}}})
    assert found(ignore=["config-mismatch"]) == [f"W {stale}"]
    Path("config.json").unlink()
    write(shards_of(safetensors_index()))
    assert found() == [f"W shard-unreferenced {INDEX}#/weight_map"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/num_hidden_layers": 8}, []),
        ({"/num_hidden_layers": 7, "/num_nextn_predict_layers": 1}, []),
        ({"/num_hidden_layers": 3}, [f"W config-mismatch {INDEX}#{UP}"]),
        (
            {"/quantization_config": {"quant_method": "gptq", "bits": 4}},
            [f"E config-mismatch {INDEX}#/weight_map/model.layers.0.up.weight"],
        ),
    ],
)
def test_config(changes, expected):
    write({INDEX: safetensors_index(), "config.json": edited({}, changes)})
    assert found("config.json") == expected


@pytest.mark.parametrize(
    ("layers", "pointer"), [(2, None), (1, "layers.2.mixer.weight"), (4, "layers.2.mixer.weight")]
)
def test_an_embedding_and_a_head_that_are_numbered_are_no_layers(layers, pointer):
    parts = ["wte", "mixer", "mixer", "linear"]
    weight_map = {f"layers.{n}.{part}.weight": MODEL for n, part in enumerate(parts)}
    write({"config.json": {"n_layer": layers}})
    expected = [f"W config-mismatch /weight_map/{pointer}"] * bool(pointer)
    assert found_in(INDEX, {"metadata": {}, "weight_map": weight_map}) == expected


def test_total_size_may_be_the_sum_of_the_files():
    shards = shards_of(safetensors_index())
    write(shards)
    total = sum(map(len, shards.values()))
    for size, expected in (total, []), (total - 1, ["W total-size-mismatch /metadata/total_size"]):
        index = edited(safetensors_index(), {"/metadata/total_size": size})
        assert found_in(INDEX, index) == expected


@pytest.mark.parametrize(("size", "is_wrong"), [(10**9, False), (256, False), (255, True)])
def test_a_pickle_may_be_larger_than_its_tensors_but_not_smaller(size, is_wrong):
    write({"weights.bin": lfs_pointer(size)})
    index = {"metadata": {"total_size": 256}, "weight_map": {"w": "weights.bin"}}
    expected = ["W total-size-mismatch /metadata/total_size"] * is_wrong
    assert found_in("pytorch_model.bin.index.json", index) == expected


@pytest.mark.parametrize(("folder", "severity"), [("../", "E"), ("/", "E"), ("a\\", "W")])
def test_a_shard_must_stay_in_its_folder(folder, severity):
    index = {"metadata": {}, "weight_map": {"w": folder + MODEL}}
    assert found_in(INDEX, index) == [f"{severity} payload-path-unsafe /weight_map/w"]


BIN, BIN_INDEX = "pytorch_model.bin", "pytorch_model.bin.index.json"
FP8, FP8_INDEX = "model.fp8.safetensors", "model.safetensors.index.fp8.json"
DIFFUSERS = "diffusion_pytorch_model.safetensors"


def index_beside(index, others, has_shard, **options):
    """The findings of an index of one shard, beside other weight files."""
    shard = "part.bin" if ".bin" in index else "part.safetensors"
    weights = safetensors_file(header_of({"w": ("F16", [4])}))
    write(dict.fromkeys([*others, shard] if has_shard else others, weights))
    return found_in(index, {"metadata": {}, "weight_map": {"w": shard}}, **options)


@pytest.mark.parametrize(
    ("index", "other", "severity"),
    [
        (INDEX, MODEL, "W"),
        (BIN_INDEX, MODEL, "W"),
        (BIN_INDEX, BIN, "W"),
        (FP8_INDEX, FP8, "W"),
        (INDEX, BIN, "E"),
        (f"{DIFFUSERS}.index.json", DIFFUSERS, "E"),
    ],
)
@pytest.mark.parametrize("payloads", ["auto", "require"])
def test_a_stale_index_is_an_error_only_if_it_is_read(index, other, severity, payloads):
    expected = [f"{severity} index-stale /weight_map/w"]
    assert index_beside(index, [other], has_shard=False, payloads=payloads) == expected


@pytest.mark.parametrize(
    ("index", "others", "expected"),
    [
        (INDEX, [MODEL], "E index-shadowed"),
        (BIN_INDEX, [BIN], "E index-shadowed"),
        (FP8_INDEX, [FP8], "E index-shadowed"),
        (BIN_INDEX, [BIN, MODEL], "W shard-unreferenced"),
        (f"{DIFFUSERS}.index.json", [DIFFUSERS], "W shard-unreferenced"),
        (INDEX, [FIRST], "W shard-unreferenced"),
        (BIN_INDEX, [MODEL], None),
        (INDEX, [BIN], None),
        (INDEX, [FP8, "model.q4-00001-of-00002.safetensors"], None),
        (FP8_INDEX, [MODEL], None),
    ],
)
def test_a_weight_file_beside_complete_shards(index, others, expected):
    findings = index_beside(index, others, has_shard=True)
    assert findings == [f"{expected} /weight_map"] * bool(expected)


def test_the_config_may_choose_the_index():
    write({"config.json": {"transformers_weights": INDEX}})
    assert index_beside(INDEX, [MODEL], has_shard=True) == ["W shard-unreferenced /weight_map"]


def test_an_index_may_name_the_single_file():
    index = {"metadata": {}, "weight_map": {"w": MODEL}}
    write(shards_of(index))
    assert found_in(INDEX, index) == []
