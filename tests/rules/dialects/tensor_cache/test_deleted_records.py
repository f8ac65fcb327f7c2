"""A deleted tensor record is reported once, as the hole that it leaves."""

import pytest

from tests.builders import cache_of
from tests.support import DELETE, edited, found_in, write

NAME = "tensor-cache.json"
RECORDS = "/records/0/records"
SIZES = {"hidden_size": 32, "intermediate_size": 64, "vocab_size": 96, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}


def packed(module, rows, columns):
    return [
        (f"{module}.q_weight", [rows, columns // 8], "uint32"),
        (f"{module}.q_scale", [rows, columns // 32], "float16"),
    ]


def layer(prefix):
    return [
        (f"{prefix}.input_layernorm.weight", [32], "float16"),
        *packed(f"{prefix}.self_attn.qkv_proj", 96, 32),
        *packed(f"{prefix}.self_attn.o_proj", 32, 32),
        (f"{prefix}.post_attention_layernorm.weight", [32], "float16"),
        *packed(f"{prefix}.mlp.gate_up_proj", 128, 32),
        *packed(f"{prefix}.mlp.down_proj", 32, 64),
    ]


TENSORS = [
    *layer("model.layers.0"),
    *layer("model.layers.1"),
    ("model.norm.weight", [32], "float16"),
    *packed("model.embed_tokens", 96, 32),
    *packed("lm_head", 96, 32),
]


@pytest.fixture(autouse=True)
def config(tmp_path):
    settings = {"model_type": "llama", "quantization": "q4f16_1", "model_config": SIZES | HEADS}
    write({"mlc-chat-config.json": settings}, tmp_path)


def without(index, tensors=TENSORS):
    return edited(cache_of(tensors), {f"{RECORDS}/{index}": DELETE, "/metadata": {}})


def hole(index):
    return f"offset-not-contiguous {RECORDS}/{index}/byteOffset"


@pytest.mark.parametrize("index", [0, 1, 2, 20, 21])
def test_the_hole_is_the_only_finding(index):
    assert found_in(NAME, without(index)) == [f"E {hole(index)}"]


def test_the_last_record_of_a_shard():
    assert found_in(NAME, without(24)) == ["E shard-total-mismatch /records/0/nbytes"]


def test_a_hole_of_another_size_explains_no_absence():
    cache = without(0, [("padding", [7], "int8"), *TENSORS[1:]])
    assert found_in(NAME, cache) == ["E tensor-missing /records", f"E {hole(0)}"]


def test_one_hole_explains_one_absence():
    cache = without(0, TENSORS[:10] + TENSORS[11:])
    assert found_in(NAME, cache) == ["E tensor-missing /records", f"E {hole(0)}"]


def test_the_absence_is_still_an_error_where_gaps_are_allowed():
    write({"qlint.toml": '[rules]\noffset-not-contiguous = "warning"\n'})
    assert found_in(NAME, without(0)) == ["E tensor-missing /records", f"W {hole(0)}"]
