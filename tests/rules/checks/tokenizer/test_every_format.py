"""Each fault of a tokenizer, planted in every format that can hold it."""

from typing import NamedTuple

import jiter
import pytest

from tests.builders import ai_hub, cache_of, header_of, safetensors_file
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama
from tests.rules.dialects.onnx.support import model, tensor
from tests.support import DELETE, edited, found, write

TOKENIZER, SETTINGS = "tokenizer.json", "tokenizer_config.json"
SIZE, CONTEXT, END = 100, 64, 98
EMBEDDING = "model.embed_tokens.weight"
IDS = {"bos_token_id": 1, "eos_token_id": END, "pad_token_id": 0}
PLUGIN = """
from qlint.api import *

class Bundle(Model):
    def read_settings(self, context):
        def setting(key):
            return Setting(context.data[key], (key,))

        return ModelSettings(
            vocabulary=setting("size"),
            context_length=setting("window"),
            start_ids=[setting("start")],
            end_ids=[setting("end")],
            padding_ids=[setting("padding")],
        )

    def inventory(self, context):
        written = Tensor("wte.weight", ("wte",), shape=tuple(context.data["wte"]["shape"]))
        return Inventory([Item(written.name, "weight", written, shape=written.shape)])

bundle = Dialect("bundle", "", build=lambda _: Bundle(), names=r"bundle\\.json", schema={})
"""


def tokenizer_files():
    added = [{"id": END, "content": "</s>"}, {"id": 99, "content": "<|end|>"}]
    vocab = {"a": 0, "b": 1, "ab": 2, "</s>": END}
    bpe = {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]]}
    return {TOKENIZER: {"added_tokens": added, "model": bpe}, SETTINGS: {"eos_token": "</s>"}}


def transformers_config():
    sizes = {"vocab_size": SIZE, "max_position_embeddings": CONTEXT}
    return {"model_type": "acme", "architectures": ["AcmeForCausalLM"], **sizes, **IDS}


def onnx_model():
    sides = f"(int64[1, n] input_ids) => (float[1, n, {SIZE}] logits)"
    table = tensor("float", [SIZE, SIZE], "table")
    return model(f"{sides} <{table}> {{ logits = Gather(table, input_ids) }}").SerializeToString()


class Format(NamedTuple):
    files: dict
    #: The places of the ids that are checked, by their role.
    ids: dict
    #: The place of the ids that stop generation.
    stops: str


def ids_under(prefix):
    keys = {"start": "bos_token_id", "end": "eos_token_id", "padding": "pad_token_id"}
    return {role: f"{prefix}/{key}" for role, key in keys.items()}


GENIE = "genie_config.json#/dialog/context"
FORMATS = {
    "safetensors": Format(
        {
            "model.safetensors": safetensors_file(header_of({EMBEDDING: ("F16", [SIZE, 8])})),
            "config.json": transformers_config(),
        },
        ids_under("config.json#"),
        "config.json#/eos_token_id",
    ),
    "mlc": Format(
        {
            "tensor-cache.json": cache_of([(EMBEDDING, [SIZE, 8], "float16")]),
            "mlc-chat-config.json": {
                "vocab_size": SIZE,
                "context_window_size": CONTEXT,
                "conv_template": {"stop_token_ids": [END]},
                **IDS,
            },
        },
        ids_under("mlc-chat-config.json#")
        | {"end": "mlc-chat-config.json#/conv_template/stop_token_ids/0"},
        "mlc-chat-config.json#/conv_template/stop_token_ids",
    ),
    "onnx": Format(
        {"model.onnx": onnx_model(), "config.json": transformers_config()},
        {},
        "config.json#/eos_token_id",
    ),
    "genai": Format(
        {
            "model.onnx": onnx_model(),
            "genai_config.json": {
                "model": {
                    "type": "decoder",
                    "vocab_size": SIZE,
                    "context_length": CONTEXT,
                    "decoder": {"filename": "model.onnx"},
                    **IDS,
                }
            },
        },
        ids_under("genai_config.json#/model"),
        "genai_config.json#/model/eos_token_id",
    ),
    "genie": Format(
        {
            "metadata.json": ai_hub(),
            "genie_config.json": {
                "dialog": {"context": {"size": CONTEXT, "n-vocab": SIZE, "eos-token": END}}
            },
        },
        {
            "start": f"{GENIE}/bos-token",
            "end": f"{GENIE}/eos-token",
            "padding": f"{GENIE}/pad-token",
        },
        f"{GENIE}/eos-token",
    ),
    "plugin": Format(
        {
            "plugin.py": PLUGIN,
            "bundle.json": {"wte": {"shape": [SIZE, 8]}, "size": SIZE, "window": CONTEXT}
            | {"start": 1, "end": END, "padding": 0},
        },
        {role: f"bundle.json#/{role}" for role in ("start", "end", "padding")},
        "bundle.json#/end",
    ),
}


