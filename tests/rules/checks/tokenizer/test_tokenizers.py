from pathlib import Path

import jiter
import pytest

from tests.builders import cache_of, header_of, safetensors_file
from tests.support import DELETE, edited, found, lfs_pointer, lint, skipped, write

TOKENIZER, SETTINGS = "tokenizer.json", "tokenizer_config.json"
CONFIG, GENERATION, MLC = "config.json", "generation_config.json", "mlc-chat-config.json"
EMBEDDING = "model.embed_tokens.weight"
EXTRA = {"id": 6, "content": "<extra>"}
TRUNCATION = {"max_length": 16, "strategy": "LongestFirst", "stride": 0}
ADDED_AT = f"{TOKENIZER}#/added_tokens/2/id"


def tokenizer_files():
    added = [{"id": 4, "content": "</s>"}, {"id": 5, "content": "<|end|>"}]
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "c": 3}, "merges": [["a", "b"]]}
    return {
        TOKENIZER: {"truncation": None, "added_tokens": added, "model": model},
        SETTINGS: {"eos_token": "</s>"},
    }


def weights(rows, name=EMBEDDING):
    return safetensors_file(header_of({name: ("F16", [rows, 8])}))


def checkpoint():
    config = {"architectures": ["TinyForCausalLM"], "max_position_embeddings": 64}
    return {
        **tokenizer_files(),
        "model.safetensors": weights(6),
        CONFIG: config,
        GENERATION: {"eos_token_id": 4},
    }


def mlc_folder():
    template = {"stop_token_ids": [4], "stop_str": []}
    return {
        **tokenizer_files(),
        "tensor-cache.json": cache_of([(EMBEDDING, [6, 8], "float16")]),
        MLC: {"context_window_size": 64, "conv_template": template},
    }


def adding(*tokens):
    return {f"/{TOKENIZER}/added_tokens": [*tokenizer_files()[TOKENIZER]["added_tokens"], *tokens]}


def unigram(letters):
    return {f"/{TOKENIZER}/model": {"vocab": [[each, 0.0] for each in letters]}}


def check(files, changes):
    write(edited(files, changes))
    return found()


def template_processor(single):
    pieces = [{"SpecialToken": {"id": name}} for name in single]
    return {"single": pieces, "special_tokens": {"<extra>": {"ids": [6]}}}


