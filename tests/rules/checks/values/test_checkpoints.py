from collections import Counter

import pytest

from qlint.sources.disk import Disk
from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import MODEL, SCHEMES, file_of, write_shards
from tests.support import found, skipped, write

ZEROS, NAN, MINUS_ZERO = b"\0", b"\xff", b"\0\x80"
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
TIED = "W tied-head-differs config.json#/tie_word_embeddings"


def check(tensors):
    write({"a.safetensors": file_of(tensors)})
    return [each.replace("a.safetensors#", "") for each in found(deep=True)]


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("fc.weight", "F16", [4, 4]),
        ("fc.qweight", "I32", [64, 32]),
        ("fc.weight", "U8", [16, 1]),
        ("experts.gate_up_proj", "BF16", [2, 4, 4]),
        ("fc.weight_scale", "F32", [1]),
        ("fc.input_scale", "F32", []),
        ("fc.scales", "U8", [2, 2]),
    ],
)
def test_a_weight_or_scale_of_zeros(name, dtype, shape):
    assert check({name: (dtype, shape, ZEROS)}) == [f"W payload-all-zero /{name}"]
    assert found() == []
    content = file_of({name: (dtype, shape, ZEROS)})
    write({"a.safetensors": content[:-1] + b"\1"})
    assert found(deep=True) == []


def test_negative_zeros_are_zeros():
    assert check({"fc.weight": ("F16", [4, 4], MINUS_ZERO)}) == ["W payload-all-zero /fc.weight"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("fc.bias", [64]),
        ("ln_f.weight", [64]),
        ("q_norm.weight", [4, 16]),
        ("fc.qzeros", [8, 8]),
        ("fc.biases", [8, 8]),
        ("fc.weight_zero_point", [8, 8]),
        ("token_type_embeddings.weight", [2, 16]),
        ("cls_token", [1, 1, 64]),
        ("fc.weight", [3, 5]),
    ],
)
def test_healthy_zeros(name, shape):
    assert check({name: ("F16", shape, ZEROS)}) == []


def test_an_adapter_is_untrained_only_if_all_of_it_is():
    blank, trained = ("F32", [16, 2], ZEROS), ("F32", [16, 2])
    tensors = {"a.lora_A.weight": trained, "a.lora_B.weight": blank, "b.lora_B.weight": blank}
    assert check(tensors) == ["W adapter-untrained /a.lora_B.weight"]
    assert check(tensors | {"b.lora_B.weight": trained}) == []


def test_a_tfjs_kernel_that_two_files_share():
    weights = [{"name": "dense/kernel", "shape": [4, 4], "dtype": "float32"}]
    write({"w.json": [{"paths": ["a.bin", "b.bin"], "weights": weights}]})
    write({"a.bin": bytes(30), "b.bin": bytes(34)})
    assert found(deep=True) == ["W payload-all-zero w.json#/0/weights/0/name"]
    write({"b.bin": b"\1" + bytes(33)})
    assert found(deep=True) == []


def test_a_hole_in_packed_integers():
    trained = b"\1" * 4096
    holed = {
        "a.qweight": ("I32", [16, 64], trained[:-600] + bytes(600)),
        "b.qweight": ("I32", [16, 64], bytes(300) + trained[300:]),
    }
    assert check(holed) == ["W payload-all-zero /a.qweight"]


def test_packed_bits_in_float_storage_are_no_nan():
    weight = {"fc.weight": ("BF16", [16, 1], NAN)}
    assert check(weight) == ["E payload-non-finite /fc.weight"]
    assert check(weight | {"fc.weight.absmax": ("F32", [1])}) == []


def test_nor_when_the_scales_are_in_another_shard():
    parts = {f"fc{suffix}": part for suffix, part in models.bnb(8, 8).items()}
    del parts["fc.weight"]
    write_shards({"fc.weight": ("BF16", [16, 1], NAN)}, parts)
    write({"config.json": {"quantization_config": SCHEMES["bnb"][1]}})
    assert found(deep=True) == []


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_tied_head_must_be_a_copy(is_sharded):
    def check(head, **config):
        parts = {EMBEDDING: ("F16", [8, 4])}, {HEAD: ("F16", [8, 4], head)}
        if is_sharded:
            write_shards(*parts)
        else:
            write({MODEL: file_of(parts[0] | parts[1])})
        write({"config.json": config})
        return found(deep=True, select=["tied-head-differs"])

    assert check(b"\2", tie_word_embeddings=True) == [TIED]
    assert found() == []
    assert check(b"\1", tie_word_embeddings=True) == []
    assert check(b"\2", tie_word_embeddings=False) == []
    assert check(b"\2", model_type="gemma2") == ["W tied-head-differs config.json#"]
    assert check(b"\2", model_type="llama") == []


def test_a_head_of_another_dtype_is_a_stated_skip():
    write({MODEL: file_of({EMBEDDING: ("F16", [8, 4]), HEAD: ("F32", [8, 4])})})
    write({"config.json": {"tie_word_embeddings": True}})
    assert found(deep=True) == []
    assert skipped(deep=True) == {MODEL: ["architecture", "tied-head"]}


def test_each_byte_is_read_once(monkeypatch):
    tensors = {EMBEDDING: ("F16", [8, 4]), HEAD: ("F16", [8, 4], NAN), "a.weight": ("F16", [4, 4])}
    write({MODEL: file_of(tensors), "config.json": {"tie_word_embeddings": True}})
    reads, stream = Counter(), Disk.stream

    def counted(self, path, start, length):
        reads.update(range(start, start + length))
        return stream(self, path, start, length)

    monkeypatch.setattr(Disk, "stream", counted)
    assert found(deep=True) == [TIED, f"E payload-non-finite {MODEL}#/{HEAD}"]
    assert list(reads.values()) == [1] * 160
