"""Changed settings, tokenizers, chat templates and block sizes."""

import json
import os

import pytest

import qlint
from tests import builders
from tests.linter.showing.support import weights
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama
from tests.rules.dialects.onnx.support import model, tensor
from tests.support import DELETE, edited, found, lfs_pointer, lint, skipped, write

RULES = ["settings-changed", "tokenizer-changed", "chat-template-changed"]
CONFIG = {"model_type": "acme", "rope_theta": 500000.0, "hidden_act": "silu", "eos_token_id": [1]}
TOKENIZER = {"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}}
MODULES = [{"path": "pool", "type": "sentence_transformers.models.Pooling"}]
CHECKPOINT = {
    "model.safetensors": weights({"a": [2, 4]}),
    "config.json": CONFIG,
    "tokenizer.json": TOKENIZER,
    "tokenizer_config.json": {"chat_template": "User: {{ text }}"},
    "modules.json": MODULES,
    "pool/config.json": {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True},
}


def changes(old, new):
    """`new` replaces some of the old files. Each finding is its rule, its place and its message."""
    write({f"old/{name}": content for name, content in old.items()})
    write({name: content for name, content in (old | new).items() if content is not DELETE})
    places = found(against="old", select=RULES)
    findings = lint(against="old", select=RULES).findings
    return [f"{place}: {each.message}" for place, each in zip(places, findings, strict=True)]


def changed(name, edits):
    return {name: edited(CHECKPOINT[name], edits)}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"/rope_theta": 10000}, "/rope_theta: rope_theta is 10000, but was 500000"),
        ({"/rope_theta": DELETE}, ": rope_theta is gone, but was 500000"),
        (
            {"/rope_scaling": {"rope_type": "yarn", "factor": 4}},
            '/rope_scaling/rope_type: rope_scaling.rope_type is "yarn", but was "none"',
        ),
        (
            {"/hidden_act": "gelu"},
            '/hidden_act: hidden_act in config.json is "gelu", but was "silu"',
        ),
        ({"/eos_token_id": [1, 2]}, "/eos_token_id/1: eos_token_id is [1, 2], but was [1]"),
    ],
)
def test_a_changed_setting(edits, expected):
    assert changes(CHECKPOINT, changed("config.json", edits)) == [
        f"W settings-changed config.json#{expected}"
    ]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (
            {"pool/config.json": {"pooling_mode": "cls"}},
            "settings-changed pool/config.json#/pooling_mode:"
            ' pooling_mode is "cls", but was "mean"',
        ),
        (
            changed("tokenizer.json", {"/model/vocab": {"b": 0, "a": 1, "ab": 2}}),
            'tokenizer-changed tokenizer.json#/model/vocab: token 0 is "b", but was "a"'
            " (2 tokens differ)",
        ),
        (
            changed("tokenizer.json", {"/normalizer": {"type": "Lowercase"}}),
            'tokenizer-changed tokenizer.json#/normalizer: normalizer is ["Lowercase"], but was []',
        ),
        (
            {"tokenizer.json": DELETE},
            "tokenizer-changed model.safetensors#: the tokenizer is gone",
        ),
        (
            {"chat_template.jinja": "Human: {{ text }}"},
            'chat-template-changed chat_template.jinja#: the chat template has "Human: {{ text }}"'
            ' in its line 1, but had "User: {{ text }}"',
        ),
        (
            {"tokenizer_config.json": {}},
            "chat-template-changed tokenizer_config.json#: the chat template is gone",
        ),
    ],
)
def test_a_changed_companion(new, expected):
    assert changes(CHECKPOINT, new) == [f"W {expected}"]


def test_saving_with_a_newer_library_is_no_change():
    old = CHECKPOINT | changed(
        "config.json", {"/transformers_version": "4.40", "/modules_to_save": ["a", "b"]}
    )
    config = {
        "/transformers_version": "5.0",
        "/modules_to_save": ["b", "a"],
        "/rope_theta": DELETE,
        "/rope_parameters": {"rope_theta": 500000, "rope_type": "default"},
        "/head_dim": 4,
        "/eos_token_id": 1,
    }
    new = {
        **changed("config.json", config),
        **changed("tokenizer.json", {"/model/merges": [["a", "b"]]}),
        "tokenizer_config.json": {},
        "chat_template.jinja": "User: {{ text }}\n",
        "pool/config.json": {"pooling_mode": "mean"},
    }
    assert changes(old, new) == []


MANY_TOKENS = [*BYTE_TOKENS, *map(str, range(2000))]


