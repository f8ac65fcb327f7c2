"""The forms of `metadata.json`, the files of a bundle, and the schema on its own."""

import os

import jsonschema
import pytest

from qlint.validation.schemas import bundled_schema
from tests.builders import ai_hub
from tests.support import DELETE, EXAMPLES, edited, found, found_in, lint, succeed, write

NAME, GENIE, BACKEND = "metadata.json", "genie_config.json", "htp_backend_ext_config.json"
FIRST, SECOND = "part1_of_2.bin", "part2_of_2.bin"
BINS = "/dialog/engine/model/binary/ctx-bins"
GRID = "quantization_parameters"
INPUTS = "/model_files/1/inputs"


def keyed():
    graphs = ai_hub()["components"]
    files = {FIRST: graphs["ar1_cl64_1_of_2"], SECOND: graphs["ar1_cl64_2_of_2"]}
    for file in files.values():
        for tensor in (*file["inputs"].values(), *file["outputs"].values()):
            if GRID in tensor:
                tensor[GRID]["zero_point"] = -tensor[GRID].pop("offset")
    return {
        "runtime": "genie",
        "precision": "w4a16",
        "model_files": files,
        "supplementary_files": dict.fromkeys([GENIE, BACKEND, "tokenizer.json"], ""),
        "genie": {"context_lengths": [32, 64]},
        "chipset_attributes": {"name": "chip", "htp_version": 73, "soc_model": 60},
    }


def listed():
    def tensors(side):
        return [
            {**tensor, "name": name, "dtype": f"DTYPE_{tensor['dtype'].upper()}"}
            for name, tensor in side.items()
        ]

    return {
        **keyed(),
        "runtime": "RUNTIME_GENIE",
        "precision": "PRECISION_W4A16",
        "model_files": [
            {"filename": name, **{side: tensors(each) for side, each in file.items()}}
            for name, file in keyed()["model_files"].items()
        ],
        "supplementary_files": [{"filename": name} for name in keyed()["supplementary_files"]],
    }


def bundle(manifest=keyed, without=()):
    engine = {
        "backend": {"extensions": BACKEND},
        "model": {"binary": {"ctx-bins": [FIRST, SECOND]}},
    }
    dialog = {"context": {"size": 64}, "tokenizer": {"path": "tokenizer.json"}, "engine": engine}
    files = {
        NAME: manifest(),
        GENIE: {"dialog": dialog},
        BACKEND: {"devices": [{"soc_model": 60, "dsp_arch": "v73"}]},
        "tokenizer.json": {"model": {"vocab": {"a": 0, "b": 99}}},
        FIRST: b"1",
        SECOND: b"2",
    }
    return {name: content for name, content in files.items() if name not in without}


def found_after(name, changes, files=None, **options):
    files = files or bundle()
    write({**files, name: edited(files[name], changes)})
    return found(**options)


@pytest.mark.parametrize(
    ("pointer", "value", "expected"),
    [
        (f"{INPUTS}/0/dtype", "DTYPE_UNIT16", "W unknown-dtype"),
        (f"{INPUTS}/0/shape/2", 48, "E part-link-mismatch"),
        (f"{INPUTS}/1/{GRID}/scale", 0.00001, "W encoding-range"),
        (f"{INPUTS}/1/{GRID}/scale", -1, "E scale-invalid"),
        (f"{INPUTS}/1/{GRID}/zero_point", 65536, "E zero-point-out-of-range"),
        (f"{INPUTS}/1/{GRID}/zero_pont", 5, "E schema-violation"),
        (f"{INPUTS}/3/name", "position_ids_cos", "E duplicate-tensor"),
        (f"{INPUTS}/3/name", "position_ids_sn", "W rope-pair-missing"),
        (f"{INPUTS}/3/name", 7, "E schema-violation"),
        (f"{INPUTS}/4/shape/3", 62, "E kv-shape-mismatch"),
        (INPUTS, {"x": {"shape": "?"}}, "E schema-violation"),
        (f"/model_files/1/outputs/0/{GRID}/scale", 9.0, "E io-pair-mismatch"),
        ("/model_files/1/filename", "part3_of_2.bin", "E part-missing"),
        ("/model_files/1/filename", None, "E schema-violation"),
        ("/precision", "PRECISION_W4A61", "W unknown-target"),
        ("/runtime", "genie", "W unknown-target"),
    ],
)
def test_the_list_form_has_the_same_rules(pointer, value, expected):
    assert found_in(NAME, edited(listed(), {pointer: value})) == [f"{expected} {pointer}"]


