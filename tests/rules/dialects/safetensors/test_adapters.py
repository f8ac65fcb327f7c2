"""PEFT adapters. The names and shapes follow what peft 0.22 saves."""

import json

import pytest

from tests.builders import header_of, safetensors_file
from tests.support import DELETE, edited, found, lint, skipped, write

FILE, CONFIG = "adapter_model.safetensors", "adapter_config.json"
PREFIX = "base_model.model."
Q0, V0, Q1, V1 = (f"model.layers.{n}.attn.{part}_proj" for n in (0, 1) for part in "qv")
SETTINGS = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["q_proj", "v_proj"]}
EXPERTS = "model.layers.0.mlp.experts"


def pair(module, rank=2):
    return {f"{module}.lora_A.weight": [rank, 8], f"{module}.lora_B.weight": [6, rank]}


def each_module(suffix):
    return {f"{module}.{suffix}": [6] for module in (Q0, V0, Q1, V1)}


LORA = pair(Q0) | pair(V0) | pair(Q1) | pair(V1)
EMBEDDING = {
    "model.embed_tokens.lora_embedding_A": [2, 9],
    "model.embed_tokens.lora_embedding_B": [8, 2],
    "model.embed_tokens.base_layer.weight": [9, 8],
}
HEAD = {"lm_head.weight": [9, 8]}


def check(settings=None, shapes=LORA, prefix=PREFIX, name=FILE):
    changes = {f"/{key}": value for key, value in (settings or {}).items()}
    header = header_of({prefix + key: ("F32", shape) for key, shape in shapes.items()})
    write({name: safetensors_file(header), CONFIG: edited(SETTINGS, changes)})
    return found()


def renamed(old, new):
    return {name.replace(old, new): shape for name, shape in LORA.items()}


