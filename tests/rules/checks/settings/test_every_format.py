"""One fault in a config, planted in every format that can hold it."""

import pytest

from tests.builders import ai_hub, shard_files
from tests.rules.checks.architecture.models import llama_config, llama_shapes, save
from tests.rules.dialects.ai_hub.test_ai_hub_genie import genie_config
from tests.rules.dialects.gguf.models import llama
from tests.rules.dialects.onnx import decoders
from tests.rules.dialects.onnx.support import save as save_onnx
from tests.rules.dialects.tensor_cache.mlc_models import chat_config, manifest, records
from tests.support import edited, found, lint, write


def transformers(changes):
    save(llama_config(**changes), llama_shapes())


def no_table(changes):
    transformers({"model_type": "acme", **changes})


def nested(changes):
    save({"model_type": "acme", "llm_config": llama_config(**changes)}, llama_shapes())


def mlc(changes, model_type="llama"):
    cache = manifest(records())
    config = edited(chat_config(), {"/model_type": model_type, **changes})
    write({"tensor-cache.json": cache, "mlc-chat-config.json": config, **shard_files(cache)})


def mlc_no_table(changes):
    mlc(changes, "acme")


def gguf(changes):
    write({"model.gguf": llama({f"llama.{key}": value for key, value in changes.items()})})


def gguf_no_table(changes):
    keys = {f"acme.{key}": value for key, value in changes.items()}
    write({"model.gguf": llama({"general.architecture": "acme", **keys})})


def genai(changes):
    save_onnx(decoders.decoder(), "model.onnx")
    write({"genai_config.json": edited(decoders.CONFIG, changes)})


def genie(changes):
    write({"metadata.json": ai_hub(), "genie_config.json": edited(genie_config(), changes)})


FORMATS = (transformers, no_table, nested, mlc, mlc_no_table, gguf, gguf_no_table, genai, genie)

# A place may be followed by the subject that a baseline knows it by.
CONFIG, CHAT, GENAI = "config.json#", "mlc-chat-config.json#", "genai_config.json#"
KEY, ACME_KEY = "model.gguf#/metadata/llama.", "model.gguf#/metadata/acme."
EMBEDDING = "model.safetensors#/model.embed_tokens.weight/shape/1 config.json"
LAST_LAYER = "model.safetensors#/model.layers.2.input_layernorm.weight config.json"
MLC_EMBEDDING = "tensor-cache.json#/records/0/records/0/shape/1 mlc-chat-config.json"
MLC_LAST_LAYER = "tensor-cache.json#/records/0/records/12/name mlc-chat-config.json"
PART = "metadata.json#/components/ar16_cl64_2_of_2"
KV_HEADS, USED = "num_key_value_heads", "num_experts_per_tok"
EXPERTS = {"num_local_experts": 2, USED: 3}
GGUF_EXPERTS = {"expert_count": 2, "expert_used_count": 3}
MLC_EXPERTS = {f"/model_config/{key}": value for key, value in EXPERTS.items()}
SHAPE, VOCABULARY = "tensor-shape-mismatch", "vocab-size-mismatch"

