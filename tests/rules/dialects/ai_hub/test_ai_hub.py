import pytest

from tests.builders import ai_hub, port
from tests.support import DELETE, edited, found, found_in, write

NAME = "metadata.json"
FIRST, SECOND = "/components/ar1_cl64_1_of_2", "/components/ar1_cl64_2_of_2"
KEY_IN, KEY_OUT = f"{SECOND}/inputs/past_key_1_in", f"{SECOND}/outputs/past_key_1_out"
MASK, HIDDEN = f"{SECOND}/inputs/attention_mask", f"{FIRST}/outputs/hidden"
Q = "quantization_parameters"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({f"{KEY_IN}/{Q}/scale": 9.0}, [f"E io-pair-mismatch {KEY_IN}/{Q}/scale"]),
        ({f"{KEY_OUT}/{Q}/offset": -127}, [f"E io-pair-mismatch {KEY_OUT}/{Q}/offset"]),
        ({f"{KEY_OUT}/dtype": "uint16"}, [f"E io-pair-mismatch {KEY_OUT}/dtype"]),
        ({f"{KEY_OUT}/{Q}": DELETE}, [f"E io-pair-mismatch {KEY_OUT}"]),
        (
            {f"{KEY_IN}/{Q}/scale": 9.0, f"{KEY_OUT}/{Q}/scale": 9.0},
            [f"E encoding-mismatch {KEY_IN}/{Q}/scale"],
        ),
        ({f"{KEY_IN}/{Q}/scale": float("nan")}, [f"E scale-invalid {KEY_IN}/{Q}/scale"]),
        ({f"{KEY_IN}/{Q}/offset": 128}, [f"E zero-point-out-of-range {KEY_IN}/{Q}/offset"]),
        ({f"{KEY_IN}/{Q}/zero_point": 128}, [f"E schema-violation {KEY_IN}/{Q}/zero_point"]),
        (
            {f"{KEY_IN}/{Q}": DELETE, f"{KEY_IN}/quantization_paramters": {}},
            [f"W misspelled-key {KEY_IN}/quantization_paramters"],
        ),
        ({f"{KEY_IN}/dtype": "unit8"}, [f"W unknown-dtype {KEY_IN}/dtype"]),
        ({f"{KEY_IN}/shape/3": 62}, [f"E kv-shape-mismatch {KEY_IN}/shape/3"]),
        ({f"{KEY_IN}/shape/3": 64}, [f"E kv-shape-mismatch {KEY_IN}/shape/3"]),
        ({f"{KEY_IN}/shape/3": 63.0}, []),
        ({f"{KEY_IN}/shape/0": 0}, [f"W empty-dimension {KEY_IN}/shape/0"]),
        ({f"{KEY_OUT}/shape/3": 2}, [f"E kv-shape-mismatch {KEY_OUT}/shape/3"]),
        ({f"{KEY_OUT}/shape": [4, 8]}, [f"E kv-shape-mismatch {KEY_OUT}/shape"]),
        ({f"{SECOND}/outputs": {}}, [f"E kv-pair-missing {SECOND}/inputs/past_key_0_in"]),
        ({KEY_OUT: DELETE}, [f"E kv-pair-missing {KEY_IN}"]),
        ({f"{KEY_OUT}/dtype": DELETE}, [f"E schema-violation {KEY_OUT}"]),
        ({f"{MASK}/shape/3": 32}, [f"E graph-name-mismatch {MASK}/shape/3"]),
        ({f"{MASK}/{Q}/scale": 1e-6}, [f"E encoding-mismatch {MASK}/{Q}/scale"]),
        (
            {f"{SECOND}/inputs/position_ids_cos/shape/3": 8},
            [f"E graph-name-mismatch {SECOND}/inputs/position_ids_cos/shape/3"],
        ),
        ({f"{HIDDEN}/shape/1": 2}, [f"E graph-name-mismatch {HIDDEN}/shape/1"]),
        ({f"{HIDDEN}/shape/2": 31}, [f"E part-link-mismatch {HIDDEN}/shape/2"]),
        ({f"{HIDDEN}/dtype": "uint8"}, [f"E part-link-mismatch {HIDDEN}/dtype"]),
        ({HIDDEN: DELETE}, [f"W part-link-mismatch {FIRST}"]),
        ({f"{SECOND}/inputs/hidden": DELETE}, [f"W part-link-mismatch {SECOND}"]),
        ({FIRST: DELETE}, [f"E part-missing {SECOND}"]),
        ({f"{SECOND}/outputs/logits/{Q}/scale": 9.0}, []),
        ({"/runtime": "gennie"}, ["W unknown-target /runtime"]),
        ({"/precision": "a16w8_mixed_fp16"}, []),
    ],
)
def test_one_edit(changes, expected):
    assert found_in(NAME, edited(ai_hub(), changes)) == expected


def renamed(names):
    graphs = ai_hub()["components"]
    return {**ai_hub(), "components": {new: graphs[old] for old, new in names.items()}}


def test_a_misnamed_graph_is_blamed_and_not_its_tensors():
    names = {"ar1_cl64_1_of_2": "ar1_cl64_1_of_2", "ar1_cl64_2_of_2": "ar8_cl64_2_of_2"}
    assert found_in(NAME, renamed(names)) == ["E graph-name-mismatch /components/ar8_cl64_2_of_2"]


