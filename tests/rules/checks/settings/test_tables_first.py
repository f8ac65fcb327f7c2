"""Where an architecture has a table, the usual names decide nothing."""

from tests.rules.checks.architecture.models import (
    llama_config,
    llama_shapes,
    moe_config,
    moe_shapes,
    save,
)
from tests.support import found, write

FILE = "model.safetensors"
BASELINE = """\
version: 1
findings:
  - rule: tensor-shape-mismatch
    file: "config.json"
    subject: "hidden_size"
"""


def test_one_odd_embedding_does_not_make_the_width_wrong():
    save(llama_config(), llama_shapes() | {"model.embed_tokens.weight": (50, 16)})
    assert found() == [f"E tensor-shape-mismatch {FILE}#/model.embed_tokens.weight/shape"]


def test_one_stray_tensor_does_not_make_the_layer_count_wrong():
    stray = "model.layers.9.input_layernorm.weight"
    save(llama_config(), llama_shapes() | {stray: (32,)})
    assert found() == [f"E tensor-unexpected {FILE}#/{stray}"]


def test_another_wrong_setting_is_found_beside_the_layer_count():
    save(llama_config(num_hidden_layers=4, intermediate_size=8), llama_shapes())
    assert found() == [
        "E tensor-shape-mismatch config.json#/intermediate_size",
        f"E config-mismatch {FILE}#/model.layers.2.input_layernorm.weight",
    ]


def test_a_negative_size_that_only_the_table_knows():
    save(moe_config(moe_intermediate_size=-1), moe_shapes())
    assert found() == ["E size-impossible config.json#/moe_intermediate_size"]


def test_a_baseline_may_hold_a_wrong_width_as_a_wrong_shape():
    config = {"model_type": "bloom", "hidden_size": 8, "vocab_size": 6, "n_layer": 0, "n_head": 2}
    shapes = {"word_embeddings.weight": (6, 4)}
    for norm in ("word_embeddings_layernorm", "ln_f"):
        shapes |= {f"{norm}.weight": (4,), f"{norm}.bias": (4,)}
    save(config, shapes)
    assert found() == [f"E config-mismatch {FILE}#/word_embeddings.weight/shape/1"]
    write({"baseline.yaml": BASELINE})
    assert found(baseline="baseline.yaml") == []
