import pytest

from qlint.rules.readers import sentencepiece
from tests.builders import tensor_cache
from tests.rules.checks.tokenizer.test_tokenizers import (
    CONFIG,
    GENERATION,
    SETTINGS,
    TOKENIZER,
    check,
    checkpoint,
    weights,
)
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama
from tests.support import DELETE, edited, found, lfs_pointer, lint, skipped, write

MODEL, ADDED = f"/{TOKENIZER}/model", f"/{TOKENIZER}/added_tokens"
BAD_MERGE = f"E merge-invalid {TOKENIZER}#/model/merges"
RENUMBERED = f"E added-token-renumbered {TOKENIZER}#/added_tokens"
END_UNKNOWN = f"end-token-unknown {SETTINGS}#/eos_token"
NEW_END = {f"/{SETTINGS}/eos_token": "<|new|>"}
SPARE_ROWS = {"/model.safetensors": weights(16)}
PIECES = {"a": 0, "##b": 1, "ab": 2, "[UNK]": 3}
CASED = {
    f"/{TOKENIZER}/normalizer": {"type": "BertNormalizer", "lowercase": True},
    f"/{SETTINGS}/do_lower_case": False,
}


def inserting(number):
    step = {
        "single": [{"SpecialToken": {"id": "end"}}],
        "special_tokens": {"end": {"ids": [number], "tokens": ["</s>"]}},
    }
    return {f"/{TOKENIZER}/post_processor": {"processors": [step]}}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({f"{MODEL}/merges": ["#version: 0.2", "a b"]}, None),
        ({f"{MODEL}/merges": ["a b", "a c", "b c"]}, f"{BAD_MERGE}/1"),
        ({f"{MODEL}/merges": ["ab"]}, f"{BAD_MERGE}/0"),
        ({f"{MODEL}/merges": [["a", "b", "c"]]}, f"{BAD_MERGE}/0"),
        ({f"{MODEL}/merges": [["a", "b"], [["a"], 1], None]}, f"{BAD_MERGE}/1"),
        ({f"{MODEL}/vocab/a": DELETE}, f"{BAD_MERGE}/0"),
        ({f"{MODEL}/vocab/b": DELETE}, f"{BAD_MERGE}/0"),
        ({f"{MODEL}/vocab": PIECES, f"{MODEL}/merges": ["a ##b"]}, f"{BAD_MERGE}/0"),
        (
            {f"{MODEL}/vocab": PIECES, f"{MODEL}/merges": ["a ##b"]}
            | {f"{MODEL}/continuing_subword_prefix": "##"},
            None,
        ),
        ({f"{MODEL}/vocab/a": 3}, f"E token-id-repeated {TOKENIZER}#/model/vocab/a"),
        ({f"{MODEL}/vocab/c": 0}, f"E token-id-repeated {TOKENIZER}#/model/vocab/c"),
        ({f"{MODEL}/vocab/c": 9} | SPARE_ROWS, None),
        ({f"{ADDED}/1/id": 9} | SPARE_ROWS, f"{RENUMBERED}/1/id"),
        ({f"{ADDED}/1/id": 4}, f"{RENUMBERED}/1/id"),
        ({f"{ADDED}/1/content": "a"}, f"{RENUMBERED}/1/id"),
        ({f"{ADDED}/1": {"id": 0, "content": "a"}}, None),
        ({f"{MODEL}/vocab/c": DELETE}, f"{RENUMBERED}/0/id"),
        (inserting(4), None),
        (
            inserting(1),
            f"W post-processor-id-mismatch {TOKENIZER}#/post_processor/processors/0"
            "/special_tokens/end/ids/0",
        ),
        (inserting(1) | {f"/{CONFIG}/model_type": "model2vec"}, None),
        (
            {f"/{TOKENIZER}/post_processor": {"cls": ["a", 1], "sep": ["absent", 2]}},
            f"W post-processor-id-mismatch {TOKENIZER}#/post_processor/cls/1",
        ),
        ({MODEL: {"type": "WordPiece", "vocab": PIECES, "unk_token": "[UNK]"}}, None),
        (
            {MODEL: {"type": "WordPiece", "vocab": PIECES, "unk_token": "</s>"}},
            f"E unknown-token-missing {TOKENIZER}#/model/unk_token",
        ),
        ({f"{MODEL}/unk_token": "<unk>"}, None),
        (CASED, f"W lowercase-mismatch {SETTINGS}#/do_lower_case"),
        (CASED | {f"/{SETTINGS}/do_lower_case": True}, None),
        (CASED | {f"/{SETTINGS}/tokenizer_class": "PreTrainedTokenizerFast"}, None),
        (NEW_END, f"E {END_UNKNOWN}"),
        (NEW_END | SPARE_ROWS, f"W {END_UNKNOWN}"),
        (NEW_END | SPARE_ROWS | {f"/{GENERATION}/eos_token_id": 6}, None),
        (NEW_END | {f"/{CONFIG}/architectures": ["Tiny"]}, f"W {END_UNKNOWN}"),
        (NEW_END | SPARE_ROWS | {f"/{CONFIG}/architectures": ["Tiny"]}, None),
        (NEW_END | {f"/{TOKENIZER}": DELETE}, None),
    ],
)
def test_tokenizer_json(changes, expected):
    assert check(checkpoint(), changes) == [expected] * bool(expected)


