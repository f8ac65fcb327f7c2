"""Values that a loader refuses, or that ruin the output."""

import pytest

from tests.builders import ai_hub, tensor_cache
from tests.rules.checks.folder.support import WEIGHTS, findings
from tests.support import found, write

LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 16,
    "num_attention_heads": 2,
    "transformers_version": "4.50.0",
}
LONGROPE = {"type": "longrope", "short_factor": [1] * 4, "long_factor": [2] * 4}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"hidden_act": "silu", "rms_norm_eps": 1e-5, "rope_theta": 10000}, None),
        ({"hidden_act": "swiglu"}, "E /hidden_act"),
        ({"hidden_act": "swiglu", "transformers_version": "99.0"}, "W /hidden_act"),
        ({"hidden_act": "swiglu", "transformers_version": None}, "W /hidden_act"),
        ({"hidden_act": "SiLU", "transformers_version": "99.0"}, "E /hidden_act"),
        ({"hidden_act": "sillu", "transformers_version": "99.0"}, "E /hidden_act"),
        ({"hidden_act": "swiglu", "model_type": "acme"}, None),
        ({"hidden_act": "swiglu", "auto_map": {"AutoModel": "a.B"}}, None),
        ({"activation_function": "swiglu"}, None),
        ({"activation_function": "swiglu", "model_type": "gpt2"}, "E /activation_function"),
        ({"text_config": {"hidden_act": "swiglu"}}, "E /text_config/hidden_act"),
        ({"text_config": {"hidden_act": "swiglu", "model_type": "acme"}}, None),
        ({"rms_norm_eps": 0.1}, "W /rms_norm_eps"),
        ({"rms_norm_eps": 1e5}, "W /rms_norm_eps"),
        ({"rms_norm_eps": -1e-5}, "W /rms_norm_eps"),
        ({"rms_norm_eps": 0.0}, None),
        ({"rms_norm_eps": 1}, "E /rms_norm_eps"),
        ({"rope_theta": 0}, "E /rope_theta"),
        ({"rope_parameters": {"rope_theta": -1.0}}, "E /rope_parameters/rope_theta"),
        (
            {"rope_parameters": {"a": {"rope_theta": 0}}},
            "E /rope_parameters/a/rope_theta",
        ),
        ({"rope_scaling": {"type": "yarm", "factor": 2}}, "E /rope_scaling/type"),
        ({"rope_scaling": {"type": "old", "rope_type": "default", "more": 1}}, None),
        ({"rope_scaling": {"type": "mrope"}}, None),
        ({"rope_scaling": {"type": "yarm"}, "model_type": "bert"}, None),
        ({"rope_scaling": {"type": "linear"}}, "E /rope_scaling"),
        ({"rope_scaling": {"type": "linear", "factor": "2"}}, "E /rope_scaling/factor"),
        ({"rope_scaling": {"type": "dynamic", "factor": 0}}, "E /rope_scaling/factor"),
        ({"rope_scaling": {"type": "yarn", "factor": None}}, None),
        ({"rope_scaling": {"type": "llama3", "factor": 8}}, "E /rope_scaling"),
        ({"rope_scaling": {"type": "default"}, "rope_parameters": {"type": "linear"}}, None),
        ({"rope_scaling": LONGROPE}, None),
        ({"rope_scaling": LONGROPE | {"long_factor": [1]}}, "E /rope_scaling/long_factor"),
        ({"rope_scaling": LONGROPE, "head_dim": 16}, "E /rope_scaling/short_factor"),
        ({"rope_scaling": LONGROPE, "head_dim": 16, "partial_rotary_factor": 0.5}, None),
        ({"rope_scaling": LONGROPE, "head_dim": 16, "kv_lora_rank": 4}, None),
        ({"rope_scaling": LONGROPE, "head_dim": 16, "model_type": "glm"}, None),
        ({"rope_scaling": LONGROPE | {"type": "yarn"}, "model_type": "phi3"}, None),
    ],
)
def test_config_values(changes, expected):
    listed = [expected.replace(" ", " hyperparameter-invalid config.json#")] if expected else []
    assert findings({"config.json": LLAMA | changes}) == listed


def test_mlx_may_know_other_names():
    config = LLAMA | {
        "rope_scaling": {"type": "acme"},
        "quantization": {"bits": 4, "group_size": 64},
    }
    write({"config.json": config, "model.safetensors": WEIGHTS})
    expected = ["W hyperparameter-invalid config.json#/rope_scaling/type"]
    assert found(select=["hyperparameter-invalid"]) == expected


def test_a_checkpoint_of_an_unknown_type_has_its_epsilon_checked():
    write(
        {"config.json": {"model_type": "acme", "rms_norm_eps": 1e5}, "model.safetensors": WEIGHTS}
    )
    assert found() == ["W hyperparameter-invalid config.json#/rms_norm_eps"]


@pytest.mark.parametrize(
    ("key", "value", "severity"),
    [
        ("rms_norm_eps", 1e5, "W"),
        ("position_embedding_base", -1, "E"),
        ("position_embedding_base", 0, None),
        ("hidden_act", "swiglu", None),
    ],
)
def test_in_a_tensor_cache(key, value, severity):
    config = {"model_type": "llama", "model_config": {key: value}}
    write({"tensor-cache.json": tensor_cache(), "mlc-chat-config.json": config})
    place = f"mlc-chat-config.json#/model_config/{key}"
    expected = [f"{severity} hyperparameter-invalid {place}"] if severity else []
    assert found(select=["hyperparameter-invalid"]) == expected


@pytest.mark.parametrize(
    ("generation", "key"),
    [
        ({"do_sample": True, "temperature": 0}, "temperature"),
        ({"do_sample": True, "top_k": -1}, "top_k"),
        ({"do_sample": True, "top_p": -0.5}, "top_p"),
        ({"do_sample": True, "top_k": 0, "top_p": 1.5, "temperature": 0.01}, None),
        ({"temperature": 0, "top_k": -1}, None),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"num_beams": 0}, "num_beams"),
    ],
)
def test_sampling(generation, key):
    expected = [f"E sampling-invalid generation_config.json#/{key}"] if key else []
    assert findings({"config.json": LLAMA, "generation_config.json": generation}) == expected


@pytest.mark.parametrize(
    "files", [{"config.json": LLAMA | {"architectures": ["LlamaModel"]}}, {"modules.json": []}]
)
def test_a_model_that_only_encodes_never_samples(files):
    generation = {"generation_config.json": {"num_beams": 0}}
    assert findings({"config.json": LLAMA, **generation, **files}) == []


def test_a_rotary_base_that_contradicts_its_source_has_one_finding():
    genie = {"dialog": {"engine": {"backend": {"QnnHtp": {"rope-theta": 0}}}}}
    write({"metadata.json": ai_hub(), "genie_config.json": genie})
    rules = ["hyperparameter-invalid", "genie-setting-mismatch"]
    place = "genie_config.json#/dialog/engine/backend/QnnHtp/rope-theta"
    assert found(select=rules) == [f"E hyperparameter-invalid {place}"]
    write({"config.json": {"model_type": "llama", "rope_theta": 10000.0}})
    assert found(select=rules) == [f"W genie-setting-mismatch {place}"]
