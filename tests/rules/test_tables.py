"""Each table fits its schema."""

import pytest
from jsonschema import Draft202012Validator

from qlint.api import ModelSettings
from qlint.rules.tables import read_data_file
from qlint.validation.schemas import bundled_names, bundled_schema

TABLES = [name.removesuffix("-table") for name in bundled_names() if name.endswith("-table")]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_fits_its_schema(name):
    validator = Draft202012Validator(bundled_schema(f"{name}-table"))
    errors = validator.iter_errors(read_data_file(f"{name}.toml"))
    assert [error.message for error in errors] == []


def test_every_spelled_setting_is_a_field():
    keys = bundled_schema("settings-table")["additionalProperties"]["properties"]["keys"]
    assert set(keys["propertyNames"]["enum"]) <= set(ModelSettings._fields)