@pytest.mark.parametrize("folder", [checkpoint, mlc_folder])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({f"/{TOKENIZER}/model/vocab/d": 6}, f"E token-out-of-range {TOKENIZER}#/model/vocab/d"),
        (unigram("abcd"), None),
        (
            unigram("abcdefg"),
            f"E token-out-of-range {TOKENIZER}#/model/vocab/6",
        ),
        (adding(EXTRA), f"W token-out-of-range {ADDED_AT}"),
        (adding(EXTRA, {"id": 7, "content": "<more>"}), f"W token-out-of-range {ADDED_AT}"),
        (
            adding(EXTRA)
            | {f"/{TOKENIZER}/model/vocab/<extra>": 6, f"/{TOKENIZER}/model/vocab/c": DELETE},
            f"W token-out-of-range {ADDED_AT}",
        ),
        (
            adding(EXTRA) | {f"/{SETTINGS}/chat_template": "<extra>{{ messages }}"},
            f"E token-out-of-range {ADDED_AT}",
        ),
        (
            adding(EXTRA) | {"/chat_template.jinja": "<extra>{{ messages }}"},
            f"E token-out-of-range {ADDED_AT}",
        ),
        (
            adding({"id": 6, "content": "  "}) | {"/chat_template.jinja": "  {{ messages }}"},
            f"W token-out-of-range {ADDED_AT}",
        ),
        (
            adding(EXTRA) | {f"/{TOKENIZER}/post_processor": template_processor(["<extra>"])},
            f"E token-out-of-range {ADDED_AT}",
        ),
        (
            adding(EXTRA) | {f"/{TOKENIZER}/post_processor": template_processor([])},
            f"W token-out-of-range {ADDED_AT}",
        ),
        (
            adding(EXTRA) | {f"/{TOKENIZER}/post_processor": {"processors": [{"cls": ["x", 6]}]}},
            f"E token-out-of-range {ADDED_AT}",
        ),
        (
            {f"/{SETTINGS}/added_tokens_decoder": {"6": {"content": "<extra>"}}},
            f"W token-out-of-range {SETTINGS}#/added_tokens_decoder/6",
        ),
        ({"/added_tokens.json": {"<x>": 6}}, "W token-out-of-range added_tokens.json#/<x>"),
        ({"/added_tokens.json": {"<x>": 6}, f"/{SETTINGS}/added_tokens_decoder": {}}, None),
        (
            {f"/{TOKENIZER}/truncation": TRUNCATION},
            f"W tokenizer-truncates {TOKENIZER}#/truncation/max_length",
        ),
        ({f"/{TOKENIZER}/truncation": {**TRUNCATION, "max_length": 64}}, None),
        ({f"/{TOKENIZER}": '{"model": {"vocab": {"a": '}, f"E syntax-error {TOKENIZER}#"),
        ({f"/{TOKENIZER}": "null"}, f"E schema-violation {TOKENIZER}#"),
        ({f"/{SETTINGS}": "{,}"}, f"E syntax-error {SETTINGS}#"),
        ({f"/{SETTINGS}/eos_token": 4}, f"E schema-violation {SETTINGS}#/eos_token"),
        ({f"/{SETTINGS}/a_future_key": 1, f"/{TOKENIZER}/a_future_key": 1}, None),
    ],
)
def test_both_dialects_get_the_rules(folder, changes, expected):
    assert check(folder(), changes) == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("pointer", "value", "place"),
    [
        ("/model", DELETE, ""),
        ("/model/vocab", "vocab.txt", "/model/vocab"),
        ("/model/vocab/a", "0", "/model/vocab/a"),
        ("/model/vocab/a", -1, "/model/vocab/a"),
        ("/model/vocab/a", True, "/model/vocab/a"),
        ("/model/vocab/a", 0.0, "/model/vocab/a"),
        ("/added_tokens/0/id", 4.0, "/added_tokens/0/id"),
        ("/model/vocab", [["a", 0.0], "b"], "/model/vocab/1"),
        ("/model/vocab", [["a", 0.0], []], "/model/vocab/1"),
        ("/added_tokens", None, "/added_tokens"),
        ("/added_tokens/0", "</s>", "/added_tokens/0"),
        ("/added_tokens/0/id", DELETE, "/added_tokens/0"),
        ("/truncation", 16, "/truncation"),
    ],
)
def test_the_plain_reading_lets_no_schema_fault_through(pointer, value, place):
    findings = check(checkpoint(), {f"/{TOKENIZER}{pointer}": value})
    assert findings == [f"E schema-violation {TOKENIZER}#{place}"]


