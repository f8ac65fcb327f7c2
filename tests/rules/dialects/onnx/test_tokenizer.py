"""Finding a model's embedding, and the tokenizer that belongs to it."""

import pytest

from tests.builders import header_of, safetensors_file
from tests.rules.dialects.onnx.decoders import CONFIG, decoder
from tests.rules.dialects.onnx.support import model, runs, save, tensor
from tests.support import edited, found, lfs_pointer, lint, write

BEYOND = "E token-out-of-range tokenizer.json#/model/vocab/z"
LOOKUP = "y = Gather(table, input_ids)"


def write_tokenizer(size):
    write({"tokenizer.json": {"model": {"vocab": {"a": 0, "z": size - 1}}}})


def encoder(nodes=LOOKUP, rows=6, dtype="float", ids="input_ids"):
    tensors = f"{tensor(dtype, [rows, 4], 'table')}, float scale = {{0.5}}"
    return model(f"(int64[1, n] {ids}) => (float[a, b, c] y) <{tensors}> {{ {nodes} }}")


@pytest.mark.parametrize(
    ("nodes", "dtype"),
    [
        (LOOKUP, "float"),
        ("narrow = Cast<to = 6>(input_ids) y = Gather(table, narrow)", "float"),
        ("wide = DequantizeLinear(table, scale) y = Gather(wide, input_ids)", "int8"),
        ("rows = Gather(table, input_ids) y = DequantizeLinear(rows, scale)", "int8"),
    ],
)
def test_the_embedding_is_the_table_that_the_ids_select_from(nodes, dtype):
    save(encoder(nodes, dtype=dtype))
    assert runs()
    write_tokenizer(6)
    assert found(select=["token-out-of-range"]) == []
    write_tokenizer(7)
    assert found(select=["token-out-of-range"]) == [BEYOND]


def test_a_fused_embedding():
    tensors = [tensor("float", [6, 4], "words"), tensor("float", [9, 4], "positions")]
    tensors += [tensor("float", [4], "gamma"), tensor("float", [4], "beta")]
    inputs = 'input_ids, "", words, positions, "", gamma, beta'
    save(
        f"(int32[1, n] input_ids) => (float[1, n, 4] y, int32[1] mask) <{', '.join(tensors)}> "
        f"{{ y, mask = com.microsoft.EmbedLayerNormalization({inputs}) }}"
    )
    assert runs()
    write_tokenizer(7)
    assert found() == [BEYOND]


@pytest.mark.parametrize(
    "options",
    [
        {"nodes": "y = Gather(table, position_ids)", "ids": "position_ids"},
        {"nodes": "y = Gather<axis = 1>(table, input_ids)"},
        {"nodes": "sign = Sign(input_ids) y = Gather(table, sign)"},
    ],
)
def test_another_lookup_is_no_embedding(options):
    save(encoder(**options))
    write_tokenizer(7)
    write({"config.json": {"model_type": "bert", "vocab_size": 6}})
    assert found(select=["token-out-of-range"]) == []


@pytest.mark.parametrize(("folder", "expected"), [("onnx", [BEYOND]), ("vocoder", [])])
def test_the_tokenizer_may_lie_beside_the_onnx_folder(folder, expected):
    save(encoder(), f"{folder}/model.onnx")
    write_tokenizer(7)
    assert found() == expected


def test_variants_and_their_checkpoint_give_one_finding():
    for name in ("onnx/model.onnx", "onnx/model_fp16.onnx"):
        save(encoder(), name)
    header = header_of({"embeddings.word_embeddings.weight": ("F16", [6, 4])})
    write({"model.safetensors": safetensors_file(header)})
    write_tokenizer(7)
    assert found() == [BEYOND]
    assert [each.rule for each in lint("onnx/model_fp16.onnx").findings] == ["token-out-of-range"]


def test_the_largest_embedding_of_the_folder_is_that_of_text():
    save(encoder(rows=3), "codes.onnx")
    save(encoder(), "text.onnx")
    write_tokenizer(6)
    assert found() == []
    write_tokenizer(7)
    assert found() == [BEYOND]


def test_the_config_stands_in_for_a_pointer():
    write({"model.onnx": lfs_pointer(5000), "config.json": {"model_type": "bert", "vocab_size": 6}})
    write_tokenizer(7)
    assert found(ignore=["lfs-pointer"]) == [BEYOND]


@pytest.mark.parametrize("files", [{}, {"model.onnx": lfs_pointer(5000)}])
def test_a_genai_config_needs_no_graph_for_its_ids(files):
    write({**files, "genai_config.json": edited(CONFIG, {"/model/eos_token_id": 6})})
    expected = ["E token-out-of-range genai_config.json#/model/eos_token_id"]
    assert found(ignore=["lfs-pointer"]) == expected


def test_an_embedding_that_is_quantized_in_blocks():
    tensors = f"{tensor('uint8', [6, 16], 'table')}, {tensor('float', [6, 1], 'scales')}"
    lookup = "com.microsoft.GatherBlockQuantized<block_size = 32>(table, input_ids, scales)"
    save(f"(int64[1, n] input_ids) => (float[1, n, 32] y) <{tensors}> {{ y = {lookup} }}")
    write_tokenizer(7)
    assert found() == [BEYOND]


TRUNCATES = "W tokenizer-truncates tokenizer.json#/truncation/max_length"
UNLISTED = "W end-token-unlisted genai_config.json#/model/eos_token_id"


@pytest.mark.parametrize(
    ("tower", "expected"),
    [
        (None, [UNLISTED, TRUNCATES, BEYOND]),
        ("vision", [UNLISTED, TRUNCATES, f"W{BEYOND[1:]}"]),
        ("encoder", [UNLISTED, BEYOND]),
        ("joiner", [BEYOND]),
    ],
)
def test_the_other_models_of_a_genai_config(tower, expected):
    save(decoder())
    changes = {f"/model/{tower}": {"filename": "model.onnx"}} if tower else {}
    tokenizer = {"truncation": {"max_length": 4}, "model": {"vocab": {"a": 0, "z": 6}}}
    write({"genai_config.json": edited(CONFIG, changes), "tokenizer.json": tokenizer})
    write({"tokenizer_config.json": {"eos_token": "a"}})
    assert found() == expected
