"""House rules, as JSON Schemas over the inventory."""

import json
import shutil
from pathlib import Path

import pytest

from qlint.api import ModelSettings
from qlint.plugins.registry import Registry
from tests.builders import (
    ai_hub,
    cache_of,
    header_of,
    safetensors_file,
    safetensors_index,
    shards_of,
)
from tests.support import EXAMPLES, ROOT, edited, found, lfs_pointer, lint, skipped, write

CACHE = cache_of(
    [("big", [8, 8], "float32"), ("half", [64, 8], "float16")], [("b", [2], "float32")]
)
BIG = "m/tensor-cache.json#/records/0/records/0"


def policy(each, require, where="", more=""):
    return (
        f'[[policy]]\nid = "house"\neach = "{each}"\n'
        f"where = {{ {where} }}\nrequire = {{ {require} }}\n{more}\n"
    )


SMALL = policy("tensor", "nbytes.maximum = 100", 'dtype = "F32"', 'message = "use 16 bits"')


def test_a_pattern_in_where_that_is_given_up_is_a_stated_skip():
    write({"qlint.toml": policy("tensor", "nbytes = 1", r"name.pattern = '^(?=a)(a|aa)+\1$'")})
    for name, is_skipped in (("ab", False), ("a" * 90 + "b", True)):
        write({"tensor-cache.json": cache_of([(name, [8], "float32")])})
        assert found() == []
        assert ("house" in skipped()["tensor-cache.json"]) == is_skipped


def breaches(paths=".", **options):
    return [(each.pointer, each.message) for each in lint(paths, **options).findings]


@pytest.mark.parametrize("dialect", Registry().dialects)
def test_policies_hold_for_every_dialect(dialect):
    shutil.copytree(EXAMPLES / "healthy" / dialect, "m")
    write({"qlint.toml": policy("tensor", "name.minLength = 1")})
    assert found() == []
    write({"qlint.toml": policy("tensor", "name.maxLength = 0")})
    findings = lint().findings
    assert {each.rule for each in findings} == {"house"}
    assert all(each.pointer for each in findings)
    write({"qlint.toml": policy("model", "tensors = 0", f'dialect = "{dialect}"')})
    count = sum(each.occurrences for each in findings)
    assert breaches() == [("", f"tensors of the model must be 0, but is {count}")]


@pytest.mark.parametrize("dialect", Registry().dialects)
@pytest.mark.parametrize("field", ["rank", "elements", "nbytes", "scale", "zero_point"])
def test_no_requirement_passes_in_silence(dialect, field):
    shutil.copytree(EXAMPLES / "healthy" / dialect, "m")
    write({"qlint.toml": policy("tensor", f"{field}.maximum = -1e9")})
    report = lint()
    assert report.findings or any("house" in file.skipped_checks for file in report.files)


def test_a_dtype_that_only_one_dialect_has_can_be_named():
    shutil.copytree(EXAMPLES / "healthy/gguf", "m")
    write({"qlint.toml": policy("tensor", "rank = 9", 'dtype = ["Q4_0", "Q8_0"]')})
    assert {each.rule for each in lint().findings} == {"house"}


def test_a_finding_gives_the_place_the_value_and_the_limit():
    write({"qlint.toml": SMALL, "m/tensor-cache.json": CACHE})
    write({"w.safetensors": safetensors_file(header_of({"w": ("F32", [26]), "v": ("F32", [25])}))})
    assert found() == [f"E house {BIG}/nbytes", "E house w.safetensors#/w/data_offsets/1"]
    first = lint().findings[0]
    assert first.message == 'nbytes of "big" must be at most 100, but is 256'
    assert (first.help, first.subject) == ("use 16 bits", "big")


