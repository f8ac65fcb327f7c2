"""A cache against `mlc-chat-config.json`: its keys, its architecture and the files it names."""

import json
from pathlib import Path

import pytest

from qlint.rules.checks.architecture.library import FOLDER
from tests.builders import shard_files
from tests.rules.dialects.tensor_cache.mlc_models import (
    MODELS,
    chat_config,
    manifest,
    records,
    stored,
)
from tests.support import DELETE, edited, found, lint, skipped, write

NAME, CONFIG = "tensor-cache.json", "mlc-chat-config.json"


def write_model(model_type="llama", changes=None, tensors=None, preset="q4f16_1"):
    cache = manifest(tensors or records(model_type, preset))
    config = edited(chat_config(model_type, preset), changes or {})
    write({NAME: cache, CONFIG: config, **shard_files(cache)})


def test_each_table_has_a_model():
    tables = {path.stem for path in Path(FOLDER, "mlc").glob("*.toml")}
    assert tables == {*MODELS, "clip_vision_model"}  # the tower of phi3_v


@pytest.mark.parametrize("preset", ["q0f16", "q4f16_1", "q3f16_1"])
@pytest.mark.parametrize("model_type", MODELS)
def test_a_healthy_model_is_verified(model_type, preset):
    write_model(model_type, preset=preset)
    assert (found(), skipped()) == ([], {NAME: []})


@pytest.mark.parametrize(
    ("model_type", "key", "value", "fits"),
    [
        ("llama", "vocab_size", 120, 100),
        ("llama", "num_attention_heads", 16, 8),
        ("llama", "num_key_value_heads", 2, 4),
        ("llama", "head_dim", 64, 32),
        ("llama", "intermediate_size", 512, 384),
        ("mixtral", "num_local_experts", 8, 3),
        ("qwen3_moe", "num_experts", 8, 3),
        ("qwen3_moe", "moe_intermediate_size", 192, 96),
        ("qwen2_moe", "shared_expert_intermediate_size", 192, 224),
        ("olmo2", "num_key_value_heads", 2, 4),
        ("ministral3", "intermediate_size", 512, 384),
        ("qwen3_5", "linear_num_value_heads", 12, 6),
        ("qwen3_5", "linear_conv_kernel_dim", 4, 5),
        ("phi3_v", "vision_config/intermediate_size", 192, 160),
        ("bert", "intermediate_size", 512, 384),
        ("bert", "context_window_size", 256, 512),
        ("phi-msft", "n_inner", 512, 384),
        ("gemma3", "text_config/num_key_value_heads", 2, 4),
    ],
)
@pytest.mark.parametrize("preset", ["q4f16_1", "q3f16_1"])
def test_a_wrong_size_is_one_finding_at_its_key(model_type, key, value, fits, preset):
    write_model(model_type, {f"/model_config/{key}": value}, preset=preset)
    assert found() == [f"E tensor-shape-mismatch {CONFIG}#/model_config/{key}"]
    assert f"is {value}, but the tensors fit {fits}" in lint().findings[0].message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/vocab_size": 120}, [f"E vocab-size-mismatch {CONFIG}#/vocab_size"]),
        ({"/vocab_size": 120.0}, [f"E vocab-size-mismatch {CONFIG}#/vocab_size"]),
        (
            {"/model_config/intermediate_size": 512.0},
            [f"E tensor-shape-mismatch {CONFIG}#/model_config/intermediate_size"],
        ),
        ({"/vocab_size": 90}, [f"E vocab-size-mismatch {CONFIG}#/vocab_size"]),
        (
            {"/vocab_size": 120, "/model_config/vocab_size": 120},
            [f"E tensor-shape-mismatch {CONFIG}#/model_config/vocab_size"],
        ),
        (
            {"/model_type": "acme", "/vocab_size": 90, "/model_config/vocab_size": 90},
            [f"W vocab-size-mismatch {CONFIG}#/vocab_size"],
        ),
        (
            {"/model_config/hidden_size": 256, "/vocab_size": 120},
            [f"E config-mismatch {NAME}#/records/0/records/0/shape/1"],
        ),
        (
            {"/model_config/num_hidden_layers": 1},
            [f"E config-mismatch {NAME}#/records/0/records/12/name"],
        ),
        (
            {"/model_type": "acme", "/model_config/num_hidden_layers": 1},
            [f"W config-mismatch {NAME}#/records/0/records/12/name"],
        ),
        ({"/quantization": "q0f16"}, [f"W config-mismatch {NAME}#/records/0/records/1/dtype"]),
        ({"/model_config/tensor_parallel_shards": 2, "/tensor_parallel_shards": 2}, []),
        ({"/model_config/tie_word_embeddings": True}, []),
        ({"/vocab_size": DELETE}, [f"E schema-violation {CONFIG}#"]),
        ({"/model_type": DELETE}, [f"E schema-violation {CONFIG}#"]),
        ({"/conv_template": DELETE}, [f"E schema-violation {CONFIG}#"]),
        ({"/vocab_size": DELETE, "/version": DELETE}, [f"E schema-violation {CONFIG}#"]),
        ({"/vocab_size": DELETE, "/tokenizer_files": DELETE}, [f"E schema-violation {CONFIG}#"]),
        ({"/model_config": DELETE}, [f"W schema-violation {CONFIG}#"]),
        ({"/vocab_size": DELETE, "/model_lib": "old-q4f16_0"}, []),
        ({"/vocab_size": "100"}, [f"E schema-violation {CONFIG}#/vocab_size"]),
        ({"/quantization": 4}, [f"E schema-violation {CONFIG}#/quantization"]),
        (
            {"/model_config/num_attention_heads": "8"},
            [f"E schema-violation {CONFIG}#/model_config/num_attention_heads"],
        ),
        (
            {"/model_config/num_attention_heads": -8},
            [f"E schema-violation {CONFIG}#/model_config/num_attention_heads"],
        ),
        (
            {"/conv_template/stop_token_ids": ["</s>"]},
            [f"E schema-violation {CONFIG}#/conv_template/stop_token_ids/0"],
        ),
        ({"/conv_template": "llama-2", "/a_later_key": {}}, []),
    ],
)
def test_one_edit(changes, expected):
    write_model(changes=changes)
    assert found() == expected


