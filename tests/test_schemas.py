"""The bundled schemas as another validator reads them, and what qlint leaves to its rules."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import qlint
from qlint.api.paths import split_pointer, to_pointer, value_at
from qlint.rules.dialects.aimet.model import Encodings
from qlint.rules.dialects.checkpoints.model import Checkpoint
from qlint.rules.dialects.mx_dump.model import MxDump
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tfjs.model import DECODES_TO, Tfjs
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import parse
from qlint.validation.schemas import bundled_names, bundled_schema
from tests.fuzz.targets import all_paths
from tests.support import DELETE, EXAMPLES, edited, found, found_in, lint, write

FILES = {
    "ai-hub": "metadata.yaml",
    "aimet": "model.encodings",
    "espresso": "model.espresso.shape",
    "inc-fp8": "fp8_hooks_maxabs.json",
    "mx-dump": "tensors.json",
    "safetensors": "model.safetensors.index.json",
    "tensor-cache": "tensor-cache.json",
    "tfjs": "model.json",
}
META = "/fc.weight/tensor_meta"
OUT = "/fc.output"
NODE = "/Nodes/layers.0.attn.qkv_proj"
RECORD = "/records/0/records/0"
WEIGHT = "/weightsManifest/0/weights/0"
ACTIVATION = "/activation_encodings/0"
BLOB = {"n": 1, "k": 3, "h": 8, "w": 8}
LOW_RANK = BLOB | {"_rank": 2}


def read(path):
    return parse(decode(path.read_bytes()), path.name)[0].data


def example(dialect):
    return read(EXAMPLES / "healthy" / dialect / FILES[dialect])


def refusals(dialect, data):
    errors = Draft202012Validator(bundled_schema(dialect)).iter_errors(data)
    return [to_pointer(tuple(error.absolute_path)) for error in errors]


def marked_parts(schema):
    values = (value_at(schema, at) for at in all_paths(schema))
    return [value for value in values if isinstance(value, dict) and "x-checked-by" in value]


@pytest.mark.parametrize("name", bundled_names())
def test_a_schema_is_valid_and_has_its_own_id(name):
    schema = bundled_schema(name)
    Draft202012Validator.check_schema(schema)
    assert schema["$id"] == f"urn:qlint:schema:{name}"


def test_each_marked_part_names_a_rule(cli):
    rules = {line.split()[0] for line in cli("--list-rules").out.splitlines() if line}
    parts = [part for name in bundled_names() for part in marked_parts(bundled_schema(name))]
    assert parts
    assert {part["x-checked-by"] for part in parts} <= rules


def test_the_printed_schema_has_the_marked_parts(cli):
    assert json.loads(cli("--print-schema", "mx-dump").out) == bundled_schema("mx-dump")


@pytest.mark.parametrize(
    ("dialect", "dtypes"),
    [
        ("aimet", [*Encodings.dtypes.spellings]),
        ("mx-dump", [*MxDump.dtypes.spellings]),
        ("safetensors", [*Checkpoint.dtypes.spellings]),
        ("tensor-cache", [*TensorCache.dtypes.spellings]),
        ("tfjs", [*Tfjs.dtypes.spellings, "string"]),
    ],
)
def test_a_schema_lists_the_dtypes_of_the_code(dialect, dtypes):
    parts = marked_parts(bundled_schema(dialect))
    (part,) = (each for each in parts if each["x-checked-by"] == "unknown-dtype")
    assert sorted(part.get("anyOf", [part])[0]["enum"]) == sorted(dtypes)


@pytest.mark.parametrize(
    "name", ["int1", "int4", "int9", "int16", "fp4", "fp5", "fp8_e4m3", "fp6e2m3fn", "int8x", ""]
)
def test_the_schema_and_the_code_know_the_same_emulated_dtypes(name):
    dtype = f"emulated_mx{name}"
    data = edited(example("mx-dump"), {f"{META}/dtype": dtype})
    assert (refusals("mx-dump", data) == []) == MxDump.dtypes.knows(dtype)


@pytest.mark.parametrize("stored", [*DECODES_TO, "int8"])
@pytest.mark.parametrize("dtype", Tfjs.dtypes.spellings)
def test_the_schema_and_the_code_know_the_same_tfjs_quantizations(stored, dtype):
    changes = {f"{WEIGHT}/dtype": dtype, f"{WEIGHT}/quantization/dtype": stored}
    is_accepted = refusals("tfjs", edited(example("tfjs"), changes)) == []
    assert is_accepted == (dtype in DECODES_TO.get(stored, ()))


@pytest.mark.parametrize(
    ("dialect", "pointer", "value", "finding"),
    [
        ("aimet", f"{ACTIVATION}/scale/0", -1, "E scale-invalid {}"),
        ("aimet", f"{ACTIVATION}/offset/0", 5, "E zero-point-out-of-range {}"),
        ("espresso", "/layer_shapes", {"x": BLOB | {"k": 0}}, "W empty-dimension {}/x/k"),
        ("espresso", "/layer_shapes", {"x": LOW_RANK}, "E rank-hides-dimension {}/x/_rank"),
        ("inc-fp8", f"{NODE}/inputs/0/0/0", -1, "E measurement-invalid {}"),
        ("inc-fp8", f"{NODE}/params/weight/0/0", -1, "E measurement-invalid {}"),
        ("mx-dump", f"{META}/dtype", "emulated_mxitn8", "W unknown-dtype {}"),
        ("mx-dump", f"{META}/block_size", DELETE, f"E emulation-mismatch {META}"),
        ("mx-dump", f"{META}/is_emulated", False, "E emulation-mismatch {}"),
        ("mx-dump", f"{META}/shape/0", 0, "W empty-dimension {}"),
        ("mx-dump", f"{OUT}/tensor_meta/dtype", "torch.int64", f"W payload-key-mismatch {OUT}/hex"),
        ("tensor-cache", f"{RECORD}/dtype", "unit8", "E unknown-dtype {}"),
        ("tensor-cache", "/records/0/dataPath", "../a.bin", "W payload-path-unsafe {}"),
        ("tfjs", f"{WEIGHT}/quantization/scale", -1, "W scale-invalid {}"),
        ("tfjs", "/weightsManifest/0/paths/0", "/a.bin", "W payload-path-unsafe {}"),
    ],
)
def test_the_schema_alone_refuses_what_a_rule_reports(dialect, pointer, value, finding):
    assert refusals(dialect, example(dialect)) == []
    data = edited(example(dialect), {pointer: value})
    assert refusals(dialect, data)
    assert found_in(FILES[dialect], data) == [finding.format(pointer)]


@pytest.mark.parametrize(
    ("mode", "node", "value", "is_refused"),
    [
        ("DynamicRange", "attn.softmax", -1, False),
        ("DynamicRange", "mlp.w2_list.0", -1, False),
        ("DynamicRange", "fc", 0, False),
        ("Scale", "mlp.moe_op", 0, False),
        ("Scale", "fc", 0, True),
    ],
)
def test_the_schema_alone_allows_placeholders_in_dead_slots(mode, node, value, is_refused):
    data = {"Mode": mode, "Nodes": {node: {"inputs": [value]}}}
    assert refusals("inc-fp8", data) == [f"/Nodes/{node}/inputs/0"] * is_refused


def test_the_schema_alone_accepts_the_real_files_that_have_no_error(corpus):
    report = qlint.lint(corpus, isolated=True)
    faulty = {each.path for each in report.findings if each.severity == "error"}
    files = [file for file in report.files if file.dialect in FILES and file.path not in faulty]
    assert files
    for file in files:
        path = Path(file.path)
        is_quick = path.stat().st_size < 500_000  # this validator is slow
        if is_quick and path.suffix != ".safetensors" and (data := read(path)) is not None:
            assert refusals(file.dialect, data) == [], path


def test_an_extended_dialect_leaves_the_marked_parts_to_the_rules():
    config = '[[dialect]]\nname = "ours"\nfiles = ["a.json"]\nextends = "tensor-cache"\n'
    write({"qlint.toml": config + 'schema = "house.json"\n', "house.json": {}})
    data = edited(example("tensor-cache"), {f"{RECORD}/dtype": "unit8"})
    assert found_in("a.json", data) == [f"E unknown-dtype {RECORD}/dtype"]


@pytest.mark.parametrize("is_copy", [True, False])
def test_a_users_schema_may_refer_to_files_from_or_to_a_bundled_one(is_copy):
    bundled, team = bundled_schema("espresso"), {"$ref": "team.json"}
    own = bundled | team if is_copy else {"allOf": [{"$ref": "bundled.json"}, team]}
    config = '[[dialect]]\nname = "ours"\nfiles = ["a.json"]\nschema = "own.json"\n'
    write({"qlint.toml": config, "own.json": own, "bundled.json": bundled})
    write({"team.json": {"required": ["team"]}})
    assert found_in("a.json", {"layer_shapes": {"x": BLOB | {"k": "3"}}}) == [
        "E schema-violation",
        "E schema-violation /layer_shapes/x/k",
    ]


@pytest.mark.parametrize(
    ("dialect", "pointer", "written", "finding"),
    [
        ("ai-hub", "/precision", "precison", "E schema-violation"),
        ("aimet", f"{ACTIVATION}/scale", "sclae", "E schema-violation"),
        ("aimet", "/param_encodings", "param_encodigns", "W encoding-not-loadable"),
        ("tensor-cache", f"{RECORD}/format", "foramt", "E schema-violation"),
        ("tfjs", f"{WEIGHT}/quantization/scale", "sclae", "E schema-violation"),
        ("tfjs", "/weightsManifest", "weightManifest", "W misspelled-key"),
    ],
)
def test_a_misspelled_key_is_one_finding(dialect, pointer, written, finding):
    data = example(dialect)
    steps = tuple(int(step) if step.isdecimal() else step for step in split_pointer(pointer))
    place = to_pointer((*steps[:-1], written))
    data = edited(data, {place: value_at(data, steps), pointer: DELETE})
    assert found_in(FILES[dialect], data) == [f"{finding} {place}"]


def test_a_misspelled_choice_of_keys_is_one_finding_that_an_older_baseline_accepts(cli):
    write({"model.encodings": {"version": "2.0.0"}})
    assert found("model.encodings") == ["E schema-violation model.encodings#"]
    cli("model.encodings", "--write-baseline", "baseline.json")
    data = {"version": "2.0.0", "quantizer_args": {}, "encodigns": []}
    assert found_in("model.encodings", data) == ["E schema-violation /encodigns"]
    assert lint("model.encodings", baseline="baseline.json").findings == []


def test_a_rule_that_misses_a_misspelled_key_reports_it_alone():
    entry = {"name": "w", "output_dtype": "int8", "y_scale": [0.5, 0.25], "axsi": 0}
    data = {"version": "2.0.0", "encodings": [entry]}
    assert found_in("model.encodings", data) == ["E encoding-layout-mismatch /encodings/0/axsi"]
    assert found_in("model.encodings", data, ignore=["encoding-layout-mismatch"]) == [
        "W misspelled-key /encodings/0/axsi"
    ]


def test_another_fault_of_the_entry_stays_apart_from_a_misspelled_key():
    entry = {"name": "w", "output_dtype": "int8", "y_scale": [0.5, 0.25], "y_zero_piont": [0, 0]}
    assert found_in("model.encodings", {"version": "2.0.0", "encodings": [entry]}) == [
        "E encoding-layout-mismatch /encodings/0",
        "W misspelled-key /encodings/0/y_zero_piont",
    ]