UNLISTED = f"W end-token-unlisted {GENERATION}#/eos_token_id"
OTHER_END = {f"/{SETTINGS}/eos_token": "<|end|>"}
NO_TOKENIZER = {f"/{TOKENIZER}": DELETE, f"/{SETTINGS}": DELETE, f"/{CONFIG}/model_type": "acme"}
TURNS = "{% for m in messages %}{{ m['content'] | trim + '<|end|>' }}{% endfor %}"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (OTHER_END, UNLISTED),
        ({f"/{SETTINGS}/eos_token": {"content": "<|end|>"}}, UNLISTED),
        ({f"/{SETTINGS}/eos_token": "c"}, UNLISTED),
        ({f"/{SETTINGS}/eos_token": "c"} | unigram("abcd"), UNLISTED),
        ({f"/{GENERATION}": {}}, UNLISTED),
        ({f"/{GENERATION}/eos_token_id": None, f"/{CONFIG}/eos_token_id": 4}, UNLISTED),
        (NO_TOKENIZER | {f"/{GENERATION}": {}, f"/{CONFIG}/eos_token_id": 4}, UNLISTED),
        (NO_TOKENIZER | {f"/{GENERATION}": {}}, None),
        ({f"/{GENERATION}": {"stop_strings": "</s>"}}, None),
        ({f"/{GENERATION}": {}, f"/{CONFIG}/architectures": ["Tiny"]}, None),
        ({f"/{GENERATION}": DELETE, f"/{CONFIG}/eos_token_id": 4}, None),
        ({"/special_tokens_map.json": {"eos_token": "<|end|>"}}, UNLISTED),
        (OTHER_END | {f"/{GENERATION}/eos_token_id": [4, 5]}, None),
        (OTHER_END | {f"/{GENERATION}/eos_token_id": 4.0}, UNLISTED),
        (OTHER_END | {f"/{GENERATION}/stop_strings": ["<|end|>"]}, None),
        (OTHER_END | {f"/{CONFIG}/eos_token_id": 5}, UNLISTED),
        (OTHER_END | {f"/{CONFIG}/architectures": ["TinyForSequenceClassification"]}, None),
        (OTHER_END | {f"/{CONFIG}/codec_config": {}}, None),
        (OTHER_END | {"/modules.json": []}, None),
        ({f"/{CONFIG}/eos_token_id": 5}, None),
        (
            {f"/{CONFIG}/eos_token_id": 5, f"/{GENERATION}": DELETE},
            f"W end-token-unlisted {CONFIG}#/eos_token_id",
        ),
        ({f"/{CONFIG}/eos_token_id": 5, f"/{GENERATION}": lfs_pointer(9)}, None),
        ({f"/{GENERATION}/eos_token_id": "4"}, f"E schema-violation {GENERATION}#/eos_token_id"),
        ({f"/{GENERATION}/top_p": "0.9"}, f"W schema-violation {GENERATION}#/top_p"),
        ({f"/{SETTINGS}/chat_template": TURNS}, f"N{UNLISTED[1:]}"),
        (
            {f"/{SETTINGS}/chat_template": [{"name": "default", "template": TURNS}]},
            f"N{UNLISTED[1:]}",
        ),
        ({f"/{SETTINGS}/chat_template": TURNS, f"/{GENERATION}/eos_token_id": [4, 5]}, None),
        ({f"/{SETTINGS}/chat_template": TURNS + "{{ eos_token }}"}, None),
        ({f"/{TOKENIZER}/truncation": TRUNCATION, f"/{CONFIG}/is_encoder_decoder": True}, None),
        ({f"/{TOKENIZER}/truncation": TRUNCATION, f"/{CONFIG}/architectures": ["Tiny"]}, None),
        ({"/model.safetensors": weights(64)}, None),
        (
            {"/model.safetensors": weights(4, "transformer.wte.weight")},
            f"E token-out-of-range {TOKENIZER}#/added_tokens/0/id",
        ),
        (adding(EXTRA) | {f"/{CONFIG}/image_token_index": 6}, None),
        (
            {f"/{TOKENIZER}/model/vocab/d": 6, f"/{CONFIG}/auto_map": {}},
            f"W token-out-of-range {TOKENIZER}#/model/vocab/d",
        ),
    ],
)
def test_a_checkpoint(changes, expected):
    assert check(checkpoint(), changes) == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (OTHER_END, f"W end-token-unlisted {MLC}#/conv_template/stop_token_ids"),
        (OTHER_END | {f"/{MLC}/conv_template/stop_str": ["<|end|>"]}, None),
        (OTHER_END | {f"/{MLC}/conv_template": "llama-2"}, None),
        ({f"/{SETTINGS}/chat_template": TURNS}, None),
        (
            OTHER_END | {f"/{MLC}/model_task": "embedding", f"/{TOKENIZER}/truncation": TRUNCATION},
            None,
        ),
    ],
)
def test_an_mlc_folder(changes, expected):
    assert check(mlc_folder(), changes) == [expected] * bool(expected)