FAULTS = {
    "vocabulary": {
        transformers: ({"vocab_size": 60}, f"E {SHAPE} {CONFIG}/vocab_size vocab_size"),
        no_table: ({"vocab_size": 60}, f"E {VOCABULARY} {CONFIG}/vocab_size"),
        nested: ({"vocab_size": 60}, f"E {VOCABULARY} {CONFIG}/llm_config/vocab_size"),
        mlc: ({"/vocab_size": 120}, f"E {VOCABULARY} {CHAT}/vocab_size vocab_size"),
        mlc_no_table: ({"/vocab_size": 120}, f"E {VOCABULARY} {CHAT}/vocab_size vocab_size"),
        gguf: ({"vocab_size": 300}, f"W {VOCABULARY} {KEY}vocab_size"),
        genai: ({"/model/vocab_size": 7}, f"E {VOCABULARY} {GENAI}/model/vocab_size"),
        genie: (
            {"/dialog/context/n-vocab": 120},
            f"W config-mismatch {PART}/outputs/logits/shape/2 genie_config.json",
        ),
    },
    "layers": {
        transformers: ({"num_hidden_layers": 4}, f"E config-mismatch {LAST_LAYER}"),
        no_table: ({"num_hidden_layers": 4}, f"W config-mismatch {LAST_LAYER}"),
        nested: ({"num_hidden_layers": 4}, f"W config-mismatch {LAST_LAYER}"),
        mlc: ({"/model_config/num_hidden_layers": 3}, f"E config-mismatch {MLC_LAST_LAYER}"),
        mlc_no_table: (
            {"/model_config/num_hidden_layers": 3},
            f"W config-mismatch {MLC_LAST_LAYER}",
        ),
        gguf: ({"block_count": 3}, f"E tensor-missing {KEY}block_count llama.block_count"),
        genai: (
            {"/model/decoder/num_hidden_layers": 3},
            f"W config-mismatch {GENAI}/model/decoder/num_hidden_layers num_hidden_layers",
        ),
    },
    "width": {
        transformers: ({"hidden_size": 64}, f"E config-mismatch {EMBEDDING}"),
        no_table: ({"hidden_size": 64}, f"W config-mismatch {EMBEDDING}"),
        nested: ({"hidden_size": 64}, f"W config-mismatch {EMBEDDING}"),
        mlc: ({"/model_config/hidden_size": 256}, f"E config-mismatch {MLC_EMBEDDING}"),
        mlc_no_table: ({"/model_config/hidden_size": 256}, f"W config-mismatch {MLC_EMBEDDING}"),
        gguf: ({"embedding_length": 64}, f"E {SHAPE} {KEY}embedding_length llama.embedding_length"),
    },
    "another model's config": {
        transformers: (
            {"hidden_size": 64, "num_hidden_layers": 2, "vocab_size": 60, "intermediate_size": 8},
            f"E config-mismatch {LAST_LAYER}",
        ),
        no_table: ({"hidden_size": 64, "vocab_size": 60}, f"W config-mismatch {EMBEDDING}"),
        mlc: (
            {"/model_config/hidden_size": 256, "/vocab_size": 120, "/quantization": "q4f32_1"},
            f"W config-mismatch {MLC_EMBEDDING}",
        ),
    },
    "heads that do not divide": {
        transformers: ({KV_HEADS: 3}, f"E {SHAPE} {CONFIG}/{KV_HEADS} {KV_HEADS}"),
        no_table: ({KV_HEADS: 3}, f"E heads-indivisible {CONFIG}/{KV_HEADS}"),
        nested: ({KV_HEADS: 3}, f"E heads-indivisible {CONFIG}/llm_config/{KV_HEADS}"),
        mlc_no_table: (
            {f"/model_config/{KV_HEADS}": 3},
            f"E heads-indivisible {CHAT}/model_config/{KV_HEADS}",
        ),
        gguf: (
            {"attention.head_count_kv": 3},
            f"E hyperparameter-invalid {KEY}attention.head_count_kv",
        ),
        gguf_no_table: (
            {"attention.head_count": 4, "attention.head_count_kv": 3},
            f"W heads-indivisible {ACME_KEY}attention.head_count_kv",
        ),
        genai: (
            {"/model/decoder/num_attention_heads": 3},
            f"W heads-indivisible {GENAI}/model/decoder/{KV_HEADS}",
        ),
    },
    "head size": {
        transformers: ({"head_dim": 6}, f"E {SHAPE} {CONFIG}/head_dim head_dim"),
        mlc: ({"/model_config/head_dim": 64}, f"E {SHAPE} {CHAT}/model_config/head_dim head_dim"),
        genai: (
            {"/model/decoder/head_size": 4},
            f"W config-mismatch {GENAI}/model/decoder/head_size head_size",
        ),
        genie: (
            {"/dialog/engine/backend/QnnHtp/kv-dim": 16},
            f"W config-mismatch {PART}/inputs/past_key_0_in/shape/2 genie_config.json",
        ),
    },
    "more experts used than there are": {
        no_table: (EXPERTS, f"E too-few-experts {CONFIG}/{USED}"),
        nested: (EXPERTS, f"E too-few-experts {CONFIG}/llm_config/{USED}"),
        mlc_no_table: (MLC_EXPERTS, f"E too-few-experts {CHAT}/model_config/{USED}"),
        gguf: (GGUF_EXPERTS, f"E too-few-experts {KEY}expert_used_count"),
        gguf_no_table: (GGUF_EXPERTS, f"W too-few-experts {ACME_KEY}expert_used_count"),
    },
    "a negative size": {
        transformers: ({"intermediate_size": -1}, f"E schema-violation {CONFIG}/intermediate_size"),
        no_table: ({"intermediate_size": -1}, f"E schema-violation {CONFIG}/intermediate_size"),
        mlc: (
            {"/model_config/intermediate_size": -1},
            f"E schema-violation {CHAT}/model_config/intermediate_size",
        ),
        genai: (
            {"/model/decoder/head_size": -1},
            f"E schema-violation {GENAI}/model/decoder/head_size",
        ),
    },
    "no heads": {
        transformers: (
            {"num_attention_heads": 0, "head_dim": None},
            f"E size-impossible {CONFIG}/num_attention_heads num_attention_heads",
        ),
        mlc: (
            {"/model_config/num_attention_heads": 0},
            f"E schema-violation {CHAT}/model_config/num_attention_heads",
        ),
        gguf: (
            {"attention.head_count": 0},
            f"E size-impossible {KEY}attention.head_count llama.attention.head_count",
        ),
    },
}