DECLARED = """
[[dialect]]
name = "a"
files = ["m.json"]
dtypes = { half = "float16", q4 = { elements = 32, bytes = 18 } }
[dialect.tensors]
each = "/*"
shape = "s"
dtype = "t"
scale = "q"
zero-point = "z"
"""
TENSORS = {
    "w": {"s": [2, 32], "t": "q4", "q": [0.5, 2.0], "z": [0, 0]},
    "x": {"s": ["n", 3], "t": "half", "q": 0.5, "z": 1},
}


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ('dtype = ["q4", "half"]', None),
        ('dtype = ["q4", "BF16"]', ("/x/t", 'must be "q4" or "bfloat16", but is "float16"')),
        ('dtype.not.enum = ["fp16"]', ("/x/t", 'must not be "float16"')),
        ('name.pattern = "^w"', ("/x", 'must match ^w, but is "x"')),
        ('role = "weight", rank = 2', None),
        ("shape.const = [2, 32]", ("/x/s", 'must be [2, 32], but is ["n", 3]')),
        ('shape.items.type = "integer"', ("/x/s/0", 'must be an integer, but is the string "n"')),
        ("shape.items.maximum = 8", ("/w/s/1", "must be at most 8, but is 32")),
        ("nbytes.maximum = 35", ("/w/s", "must be at most 35, but is 36")),
        ("scale.maximum = 1", ("/w/q/1", "must be at most 1, but is 2.0")),
        ('scale.type = "number"', ("/w/q", "must be a number, but is an array")),
        ("zero_point = 0", ("/x/z", "must be 0, but is 1")),
    ],
)
def test_conditions(require, expected):
    write({"qlint.toml": policy("tensor", require) + DECLARED, "m.json": TENSORS})
    phrases = [(at, message.split('" ', 1)[1]) for at, message in breaches()]
    assert phrases == ([expected] if expected else [])


def test_an_unknown_value_fails_where_and_skips_require():
    write({"m.json": TENSORS})
    write({"qlint.toml": policy("tensor", "rank = 9", "elements.minimum = 0") + DECLARED})
    assert (found(), skipped()) == (["E house m.json#/w/s"], {"m.json": []})
    write({"qlint.toml": policy("tensor", "elements.minimum = 0") + DECLARED})
    assert (found(), skipped()) == ([], {"m.json": ["house"]})
    assert found(strict=True) == ["N check-skipped m.json#"]


def test_graphs_and_roles():
    where = 'role = "input", scale = {}, graph.pattern = "^ar1_"'
    write({"qlint.toml": policy("tensor", 'dtype = "u16"', where), "m.json": ai_hub(layers=1)})
    inputs = "E house m.json#/components/ar1_cl64_2_of_2/inputs"
    assert found() == [f"{inputs}/past_key_0_in/dtype", f"{inputs}/past_value_0_in/dtype"]


INDEX, INDEX_NAME = safetensors_index(layers=2), "model.safetensors.index.json"


def test_a_sharded_model_is_one_model_and_each_fault_is_reported_once():
    shards = shards_of(INDEX)
    write({INDEX_NAME: INDEX, **shards})
    write({"qlint.toml": policy("model", "nbytes = 64, parameters = 32, tensors = 3")})
    assert found() == [f"E house {INDEX_NAME}#"]
    write({"qlint.toml": policy("file", "nbytes.maximum = 9")})
    assert [each.subject for each in lint().findings] == list(shards)
    write({"qlint.toml": policy("tensor", "rank = 1", 'name.pattern = "0.up"')})
    assert found() == [f"E house {next(iter(shards))}#/model.layers.0.up.weight/shape"]


def test_an_index_alone_is_judged_by_its_total_or_its_pointers():
    write({"qlint.toml": policy("model", "nbytes.maximum = 2e9")})
    write({INDEX_NAME: edited(INDEX, {"/metadata/total_size": 83 * 10**9})})
    assert found() == [f"E house {INDEX_NAME}#"]
    write({INDEX_NAME: edited(INDEX, {"/metadata": {}})})
    assert (found(select=["house"]), "house" in skipped()[INDEX_NAME]) == ([], True)
    write(dict.fromkeys(shards_of(INDEX), lfs_pointer(2 * 10**9)))
    assert found(INDEX_NAME, select=["house"]) == [f"E house {INDEX_NAME}#"]


def test_a_shard_without_its_index_does_not_pass_for_a_model():
    name, content = next(iter(shards_of(INDEX).items()))
    write({"qlint.toml": policy("model", "nbytes.maximum = 2e9"), name: content})
    assert "house" in skipped()[name]


def test_files_by_declared_size_and_as_themselves():
    write({"qlint.toml": policy("file", "nbytes.maximum = 50"), "m/tensor-cache.json": CACHE})
    write({"w.safetensors": safetensors_file(header_of({"w": ("F32", [4])}))})
    assert found() == ["E house m/tensor-cache.json#/records/0/nbytes", "E house w.safetensors#"]