def older(tokenizer_class, files):
    """A checkpoint of six rows whose end token is 4, without `tokenizer.json`."""
    settings = {"tokenizer_class": tokenizer_class, "eos_token": "</s>"}
    return edited(checkpoint(), {f"/{TOKENIZER}": DELETE, f"/{SETTINGS}": settings}) | files


def places():
    return [f"{each.rule} {each.path}:{each.line}" for each in lint().findings]


VOCAB = {"a": 0, "b": 1, "ab": 2, "c": 3, "</s>": 4}


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("GPT2Tokenizer", {"merges.txt": "#version: 0.2\r\na b\r\n"}, None),
        ("GPT2Tokenizer", {"merges.txt": "a b"}, None),
        (
            "GPT2Tokenizer",
            {"merges.txt": "#version: 0.2\na b\nb c\n"},
            "merge-invalid merges.txt:3",
        ),
        ("GPT2Tokenizer", {"merges.txt": "a b\nab\n"}, "merge-invalid merges.txt:2"),
        ("GPT2Tokenizer", {"merges.txt": b"a \xff"}, "syntax-error merges.txt:1"),
        ("GPT2Tokenizer", {"merges.txt": lfs_pointer(9)}, None),
        ("RobertaTokenizerFast", {}, "tokenizer-incomplete vocab.json:1"),
        ("GPT2Tokenizer", {"vocab.json": {"a": "0"}}, "schema-violation vocab.json:2"),
        ("XLMTokenizer", {"merges.txt": "a b</w> 120\n"}, None),
        ("Wav2Vec2CTCTokenizer", {}, None),
        ("Wav2Vec2CTCTokenizer", {"vocab.json": {"eng": VOCAB}}, None),
        ("MarianTokenizer", {"vocab.json": VOCAB | {"d": 6}}, "token-out-of-range vocab.json:7"),
        ("MarianTokenizer", {"vocab.json": VOCAB | {"d": 0}}, "token-id-repeated vocab.json:7"),
    ],
)
def test_vocab_json(name, files, expected):
    write(older(name, {"vocab.json": VOCAB} | files))
    assert places() == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("changes", "is_incomplete"),
    [
        ({}, True),
        ({f"/{CONFIG}/tokenizer_class": "MarianTokenizer"}, False),
        ({f"/{SETTINGS}/auto_map": {}}, False),
        ({f"/{SETTINGS}": lfs_pointer(9)}, False),
    ],
)
def test_the_models_type_stands_in_for_the_tokenizers_class(changes, is_incomplete):
    files = older(None, {"vocab.json": VOCAB})
    write(edited(files, {f"/{CONFIG}/model_type": "gpt_neo"} | changes))
    assert found(select=["tokenizer"]) == ["E tokenizer-incomplete vocab.json#"] * is_incomplete


@pytest.mark.parametrize("name", ["BertTokenizer", "LlamaTokenizer"])
def test_a_class_reads_its_own_file(name):
    files = {"vocab.json": {"a": 9}, "vocab.txt": LINES, "tokenizer.model": SIX}
    assert check(older(name, files), {}) == []