def check(files, changes):
    write(edited(files, {f"/{place.replace('#', '')}": new for place, new in changes.items()}))
    return found(plugins=["plugin.py"] if "plugin.py" in files else [])


def template(text):
    return {f"{SETTINGS}#/chat_template": text}


def truncation(length):
    return {f"{TOKENIZER}#/truncation": {"max_length": length}}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({f"{TOKENIZER}#/model/vocab/c": 97}, []),
        (
            {f"{TOKENIZER}#/model/vocab/c": SIZE},
            [f"E token-out-of-range {TOKENIZER}#/model/vocab/c"],
        ),
        (
            {f"{TOKENIZER}#/added_tokens/1/id": SIZE},
            [f"W token-out-of-range {TOKENIZER}#/added_tokens/1/id"],
        ),
        (
            {f"{TOKENIZER}#/added_tokens/1/id": SIZE} | template("{{ messages }}<|end|>"),
            [f"E token-out-of-range {TOKENIZER}#/added_tokens/1/id"],
        ),
        ({f"{SETTINGS}#/eos_token": "<|end|>"}, ["W end-token-unlisted {stops}"]),
        (truncation(CONTEXT), []),
        (truncation(CONTEXT - 1), [f"W tokenizer-truncates {TOKENIZER}#/truncation/max_length"]),
        (
            {f"{TOKENIZER}#/model/merges": DELETE},
            [f"E tokenizer-incomplete {TOKENIZER}#/model/type"],
        ),
        ({f"{TOKENIZER}#/model/merges": []}, []),
        ({f"{TOKENIZER}#/model/merges": DELETE, f"{TOKENIZER}#/model/type": "WordLevel"}, []),
        (
            {f"{TOKENIZER}#/model/vocab/ab": DELETE},
            [f"E merge-invalid {TOKENIZER}#/model/merges/0"],
        ),
        ({f"{TOKENIZER}#/model/vocab/c": 1}, [f"E token-id-repeated {TOKENIZER}#/model/vocab/c"]),
        ({f"{SETTINGS}#/eos_token": "<|new|>"}, [f"E end-token-unknown {SETTINGS}#/eos_token"]),
        (template("{{ messages }}</s>"), []),
        (template("{{ messages }"), [f"E template-invalid {SETTINGS}#/chat_template"]),
        (template("{{ messages }}<|new|>"), [f"W template-foreign {SETTINGS}#/chat_template"]),
        ({"chat_template.jinja": ""}, ["W template-ignores-messages chat_template.jinja#"]),
        ({TOKENIZER: "{"}, [f"E syntax-error {TOKENIZER}#"]),
        ({f"{SETTINGS}#/eos_token": 4}, [f"E schema-violation {SETTINGS}#/eos_token"]),
    ],
)
def test_a_fault_in_the_tokenizers_files(name, changes, expected):
    files, _, stops = FORMATS[name]
    expected = [each.format(stops=stops) for each in expected]
    assert check(files | tokenizer_files(), changes) == expected


