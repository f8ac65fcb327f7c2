import pytest

from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import (
    AT,
    DOWN,
    INDEX,
    INT4,
    MODEL,
    MODULES,
    SCHEMES,
    UP,
    compressed,
    tensors_of,
    write_model,
)
from tests.support import found, lint, skipped, write

RULE = "quant-skip-list-mismatch"


def check(scheme, plain, changes, **config):
    layout, settings = SCHEMES[scheme]
    write_model(
        tensors_of(layout, dict.fromkeys(plain, models.plain)), settings | changes, **config
    )
    return found()


@pytest.mark.parametrize(
    ("scheme", "key", "entry", "severity"),
    [
        ("ct", "ignore", UP, "E"),
        ("ct", "ignore", r"re:.*\.1\.mlp\.up_proj$", "E"),
        ("ct-fp8", "ignore", UP, "E"),
        ("bnb", "llm_int8_skip_modules", "1.mlp.up_proj", "E"),
        ("awq", "modules_to_not_convert", "model.layers.1.*.up_proj", "E"),
        ("fp8", "ignored_layers", UP, "W"),
        ("modelopt", "ignore", "*.1.mlp.up*", "W"),
    ],
)
def test_a_list_both_ways(scheme, key, entry, severity):
    assert check(scheme, [UP], {key: ["lm_head", entry]}) == []
    assert check(scheme, [], {key: ["lm_head", entry]}) == [f"E {RULE} {AT}/{key}/1"]
    assert check(scheme, [UP], {key: ["lm_head"]}) == [f"{severity} {RULE} {AT}/{key}"]


@pytest.mark.parametrize(
    ("scheme", "key", "entry", "value", "severity"),
    [
        ("gptq", "dynamic", f"-:{UP}", {}, "W"),
        ("auto-round", "extra_config", UP, {"bits": 16}, "E"),
    ],
)
def test_an_entry_for_one_module_both_ways(scheme, key, entry, value, severity):
    assert check(scheme, [UP], {key: {entry: value}}) == []
    assert check(scheme, [], {key: {entry: value}}) == [f"E {RULE} {AT}/{key}/{entry}"]
    assert check(scheme, [UP], {}) == [f"{severity} {RULE} {AT}"]


def test_mlx_leaves_modules_plain_without_saying_so():
    at = f"config.json#/quantization/{UP}"
    assert check("mlx", [UP], {}) == check("mlx", [UP], {UP: False}) == []
    assert check("mlx", [], {UP: False}) == [f"E {RULE} {at}"]
    assert check("mlx", [UP], {UP: {"bits": 8}}) == [f"W {RULE} {at}"]


def test_the_messages_name_the_modules():
    check("ct", [UP], {"ignore": [DOWN]})
    assert [each.message for each in lint().findings] == [
        f'"{UP}" is not quantized, but ignore does not leave it out',
        f'ignore leaves out "{DOWN}", which is quantized',
    ]


@pytest.mark.parametrize("entry", ["up", "mlp.up", "model.layers.1.mlp.up", "model.layers.11"])
def test_part_of_a_name_leaves_nothing_out(entry):
    assert check("awq", [], {"modules_to_not_convert": [entry]}) == []


@pytest.mark.parametrize(
    ("scheme", "changes"),
    [
        ("awq", {"modules_to_not_convert": ["1.mlp.up"]}),
        ("fp8", {"ignored_layers": ["model.layers.1.mlp.gate_up_proj"]}),
        ("ct", {"ignore": ["model.thinker.layers.1.mlp.up_proj"]}),
        ("ct", {"ignore": [r"re:model\.language_model\.layers\.1\.mlp\.up.*"]}),
        ("ct", compressed(a=INT4 | {"targets": [name for name in MODULES if name != UP]})),
        ("bnb", {"llm_int8_enable_fp32_cpu_offload": True}),
        ("auto-round", {"block_name_to_quantize": "model.layers.0,model.layers.1.self_attn"}),
    ],
)
def test_other_ways_to_leave_a_module_out(scheme, changes):
    assert check(scheme, [UP], changes) == []


@pytest.mark.parametrize(
    "module", ["model.layers.1.mlp.gate", "model.layers.2.mlp.up_proj", "mtp.layers.0.mlp.up_proj"]
)
def test_routers_and_layers_that_are_not_loaded_need_no_entry(module):
    assert check("ct", [module], {}, num_hidden_layers=2, num_nextn_predict_layers=1) == []


def test_gptq_may_leave_a_module_plain_in_every_layer():
    ups = [name for name in MODULES if name.endswith("up_proj")]
    assert check("gptq", ups, {}) == []
    assert check("awq", ups, {}) == [f"E {RULE} {AT}"]