def test_the_interval_says_which_layers_have_full_attention():
    write_model("qwen3_5", {"/model_config/full_attention_interval": 4})
    assert found() == [f"E tensor-missing {CONFIG}#/model_config/full_attention_interval"]


def test_zero_leaves_a_size_to_be_worked_out():
    tensors = records(preset="q0f16")
    for name in tensors:
        if "qkv_proj" in name:
            tensors[name] = ([3 * 256, 128], "float16")
    write_model(changes={"/model_config/num_key_value_heads": 0}, tensors=tensors, preset="q0f16")
    assert (found(), skipped()) == ([], {NAME: []})


def test_four_bits_under_a_three_bit_preset():
    """The table cannot see it, since it takes the last group for a padded one."""
    tensors = {}
    for name, shape in MODELS["llama"][1].items():
        wide = [512 if size == 128 else size for size in shape]
        tensors |= {part: rest for part, *rest in stored(name, wide, "q4f16_1")}
    write_model(changes={"/model_config/hidden_size": 512}, tensors=tensors, preset="q3f16_1")
    assert found() == [f"W config-mismatch {NAME}#/records/0/records/0/shape/1"]


def test_a_wrong_hidden_size_is_one_finding_though_groups_are_padded():
    write_model(changes={"/model_config/hidden_size": 64}, preset="q3f16_0")
    assert found() == [f"E config-mismatch {NAME}#/records/0/records/0/shape/1"]


def test_an_untied_model_needs_its_head():
    write_model("qwen2", {"/model_config/tie_word_embeddings": False})
    assert found() == [f"E tensor-missing {CONFIG}#/model_config/tie_word_embeddings"]


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        ("model.norm.", f"E tensor-missing {NAME}#/records"),
        ("layers.1.mlp.down_proj.", f"E tensor-missing {NAME}#/records"),
        ("lm_head.q_scale", f"E quant-companion-missing {NAME}#/records/0/records/23/name"),
        ("lm_head.q_weight", f"E quant-companion-missing {NAME}#/records/0/records/23/name"),
    ],
)
def test_a_lost_tensor_is_one_finding(lost, expected):
    write_model(tensors={name: rest for name, rest in records().items() if lost not in name})
    assert found() == [expected]


