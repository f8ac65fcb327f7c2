"""Quantizers that are one row of the table, and the endings that follow from the rows."""

import pytest
from jsonschema import Draft202012Validator

from qlint.rules.checks.quantizers import table
from qlint.rules.tables import read_data_file
from qlint.validation.schemas import bundled_schema
from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import AT, MODEL, SCHEMES, UP, tensors_of, write_model
from tests.rules.checks.quantizers.test_inventory import packings
from tests.support import found

FBGEMM = SCHEMES["fbgemm-fp8"][1]


@pytest.mark.parametrize(
    ("suffix", "part", "place"),
    [
        (".weight_scale", ("F32", [64, 1]), "/shape/0"),
        (".weight_scale", ("F32", [96]), "/shape"),
        (".weight", ("I8", [96, 64]), "/dtype"),
        (".weight_scale", ("BF16", [96, 1]), None),  # the loader casts it
    ],
)
def test_fbgemm_has_a_column_of_scales(suffix, part, place):
    write_model(tensors_of(models.fbgemm) | {UP + suffix: part}, FBGEMM)
    faults = [f"E quant-shape-mismatch {MODEL}#/{UP}{suffix}{place}"] if place else []
    assert found() == faults


def test_fbgemm_lists_its_plain_modules():
    tensors = tensors_of(models.fbgemm, {UP: models.plain})
    write_model(tensors, FBGEMM | {"modules_to_not_convert": [UP]})
    assert found() == []
    write_model(tensors, FBGEMM | {"modules_to_not_convert": ["lm_head"]})
    assert found() == [f"E quant-skip-list-mismatch {AT}/modules_to_not_convert"]


def test_fbgemm_may_pack_only_fused_experts():
    experts = "model.layers.0.feed_forward.experts.down_proj"
    tensors = tensors_of(models.plain)
    write_model(tensors, FBGEMM)
    assert found() == [f"E config-mismatch {MODEL}#/{next(iter(tensors))}"]
    tensors |= {experts: ("F8_E4M3", [2, 8, 4]), f"{experts}_scale": ("F32", [2, 4, 1])}
    assert packings(tensors, FBGEMM)[f"{experts}_scale"] == [experts, False, None, None]
    assert found() == []


def violations(data):
    validator = Draft202012Validator(bundled_schema("quantizers-table"))
    return [error.message for error in validator.iter_errors(data)]


def table_with(per, **sizes):
    scale = {"suffix": ".step", "role": "scale", "per": per}
    layout = {"name": "Acme", "values": ".nibbles", "dtype": "uint8", "bits": 4}
    data = read_data_file("quantizers.toml")
    data["schemes"]["acme"] = {"layouts": [layout | sizes | {"companions": [scale]}]}
    return data


@pytest.fixture
def add_row(monkeypatch):
    def forget():
        table.schemes.cache_clear()
        table.packed_endings.cache_clear()

    def add(per, **sizes):
        data = table_with(per, **sizes)
        assert violations(data) == []
        monkeypatch.setattr(table, "_table", lambda: data)
        forget()

    yield add
    forget()


@pytest.mark.parametrize(
    ("per", "sizes", "right", "wrong", "place"),
    [
        ("tensor", {}, [], [2], "/0"),
        ("channel", {}, [96], [96, 1], ""),
        ("group", {"group": 48}, [96, 2], [96, 1], "/1"),
        ("group", {"group": "width"}, [96, 4], [96, 2], "/1"),
        ("block", {"block": [64, 32]}, [2, 2], [1, 2], "/0"),
        ("block", {"block": "tile"}, [3, 1], [3, 2], "/1"),
    ],
)
def test_a_new_row_needs_no_code(add_row, per, sizes, right, wrong, place):
    add_row(per, **sizes)
    settings = {"quant_method": "acme", "width": 16, "tile": [32, 64]}
    values = {"fc.nibbles": ("U8", [96, 32])}
    described = packings(values | {"fc.step": ("F32", right)}, settings)
    assert described["fc.nibbles"] == ["fc.weight", True, [96, 64], 4]
    assert found() == []
    write_model(values | {"fc.step": ("F32", wrong)}, settings)
    assert found() == [f"E quant-shape-mismatch {MODEL}#/fc.step/shape{place}"]
    write_model(values, settings)
    assert found() == [f"E quant-companion-missing {MODEL}#/fc.nibbles"]


def test_a_new_row_adds_its_endings(add_row):
    add_row("tensor")
    endings = table.packed_endings()
    assert ".nibbles" in endings.values
    assert ".step" in endings.scales
    assert {".nibbles", ".step"} <= set(endings.quantized)


@pytest.mark.parametrize("per", ["group", "block"])
def test_a_row_must_give_the_size_that_its_scales_go_by(per):
    assert violations(table_with(per)) == [f"'{per}' is a required property"]


def test_the_telling_and_the_common_endings_are_those_of_schemes():
    listed = read_data_file("quantizers.toml")["endings"]
    rows = table.schemes().values()
    known = {each for row in rows for each in (*row.values, *row.companions, *row.variants)}
    assert {*listed["telling"], *listed["common"]} <= known
    assert set(listed["common"]).isdisjoint(table.packed_endings().quantized)