def test_the_head_and_the_tower_are_targets_of_compressed_tensors():
    tower, at = "visual.blocks.0.attn.qkv", f"{RULE} {AT}/ignore"
    assert check("ct", ["lm_head"], {}, tie_word_embeddings=False) == []
    assert check("ct", ["lm_head"], {"ignore": []}, tie_word_embeddings=True) == []
    assert check("ct", ["lm_head"], {"ignore": []}, tie_word_embeddings=False) == [f"E {at}"]
    assert check("ct", [tower], {"ignore": ["re:model.visual.*"]}) == []
    assert check("ct", [tower], {}) == [f"W {at}"]


def test_an_index_without_its_shards_is_enough():
    names = tensors_of(models.packed, {UP: models.plain})
    write({INDEX: {"metadata": {}, "weight_map": dict.fromkeys(names, "a.safetensors")}})
    write({"config.json": {"quantization_config": SCHEMES["ct"][1]}})
    assert found() == [f"E {RULE} {AT}/ignore"]


@pytest.mark.parametrize("pattern", [r"re:(.*)*(.*)*\1\2[!#]", "re:a{999999999}", "re:("])
def test_a_pattern_that_cannot_be_used_is_a_stated_skip(pattern):
    assert check("ct", [UP], {"ignore": [pattern]}) == []
    assert skipped() == {MODEL: ["architecture", "skip-list"]}


def test_bitsandbytes_leaves_all_experts_plain_or_none():
    experts = [f"model.layers.0.mlp.experts.{number}.up_proj" for number in (0, 1)]
    assert check("bnb", experts, {}) == []
    assert check("awq", experts, {}) == [f"E {RULE} {AT}"]
    assert check("bnb", ["model.layers.0.mlp.shared_experts.up_proj"], {}) == [f"E {RULE} {AT}"]
    mixed = {experts[0]: models.bnb, experts[1]: models.plain}
    write_model(tensors_of(models.bnb, mixed), SCHEMES["bnb"][1])
    assert found() == [f"E {RULE} {AT}"]


@pytest.mark.parametrize(
    ("plain", "changes", "expected"),
    [
        (2, {}, []),
        (1, {}, [f"E {RULE} {AT}"]),
        (2, {"llm_int8_skip_modules": ["lm_head"]}, [f"E {RULE} {AT}/llm_int8_skip_modules"]),
    ],
)
def test_without_a_list_bitsandbytes_leaves_the_last_module_plain(plain, changes, expected):
    layouts = {f"outputs.{n}": models.plain if n == plain else models.bnb for n in range(3)}
    write_model(tensors_of(models.bnb, layouts), SCHEMES["bnb"][1] | changes)
    assert found() == expected


def deep(layout, odd):
    layouts = {f"blocks.{n}.up_proj": odd if n == 3 else layout for n in range(8)}
    return tensors_of(layout, layouts)


def test_an_inner_layer_that_the_settings_set_apart_is_no_outlier():
    settings = SCHEMES["bnb"][1] | {"llm_int8_skip_modules": ["blocks.3"]}
    write_model(deep(models.bnb, models.plain), settings)
    assert found() == []
    settings = SCHEMES["gptq"][1] | {"dynamic": {"blocks.3": {"bits": 8}}}
    write_model(deep(models.gptq, lambda n, k: models.gptq(n, k, bits=8)), settings)
    assert found() == []


def test_an_inner_layer_of_another_size_still_is():
    write_model(deep(models.fp8, lambda n, k: models.fp8(32, k)), SCHEMES["fp8"][1])
    assert found() == [f"W layer-outlier {MODEL}#/blocks.3.up_proj.weight/shape/0"]


@pytest.mark.parametrize(
    ("scheme", "key"),
    [
        ("awq", "modules_to_not_convert"),
        ("bnb", "llm_int8_skip_modules"),
        ("fp8", "ignored_layers"),
    ],
)
def test_a_plain_vision_tower_must_be_listed(scheme, key):
    tower = ["visual.blocks.0.attn.qkv"]
    assert check(scheme, tower, {key: ["lm_head"]}) == [f"W {RULE} {AT}/{key}"]
    assert check(scheme, tower, {key: ["lm_head", "model.visual"]}) == []
    assert check("gptq", tower, {}) == []


@pytest.mark.parametrize(
    ("scheme", "severity", "listed"),
    [
        ("awq", "E", {"modules_to_not_convert": ["shared_expert"]}),
        ("gptq", "W", {"dynamic": {"-:.*shared_expert.*": {}}}),
        ("gptq", "W", {"modules_in_block_to_quantize": [["mlp.experts.0.up_proj"]]}),
    ],
)
def test_a_plain_shared_expert_must_be_listed(scheme, severity, listed):
    layout, settings = SCHEMES[scheme]
    experts = {f"model.layers.{n}.mlp.experts.0.up_proj": layout for n in (0, 1)}
    experts |= {f"model.layers.{n}.mlp.shared_expert.up_proj": models.plain for n in (0, 1)}
    write_model(tensors_of(layout, experts), settings)
    assert found() == [f"{severity} {RULE} {AT}"]
    write_model(tensors_of(layout, experts), settings | listed)
    assert found() == []
