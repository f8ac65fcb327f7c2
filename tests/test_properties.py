"""Seeded property tests. QLINT_EXAMPLES sets how many cases each one tries."""

import io
import json
import math
import re

import jsonschema
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

import qlint
from qlint.api.paths import split_pointer, to_pointer, value_at
from qlint.syntax.decoding import Decoded
from qlint.syntax.parsing import parse
from qlint.validation.schemas import bundled_names, bundled_schema, closed_copy, without_rule_parts
from qlint.validation.validator import SchemaValidator
from tests import builders
from tests.fuzz import targets
from tests.support import DELETE, EXAMPLES, edited, write

# The YAML 1.1 line breaks are left out: libyaml still folds them, and YAML 1.2 does not.
# So are no-break spaces, which qlint refuses at the edge of a plain scalar.
LEFT_OUT = "\x85\u2028\u2029\xa0\u2007\u202f"
TEXT = st.text(st.characters(codec="utf-8", exclude_characters=LEFT_OUT), max_size=8)
WORDS = st.sampled_from(
    ["1e-05", "no", "null", "0o17", "010", "1_000", ".5", "~", "2.45", "a: b", ""]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | WORDS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4)
)
EDGES = st.sampled_from(
    [
        DELETE,
        0,
        -1,
        1,
        2,
        7,
        2**63 - 1,
        10**299,
        1e308,
        5e-324,
        4.0,
        math.nan,
        math.inf,
        [],
        {},
        [[]],
        [0],
    ]
)


def example_files(dialect):
    paths = sorted((EXAMPLES / "healthy" / dialect).iterdir())
    return {path.name: parse(Decoded(path.read_text()), path.name)[0].data for path in paths}


def fixtures():
    """Each maps file names to data, with the manifest first."""
    header = builders.header_of({"a.qweight": ("I32", [4, 32]), "a.scales": ("F16", [1, 32])})
    chat = {"quantization": "q4f16_1", "model_config": {"hidden_size": 64, "num_hidden_layers": 2}}
    genie = {"dialog": {"context": {"size": 64, "n-vocab": 100}}}
    onnx = {
        "name": "w",
        "output_dtype": "int8",
        "y_scale": [[1.5]],
        "y_zero_point": [[0]],
        "axis": 0,
    }
    scales = {"Mode": "Scale", "Nodes": {"a.moe_op": {"inputs": [1.0, 0.5], "outputs": [[0.5]]}}}
    return {
        "tensor-cache": {"a.json": builders.tensor_cache(2), "mlc-chat-config.json": chat},
        "ai-hub": {"a.json": builders.ai_hub(1), "genie_config.json": genie},
        "inc-fp8": {
            "a_hooks_maxabs_0_1.json": builders.inc_fp8(1),
            "a_hooks_maxabs_0_1_mod_list.json": [],
        },
        "inc-fp8 scales": {"a_hooks_maxabs_MAXABS_HW.json": scales},
        "espresso": dict(reversed(example_files("espresso").items())),
        "mx-dump": {"a.json": builders.mx_dump(1)},
        "safetensors": dict(reversed(example_files("safetensors").items())),
        "safetensors header": {**example_files("safetensors"), "model.safetensors": header},
        "tfjs": {"a.json": builders.tfjs()},
        "aimet": {"a.json": builders.aimet()},
        "aimet list": example_files("aimet"),
        "aimet onnx": {"a.json": {"version": "2.0.0", "encodings": [onnx]}},
    }


FIXTURES = fixtures()
del FIXTURES["safetensors header"]["model.safetensors.index.json"]


def mutate(data, draw):
    for _ in range(draw(st.integers(1, 3))):
        paths = list(targets.all_paths(data))[1:]
        if paths:
            other = st.sampled_from(paths).map(lambda path, data=data: value_at(data, path))
            value = draw(st.one_of(EDGES, other, VALUES))
            data = edited(data, {to_pointer(draw(st.sampled_from(paths))): value})
    return data


@pytest.mark.parametrize("fixture", FIXTURES)
@given(data=st.data())
def test_no_edit_crashes_a_rule(fixture, data):
    files = dict(FIXTURES[fixture])
    name = data.draw(st.sampled_from(list(files)))
    files[name] = mutate(files[name], data.draw)
    if "model.safetensors" in files:
        files["model.safetensors"] = builders.safetensors_file(files["model.safetensors"], 576)
    write(files)
    assert qlint.lint(deep=True, allow_empty=True).errors == []


def is_finite(data):
    values = (value_at(data, path) for path in targets.all_paths(data))
    return all(math.isfinite(value) for value in values if isinstance(value, float))


@pytest.mark.parametrize("fixture", [name for name in FIXTURES if "header" not in name])
@given(data=st.data())
def test_the_two_schema_validators_agree(fixture, data):
    schema = without_rule_parts(bundled_schema(fixture.split()[0]))
    instance = mutate(next(iter(FIXTURES[fixture].values())), data.draw)
    ours = [
        each.problem.at
        for each in SchemaValidator(schema).check(instance)
        if each.rule != "misspelled-key"
    ]
    theirs = [
        tuple(e.absolute_path)
        for e in jsonschema.Draft202012Validator(schema).iter_errors(instance)
    ]
    if is_finite(instance):
        # qlint points at an unknown or forbidden key, where the reference points at its object.
        assert all(at in theirs or at[:-1] in theirs for at in ours)
        assert all(at in ours or at in [each[:-1] for each in ours] for at in theirs)