def test_a_mask_without_a_row_blocks_nothing():
    files = older("BartTokenizer", {"vocab.json": VOCAB | {"<mask>": 6}, "merges.txt": "a b"})
    assert check(files, {}) == ["W token-out-of-range vocab.json#/<mask>"]


def test_the_older_files_do_not_count_beside_tokenizer_json():
    files = {"/vocab.json": {"a": 9}, "/vocab.txt": "a\n" * 9, "/tokenizer.model": b""}
    assert check(checkpoint(), files) == []


LINES = "[UNK]\na\u2028b\nc\x0cd\ne\n</s>\nf\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("BertTokenizer", LINES, None),
        ("BertTokenizer", LINES.replace("\n", "\r\n") + "\r\n", None),
        ("BertTokenizer", LINES + "g\n", "token-out-of-range vocab.txt:7"),
        ("BertTokenizer", LINES.replace("UNK", "PAD"), "unknown-token-missing vocab.txt:1"),
        ("BertTokenizer", LINES.replace("</s>", "g"), f"end-token-unknown {SETTINGS}:3"),
        ("PhobertTokenizer", "a 9\nb 8\n", None),
    ],
)
def test_vocab_txt(name, text, expected):
    write(older(name, {"vocab.txt": text}))
    assert places() == [expected] * bool(expected)


def pieces(*texts):
    """Each with a score of zero, and then an empty trainer's section."""
    entries = (b"\n%c%b\x15\0\0\0\0" % (len(text), text.encode()) for text in texts)
    return b"".join(b"\n%c%b" % (len(entry), entry) for entry in entries) + b"\x12\0"


SIX = pieces(*"abcd", "</s>", "e")


@pytest.mark.parametrize("file", ["tokenizer.model", "spiece.model"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SIX, None),
        (SIX + pieces("f"), "E token-out-of-range {file}#"),
        (pieces(*"abcdef"), f"E {END_UNKNOWN}"),
        (pieces("</s>"), f"W end-token-unlisted {GENERATION}#/eos_token_id"),
        (SIX[:-5], "E syntax-error {file}#"),
        (b"", "E syntax-error {file}#"),
    ],
)
def test_sentencepiece(file, content, expected):
    write(older("LlamaTokenizer", {file: content}))
    assert found() == found(file) == ([expected.format(file=file)] if expected else [])


def test_tiktoken_under_the_name_of_sentencepiece_is_a_stated_skip():
    assert check(older("LlamaTokenizer", {"tokenizer.model": "IQ== 0\nIg== 1\n"}), {}) == []
    assert "tokenizer" in skipped()["model.safetensors"]


@pytest.mark.parametrize(("limit", "size"), [("MOST_BYTES", len(SIX)), ("_MOST_FIELDS", 7)])
def test_a_sentencepiece_model_past_a_limit_is_refused(limit, size, monkeypatch):
    write(older("LlamaTokenizer", {"tokenizer.model": SIX}))
    monkeypatch.setattr(sentencepiece, limit, size)
    assert found() == []
    monkeypatch.setattr(sentencepiece, limit, size - 1)
    assert found() == ["E input-too-large tokenizer.model#"]


@pytest.mark.parametrize(
    ("merges", "is_sound"), [(["< s>"], True), (["< s>", "a b"], False), (["<s>"], False)]
)
def test_the_merges_of_a_gguf_file(merges, is_sound):
    keys = {"model": "gpt2", "pre": "llama-bpe", "tokens": BYTE_TOKENS, "merges": merges}
    write({"m.gguf": llama({f"tokenizer.ggml.{key}": value for key, value in keys.items()})})
    expected = [] if is_sound else ["W merge-invalid m.gguf#/metadata/tokenizer.ggml.merges"]
    assert found() == expected


@pytest.mark.parametrize("name", ["vocab.json", TOKENIZER])
def test_a_manifest_may_have_the_name_of_a_vocabulary(name):
    write({name: tensor_cache()})
    assert [file.path for file in lint().files] == [name]


def test_a_small_vocabulary_with_a_manifests_keys_is_none():
    words = "records", "dataPath", "nbytes", "byteOffset", "metadata", "weight_map", "model_files"
    write({"vocab.json": {word: number for number, word in enumerate(words)}})
    assert list(lint().files) == []
