"""A conversion's settings, tokenizer and template against those of its source."""

import pytest

from tests import builders
from tests.linter.showing.support import onnx, weights
from tests.rules.dialects.gguf.builder import Weight
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama
from tests.support import DELETE, edited, found, lint, write

RULES = ["settings-changed", "tokenizer-changed", "chat-template-changed"]
TOKENS, TYPES = "tokenizer.ggml.tokens", "tokenizer.ggml.token_type"
BOS, EOS = "tokenizer.ggml.bos_token_id", "tokenizer.ggml.eos_token_id"
EPSILON = "llama.attention.layer_norm_rms_epsilon"
CONFIG = {
    "model_type": "mistral",
    "num_hidden_layers": 2,
    "vocab_size": 4,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
    "tie_word_embeddings": True,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 0,
}
SOURCE = {
    "model.safetensors": weights({"a": [2, 4]}),
    "config.json": CONFIG,
    "tokenizer.json": {"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}},
    "tokenizer_config.json": {"chat_template": "{{ messages }}"},
}
KEYS = {
    TOKENS: ["a", "b", "ab"],
    "tokenizer.ggml.merges": ["a b"],
    BOS: 0,
    EOS: 1,
    "tokenizer.chat_template": "{{ messages }}",
}


def changes(conversion, source=None):
    files = SOURCE | (source or {})
    write({name: content for name, content in files.items() if content is not DELETE}, "base")
    write({name: content for name, content in conversion.items() if content is not DELETE}, "dist")
    return [
        f"{each.severity[0].upper()} {each.rule} {each.path}#{each.pointer}: {each.message}"
        for each in lint("dist", against="base", select=RULES).findings
    ]


def gguf(keys=None, tensors=None):
    return {"m.gguf": llama(KEYS | (keys or {}), tensors)}


def config(**settings):
    return {"config.json": CONFIG | settings}


def vocabulary(*tokens, merges=()):
    vocab = {text: number for number, text in enumerate(tokens)}
    return {"tokenizer.json": {"model": {"vocab": vocab, "merges": list(merges)}}}


def options(**settings):
    return {"tokenizer_config.json": SOURCE["tokenizer_config.json"] | settings}


WORD_PIECES = vocabulary("[CLS]", "a", "##a", "[unused0]")
BERT = {"tokenizer.ggml.model": "bert", TYPES: [3, 1, 1, 1]}


@pytest.mark.parametrize(
    ("keys", "source"),
    [
        ({}, {}),
        ({}, config(rope_scaling={"rope_type": "dynamic", "factor": 2})),
        ({TOKENS: ["a", "b", "ab", "[PAD3]", "<new>"]}, {}),
        ({TOKENS: ["a", "b"]}, {}),
        ({TOKENS: ["a", "b", "[PAD1]"]}, {}),
        ({TOKENS: ["a", "  ", "<0x09>"], TYPES: [1, 4, 6]}, vocabulary("a", "▁▁", "\t")),
        (BERT | {TOKENS: ["[CLS]", "▁a", "a", "[unused0]"]}, WORD_PIECES),
        ({"tokenizer.ggml.merges": ["Ġ a"]}, vocabulary("a", "b", merges=[[" ", "a"]])),
        ({EOS: 2}, options(eos_token="ab")),
        ({EOS: 2}, options(sep_token="ab")),
        ({EOS: 2}, {"generation_config.json": {"eos_token_id": [2, 3]}}),
        ({"tokenizer.ggml.eot_token_id": 2, "tokenizer.ggml.padding_token_id": 2}, {}),
        ({BOS: DELETE}, config(bos_token_id=50256)),
        ({"tokenizer.ggml.add_bos_token": True}, options(add_bos_token=False)),
        ({}, {"tokenizer_config.json": {}}),
    ],
)
def test_what_a_healthy_converter_does(keys, source):
    assert changes(gguf(keys), source) == []


@pytest.mark.parametrize(
    ("keys", "source", "place", "message"),
    [
        (
            {},
            config(rope_theta=5e5),
            "",
            "rope_theta is gone, and so 10000, but the source has 500000",
        ),
        (
            {},
            {"config.json": {"text_config": CONFIG | {"rms_norm_eps": 1e-6}}},
            f"/{EPSILON}",
            f"{EPSILON} is 1e-05, but the source has 1e-06",
        ),
        (
            {"tokenizer.ggml.model": "llama", TOKENS: BYTE_TOKENS, "tokenizer.ggml.merges": DELETE},
            config(num_local_experts=8) | {"tokenizer.json": DELETE},
            "",
            "num_local_experts is gone, but the source has 8",
        ),
        ({EOS: 2}, {}, f"/{EOS}", f"{EOS} is 2, but the source has 1"),
        ({EOS: DELETE}, {}, "", "eos_token_id is gone, but the source has [1]"),
        ({BOS: DELETE}, {}, "", "bos_token_id is gone, but the source has [0]"),
    ],
)
def test_a_setting_that_is_lost_or_wrong(keys, source, place, message):
    expected = f"W settings-changed dist/m.gguf#/metadata{place}: {message}"
    assert changes(gguf(keys), source) == [expected]


def test_a_finding_at_another_key_does_not_hide_a_lost_setting():
    keys = {"tokenizer.ggml.model": "llama", TOKENS: BYTE_TOKENS, "tokenizer.ggml.merges": DELETE}
    source = config(num_local_experts=8) | {"tokenizer.json": DELETE, "tokenizer_config.json": {}}
    assert changes(gguf(keys | {"tokenizer.chat_template": "Hello there"}), source) == [
        "W settings-changed dist/m.gguf#/metadata: num_local_experts is gone, but the source has 8"
    ]


@pytest.mark.parametrize(
    ("keys", "source", "message"),
    [
        ({TOKENS: ["a", "c", "ab"]}, {}, 'token 1 is "c", but the source has "b"'),
        (
            {TOKENS: ["a", "c", "ab"], TYPES: [1, 3, 1]},
            {},
            'token 1 is "c", but the source has "b"',
        ),
        ({TOKENS: ["a", "[PAD1]", "ab"]}, {}, 'token 1, "b", is gone, but the source has it'),
        (
            BERT | {TOKENS: ["[CLS]", "a", "a", "[unused0]"]},
            WORD_PIECES,
            'token 1 is "##a", but the source has "a"',
        ),
    ],
)
def test_other_tokens(keys, source, message):
    expected = f"W tokenizer-changed dist/m.gguf#/metadata/{TOKENS}: {message}"
    assert changes(gguf(keys), source) == [expected]


@pytest.mark.parametrize("keys", [{EPSILON: DELETE}, {"llama.block_count": 1}])
def test_a_setting_that_the_model_itself_shows_to_be_wrong_is_one_finding(keys):
    write(SOURCE, "base")
    write({"m.gguf": llama({BOS: 0, EOS: 1} | keys)})
    assert len(found("m.gguf")) == 1
    assert found("m.gguf", against="base", select=["settings-changed"]) == []


def test_a_source_with_only_a_sentencepiece_model():
    pieces = b"".join(b"\n\x03\n\x01" + piece for piece in (b"a", b"b", b"c"))
    source = {"tokenizer.json": DELETE, "tokenizer.model": pieces, "added_tokens.json": {"ab": 2}}
    assert changes(gguf(), source) == []
    assert changes(gguf({TOKENS: ["b", "a", "ab"]}), source) == [
        f"W tokenizer-changed dist/m.gguf#/metadata/{TOKENS}:"
        ' token 0 is "b", but the source has "a" (2 tokens differ)'
    ]


def test_a_lost_start_token_and_template():
    keys = {"tokenizer.ggml.add_bos_token": False, "tokenizer.chat_template": DELETE}
    assert sorted(changes(gguf(keys), options(add_bos_token=True))) == [
        "W chat-template-changed dist/m.gguf#/metadata:"
        " the chat template is gone, but the source has it",
        "W tokenizer-changed dist/m.gguf#/metadata/tokenizer.ggml.add_bos_token:"
        " add_bos_token is false, but the source has true",
    ]


@pytest.mark.parametrize(
    ("kind", "tensor"), [("llama3", "rope_freqs"), ("su", "rope_factors_long")]
)
def test_rope_scaling_may_be_a_tensor(kind, tensor):
    source = config(rope_scaling={"rope_type": kind, "factor": 8})
    assert changes(gguf(tensors={f"{tensor}.weight": Weight((4,))}), source) == []
    (lost,) = changes(gguf(), source)
    assert 'rope_scaling.rope_type is gone, and so "none", but the source has' in lost


def test_the_settings_of_an_unknown_architecture_are_a_skipped_check():
    keys = {"general.architecture": "acme", "acme.rope.freq_base": 5.0}
    assert changes(gguf(keys)) == []
    (file,) = lint("dist", against="base").files
    assert "comparison" in file.skipped_checks


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"/tie_word_embeddings": False, "/pad_token_id": 1, "/eos_token_id": [1, 2]}, None),
        ({"/rms_norm_eps": DELETE}, ": rms_norm_eps is gone, but the source has 1e-05"),
        ({"/vocab_size": 5}, "/vocab_size: vocab_size is 5, but the source has 4"),
    ],
)
def test_a_quantized_checkpoint(edits, message):
    quantized = edited(CONFIG, {"/quantization_config": {"quant_method": "fp8"}, **edits})
    resaved = SOURCE["tokenizer.json"] | {"normalizer": {"type": "NFC"}}
    conversion = SOURCE | {"config.json": quantized, "tokenizer.json": resaved}
    expected = [f"W settings-changed dist/config.json#{message}"] if message else []
    assert changes(conversion) == expected


def test_a_graph_needs_no_config_and_may_have_a_smaller_window():
    assert changes({"m.onnx": onnx()}) == []
    assert changes({"genai_config.json": {"model": {"context_length": 8, "eos_token_id": 1}}}) == []


def test_mlc_has_its_own_window_and_template_but_not_its_own_rope_base():
    settings = {"position_embedding_base": 10000, "context_window_size": 8}
    conversion = {
        "tensor-cache.json": builders.tensor_cache(),
        "mlc-chat-config.json": {"model_config": settings, "eos_token_id": 1},
        "tokenizer.json": SOURCE["tokenizer.json"],
    }
    assert changes(conversion) == []
    newer = edited(CONFIG, {"/rope_theta": DELETE, "/rope_parameters": {"rope_theta": 5e5}})
    assert changes(conversion, {"config.json": newer}) == [
        "W settings-changed dist/mlc-chat-config.json#/model_config/position_embedding_base:"
        " model_config.position_embedding_base is 10000, but the source has 500000"
    ]
