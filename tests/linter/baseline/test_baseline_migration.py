"""Entries that a release wrote under another id. Those here are as that release wrote them."""

from pathlib import Path

import pytest
import yaml

from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import (
    AT,
    INDEX,
    MODEL,
    MODULES,
    SCHEMES,
    UP,
    file_of,
    tensors_of,
    write_model,
    write_shards,
)
from tests.support import edited, found, lint, write

BASELINE = "accepted.yaml"
SHAPE, COMPANION = "quant-shape-mismatch", "quant-companion-missing"
BITS = f"E quant-setting-mismatch {AT}/bits"


def accept(*entries):
    findings = [dict(zip(("rule", "file", "subject"), each, strict=True)) for each in entries]
    write({BASELINE: yaml.safe_dump({"version": 1, "findings": findings})})


def for_each_weight(rule, suffix=".qweight"):
    return [(rule, MODEL, module + suffix) for module in MODULES]


def assert_all_accepted(count):
    report = lint(baseline=BASELINE)
    assert (report.findings, report.baselined, report.unmatched) == ([], count, 0)
    assert found() != []


def write_offsets(*offsets):
    entry = {"name": "w", "enc_type": "PER_CHANNEL", "dtype": "INT", "bw": 8, "is_sym": False}
    entry |= {"scale": [0.5] * len(offsets), "offset": offsets}
    whole = {"version": "1.0.0", "activation_encodings": [], "param_encodings": [entry]}
    write({"m.encodings": whole})


def violation(pointer):
    return "schema-violation", "m.encodings", pointer


@pytest.mark.parametrize(
    ("offsets", "blamed"),
    [((-3.3, -4), [0]), ((-4, -3.5), [1]), ((-3.5, -4, -4), [0]), ((-3.3, 4.2), [0, 1])],
)
def test_fractional_offsets(offsets, blamed):
    write_offsets(*offsets)
    accept(*(violation(f"/param_encodings/0/offset/{index}") for index in blamed))
    assert_all_accepted(len(blamed))


def test_a_fractional_offset_in_the_dictionary_layout():
    channels = [{"bitwidth": 8, "scale": 0.5, "offset": offset} for offset in (-3.5, -3)]
    write({"m.encodings": {"activation_encodings": {}, "param_encodings": {"w": channels}}})
    accept(violation("/param_encodings/w/0/offset"))
    assert_all_accepted(1)


@pytest.mark.parametrize(("offsets", "index"), [((9, -4), 0), ((-3.3, -4.4), 1), ((-3.3, 9), 1)])
def test_an_offsets_entry_hides_no_other_fault(offsets, index):
    write_offsets(*offsets)
    accept(violation("/param_encodings/0/offset/0"))
    place = f"m.encodings#/param_encodings/0/offset/{index}"
    assert found(baseline=BASELINE) == [f"E zero-point-out-of-range {place}"]


def test_a_single_file_beside_the_shards():
    write_shards({"w": ("F16", [4])})
    write({name: file_of({"w": ("F16", [4])}) for name in (MODEL, "old.safetensors")})
    stray = "shard-unreferenced", INDEX, "old.safetensors"
    accept(("shard-unreferenced", INDEX, MODEL), stray)
    assert_all_accepted(2)
    accept(stray)
    assert found(baseline=BASELINE) == [f"E index-shadowed {INDEX}#/weight_map"]


@pytest.mark.parametrize(
    ("scheme", "pointer", "wrong", "rule", "suffix"),
    [
        ("gptq", "/bits", 8, SHAPE, ".qweight"),
        ("awq", "/group_size", 64, SHAPE, ".qweight"),
        ("ct", "/config_groups/a/weights/symmetric", False, COMPANION, ".weight_packed"),
    ],
)
def test_a_wrong_setting(scheme, pointer, wrong, rule, suffix):
    layout, settings = SCHEMES[scheme]
    if scheme == "ct":
        settings = settings | {"format": "pack-quantized"}
    write_model(tensors_of(layout), edited(settings, {pointer: wrong}))
    accept(*for_each_weight(rule, suffix))
    assert_all_accepted(len(MODULES))


def test_a_wrong_setting_whose_weights_straddle_shards():
    tensors = list(tensors_of(models.gptq).items())
    first, second = write_shards(dict(tensors[:8]), dict(tensors[8:]))
    write({"config.json": {"quantization_config": SCHEMES["gptq"][1] | {"bits": 8}}})
    homes = [first] * 3 + [second] * 3
    accept(*((SHAPE, home, f"{name}.qweight") for home, name in zip(homes, MODULES, strict=True)))
    assert_all_accepted(len(MODULES))


def write_wrong_bits(changes=None):
    write_model(edited(tensors_of(models.gptq), changes or {}), SCHEMES["gptq"][1] | {"bits": 8})


@pytest.mark.parametrize("entries", [for_each_weight(SHAPE)[1:], for_each_weight(COMPANION)])
def test_entries_for_other_faults_of_weights_do_not_accept_a_setting(entries):
    write_wrong_bits()
    accept(*entries)
    assert found(baseline=BASELINE) == [BITS]


def test_an_entry_goes_on_matching_under_its_own_id():
    write_wrong_bits({f"/{UP}.scales": ("F16", [2, 7])})
    accept((SHAPE, MODEL, f"{UP}.qweight"))
    assert found(baseline=BASELINE) == [BITS]
    accept(*for_each_weight(SHAPE))
    assert_all_accepted(len(MODULES))


def test_writing_again_replaces_the_old_entries(cli):
    write_wrong_bits()
    accept(*for_each_weight(SHAPE))
    assert cli("--write-baseline", BASELINE).status == 0
    assert yaml.safe_load(Path(BASELINE).read_text())["findings"] == [
        {"rule": "quant-setting-mismatch", "file": "config.json", "subject": "bits"}
    ]


def setting(subject):
    return "quant-setting-mismatch", "config.json", subject


def write_nvfp4(group, declared=None):
    def layout(n, k):
        return models.nvfp4(n, k) | {".weight_scale": ("F8_E4M3", [n, k // group])}

    groups = {"config_groups": {"a": {"weights": {"group_size": declared}}}} if declared else {}
    write_model(tensors_of(layout), SCHEMES["modelopt"][1] | groups)


@pytest.mark.parametrize("declared", [None, 16])
@pytest.mark.parametrize("entries", [[setting("group_size")], for_each_weight(SHAPE, ".weight")])
def test_nvfp4_scales_for_groups_of_32(entries, declared):
    write_nvfp4(32, declared)
    accept(*entries)
    assert_all_accepted(len(entries))


def test_an_entry_for_the_group_size_hides_no_other_scales():
    write_nvfp4(8)
    accept(setting("group_size"))
    first = next(iter(MODULES))
    assert found(baseline=BASELINE) == [f"E {SHAPE} {MODEL}#/{first}.weight_scale/shape/1"]


@pytest.mark.parametrize("entries", [[setting("group_size")], for_each_weight(SHAPE, ".weight")])
def test_a_wrong_group_size_in_a_group_of_modelopt(entries):
    write_nvfp4(16, declared=32)
    accept(*entries)
    assert_all_accepted(len(entries))


@pytest.mark.parametrize("key", ["format", "checkpoint_format"])
@pytest.mark.parametrize("entries", [[setting("version")], for_each_weight(SHAPE)])
def test_a_wrong_version_of_awq_under_another_key(key, entries):
    write_model(tensors_of(models.awq), SCHEMES["awq"][1] | {key: "gemv"})
    accept(*entries)
    assert_all_accepted(len(entries))