def test_tied_tensors_count_once():
    dialect = f'{DECLARED}offset = "o"\nshared = true\nfile.value = "w"'
    entry = {"s": [4], "t": "u8", "o": 0}
    write({"qlint.toml": policy("model", "nbytes = 4, parameters = 4, tensors = 2") + dialect})
    write({"m.json": {"a": entry, "b": entry}})
    assert (found(), "house" in skipped()["m.json"]) == ([], False)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("", 'severity = "note"', "N"),
        ("", 'paths = ["m/**"]', "E"),
        ("", 'paths = ["phone/**"]', None),
        ('rules.house = "warning"', "", "W"),
        ('rules.house = "off"', "", None),
        ('ignore = [{ rules = ["house"], pointer = "/records/0" }]', "", None),
        ('override = [{ paths = ["m/"], rules.house = "note" }]', "", "N"),
    ],
)
def test_the_id_is_configured_like_a_rules(before, after, expected):
    write({"qlint.toml": f"{before}\n{SMALL}{after}", "m/tensor-cache.json": CACHE})
    assert found() == ([f"{expected} house {BIG}/nbytes"] if expected else [])


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_id_of_a_nested_configuration_works_in_flags_and_reports(cli, jobs):
    write({"m/qlint.toml": SMALL, "m/tensor-cache.json": CACHE, "n/tensor-cache.json": CACHE})
    assert found(select=["house"], jobs=jobs) == [f"E house {BIG}/nbytes"]
    assert found(ignore=["house"], jobs=jobs) == []
    assert 'unknown rule "huose"; did you mean "house"?' in cli("--select", "huose").err
    assert cli("--explain", "house").out.startswith("house (error)\n\nHouse policy: use 16 bits.")
    sarif = json.loads(cli("--format", "sarif", "--jobs", jobs).out)
    assert [each["id"] for each in sarif["runs"][0]["tool"]["driver"]["rules"]] == ["house"]


def test_listing(cli):
    write({"qlint.toml": SMALL})
    assert cli("--list-rules").out.partition("# policy\n")[2].split()[:2] == ["house", "error"]


def test_baselines(cli):
    write({"qlint.toml": f'baseline = "b.yaml"\n{SMALL}', "m/tensor-cache.json": CACHE})
    assert cli("--write-baseline", "b.yaml").status == 0
    assert (found(), lint().baselined) == ([], 1)
    write({"m/tensor-cache.json": cache_of([("big", [8, 8], "float16")])})
    assert lint().unmatched == 1
    cli("--write-baseline", "b.yaml")
    assert "house" not in Path("b.yaml").read_text()


def test_inline_ignores():
    text = "w: {s: [2], t: u8}  # qlint: ignore[house]\nv: {s: [2], t: u8}\n"
    write({"qlint.toml": policy("tensor", "rank = 2") + DECLARED.replace("json", "yaml")})
    write({"m.yaml": text + "u: {s: [2, 2], t: u8}  # qlint: ignore[house]\n"})
    assert [(each.line, each.rule) for each in lint().findings] == [
        (2, "house"),
        (3, "unused-ignore"),
    ]
    assert lint().findings[1].message == "there is no house finding here to ignore"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (policy("tensor", "nbyte = 1"), 'require: unknown field "nbyte"; did you mean "nbytes"?'),
        (policy("file", "name = 'a'", "rank = 1"), 'where: unknown field "rank"'),
        (policy("tensor", "nbytes.maximun = 1"), 'unknown keyword "maximun"; did you mean'),
        (policy("tensor", "nbytes.not.maximun = 1"), 'unknown keyword "maximun"; did you mean'),
        (policy("tensor", "nbytes.maximum = '1'"), "require.nbytes: the schema is invalid at /max"),
        (policy("tensor", "nbytes = '1 MB'"), 'nbytes is a number, and can never be "1 MB"'),
        (policy("tensor", "shape.maximum = 1"), "write { items = { maximum = ... } }"),
        (policy("tensor", "shape = [1, 3]"), "for one shape, write { const = [...] }"),
        (policy("tensor", "name.pattern = '('"), "require.name: the schema is invalid at /pattern"),
        (policy("tensor", "name.'$ref' = '#'"), 'unknown keyword "$ref"'),
        (policy("tensor", "dtype = 'flaot32'"), 'unknown dtype "flaot32"; did you mean "float32"?'),
        (policy("tensor", "dtype = []"), "an empty list matches nothing"),
        (policy("tensor", "role = 'inputs'"), 'did you mean "input"?'),
        (policy("model", "dialect = 'tjfs'"), 'did you mean "tfjs"?'),
        (policy("tensors", "rank = 1"), 'did you mean "tensor"?'),
        (policy("tensor", ""), "require must have at least 1 key"),
        (SMALL + SMALL, 'policy[1]: id: "house" is taken by another policy'),
        (SMALL.replace("house", "zero-range"), '"zero-range" is taken by a rule'),
    ],
)
def test_mistakes(cli, config, message):
    write({"qlint.toml": config})
    status, _, err = cli()
    assert status == 2
    assert err.startswith("qlint: error: qlint.toml: policy[")
    assert message in err