@pytest.mark.parametrize(
    "names",
    [
        {"ar16_cl64_1_of_2": "part1_of_2.bin", "ar1_cl64_2_of_2": "part2_of_2.bin"},
        {"ar16_cl64_1_of_2": "prompt_1_of_2", "ar16_cl64_2_of_2": "prompt_2_of_2"},
        {"ar16_cl64_1_of_2": "encoder.bin", "ar1_cl64_2_of_2": "decoder.bin"},
    ],
)
def test_other_name_forms_are_legitimate(names):
    assert found_in(NAME, renamed(names)) == []


def test_scatter_caches_and_prefill_graphs_are_legitimate():
    data = ai_hub()
    for name, tensor in data["components"]["ar1_cl64_2_of_2"]["inputs"].items():
        if name.startswith("past_"):
            tensor["shape"] = [64 if size == 63 else size for size in tensor["shape"]]
            del data["components"]["ar16_cl64_2_of_2"]["inputs"][name]
    assert found_in(NAME, data) == []


def test_a_sliding_window_has_a_mask_of_its_own():
    changes = {}
    for tokens in (16, 1):
        graph = f"/components/ar{tokens}_cl64_2_of_2"
        mask = port([1, 1, tokens, 8 + tokens], "float16", None)
        changes[f"{graph}/inputs/swa_attention_mask"] = mask
        for role, side in (("key", "in"), ("value", "in"), ("key", "out"), ("value", "out")):
            last_two = [16, 8 if side == "in" else tokens][:: 1 if role == "key" else -1]
            changes[f"{graph}/{side}puts/swa_{role}_2_h0_{side}"] = port([1, 1, *last_two])
    assert found_in(NAME, edited(ai_hub(), changes)) == []


def test_a_pair_must_match_whatever_its_entry_is_called():
    graph = {"inputs": {"k_in": port([4])}, "outputs": {"k_out": port([4], scale=0.25)}}
    data = {**ai_hub(), "components": {"decoder": graph}}
    assert found_in(NAME, data) == [
        f"E io-pair-mismatch /components/decoder/outputs/k_out/{Q}/scale"
    ]


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({}, None),
        ({"/context/size": 32}, None),
        ({"/context/size": 128}, ""),
        ({"/context/n-vocab": 99}, "/outputs/logits/shape/2"),
        ({"/engine/backend/QnnHtp/kv-dim": 16}, "/inputs/past_key_0_in/shape/2"),
        ({"/engine/backend/QnnHtp/pos-id-dim": 8}, "/inputs/position_ids_cos/shape/3"),
    ],
)
def test_genie_config(changes, pointer):
    dialog = {
        "context": {"size": 64, "n-vocab": 100},
        "engine": {
            "backend": {"QnnHtp": {"kv-dim": 8, "pos-id-dim": 4}},
            "model": {"binary": {"ctx-bins": ["1.bin", "2.bin"]}},
        },
    }
    write({NAME: ai_hub(), "genie_config.json": {"dialog": edited(dialog, changes)}})
    graph = "ar16_cl64_2_of_2" if pointer else "ar16_cl64_1_of_2"
    expected = [f"W config-mismatch {NAME}#/components/{graph}{pointer}"]
    assert found("genie_config.json") == ([] if pointer is None else expected)


def test_an_embedding_with_a_wrong_context_is_one_finding():
    names = {"ar1_cl64_1_of_2": "ar1_cl46_1_of_2", "ar1_cl64_2_of_2": "ar1_cl64_2_of_2"}
    assert found_in(NAME, renamed(names)) == ["E graph-name-mismatch /components/ar1_cl46_1_of_2"]


def components(name="net", tensor=None, **keys):
    tensor = tensor or {"shape": [1, 4], "dtype": "int64"}
    return {"components": {name: {"inputs": {"x": tensor}, "outputs": {}}}, **keys}


@pytest.mark.parametrize("keys", [{}, {"precision": "fp16"}, {"runtime": "cpu", "model": "m"}])
@pytest.mark.parametrize("shape", [[1, 4], ["batch", 4]])
def test_the_components_of_another_tool_are_left_alone(shape, keys):
    write({"a.json": components(tensor={"shape": shape, "dtype": "int64"}, **keys)})
    write({NAME: ai_hub()})
    assert found() == []


@pytest.mark.parametrize(
    "data",
    [
        components("prompt_1_of_1", precision="w4"),
        components(tensor=port([4]), precision="w4"),
    ],
)
def test_an_export_without_a_key_is_known_by_another_sign(data):
    assert [each.split()[:2] for each in found_in("a.json", data)] == [["E", "schema-violation"]]


def test_an_export_with_a_misspelled_key_is_still_one():
    findings = found_in("a.json", components(precision="w4", runtme="genie"))
    assert findings == ["E schema-violation /runtme"]


def test_an_unknown_dtype_does_not_hide_a_pair_that_differs():
    sides = {"inputs": {"s_in": port([4], "uint4")}, "outputs": {"s_out": port([4], "uint4", 2.0)}}
    data = {"components": {"net": sides}, "precision": "w4", "runtime": "genie"}
    assert found_in(NAME, data) == [
        "W unknown-dtype /components/net/inputs/s_in/dtype",
        "W unknown-dtype /components/net/outputs/s_out/dtype",
        f"E io-pair-mismatch /components/net/outputs/s_out/{Q}/scale",
    ]
