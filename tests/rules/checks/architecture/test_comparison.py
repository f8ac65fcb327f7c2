import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlint.rules.checks.architecture.blame import find_blame
from qlint.rules.checks.architecture.comparison import Gap
from qlint.rules.checks.architecture.stored import Stored
from qlint.rules.checks.architecture.table import settings_read
from tests.rules.checks.architecture.models import (
    llama_config,
    llama_shapes,
    moe_config,
    moe_shapes,
    without,
)
from tests.rules.checks.architecture.support import LIBRARY, compare, expectation, table_names

DOWN = "model.layers.1.mlp.down_proj.weight"


def faults(config, shapes, **options):
    return compare(config, shapes, **options).faults()


def blamed(config, shapes):
    expected, stored = expectation(config), Stored(shapes)
    found = expected.compare(stored)
    if not found.faults():
        return None
    return [(".".join(each.setting.key), each.fits) for each in find_blame(expected, stored, found)]


def test_each_kind_of_fault():
    shapes = without(llama_shapes(), DOWN, "layers.2.") | {"x": (1,), "lm_head.weight": (50, 31)}
    found = compare(llama_config(), shapes)
    assert found.missing == [DOWN]
    assert found.gaps == [Gap("model.layers.", 2, 1)]
    assert found.unexpected == ["x"]
    assert found.misshapen == {"lm_head.weight": (50, 32)}


@pytest.mark.parametrize(
    ("shape", "fits"),
    [
        (None, True),
        ((None, 56), True),
        ((None, 57), False),
        ((32, 56, 1), False),
        ((56, 32), False),
    ],
)
def test_only_known_axes_are_compared(shape, fits):
    assert faults(llama_config(), llama_shapes() | {DOWN: shape}) == ([] if fits else [DOWN])


@pytest.mark.parametrize(
    ("is_tied", "absent", "expected"),
    [
        (True, [], []),
        (True, ["lm_head"], []),
        (True, ["embed_tokens"], []),
        (True, ["lm_head", "embed_tokens"], ["model.embed_tokens.weight"]),
        (False, ["lm_head"], ["lm_head.weight"]),
        (False, ["embed_tokens"], ["model.embed_tokens.weight"]),
    ],
)
def test_one_of_the_tied_tensors_is_enough(is_tied, absent, expected):
    shapes = without(llama_shapes(), *absent)
    assert faults(llama_config(tie_word_embeddings=is_tied), shapes) == expected


def test_the_class_chooses_the_head_and_other_heads_may_stay():
    labels = dict.fromkeys("012", "label")
    config = llama_config(architectures=["LlamaForSequenceClassification"], id2label=labels)
    assert faults(config, llama_shapes()) == ["score.weight"]
    assert faults(config, llama_shapes() | {"score.weight": (3, 32)}) == []
    assert faults(config, llama_shapes() | {"score.weight": (2, 32)}) == ["score.weight"]


def test_a_model_that_is_saved_without_its_prefix_needs_no_head():
    shapes = {name.removeprefix("model."): shape for name, shape in llama_shapes().items()}
    assert faults(llama_config(), without(shapes, "lm_head")) == []
    assert faults(llama_config(), without(shapes, "layers.0.mlp.up")) == [
        "layers.0.mlp.up_proj.weight"
    ]


def test_an_old_bert_with_a_masked_class_and_neither_prefix_nor_head():
    config = {"model_type": "bert", "architectures": ["BertForMaskedLM"], "num_hidden_layers": 0}
    tables = [f"{kind}_embeddings.weight" for kind in ("word", "position", "token_type")]
    names = [*tables, "LayerNorm.gamma", "LayerNorm.beta", "position_ids"]
    assert faults(config, {f"embeddings.{name}": None for name in names}) == []


def test_old_buffers_are_healthy():
    shapes = llama_shapes() | {"model.layers.0.self_attn.rotary_emb.inv_freq": (6,)}
    assert faults(llama_config(), shapes) == []


@pytest.mark.parametrize(
    ("declared", "name", "is_healthy"),
    [(1, "input_layernorm", True), (0, "eh_proj", True), (0, "input_layernorm", False)],
)
def test_layers_for_multi_token_prediction_may_follow(declared, name, is_healthy):
    extra = f"model.layers.3.{name}.weight"
    found = faults(moe_config(num_nextn_predict_layers=declared), moe_shapes() | {extra: None})
    assert found == ([] if is_healthy else [extra])