def test_a_packed_embedding_has_its_rows_first():
    packed = [
        ("model.embed_tokens.q_weight", [6, 4], "uint32"),
        ("model.embed_tokens.q_scale", [6, 1], "float16"),
    ]
    changes = adding(EXTRA) | {"/tensor-cache.json": cache_of(packed)}
    assert check(mlc_folder(), changes) == [f"W token-out-of-range {ADDED_AT}"]


@pytest.mark.parametrize(("size", "is_short"), [(6, True), (7, False)])
def test_vocab_size_stands_in_for_headers_that_are_not_there(size, is_short):
    changes = adding(EXTRA) | {
        "/model.safetensors": DELETE,
        "/model.safetensors.index.json": {
            "metadata": {},
            "weight_map": {EMBEDDING: "a.safetensors"},
        },
        f"/{CONFIG}/text_config": {"vocab_size": size},
    }
    assert check(checkpoint(), changes) == [f"W token-out-of-range {ADDED_AT}"] * is_short


def test_the_tokenizer_is_not_blamed_for_an_embedding_that_disagrees_with_the_config():
    write(edited(checkpoint(), {"/model.safetensors": weights(3), f"/{CONFIG}/vocab_size": 6}))
    assert [each.path for each in lint().findings if each.path == TOKENIZER] == []


def test_the_shards_of_a_model_give_one_finding():
    shards = {EMBEDDING: "a.safetensors", "model.norm.weight": "b.safetensors"}
    changes = adding(EXTRA) | {
        "/model.safetensors": DELETE,
        "/model.safetensors.index.json": {"metadata": {}, "weight_map": shards},
        **{f"/{file}": weights(6, name) for name, file in shards.items()},
    }
    assert check(checkpoint(), changes) == [f"W token-out-of-range {ADDED_AT}"]
    assert [place.path for place in lint().findings[0].related] == ["a.safetensors"]


def test_beside_a_part_of_a_model_the_tokenizer_need_only_parse():
    write({**tokenizer_files(), "extra.safetensors": weights(2)})
    assert found() == []
    write({TOKENIZER: "{"})
    assert found() == [f"E syntax-error {TOKENIZER}#"]


@pytest.mark.parametrize(
    "changes",
    [
        {f"/{TOKENIZER}": lfs_pointer(11_000_000)},
        {f"/{TOKENIZER}": DELETE},
        {"/model.safetensors": weights(2, "lm_head.weight"), f"/{CONFIG}/vocab_size": 2},
    ],
)
def test_what_cannot_be_checked_is_a_stated_skip(changes):
    write(checkpoint())
    assert "tokenizer" not in skipped()["model.safetensors"]
    for pointer in changes:
        if changes[pointer] is DELETE:
            Path(pointer[1:]).unlink()
    assert check(checkpoint(), changes) == []
    assert "tokenizer" in skipped()["model.safetensors"]


@pytest.mark.parametrize("folder", [checkpoint, mlc_folder])
@pytest.mark.parametrize("name", [TOKENIZER, SETTINGS])
def test_naming_a_tokenizer_file_checks_its_model(folder, name):
    write(edited(folder(), adding(EXTRA)))
    assert found(name) == [f"W token-out-of-range {ADDED_AT}"]


def test_a_sound_tokenizer_is_parsed_once_and_plainly(monkeypatch):
    files = mlc_folder()
    write({**files, "ndarray-cache.json": files["tensor-cache.json"]})
    real_loads, calls = jiter.from_json, []

    def loads(text, **hooks):
        if '"merges"' in str(text):
            calls.append(hooks)
        return real_loads(text, **hooks)

    monkeypatch.setattr(jiter, "from_json", loads)
    assert len(lint().files) == 2
    assert calls == [{"cache_mode": "none"}]
