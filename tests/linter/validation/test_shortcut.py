"""The schema shortcut against the native validator, on schemas of every keyword that it knows."""

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlint.validation.schemas import bundled_schema, known_keys
from qlint.validation.shortcut import Allowance, is_plainly_valid
from tests import builders

KEYS = st.sampled_from(["a", "b", "ab"])
SIZES = st.integers(0, 2)
SCALARS = st.none() | st.booleans() | SIZES | KEYS
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "minLength", "minItems", "maxItems"]
LEAVES = {
    **dict.fromkeys([*BOUNDS, "minProperties", "maxProperties"], SIZES),
    "type": st.sampled_from(["object", "array", "string", "boolean", "integer", "number", "null"]),
    "required": st.lists(KEYS, unique=True, max_size=2),
    "multipleOf": st.just(2),
    "pattern": st.just("^a"),
}


def composed(inner):
    return st.one_of(
        st.dictionaries(st.sampled_from(["items", "not", "propertyNames"]), inner, max_size=2),
        st.dictionaries(st.sampled_from(["allOf", "anyOf"]), st.tuples(inner, inner).map(list)),
        st.fixed_dictionaries({"if": inner}, optional={"then": inner, "else": inner}),
        st.fixed_dictionaries({"dependentSchemas": st.dictionaries(KEYS, inner, max_size=2)}),
        st.fixed_dictionaries(
            {"additionalProperties": inner},
            optional={
                "properties": st.dictionaries(KEYS, inner, max_size=2),
                "patternProperties": st.fixed_dictionaries({"b$": inner}),
            },
        ),
    )


SCHEMAS = st.recursive(
    st.one_of(st.booleans(), *(st.fixed_dictionaries({k: v}) for k, v in LEAVES.items())),
    composed,
    max_leaves=4,
)


def passes(data, schema, known=None):
    return is_plainly_valid(data, schema, known, Allowance())


@given(SCHEMAS, st.lists(VALUES, max_size=4))
def test_a_list_passes_just_when_each_of_its_values_does(schema, values):
    assert passes(values, {"items": schema}) == jsonschema_rs.is_valid({"items": schema}, values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, "a", None], True), ([1, True], False), ([1, "b"], False), ([1, 1.0], False)],
)
def test_an_option_is_met_only_by_a_value_of_its_own_type(values, expected):
    assert passes(values, {"items": {"enum": [1, "a", None, [1]]}}) is expected


def test_the_allowance_runs_out_over_several_documents():
    schema, data = bundled_schema("inc-fp8"), builders.inc_fp8(layers=61, experts=21)
    allowance = Allowance()
    answers = [is_plainly_valid(data, schema, known_keys(schema), allowance) for _ in range(5)]
    assert answers[0] and not answers[-1]


def test_deep_values_under_a_recursive_schema_are_left_to_the_validator():
    schema = {"$defs": {"list": {"items": {"$ref": "#/$defs/list"}}}, "$ref": "#/$defs/list"}
    deep = []
    for _ in range(2000):
        deep = [deep]
    assert passes([[[]]], schema)
    assert not passes(deep, schema)