@pytest.mark.parametrize(
    ("key", "old", "new", "expected"),
    [
        ("llama.rope.freq_base", 10000.0, DELETE, None),
        ("general.name", "one", "two", None),
        ("llama.rope.freq_base", 5e5, DELETE, "is gone, and so 10000, but was 500000"),
        ("llama.pooling_type", 1, 2, 'is "cls", but was "mean"'),
        ("tokenizer.ggml.pre", "qwen2", "gpt-2", 'is "gpt-2", but was "qwen2"'),
        ("tokenizer.ggml.tokens", MANY_TOKENS, [*MANY_TOKENS, "x"], 'token 2259, "x", is new'),
        ("llama.long", [0.0] * 2000, [0.0] * 1999 + [1.0], "has 1 as entry 1999, but had 0"),
        ("tokenizer.chat_template", "\n" * 70000 + "a", "\n" * 70000 + "b", "in its line 70001"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_gguf(key, old, new, expected):
    findings = changes({"m.gguf": llama({key: old})}, {"m.gguf": llama({key: new})})
    assert [expected in each for each in findings] == ([True] if expected else [])


def test_the_same_tokenizer_and_settings_in_another_format():
    keys = {
        "tokenizer.ggml.tokens": ["a", "b", "ab", "[PAD3]"],
        "tokenizer.ggml.merges": ["a b"],
        "tokenizer.ggml.eos_token_id": 1,
        "tokenizer.chat_template": "User: {{ text }}",
    }
    source = CHECKPOINT | changed("config.json", {"/model_type": "llama", "/rms_norm_eps": 1e-5})
    write({**source, "new/m.gguf": llama(keys)})
    (shown,) = qlint.show("new/m.gguf", against="model.safetensors").models
    assert [(each.name, each.before, each.after) for each in shown.setting_changes] == [
        ("rope_base", 500000, 10000),
        ("pooling", "mean", None),
    ]


@pytest.mark.parametrize(
    ("manifest", "file", "key"),
    [
        ({"tensor-cache.json": builders.tensor_cache()}, "mlc-chat-config.json", "temperature"),
        ({"adapter_model.safetensors": weights({"a": [2]})}, "adapter_config.json", "lora_alpha"),
    ],
)
def test_the_configs_of_other_dialects(manifest, file, key):
    assert changes({**manifest, file: {key: 1}}, {file: {key: 2}}) == [
        f"W settings-changed {file}#/{key}: {key} in {file} is 2, but was 1"
    ]


def test_the_block_size_of_a_dump():
    name, dump = "layers.0.fc.weight", builders.mx_dump()
    at, size = f"/{name}/tensor_meta/block_size", dump[name]["tensor_meta"]["block_size"]
    assert changes({"a.json": dump}, {"a.json": edited(dump, {at: 2})}) == [
        f'W settings-changed a.json#{at}: the block size of "{name}" is 2, but was {size}'
    ]


def test_the_block_size_of_a_graph():
    def graph(size):
        return model(f"""() => (float[2, 32] y)
            <{tensor("int8", [2, 32], "q")}, {tensor("float", [2, 32 // size], "s")}> {{
              y = DequantizeLinear<block_size = {size}>(q, s)
            }}""").SerializeToString()

    assert changes({"m.onnx": graph(16)}, {"m.onnx": graph(8)}) == [
        "W settings-changed m.onnx#/graph/node/y/attribute/block_size:"
        ' the block size of "q" is 8, but was 16'
    ]
    assert found(against="old", select=["tensors-changed"]) == []


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
def test_an_old_file_that_is_a_pointer_is_a_skipped_check(name):
    assert changes(CHECKPOINT | {name: lfs_pointer(9)}, CHECKPOINT) == []
    assert "comparison" in skipped(against="old")["model.safetensors"]


def test_every_format_of_show(cli):
    changes(CHECKPOINT, changed("config.json", {"/rope_theta": 10000}))
    message = "rope_theta is 10000, but was 500000"
    for name in ("text", "markdown"):
        out = cli("--show", "--against", "old", "--format", name).out.replace("\\", "")
        assert (message in out, "1 setting changed" in out) == (True, True)
    (shown,) = json.loads(cli("--show", "--against", "old", "--format", "json").out)["models"]
    change = {"kind": "setting", "name": "rope_base", "tensor": None, "message": message}
    assert shown["setting_changes"] == [change | {"before": 500000, "after": 10000}]


def test_an_old_file_outside_the_tree_is_not_quoted(cli, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "notes"
    outside.write_text(json.dumps(CONFIG | {"hidden_act": "xyzzy-plugh"}))
    changes(CHECKPOINT, {})
    os.remove("old/config.json")
    os.symlink(outside, "old/config.json")
    for flags in ([], ["--show"], ["--show", "--format", "json"]):
        out = cli("--against", "old", *flags).out
        assert ("silu" in out, "xyzzy" in out) == (True, False)
