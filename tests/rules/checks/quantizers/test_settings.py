import json
from functools import partial

import pytest

from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import (
    AT,
    DOWN,
    FP8,
    INDEX,
    INT4,
    MODEL,
    MODULES,
    SCHEMES,
    UP,
    compressed,
    file_of,
    tensors_of,
    write_model,
    write_shards,
)
from tests.support import DELETE, edited, found, lint, skipped, write

WEIGHTS = "/config_groups/a/weights"


def messages(**options):
    return [each.message for each in lint(**options).findings]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_part_is_needed(scheme):
    layout, settings = SCHEMES[scheme]
    tensors = tensors_of(layout)
    write_model(tensors, settings)
    assert found(deep=True) == []
    assert skipped() == {MODEL: ["architecture"]}
    values, *parts = layout(1, 64)
    for part in parts:
        write_model(edited(tensors, {f"/{UP}{part}": DELETE}), settings)
        assert found() == [f"E quant-companion-missing {MODEL}#/{UP}{values}"]


@pytest.mark.parametrize(
    ("scheme", "pointer", "wrong", "severity"),
    [
        ("gptq", "/bits", 8, "E"),
        ("gptq", "/group_size", 128, "E"),
        ("awq", "/bits", 8, "E"),
        ("awq", "/group_size", 64, "E"),
        ("auto-round", "/bits", 2, "E"),
        ("bnb", "/load_in_8bit", True, "E"),
        ("bnb", "/bnb_4bit_quant_type", "fp4", "W"),
        ("ct", f"{WEIGHTS}/num_bits", 8, "E"),
        ("ct", f"{WEIGHTS}/group_size", 16, "E"),
        ("ct", f"{WEIGHTS}/symmetric", False, "E"),
        ("ct-fp8", f"{WEIGHTS}/num_bits", 4, "E"),
        ("ct-fp8", f"{WEIGHTS}/strategy", "channel", "E"),
        ("modelopt", "/quant_algo", "FP8", "E"),
    ],
)
def test_one_wrong_setting_is_one_finding(scheme, pointer, wrong, severity):
    layout, settings = SCHEMES[scheme]
    write_model(tensors_of(layout), edited(settings, {pointer: wrong}))
    assert found() == [f"{severity} quant-setting-mismatch {AT}{pointer}"]


def test_the_finding_names_the_value_and_hides_no_other_fault():
    tensors = edited(tensors_of(models.gptq), {f"/{UP}.qzeros": DELETE})
    write_model(tensors, SCHEMES["gptq"][1] | {"bits": 8})
    assert messages() == [
        "bits is 8, but the tensors of 5 packed weights fit 4",
        f'"{UP}.qweight" has no "{UP}.qzeros", which 4-bit GPTQ needs',
    ]


def test_a_setting_that_is_left_to_its_default():
    write_model(tensors_of(models.awq), {"quant_method": "awq"})
    assert found() == [f"E quant-setting-mismatch {AT}"]
    assert messages() == [
        '"quantization_config" has no group_size, but the tensors of 6 packed weights fit 32'
    ]


def test_a_setting_that_is_null_is_not_called_absent():
    write_model(tensors_of(models.bnb), SCHEMES["bnb"][1] | {"bnb_4bit_quant_type": None})
    assert messages() == [
        'bnb_4bit_quant_type is null, but the tensors of 6 packed weights fit "nf4"'
    ]


@pytest.mark.parametrize("key", ["version", "format", "checkpoint_format"])
def test_a_setting_is_blamed_under_the_key_that_it_has(key):
    write_model(tensors_of(models.awq), SCHEMES["awq"][1] | {key: "gemv"})
    assert found() == [f"E quant-setting-mismatch {AT}/{key}"]


def modelopt_in_groups_of(size):
    return SCHEMES["modelopt"][1] | {"config_groups": {"a": {"weights": {"group_size": size}}}}