def test_pieces_for_tensor_parallelism_are_a_skipped_check():
    tensors = {}
    for name, (shape, dtype) in records().items():
        if "_proj" in name:
            tensors |= {f"{name}_shard-{n}": ([shape[0] // 2, shape[1]], dtype) for n in (0, 1)}
        else:
            tensors[name] = shape, dtype
    write_model(tensors=tensors)
    assert (found(), skipped()) == ([], {NAME: ["architecture"]})


def test_positional_names_are_a_skipped_check():
    write_model(tensors={f"param_{n}": rest for n, rest in enumerate(records().values())})
    assert (found(), skipped()) == ([], {NAME: ["architecture"]})


def test_an_unknown_model_type_is_a_skipped_check():
    write_model(changes={"/model_type": "acme"})
    assert (found(), skipped()) == ([], {NAME: ["architecture"]})


def test_an_unknown_preset_still_has_its_names_checked():
    write_model(changes={"/quantization": "q8f16_1"})
    assert (found(), skipped()) == ([], {NAME: ["quantization"]})
    tensors = {name: rest for name, rest in records().items() if name != "model.norm.weight"}
    write_model(changes={"/quantization": "q8f16_1"}, tensors=tensors)
    assert found() == [f"E tensor-missing {NAME}#/records"]


@pytest.mark.parametrize(
    ("listed", "present", "pointer"),
    [
        (["tokenizer.model", "merges.txt"], ["tokenizer.model", "merges.txt"], None),
        (["tokenizer.model", "merges.txt"], ["tokenizer.model"], "/tokenizer_files/1"),
        (["tokenizer.model", "merges.txt"], [], "/tokenizer_files/0"),
        ([], [], "/tokenizer_files"),
        ([], ["tokenizer_model"], None),
    ],
)
def test_only_a_strict_run_asks_for_the_tokenizer(listed, present, pointer):
    write_model(changes={"/tokenizer_files": listed})
    write(dict.fromkeys(present, "x"))
    assert found() == []
    expected = [f"E folder-incomplete {CONFIG}#{pointer}"] if pointer else []
    assert found(strict=True, select=["folder-incomplete"]) == expected


def test_real_caches_are_verified_and_a_wrong_size_in_them_is_caught(corpus):
    types = set()
    for path in sorted(corpus.glob(f"tensor-cache/*/*/{CONFIG}")):
        if "qwen2.5-" in path.parent.name:
            continue  # one is a Git LFS pointer, and the other has another model's config
        config = json.loads(path.read_text("utf-8"))
        if "model_type" not in config:
            continue
        types.add(config["model_type"])
        write({NAME: next(path.parent.glob("*-cache.json")).read_bytes(), CONFIG: config})
        assert found() == []
        assert "architecture" not in skipped()[NAME]
        keys = ("vocab_size", "intermediate_size", "num_key_value_heads", "n_inner", "n_head_kv")
        for key in config["model_config"].keys() & keys:
            pointer = f"/model_config/{key}"
            write({CONFIG: edited(config, {pointer: config["model_config"][key] // 2})})
            assert found() == [f"E tensor-shape-mismatch {CONFIG}#{pointer}"]
    assert types == {"llama", "phi-msft", "phi3", "qwen2"}


@pytest.mark.parametrize(
    ("key", "value", "place"),
    [
        ("roles", DELETE, ""),
        ("seps", DELETE, ""),
        ("seps", [], "/seps"),
        ("seps", ["a", "b", "c"], "/seps"),
        ("seps", ["a", "b"], None),
        ("roles/assistant", DELETE, "/roles"),
        ("roles/user", None, "/roles/user"),
        ("roles/tool", "T", None),
        ("system_message", None, "/system_message"),
        ("role_templates", {"user": 1}, "/role_templates/user"),
        ("messages", [["user"]], "/messages/0"),
        ("messages", [["user", "Hello"]], None),
    ],
)
def test_the_conversation_template(key, value, place):
    write_model(changes={f"/conv_template/{key}": value})
    expected = [] if place is None else [f"E schema-violation {CONFIG}#/conv_template{place}"]
    assert found() == expected


@pytest.mark.parametrize(
    ("whole", "sliding", "sink", "expected"),
    [
        (512, -1, -1, None),
        (-1, 256, 0, None),
        (512, 256, 4, "W window-conflict {}#/sliding_window_size"),
        (-1, -1, -1, "W window-conflict {}#/context_window_size"),
        (-1, 256, -1, "W window-conflict {}#/attention_sink_size"),
        (-1, 256, None, "W window-conflict {}#/sliding_window_size"),
        (-1, 256, "4", "E schema-violation {}#/attention_sink_size"),
        (0, -1, -1, "E schema-violation {}#/context_window_size"),
        (512, -2, -1, "E schema-violation {}#/sliding_window_size"),
    ],
)
def test_the_windows(whole, sliding, sink, expected):
    keys = "/context_window_size", "/sliding_window_size", "/attention_sink_size"
    write_model(changes=dict(zip(keys, (whole, sliding, sink), strict=True)))
    assert found() == ([expected.format(CONFIG)] if expected else [])


def test_windows_as_mlc_writes_them_are_a_note():
    write_model("gemma3", {"/sliding_window_size": 256})
    assert found() == [f"N window-conflict {CONFIG}#/sliding_window_size"]