WARNS = "W special-id-out-of-range"
SPECIAL_IDS = [
    (name, role, finding)
    for name, findings in {
        "safetensors": (WARNS, WARNS, "E special-id-out-of-range"),
        "mlc": (WARNS, WARNS, WARNS),
        "genai": ("W token-out-of-range", "E token-out-of-range", "W token-out-of-range"),
        "genie": (WARNS, WARNS, WARNS),
        "plugin": (WARNS, WARNS, WARNS),
    }.items()
    for role, finding in zip(("start", "end", "padding"), findings, strict=True)
]


@pytest.mark.parametrize(("name", "role", "finding"), SPECIAL_IDS)
def test_a_special_id_past_the_vocabulary(name, role, finding):
    files, place = FORMATS[name].files, FORMATS[name].ids[role]
    assert check(files, {place: SIZE - 1}) == []
    assert check(files, {place: SIZE}) == [f"{finding} {place}"]
    assert check(files | tokenizer_files(), {place: SIZE}) == [f"{finding} {place}"]


@pytest.mark.parametrize(("role", "severity"), [("bos", "E"), ("eos", "E"), ("padding", "W")])
def test_a_special_id_past_the_tokens_of_a_gguf_file(role, severity):
    key = f"tokenizer.ggml.{role}_token_id"
    assert check({"m.gguf": llama({key: len(BYTE_TOKENS) - 1})}, {}) == []
    expected = [f"{severity} token-out-of-range m.gguf#/metadata/{key}"]
    assert check({"m.gguf": llama({key: len(BYTE_TOKENS)})}, {}) == expected


def test_a_gguf_file_without_merges():
    keys = {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "llama-bpe"}
    expected = ["E tokenizer-incomplete m.gguf#/metadata/tokenizer.ggml.model"]
    assert check({"m.gguf": llama(keys)}, {}) == expected


def test_a_gguf_file_does_not_use_the_tokenizer_beside_it():
    assert check({"m.gguf": llama(), TOKENIZER: "{"}, {}) == []


def test_a_plugins_embedding_is_found_in_its_inventory():
    files = FORMATS["plugin"].files | tokenizer_files()
    changes = {f"{TOKENIZER}#/model/vocab/c": SIZE, "bundle.json#/wte/shape/0": SIZE + 1}
    assert check(files, changes) == ["E vocab-size-mismatch bundle.json#/size"]


def test_an_mlc_embedding_model_has_no_use_for_an_end_id():
    files, ids, _ = FORMATS["mlc"]
    assert check(files, {ids["end"]: SIZE, "mlc-chat-config.json#/model_task": "embedding"}) == []


def test_genie_may_stop_at_a_string():
    changes = {
        f"{SETTINGS}#/eos_token": "<|end|>",
        "genie_config.json#/dialog/stop-sequence": ["<|end|>"],
    }
    assert check(FORMATS["genie"].files | tokenizer_files(), changes) == []


def test_a_size_that_is_reported_as_wrong_blames_no_id():
    logits = "metadata.json#/components/ar16_cl64_2_of_2/outputs/logits/shape/2"
    findings = check(FORMATS["genie"].files | tokenizer_files(), {f"{GENIE}/n-vocab": 50})
    assert findings == [f"W config-mismatch {logits}"]


@pytest.mark.parametrize("name", FORMATS)
def test_the_tokenizer_is_parsed_once(name, monkeypatch):
    files = FORMATS[name].files | tokenizer_files() | {"config.json": transformers_config()}
    if "model.onnx" in files:
        files["model_fp16.onnx"] = files["model.onnx"]
    real_loads, texts = jiter.from_json, []

    def loads(text, **hooks):
        texts.append(str(text))
        return real_loads(text, **hooks)

    monkeypatch.setattr(jiter, "from_json", loads)
    assert check(files, {}) == []
    assert sum('"ab"' in text for text in texts) == 1


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"plugin"}))
def test_naming_a_file_of_the_tokenizer_checks_its_model(name):
    files, _, stops = FORMATS[name]
    write(files | tokenizer_files() | {SETTINGS: {"eos_token": "<|end|>"}})
    assert found(SETTINGS) == [f"W end-token-unlisted {stops}"]