def test_modelopt_has_its_group_size_in_a_group():
    write_model(tensors_of(models.nvfp4), modelopt_in_groups_of(16))
    assert found() == []
    write_model(tensors_of(models.nvfp4), modelopt_in_groups_of(32))
    assert found() == [f"E quant-setting-mismatch {AT}{WEIGHTS}/group_size"]


@pytest.mark.parametrize("settings", [modelopt_in_groups_of(16), SCHEMES["modelopt"][1]])
def test_nvfp4_with_half_of_its_scales_is_no_fault_of_the_settings(settings):
    def halved(n, k):
        return models.nvfp4(n, k) | {".weight_scale": ("F8_E4M3", [n, k // 32])}

    write_model(tensors_of(halved), settings)
    first = next(iter(MODULES))
    assert found() == [f"E quant-shape-mismatch {MODEL}#/{first}.weight_scale/shape/1"]


def test_only_weight_shape_shows_the_bits_of_a_scale_for_each_row():
    weights = {"num_bits": 8, "strategy": "channel"}
    tensors = tensors_of(partial(models.packed, group=None))
    write_model(tensors, compressed(a=INT4 | {"weights": weights}))
    assert found() == [f"E quant-setting-mismatch {AT}{WEIGHTS}/num_bits"]
    assert found(payloads="skip") == []


@pytest.mark.parametrize(("key", "wrong"), [("bits", 8), ("group_size", 16)])
def test_the_hidden_size_tells_the_bits_from_the_group_size(key, wrong):
    write_model(tensors_of(models.mlx), models.GROUPED | {key: wrong}, hidden_size=64)
    assert found() == [f"W quant-setting-mismatch config.json#/quantization/{key}"]


def test_without_it_both_are_named():
    write_model(tensors_of(models.mlx), models.GROUPED | {"bits": 8})
    assert [each.help for each in lint().findings] == ["group_size 16 would fit them too"]


@pytest.mark.parametrize(
    ("scheme", "key", "entry"),
    [("gptq", "dynamic", r"+:.*\.1\.mlp\.up_proj"), ("auto-round", "extra_config", UP)],
)
def test_a_module_with_settings_of_its_own(scheme, key, entry):
    tensors = tensors_of(models.gptq, {UP: partial(models.gptq, bits=8)})
    settings = SCHEMES[scheme][1]
    write_model(tensors, settings | {key: {entry: {"bits": 8}}})
    assert found() == []
    write_model(tensors, settings | {key: {entry: {"bits": 2}}})
    assert found() == [f"E quant-setting-mismatch {AT}/{key}/{entry}/bits"]
    write_model(tensors, settings)
    assert found() == [f"E quant-shape-mismatch {MODEL}#/{UP}.scales/shape/0"]


def test_a_target_by_name_counts_for_more_than_one_by_class():
    attention = {name: models.fp8 for name in MODULES if "attn" in name}
    settings = compressed(a=INT4, b=FP8 | {"targets": ["re:.*self_attn.*"]})
    write_model(tensors_of(models.packed, attention), settings)
    assert found() == []
    wrong = edited(settings, {f"{WEIGHTS}/num_bits": 8})
    write_model(tensors_of(models.packed, attention), wrong)
    assert found() == [f"E quant-setting-mismatch {AT}{WEIGHTS}/num_bits"]


@pytest.mark.parametrize(("count", "findings"), [(3, 3), (5, 1)])
def test_scales_that_some_modules_have_are_no_fault_of_the_settings(count, findings):
    lacking = list(MODULES)[:count]
    changes = {f"/{name}.input_scale": DELETE for name in lacking}
    write_model(edited(tensors_of(models.nvfp4), changes), SCHEMES["modelopt"][1])
    expected = [f"E quant-companion-missing {MODEL}#/{name}.weight" for name in lacking]
    assert sorted(found()) == sorted(expected[:findings])


def test_modelopt_has_a_file_of_its_own():
    name = "hf_quant_config.json"
    write({MODEL: file_of(tensors_of(models.nvfp4)), "config.json": {}})
    write({name: {"quantization": {"quant_algo": "NVFP4", "group_size": 16}}})
    assert found() == []
    write({name: {"quantization": {"quant_algo": "NVFP4", "group_size": 32}}})
    assert found(name) == [f"E quant-setting-mismatch {name}#/quantization/group_size"]


def test_the_scales_of_the_kv_cache():
    block = "model.layers.{}.self_attn"
    scales = {f"{block.format(n)}.{x}_scale": ("F32", [1]) for n in (0, 1) for x in "kv"}
    tensors, plain = tensors_of(models.fp8), SCHEMES["ct-fp8"][1]
    settings = plain | {"kv_cache_scheme": {"num_bits": 8}}
    write_model(tensors | scales, settings)
    assert found() == []
    write_model(tensors, settings)
    assert found() == [f"W quant-companion-missing {MODEL}#/{block.format(0)}.k_proj.weight"]
    scales.popitem()
    write_model(tensors | scales, settings)
    assert found() == [f"E quant-companion-missing {MODEL}#/{block.format(1)}.k_proj.weight"]
    write_model(tensors | scales, plain)
    assert found() == []


@pytest.mark.parametrize("scheme", ["gptq", "awq", "auto-round", "bnb", "ct", "modelopt"])
def test_settings_left_beside_plain_weights(scheme):
    write_model(tensors_of(models.plain), SCHEMES[scheme][1])
    assert found() == [f"E config-mismatch {MODEL}#/{next(iter(MODULES))}.weight"]


def test_settings_for_activations_alone_are_no_error():
    write_model(tensors_of(models.plain), compressed(a={"input_activations": {"dynamic": True}}))
    assert not lint().failed


@pytest.mark.parametrize(("config", "severity"), [({}, "E"), ({"auto_map": {"a": "b.C"}}, "W")])
def test_settings_without_a_method(config, severity):
    write({MODEL: file_of(tensors_of(models.gptq))})
    write({"config.json": {"quantization_config": {"bits": 4}, **config}})
    assert found() == [f"{severity} quant-method-missing {AT}"]


@pytest.mark.parametrize("is_sharded", [False, True])
def test_torchao_describes_its_weights_in_the_header(is_sharded):
    def check(tensors, metadata):
        if is_sharded:
            write_shards(tensors, metadata=metadata)
        else:
            write({MODEL: file_of(tensors, metadata)})
        return [each.replace(f"{INDEX}#/weight_map", "#").split("#") for each in found()]

    def rules_and_places(*arguments):
        return [(" ".join(rule.split()[:2]), at) for rule, at in check(*arguments)]

    write({"config.json": {"quantization_config": {"quant_method": "torchao"}}})
    entry = {"_type": "Int8Tensor", "_tensor_data_names": ["qdata", "scale"]}
    metadata = {
        f"{name}.weight": json.dumps(entry | {"_data": {"block_size": [1, inputs]}})
        for name, (_, inputs) in MODULES.items()
    }
    metadata["tensor_names"] = json.dumps(list(metadata))
    tensors, scale = tensors_of(models.torchao), f"/{DOWN}._weight_scale"
    assert check(tensors, metadata) == []
    assert rules_and_places(edited(tensors, {scale: DELETE}), metadata) == [
        ("E quant-companion-missing", f"/{DOWN}._weight_qdata")
    ]
    assert rules_and_places(edited(tensors, {scale: ("F32", [64, 2])}), metadata) == [
        ("E quant-shape-mismatch", f"{scale}/shape/1")
    ]
    assert rules_and_places(tensors, {"format": "pt"}) == [
        ("E quant-metadata-missing", f"/{next(iter(MODULES))}._weight_qdata")
    ]


def _pointers(value, at=""):
    members = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, member in members:
        yield f"{at}/{key}"
        yield from _pointers(member, f"{at}/{key}")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_no_setting_of_the_wrong_type_crashes_a_rule(scheme):
    layout, settings = SCHEMES[scheme]
    tensors = tensors_of(layout, {DOWN: models.plain})
    for pointer in _pointers(settings):
        for odd in (None, 0, "(", [{}], {"a": []}):
            write_model(tensors, edited(settings, {pointer: odd}))
            assert lint().errors == []
