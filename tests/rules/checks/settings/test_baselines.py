"""Release 0.2.0 wrote one `config-mismatch` into a baseline for each of these faults."""

import pytest

from tests.builders import shard_files
from tests.rules.checks.architecture.models import (
    INDEX,
    llama_config,
    llama_shapes,
    save,
    save_sharded,
    without,
)
from tests.rules.dialects.tensor_cache.mlc_models import chat_config, manifest, records
from tests.support import edited, found, write

EMBEDDING = "model.embed_tokens.weight"
STRAY = "model.layers.9.input_layernorm.weight"
PACKED = {"model.layers.0.mlp.up_proj.qweight": (4, 56)}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
HIDDEN_SIZE, LAYER_COUNT = "/model_config/hidden_size", "/model_config/num_hidden_layers"


def left_by_baseline(file, config_name):
    entry = {"rule": "config-mismatch", "file": file, "subject": config_name}
    write({"baseline.json": {"version": 1, "findings": [entry]}})
    return found(baseline="baseline.json")


def rules_found():
    return [finding.split()[1] for finding in found()]


@pytest.mark.parametrize(("writer", "file"), [(save, "model.safetensors"), (save_sharded, INDEX)])
@pytest.mark.parametrize(
    ("settings", "shapes", "rule"),
    [
        ({}, {EMBEDDING: (50, 16)}, "tensor-shape-mismatch"),
        ({}, {EMBEDDING: (50, 16), "lm_head.weight": (50, 16)}, "tensor-shape-mismatch"),
        ({}, {STRAY: (32,)}, "tensor-unexpected"),
        ({"hidden_size": 64}, PACKED, "config-mismatch"),
        ({"num_hidden_layers": 4}, PACKED, "config-mismatch"),
        (
            {"model_type": "acme", "hidden_size": 64, "quantization_config": GPTQ},
            {},
            "config-mismatch",
        ),
    ],
)
def test_a_checkpoints_entry_still_matches(writer, file, settings, shapes, rule):
    writer(llama_config(**settings), llama_shapes() | shapes)
    assert rules_found() == [rule]
    assert left_by_baseline(file, "config.json") == []


@pytest.mark.parametrize(
    ("settings", "tensors", "rule"),
    [
        ({}, {EMBEDDING: ((100, 64), "float16")}, "tensor-shape-mismatch"),
        ({}, {STRAY: ((128,), "float16")}, "tensor-unexpected"),
        ({HIDDEN_SIZE: 64, "/quantization": "q4f32_1"}, {}, "config-mismatch"),
        ({LAYER_COUNT: 4, "/quantization": "q4f32_1"}, {}, "config-mismatch"),
    ],
)
def test_a_caches_entry_still_matches(settings, tensors, rule):
    cache = manifest(records(preset="q0f16") | tensors)
    config = edited(chat_config(preset="q0f16"), settings)
    write({"tensor-cache.json": cache, "mlc-chat-config.json": config, **shard_files(cache)})
    assert rules_found() == [rule]
    assert left_by_baseline("tensor-cache.json", "mlc-chat-config.json") == []


def test_the_entry_for_a_stray_layer_accepts_no_other_fault():
    save(llama_config(), without(llama_shapes(), "model.norm") | {STRAY: (32,), "odd.weight": (1,)})
    assert left_by_baseline("model.safetensors", "config.json") == [
        "E tensor-missing model.safetensors#",
        "E tensor-unexpected model.safetensors#/odd.weight",
    ]


def test_the_entry_accepts_no_odd_tensor_beside_a_sound_embedding():
    save(llama_config(), llama_shapes() | {"model.norm.weight": (3,)})
    assert left_by_baseline("model.safetensors", "config.json") == [
        "E tensor-shape-mismatch model.safetensors#/model.norm.weight/shape"
    ]