def test_the_example_of_the_list_form():
    assert found_in(NAME, (EXAMPLES / "ai-hub-list-form" / NAME).read_text()) == []


def test_the_list_form_leaves_out_a_zero_point_of_0():
    at = f"/model_files/1/outputs/0/{GRID}/zero_point"
    both = {f"{INPUTS}/4/{GRID}/zero_point": 0, at: DELETE}
    assert found_in(NAME, edited(listed(), both)) == []
    assert found_in(NAME, edited(listed(), {at: DELETE})) == [f"E io-pair-mismatch {at}"]


def test_a_misspelled_list_of_inputs_is_one_finding():
    changes = {INPUTS: DELETE, "/model_files/1/inptus": listed()["model_files"][1]["inputs"]}
    assert found_in(NAME, edited(listed(), changes)) == ["W misspelled-key /model_files/1/inptus"]


@pytest.mark.parametrize(
    ("manifest", "key", "typo"),
    [
        (ai_hub, "components", "componets"),
        (ai_hub, "components", "omponents"),
        (keyed, "model_files", "model_flies"),
        (listed, "model_files", "model_file"),
    ],
)
def test_a_misspelled_top_key(manifest, key, typo):
    data = manifest()
    data[typo] = data.pop(key)
    assert found_in(NAME, data) == [f"E schema-violation /{typo}"]


@pytest.mark.parametrize(
    "data",
    [
        {"runtime": "x", "precision": "y", "models": keyed()["model_files"]},
        {"component": {"a": {"inputs": {"x": {"shape": [1], "dtype": "int8"}}}}},
        {"model_files": [{"inputs": [{"name": "x", "shape": [1], "dtype": "float32"}]}]},
    ],
)
def test_look_alikes_are_left_alone(data):
    write({NAME: data})
    assert not lint().files


@pytest.mark.parametrize("manifest", [keyed, listed])
def test_a_whole_bundle(manifest):
    write(bundle(manifest))
    assert found(strict=True) == []


@pytest.mark.parametrize(
    ("manifest", "without", "place", "is_always"),
    [
        (keyed, [FIRST, SECOND], f"{NAME}#/model_files/{FIRST}", False),
        (keyed, [SECOND], f"{NAME}#/model_files/{SECOND}", True),
        (keyed, ["tokenizer.json"], f"{NAME}#/supplementary_files/tokenizer.json", False),
        (listed, [SECOND], f"{NAME}#/model_files/1/filename", True),
        (listed, [BACKEND], f"{NAME}#/supplementary_files/1/filename", False),
        (ai_hub, [FIRST, SECOND], f"{GENIE}#{BINS}/0", False),
        (ai_hub, ["tokenizer.json"], f"{GENIE}#/dialog/tokenizer/path", False),
    ],
)
def test_absent_files(manifest, without, place, is_always):
    write(bundle(manifest, without))
    expected = [f"E payload-missing {place}"]
    assert found(strict=True) == expected
    assert found() == (expected if is_always else [])


def test_a_commit_that_deletes_the_tokenizer(cli):
    write(bundle())
    succeed("git", "init", "-q")
    succeed("git", "add", ".")
    succeed("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "Add")
    succeed("git", "rm", "-q", "tokenizer.json")
    assert '"tokenizer.json"' in cli("--for-commit", "--no-default-path", "--allow-empty").out


def test_an_exported_folder_is_no_payload():
    files = {"net.onnx": keyed()["model_files"][FIRST]}
    write({NAME: {"model_files": files}, "net.onnx/weights.data": b"1"})
    assert found(strict=True) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({f"{BINS}/1": FIRST}, f"E genie-file-mismatch {GENIE}#{BINS}/1"),
        ({f"{BINS}/0": SECOND}, f"E genie-file-mismatch {GENIE}#{BINS}/0"),
        ({f"{BINS}/1": "prat2_of_2.bin"}, f"E genie-file-mismatch {GENIE}#{BINS}/1"),
        ({BINS: ["a.bin", "b.bin"]}, f"E genie-file-mismatch {GENIE}#{BINS}/0"),
        ({BINS: [SECOND, FIRST]}, f"W genie-file-mismatch {GENIE}#{BINS}/0"),
        ({BINS: [FIRST]}, f"W config-mismatch {NAME}#/model_files/{FIRST}"),
        ({BINS: [f"/data/local/{FIRST}", f"C:\\models\\{SECOND}"]}, None),
        (
            {"/dialog/tokenizer/path": "tokeniser.json"},
            f"W genie-file-mismatch {GENIE}#/dialog/tokenizer/path",
        ),
        ({"/dialog/context/size": 65}, f"W config-mismatch {NAME}#/genie/context_lengths"),
        ({"/dialog/context/size": 48}, None),
    ],
)
def test_genie_against_the_manifest(changes, expected):
    assert found_after(GENIE, changes) == ([expected] if expected else [])