def findings():
    """With the subject, where that is not the pointer."""
    return [
        f"{each.severity[0].upper()} {each.rule} {each.path}#{each.pointer}"
        + ("" if each.subject == each.pointer else f" {each.subject}")
        for each in lint().findings
    ]


@pytest.mark.parametrize("plant", FORMATS)
def test_the_model_is_healthy_without_a_fault(plant):
    plant({})
    assert found() == []


@pytest.mark.parametrize(
    ("fault", "plant"), [(fault, plant) for fault in FAULTS for plant in FAULTS[fault]]
)
def test_a_fault_is_one_finding(fault, plant):
    changes, expected = FAULTS[fault][plant]
    plant(changes)
    assert findings() == [expected]


@pytest.mark.parametrize(
    ("plant", "changes"),
    [
        (no_table, {"num_hidden_layers": 2, "num_nextn_predict_layers": 1}),
        (no_table, {"hidden_size": 64, "embedding_size": 32}),
        (no_table, {KV_HEADS: 3, "kv_lora_rank": 16}),
        (no_table, {**EXPERTS, "num_experts": 4}),
        (no_table, {"num_local_experts": 1, USED: 2}),
        (transformers, {"max_position_embeddings": -1}),
        (mlc_no_table, {f"/model_config/{KV_HEADS}": 3, "/model_config/kv_lora_rank": 16}),
        (gguf_no_table, {"attention.head_count": 0, "embedding_length": 64}),
    ],
)
def test_a_near_miss_passes(plant, changes):
    plant(changes)
    assert found() == []


def test_a_genai_config_is_held_against_a_decoder_below_it():
    write({"decoder/model.onnx": decoders.decoder().SerializeToString()})
    changes = {"/model/decoder/filename": "decoder/model.onnx", "/model/vocab_size": 7}
    changes["/model/decoder/head_size"] = 4
    write({"genai_config.json": edited(decoders.CONFIG, changes)})
    assert found() == [
        f"E {VOCABULARY} {GENAI}/model/vocab_size",
        f"W config-mismatch {GENAI}/model/decoder/head_size",
    ]