@pytest.mark.parametrize(
    ("settings", "shapes"),
    [
        ({}, LORA),
        ({"a_later_key": {}, "task_type": None, "use_dora": None}, LORA),
        ({}, renamed(".weight", ".default.weight")),
        ({"r": DELETE}, pair(Q0, 8) | pair(V0, 8)),
        ({"target_modules": r".*\.(q|v)_proj"}, LORA),
        ({"target_modules": r"(?:.*?(?:model|text).*?(?:attn|mlp).*?(?:q_proj|v_proj).*?)"}, LORA),
        ({"target_modules": "all-linear"}, LORA),
        ({"target_modules": None}, LORA),
        ({"target_modules": [Q0, V0, Q1, V1], "layers_to_transform": [0]}, LORA),
        ({"layers_to_transform": 1}, pair(Q1) | pair(V1)),
        ({"layers_to_transform": []}, LORA),
        ({"exclude_modules": ["v_proj"]}, pair(Q0)),
        ({"exclude_modules": ".*v_proj"}, pair(Q0)),
        ({"rank_pattern": {"1.attn.v_proj": 3, "v_proj": 2}}, LORA | pair(V1, 3)),
        ({"rank_pattern": {r"[1-9]\..*v_proj": 3, f"^{Q0}": 1}}, LORA | pair(V1, 3) | pair(Q0, 1)),
        ({"layers_to_transform": [0, 1], "layers_pattern": "layers"}, LORA),
        ({"layers_to_transform": [0, 1], "layers_pattern": ["h", "model.layers"]}, LORA),
        ({"layers_pattern": ""}, LORA),
        ({"alpha_pattern": {"v_proj": 8, r"0\..*q_proj": 2}}, LORA),
        ({"use_dora": True}, LORA | each_module("lora_magnitude_vector")),
        ({"use_dora": True}, LORA | each_module("lora_magnitude_vector.weight")),
        ({"lora_bias": True}, LORA | each_module("lora_B.bias")),
        ({"bias": "all"}, LORA | each_module("base_layer.bias") | {"model.norm.bias": [8]}),
        ({"target_modules": ["embed_tokens"]}, EMBEDDING | HEAD),
        ({"target_modules": ["q_proj"]}, pair(Q0) | {f"{Q0}.weight": [6, 8]}),
        (
            {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
            EMBEDDING | pair("lm_head"),
        ),
        ({"modules_to_save": ["lm_head"]}, LORA | HEAD | {"model.embed_tokens.weight": [9, 8]}),
        ({"modules_to_save": ["v_proj"]}, pair(Q0) | {f"{V0}.weight": [6, 8]}),
        ({"trainable_token_indices": [1]}, LORA | HEAD),
        ({"task_type": "SEQ_CLS"}, LORA | {"score.weight": [2, 8]}),
        (
            {"task_type": "SEQ_CLS", "modules_to_save": ["classifier", "score"]},
            LORA | {"score.weight": [2, 8]},
        ),
        (
            {"target_parameters": ["experts.up", "experts.down"]},
            LORA | pair(EXPERTS, 6) | pair(f"{EXPERTS}.base_layer", 6),
        ),
        ({"target_parameters": ["down_proj"]}, LORA | pair(EXPERTS, 6)),
        ({"target_modules": ["attn"]}, pair("attn") | pair("attn.base_layer.out_proj")),
        (
            {"target_modules": ["conv"]},
            {"conv.lora_A.weight": [2, 4, 3, 3], "conv.lora_B.weight": [8, 1, 1, 1]},
        ),
        ({"use_bdlora": {"nblocks": 2}}, LORA | {f"{Q0}.lora_B.weight": [6, 1]}),
        (
            {"target_modules": ["c_attn"], "enable_lora": [True, False, True]},
            {"c_attn.lora_A.weight": [4, 8], "c_attn.lora_B.weight": [16, 2, 1]},
        ),
        ({"peft_type": "ADALORA", "rank_pattern": None}, pair(Q0, 5) | pair(V0, 3)),
        ({"peft_type": "IA3"}, each_module("ia3_l")),
        ({"peft_type": "LATER"}, {f"{Q0}.lora_B.weight": [6, 2]}),
    ],
)
def test_healthy_adapters(settings, shapes):
    assert check(settings, shapes) == []


DEEP = [f"model.layers.{n}.attn.q_proj" for n in range(8)]
WITHOUT_ONE = {
    name: shape for module in DEEP if module != DEEP[3] for name, shape in pair(module).items()
}


@pytest.mark.parametrize(
    ("settings", "shapes"),
    [
        ({"layers_to_transform": [0, 1, 2, 4, 5, 6, 7]}, {}),
        ({"exclude_modules": [DEEP[3]]}, {}),
        ({"target_modules": r".*\.[^3]\.attn\.q_proj"}, {}),
        ({"modules_to_save": [DEEP[3]]}, {f"{DEEP[3]}.weight": [6, 8]}),
        ({"rank_pattern": {DEEP[3]: 1}}, pair(DEEP[3], 1)),
    ],
)
def test_settings_may_set_one_layer_apart(settings, shapes):
    assert check({"target_modules": ["q_proj"], **settings}, WITHOUT_ONE | shapes) == []


@pytest.mark.parametrize("layers", [None, list(range(8))])
def test_a_chosen_layer_that_is_absent(layers):
    assert check({"target_modules": ["q_proj"], "layers_to_transform": layers}, WITHOUT_ONE) == [
        f"W layer-tensor-missing {FILE}#/{PREFIX}{DEEP[2]}.lora_A.weight"
    ]


def test_a_rank_that_all_layers_have_explains_no_odd_shape():
    settings = {"target_modules": ["q_proj"], "rank_pattern": {"q_proj": 2}}
    odd = f"{DEEP[3]}.lora_A.weight"
    assert check(settings, WITHOUT_ONE | pair(DEEP[3]) | {odd: [2, 9]}) == [
        f"W layer-outlier {FILE}#/{PREFIX}{odd}/shape/1"
    ]


@pytest.mark.parametrize(
    ("settings", "shapes", "expected"),
    [
        ({"r": 4}, LORA, "E adapter-rank-mismatch /r"),
        ({"r": 1}, LORA, "E adapter-rank-mismatch /r"),
        ({"r": DELETE}, LORA, "E adapter-rank-mismatch "),
        ({}, LORA | pair(V1, 3), "E adapter-rank-mismatch /r"),
        ({"rank_pattern": {"v_proj": 3}}, LORA, "E adapter-rank-mismatch /rank_pattern/v_proj"),
        (
            {"target_parameters": ["experts.up"]},
            LORA | pair(EXPERTS, 3),
            "E adapter-rank-mismatch /r",
        ),
        ({"target_modules": ["q_proj"]}, LORA, "E adapter-module-untargeted /target_modules"),
        (
            {"target_modules": ["q_proj", "_proj"]},
            LORA,
            "E adapter-module-untargeted /target_modules",
        ),
        ({"target_modules": "q_proj|v_proj"}, LORA, "E adapter-module-untargeted /target_modules"),
        ({}, LORA | pair("lm_head"), "E adapter-module-untargeted /target_modules"),
        ({"exclude_modules": [V1]}, LORA, "E adapter-module-untargeted /exclude_modules"),
        ({"layers_to_transform": 0}, LORA, "E adapter-module-untargeted /layers_to_transform"),
        ({}, pair(Q0), "W adapter-target-unused /target_modules/1"),
        ({"target_modules": "*_proj"}, LORA, "E adapter-setting-invalid /target_modules"),
        ({"rank_pattern": {"(": 2}}, LORA, "E adapter-setting-invalid /rank_pattern/("),
        ({"r": 2.0}, LORA, "E adapter-setting-invalid /r"),
        (
            {"target_modules": ".*", "layers_to_transform": [0]},
            LORA,
            "E adapter-setting-invalid /layers_to_transform",
        ),
        ({"use_dora": True}, LORA, "E adapter-option-mismatch /use_dora"),
        ({}, LORA | each_module("lora_magnitude_vector"), "E adapter-option-mismatch "),
        (
            {"lora_bias": False},
            LORA | each_module("lora_B.bias"),
            "E adapter-option-mismatch /lora_bias",
        ),
        (
            {"modules_to_save": ["lm_head"]},
            LORA,
            "W adapter-saved-module-missing /modules_to_save/0",
        ),
        (
            {"task_type": "SEQ_CLS", "modules_to_save": ["classifier", "score"]},
            LORA,
            "W adapter-saved-module-missing /modules_to_save/0",
        ),
        (
            {"modules_to_save": None},
            LORA | HEAD,
            "W adapter-saved-module-unlisted /modules_to_save",
        ),
        ({"r": "2"}, LORA, "E schema-violation /r"),
        ({"peft_type": DELETE}, LORA, "E schema-violation "),
        ({"peft_type": "lora"}, LORA, "E schema-violation /peft_type"),
        ({"target_modules": [1]}, LORA, "E schema-violation /target_modules/0"),
        ({"task_type": "CASUAL_LM"}, LORA, "W schema-violation /task_type"),
    ],
)
def test_a_fault_in_the_settings(settings, shapes, expected):
    grade, _, pointer = expected.rpartition(" ")
    assert check(settings, shapes) == [f"{grade} {CONFIG}#{pointer}"]


@pytest.mark.parametrize(
    ("prefix", "shapes", "rule", "pointer"),
    [
        (PREFIX, {}, "no-tensors", ""),
        ("", LORA, "adapter-tensor-misnamed", f"/{Q0}.lora_A.weight"),
        (
            PREFIX,
            renamed(".weight", ".mine.weight"),
            "adapter-tensor-misnamed",
            f"/{PREFIX}{Q0}.lora_A.mine.weight",
        ),
        (f"module.{PREFIX}", LORA, "tensor-name-wrapped", f"/module.{PREFIX}{Q0}.lora_A.weight"),
        (PREFIX * 2, LORA, "tensor-name-wrapped", f"/{PREFIX * 2}{Q0}.lora_A.weight"),
        (
            f"{PREFIX}_orig_mod.",
            LORA,
            "tensor-name-wrapped",
            f"/{PREFIX}_orig_mod.{Q0}.lora_A.weight",
        ),
        (
            PREFIX,
            pair(Q0) | {f"{V0}.lora_B.weight": [6, 2]},
            "adapter-pair-mismatch",
            f"/{PREFIX}{V0}.lora_B.weight",
        ),
        (
            PREFIX,
            LORA | {f"{V0}.lora_A.weight": [4, 8]},
            "adapter-pair-mismatch",
            f"/{PREFIX}{V0}.lora_B.weight/shape",
        ),
        (
            PREFIX,
            {name: [0] for name in LORA},
            "weight-empty",
            f"/{PREFIX}{Q0}.lora_A.weight/shape",
        ),
    ],
)
def test_a_fault_in_the_tensors(prefix, shapes, rule, pointer):
    assert check({}, shapes, prefix) == [f"E {rule} {FILE}#{pointer}"]


def test_the_rank_that_would_fit_is_named():
    check({"r": 4})
    (finding,) = lint(CONFIG).findings
    assert finding.message == (
        f'r gives "{Q0}" the rank 4, but its tensors have 2 (and 3 more modules)'
    )
    assert finding.help == "set it to 2"


@pytest.mark.parametrize("pattern", [r"(.*)*(.*)*\1\2[!#]", "(a{9999}){9999}"])
def test_a_costly_pattern_is_skipped(pattern):
    assert check({"target_modules": pattern}) == []
    assert list(skipped()[FILE]) == ["adapter"]


def test_an_intricate_pattern_that_runs_quickly_is_judged():
    pattern = r"(?!.*vision)(?:\w+\.)*(?:\d+\.)+.*.*\.(%s)_proj"
    assert check({"target_modules": pattern % "q|v"}) == []
    assert skipped()[FILE] == []


def test_other_tools_adapters_are_left_alone():
    assert check({"r": 4}, {f"{Q0}.lora_A.weight": [2, 8]}, "", "style.safetensors") == []
    write({CONFIG: {"fine_tune_type": "lora", "lora_parameters": {"rank": 8}}})
    write({FILE: safetensors_file(header_of({f"{Q0}.lora_a": ("F32", [8, 2])}))})
    assert found() == []


def test_prompt_tuning_has_no_prefix():
    settings = {"peft_type": "PROMPT_TUNING", "target_modules": DELETE}
    assert check(settings, {"prompt_embeddings": [5, 8]}, "") == []


def test_a_repeated_key():
    check()
    write({CONFIG: json.dumps(SETTINGS).replace("{", '{"lora_alpha": 8, ')})
    assert found() == [f"W duplicate-key {CONFIG}#/lora_alpha"]


@pytest.mark.parametrize("key", ["r", "target_modules", "exclude_modules", "rank_pattern"])
@pytest.mark.parametrize("value", [[[]], {"a": []}, -1, 1e400, True])
def test_a_value_of_the_wrong_kind_is_one_finding(key, value):
    (finding,) = check({key: value})
    assert finding.startswith(f"E schema-violation {CONFIG}#/{key}")


@pytest.mark.parametrize(
    ("rows", "added_id", "others", "is_reported"),
    [
        (4, 3, {}, False),
        (128, 3, {}, False),
        (256, 3, {}, True),
        (3, 3, {}, True),
        (4, 0, {}, True),
        (4, None, {}, True),
        (4, 3, {"model.norm.weight": [8]}, True),
    ],
)
def test_an_embedding_that_grew_with_its_tokenizer(rows, added_id, others, is_reported):
    added = [] if added_id is None else [{"id": added_id, "content": "<pad>"}]
    vocabulary = {"vocab": {"<pad>" if added_id == 0 else "a": 0, "b": 1, "c": 2}}
    write({"tokenizer.json": {"added_tokens": added, "model": vocabulary}})
    saved = {"model.embed_tokens.weight": [rows, 8], "lm_head.weight": [rows, 8]}
    expected = [f"W adapter-saved-module-unlisted {CONFIG}#"] if is_reported else []
    assert check(shapes=LORA | saved | others) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"layers_to_transform": [0, 1], "layers_pattern": "h"}, "E adapter-module-untargeted"),
        ({"layers_to_transform": [0, 1], "layers_pattern": "("}, "E adapter-setting-invalid"),
        ({"layers_pattern": "layers"}, "E adapter-setting-invalid"),
    ],
)
def test_layers_pattern(settings, expected):
    assert check(settings) == [f"{expected} {CONFIG}#/layers_pattern"]


@pytest.mark.parametrize("setting", ["rank_pattern", "alpha_pattern"])
@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("proj", "W adapter-target-unused"),
        ("k_.*", "W adapter-target-unused"),
        ("*_proj", "E adapter-setting-invalid"),
    ],
)
def test_a_key_that_fits_no_module(setting, key, expected):
    assert check({setting: {key: 3}}) == [f"{expected} {CONFIG}#/{setting}/{key}"]


def test_a_wrong_rank_explains_a_key_that_fits_no_module():
    shapes = LORA | pair(V0, 3) | pair(V1, 3)
    assert check({"rank_pattern": {"v_prj": 3}}, shapes) == [f"E adapter-rank-mismatch {CONFIG}#/r"]