@pytest.mark.parametrize("fixture", FIXTURES)
def test_every_schema_is_valid_and_accepts_its_healthy_files(fixture):
    schema = bundled_schema(fixture.split()[0])
    jsonschema.Draft202012Validator.check_schema(schema)
    if "header" not in fixture:
        jsonschema.validate(next(iter(FIXTURES[fixture].values())), schema)


@given(VALUES, st.sampled_from([None, 1, "\t"]), st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_every_json_span_parses_back_to_its_value(value, indent, ascii_only, newline):
    text = json.dumps([value], indent=indent, ensure_ascii=ascii_only).replace("\n", newline)
    assert parse(Decoded(text), "a.json")[0].parsed
    targets.positions(text.encode())


def ruamel(flow=False):
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = flow, 10**6
    return yaml


def dump_yaml(value, flow):
    ruamel(flow).dump(value, stream := io.StringIO())
    return stream.getvalue()


def ruamel_reads_back(text, flow):
    """In flow style, ruamel.yaml leaves keys such as "?0" and ":0" unquoted, and misreads them."""
    try:
        return dump_yaml(ruamel().load(text), flow) == text
    except YAMLError:
        return False


@given(VALUES, st.booleans())
def test_the_yaml_reader_agrees_with_ruamel_and_its_spans_parse_back(value, flow):
    text = dump_yaml({"root": value}, flow)
    assume(ruamel_reads_back(text, flow))
    assume(not (flow and re.search(r"[\[{ ]:\S", text)))  # libyaml wants `:x` quoted there
    (document,) = parse(Decoded(text), "a.yaml")
    assert repr(document.data) == repr(ruamel().load(text))
    for path, span in document.locate(list(targets.all_paths(document.data))).items():
        indent = " " * (span.start - text.rfind("\n", 0, span.start) - 1)
        written = text[span.start : span.end]
        # A pair without braces only parses inside a flow sequence.
        piece = f"[{written}]" if flow else f"-\n {indent}" + written.replace("\n", "\n ")
        assert repr(ruamel().load(piece)[0]) == repr(value_at(document.data, path))


@given(
    st.from_regex(r"[-+]?[0-9]{0,2}\.?[0-9]{1,2}([eE][-+]?[0-9])?|0[xo][0-7]+", fullmatch=True)
    | WORDS
)
@example("1e-05")
def test_plain_scalars_are_read_as_ruamel_reads_them(word):
    text = f"- {word}\n"
    expected = ruamel().load(text)
    # The core schema takes `.5e3` for a number, and ruamel.yaml only `.5e+3`.
    if not (isinstance(expected[0], str) and word.lstrip("+-").startswith(".")):
        assert repr(parse(Decoded(text), "a.yaml")[0].data) == repr(expected)


@pytest.mark.parametrize("name", targets.SEEDS)
@given(data=st.data())
def test_the_fuzz_targets_hold_on_spliced_seeds(name, data):
    seed = data.draw(st.sampled_from(targets.SEEDS[name]))
    start, end = sorted(data.draw(st.integers(0, len(seed))) for _ in range(2))
    getattr(targets, name)(seed[:start] + data.draw(st.binary(max_size=3)) + seed[end:])


LOOKALIKE_KEYS = st.sampled_from(
    ["", "0", "00", "+0", "7", "007", "0" * 30, "9" * 30, "inputs", "dtype"]
)


@given(
    st.recursive(
        st.sampled_from([None, "uint8", {}]),
        lambda inner: (
            st.lists(inner, max_size=2) | st.dictionaries(LOOKALIKE_KEYS, inner, max_size=4)
        ),
    )
)
@example({"0": None, "": [None]})
def test_violations_keep_their_places_under_keys_that_the_validator_confuses(graphs):
    schema, instance = bundled_schema("ai-hub"), {"model_files": graphs}
    raised = SchemaValidator(schema).check(instance)
    reference = jsonschema.Draft202012Validator(schema).iter_errors(instance)
    assert {each.problem.at for each in raised} == {tuple(e.absolute_path) for e in reference}


def below(value):
    """A schema and everything in it."""
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from below(child)


@pytest.mark.parametrize("name", bundled_names())
def test_closing_a_bundled_schema_only_narrows_it(name):
    """Under `if`, `not` or `oneOf`, a closed object could let a value pass that had failed."""
    schema = bundled_schema(name)
    closed = closed_copy(schema)
    parts = [part for part in below(schema) if isinstance(part, dict)]
    tests = [
        part[keyword] for part in parts for keyword in ("if", "not", "oneOf") if keyword in part
    ]
    for part in below(tests):
        if isinstance(part, dict) and "$ref" in part:
            at = tuple(split_pointer(part["$ref"]))
            assert value_at(closed, at) == value_at(schema, at)
            assert "$ref" not in json.dumps(value_at(schema, at))