def test_a_head_of_ones_own_may_lie_beside_a_model_that_has_none():
    shapes = without(llama_shapes(), "lm_head") | {"linear.weight": (8, 32), "model.x": (1,)}
    assert faults(llama_config(architectures=["LlamaModel"]), shapes) == ["model.x"]
    assert faults(llama_config(tie_word_embeddings=True), shapes) == ["linear.weight", "model.x"]


def expert(number, name="up_proj.weight"):
    return f"model.layers.1.mlp.experts.{number}.{name}"


@pytest.mark.parametrize("numbers", [[0], [3], [0, 1, 2, 3, 4]])
def test_an_expert_that_differs_is_not_taken_for_the_first(numbers):
    config, shapes = moe_config(num_hidden_layers=2), moe_shapes(2)
    weights = [expert(number) for number in numbers]
    extras = [expert(number, "extra") for number in numbers]
    assert faults(config, shapes) == []
    assert faults(config, shapes | dict.fromkeys(weights, (9, 32))) == weights
    assert faults(config, without(shapes, *weights)) == weights
    assert faults(config, shapes | dict.fromkeys(extras, (1,))) == extras
    assert faults(config, without(shapes, *weights) | dict.fromkeys(extras)) == extras + weights


def test_an_expert_beyond_the_count_is_not_excused_by_its_like():
    shapes = moe_shapes(2)
    shapes |= {name.replace("experts.4", "experts.5"): shape for name, shape in shapes.items()}
    surplus = [name for name in shapes if "experts.5" in name]
    assert faults(moe_config(num_hidden_layers=2), shapes) == surplus


def test_alike_layers_are_each_held_against_their_own_kind():
    dense = moe_shapes(1)
    shapes = dense | {name.replace("layers.0", "layers.1"): shape for name, shape in dense.items()}
    assert faults(moe_config(num_hidden_layers=2, first_k_dense_replace=2), shapes) == []
    assert "model.layers.1.mlp.gate.weight" in faults(moe_config(num_hidden_layers=2), shapes)


def test_one_flattened_expert_does_not_excuse_the_others():
    weights = [expert(number) for number in range(5)]
    shapes = moe_shapes(2) | dict.fromkeys(weights, (256,))
    assert faults(moe_config(num_hidden_layers=2), shapes, flattened=weights[:1]) == weights[1:]


def test_experts_may_be_stacked():
    stacked = {"gate_up_proj": (5, 16, 32), "down_proj": (5, 32, 8)}
    shapes = without(moe_shapes(2), ".experts.")
    shapes |= {f"model.layers.1.mlp.experts.{name}": shape for name, shape in stacked.items()}
    config = moe_config(num_hidden_layers=2)
    assert faults(config, shapes) == []
    absent = "model.layers.1.mlp.experts.gate_up_proj"
    assert faults(config, without(shapes, absent)) == [absent]


def test_an_unknown_quantizer_may_replace_weights_and_add_scales_but_no_layers():
    stem = DOWN.removesuffix("weight")
    added = [f"{stem}codes", f"{stem}bias", "model.layers.0.self_attn.k_scale"]
    added.append("model.layers.0.mlp.up_proj.rotation.weight")
    shapes = without(llama_shapes(), DOWN) | dict.fromkeys(added)
    assert faults(llama_config(), shapes) == [*added, DOWN]
    assert faults(llama_config(), shapes, is_quantized=True) == []
    assert faults(llama_config(), without(shapes, "codes"), is_quantized=True) == [DOWN]
    surplus = ["model.layers.3.mlp.up_proj.codes", "model.layers.0.norm.weight"]
    assert faults(llama_config(), shapes | dict.fromkeys(surplus), is_quantized=True) == surplus


def test_a_flattened_weight_is_compared_by_its_number_of_values():
    for values, expected in [(32 * 56, []), (32 * 64, [DOWN])]:
        shapes = llama_shapes() | {DOWN: (values,)}
        assert faults(llama_config(), shapes, flattened={DOWN}) == expected


@pytest.mark.parametrize(
    ("key", "wrong", "right"),
    [
        ("vocab_size", 51, 50),
        ("hidden_size", 64, 32),
        ("head_dim", 8, 12),
        ("num_attention_heads", 0, 4),
        ("num_key_value_heads", 4, 2),
        ("num_hidden_layers", 10**9, 3),
        ("num_hidden_layers", 1, 3),
        ("n_routed_experts", 4, 5),
        ("n_shared_experts", 1, 2),
        ("moe_intermediate_size", 9, 8),
        ("first_k_dense_replace", 0, 1),
        ("first_k_dense_replace", 3, 1),
        ("attention_bias", True, False),
        ("use_qk_norm", True, False),
    ],
)
def test_one_wrong_setting_is_blamed_with_the_value_that_fits(key, wrong, right):
    assert blamed(moe_config(**{key: wrong}), moe_shapes()) == [(key, right)]