@pytest.mark.parametrize("dialect", ["onnx", "gguf"])
def test_the_config_beside_another_format_is_no_model(dialect):
    shutil.copytree(EXAMPLES / "healthy" / dialect, "m")
    write({"m/config.json": {"model_type": "acme"}})
    write({"qlint.toml": policy("model", f'nbytes.maximum = 10_000_000, dialect = "{dialect}"')})
    assert found(strict=True, select=["house"]) == []
    assert {file.dialect for file in lint(strict=True).files} == {dialect}


def on_example(example, require, where=""):
    write({"qlint.toml": policy("model", require, where)})
    shutil.copytree(EXAMPLES / example, "m", dirs_exist_ok=True)
    return found(select=["house"])


@pytest.mark.parametrize(
    ("example", "holds", "fails", "place"),
    [
        ("checkpoint", "layers = 2", "layers.minimum = 3", "config.json#/num_hidden_layers"),
        ("checkpoint", "tied = true", "tied = false", "config.json#/tie_word_embeddings"),
        ("checkpoint", "model_type = 'llama'", "model_type = 'a'", "config.json#/model_type"),
        ("checkpoint", "architecture = 'llama'", "architecture = 'a'", "config.json#/model_type"),
        ("checkpoint", "bits_per_weight = 16", "bits_per_weight = 8", "model.safetensors#"),
        ("healthy/gguf", "quantization = 'Q4_0'", "quantization = 'Q8_0'", "model.gguf#"),
        (
            "healthy/gguf",
            "context_length.minimum = 2",
            "context_length.maximum = 1",
            "model.gguf#/metadata/llama.context_length",
        ),
        ("healthy/onnx", "opset = 21", "opset.maximum = 17", "model.onnx#/opset_import/ai.onnx"),
    ],
)
def test_a_policy_sees_what_the_model_says_of_itself(example, holds, fails, place):
    assert on_example(example, holds) == []
    assert [checks for checks in skipped().values() if "house" in checks] == []
    assert on_example(example, fails) == [f"E house m/{place}"]


def test_bits_per_weight_is_the_number_that_show_prints(cli):
    shown = cli("--show", EXAMPLES / "healthy/gguf").out
    bits = shown.partition(" bits per weight")[0].split()[-1]
    assert on_example("healthy/gguf", f"bits_per_weight = {bits}") == []
    assert on_example("healthy/gguf", f"bits_per_weight.exclusiveMaximum = {bits}") == [
        "E house m/model.gguf#"
    ]


def test_a_breach_in_a_list_of_ids_points_at_that_id():
    on_example("checkpoint", "end_ids.maximum = 5")
    config = json.loads(Path("m/config.json").read_text())
    write({"m/config.json": {**config, "eos_token_id": [2, 9]}})
    assert breaches(select=["house"]) == [
        ("/eos_token_id/1", "end_ids[1] of the model must be at most 5, but is 9")
    ]


@pytest.mark.parametrize("field", ["context_length", "end_ids", "opset"])
def test_what_the_model_does_not_say_is_a_skipped_check(field):
    assert on_example("checkpoint", f"{field} = 1") == []
    assert "house" in skipped()["m/model.safetensors"]
    assert on_example("checkpoint", "layers = 9", f"{field} = {{}}") == []


@pytest.mark.parametrize(
    ("require", "complaint"),
    [
        (
            "tied.maximum = 1",
            "maximum has no effect on tied, which is a boolean; use true or false",
        ),
        ("layers = true", "layers is a number, and can never be true"),
        ("context_lenght = 1", 'did you mean "context_length"?'),
    ],
)
def test_a_condition_that_does_not_suit_a_setting_is_a_mistake(cli, require, complaint):
    write({"qlint.toml": policy("model", require)})
    status, _, err = cli()
    assert (status, complaint in err) == (2, True)


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [field for field in ModelSettings().by_field() if f"`{field}`" not in page] == []