def test_a_misnumbered_binary_is_one_finding():
    at = "/model_files/1/filename"
    expected = [f"E part-missing {NAME}#{at}"]
    assert found_after(NAME, {at: "part3_of_2.bin"}, bundle(listed)) == expected


def test_renamed_binaries_are_fine_if_genie_finds_them():
    files = {**bundle(without=[FIRST, SECOND]), "a.bin": b"1", "b.bin": b"2"}
    assert found_after(GENIE, {BINS: ["a.bin", "b.bin"]}, files) == []
    os.remove("a.bin")
    os.remove("b.bin")
    assert found() == [f"W genie-file-mismatch {GENIE}#{BINS}/0"]


@pytest.mark.parametrize(
    ("devices", "key"),
    [
        ([{"soc_model": 57, "dsp_arch": "v75"}], "soc_model"),
        ([{"soc_id": 57}], "soc_id"),
        ([{"soc_model": 60, "dsp_arch": "v75"}], "dsp_arch"),
        ([{"soc_model": 0, "dsp_arch": "v73"}], None),
        ([{"soc_model": 57}, {"soc_model": 60}], None),
        ([None], None),
        ([], None),
    ],
)
def test_the_chip(devices, key):
    expected = [f"W chipset-mismatch {BACKEND}#/devices/0/{key}"] if key else []
    assert found_after(BACKEND, {"/devices": devices}) == expected


@pytest.mark.parametrize(
    ("manifest", "lengths", "place"),
    [
        (ai_hub, [64], None),
        (ai_hub, [64, 128], "/1"),
        (ai_hub, [46], "/0"),
        (keyed, [64, 128], None),
        (keyed, [32, 128], ""),
    ],
)
def test_context_lengths(manifest, lengths, place):
    expected = (
        [] if place is None else [f"W context-lengths-mismatch /genie/context_lengths{place}"]
    )
    assert found_in(NAME, {**manifest(), "genie": {"context_lengths": lengths}}) == expected


def test_the_logits_bound_a_listed_tokenizer():
    files, longer = bundle(without=[GENIE]), {"/model/vocab/b": 100}
    assert found_after("tokenizer.json", {}, files) == []
    expected = ["E token-out-of-range tokenizer.json#/model/vocab/b"]
    assert found_after("tokenizer.json", longer, files) == expected
    write({NAME: edited(keyed(), {"/supplementary_files": {}})})
    assert found() == []


def test_a_rope_table_needs_its_other_half():
    cos, sin = (f"/components/ar1_cl64_2_of_2/inputs/position_ids_{f}" for f in ("cos", "sin"))
    assert found_in(NAME, edited(ai_hub(), {sin: DELETE})) == [f"W rope-pair-missing {cos}"]
    assert found_in(NAME, edited(ai_hub(), {cos: DELETE})) == [f"W rope-pair-missing {sin}"]


@pytest.mark.parametrize(
    ("manifest", "tensor", "zero_key"),
    [
        (ai_hub, "/components/ar1_cl64_1_of_2/outputs/hidden", "offset"),
        (keyed, f"/model_files/{FIRST}/outputs/hidden", "zero_point"),
        (listed, "/model_files/0/outputs/0", "zero_point"),
    ],
)
def test_the_schema_alone(manifest, tensor, zero_key):
    validator = jsonschema.Draft202012Validator(bundled_schema("ai-hub"))
    faults = {
        f"{tensor}/dtype": "unit8",
        f"{tensor}/shape/0": 0,
        f"{tensor}/{GRID}/scale": -1,
        f"{tensor}/{GRID}/{zero_key}": 70000,
        "/precision": "w4a61",
        "/runtime": "gene",
    }
    assert validator.is_valid(manifest())
    assert [at for at in faults if validator.is_valid(edited(manifest(), {at: faults[at]}))] == []