def test_the_layer_count_that_fits_leaves_out_a_prediction_layer():
    shapes = moe_shapes() | {"model.layers.3.eh_proj.weight": (32, 64)}
    assert blamed(moe_config(num_hidden_layers=1), shapes) == [("num_hidden_layers", 3)]


def test_a_setting_that_divides_a_size_is_blamed_too():
    narrow = {24: 16, 48: 32}
    shapes = {
        name: tuple(narrow.get(n, n) for n in shape) for name, shape in llama_shapes().items()
    }
    config = llama_config(head_dim=None, num_attention_heads=8)
    assert blamed(config, shapes) == [("num_attention_heads", 4), ("num_key_value_heads", 4)]


def test_no_setting_is_blamed_unless_it_explains_everything():
    assert blamed(llama_config(), llama_shapes() | {DOWN: (32, 64)}) == []
    assert blamed(llama_config(vocab_size=51, intermediate_size=8), llama_shapes()) == []
    assert blamed(llama_config(), without(llama_shapes(), "layers.1.")) == []


def test_a_setting_is_not_blamed_for_making_a_broken_layer_a_spare_one():
    assert blamed(moe_config(), without(moe_shapes(), "layers.2.mlp.experts.4.up")) == []


def test_a_size_of_the_wrong_type_leaves_the_other_checks():
    found = compare(llama_config(intermediate_size="56"), without(llama_shapes(), DOWN))
    assert found.faults() == [DOWN]
    assert list(found.unknowns) == ['intermediate_size is "56", not an integer']


def test_a_nested_configuration_of_an_unknown_type_leaves_its_part_unchecked():
    config = {
        "model_type": "llava",
        "text_config": llama_config(),
        "multimodal_projector_bias": False,
    }
    config["vision_config"] = {"model_type": "acme"}
    shapes = {f"language_model.{name}": shape for name, shape in llama_shapes().items()}
    shapes |= {"vision_tower.anything": (1,), "multi_modal_projector.linear_1.weight": (32, 7)}
    found = compare(config, shapes)
    assert found.faults() == ["multi_modal_projector.linear_2.weight"]
    assert list(found.unknowns) == ['the architecture "acme" has no table']


@pytest.mark.parametrize("body", ["language_model.model.", "model.language_model."])
@pytest.mark.parametrize("head", ["language_model.lm_head.", "lm_head."])
def test_a_text_model_and_its_head_may_each_have_either_name(body, head):
    config = {"model_type": "gemma4", "architectures": ["Gemma4ForConditionalGeneration"]}
    text = {"num_hidden_layers": 0, "hidden_size_per_layer_input": 0, "tie_word_embeddings": False}
    config |= {"text_config": text, "tie_word_embeddings": False}
    names = [f"{body}embed_tokens.weight", f"{body}norm.weight"]
    assert faults(config, dict.fromkeys([*names, f"{head}weight"])) == []
    assert faults(config, dict.fromkeys(names)) == ["lm_head.weight"]


def test_names_that_only_look_numbered_are_surplus():
    odd = [f"model.layers.{part}" for part in ("01.x", "1x.y", "9" * 5000 + ".x", "\u0661.x", "1")]
    assert faults(llama_config(), llama_shapes() | dict.fromkeys(odd)) == odd


HOSTILE = st.sampled_from(
    [
        0,
        -1,
        1,
        10**9,
        2**63,
        10**400,
        1.5,
        float("nan"),
        True,
        None,
        "",
        "8",
        [],
        [None],
        {},
        {"a": 1},
    ]
)


@given(st.data())
def test_no_configuration_crashes_or_hangs(data):
    table = LIBRARY.find(data.draw(st.sampled_from(table_names())))
    keys = st.sampled_from([*settings_read(table), *table.configs])
    config = llama_config(model_type=table.name) | data.draw(st.dictionaries(keys, HOSTILE))

    for key, fits in blamed(config, moe_shapes()) or ():
        assert faults(config | {key: fits}, moe_shapes()) == []
