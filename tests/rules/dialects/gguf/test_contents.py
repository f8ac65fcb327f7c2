import pytest

from qlint.rules.dialects.gguf.ggml_types import TYPES
from qlint.sources.source import CHUNK_BYTES
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.rules.dialects.gguf.models import llama
from tests.rules.dialects.gguf.support import NAME, bytes_of, check, only_finding
from tests.support import skipped

NON_FINITE = ["E payload-non-finite /tensors/w"]


def planted(kind, changes, rows=2):
    data = bytearray(Weight((rows, 256), kind).content())
    for at, raw in changes.items():
        data[at : at + len(raw)] = raw
    return {"w": Weight((rows, 256), kind, bytes(data))}


@pytest.mark.parametrize(
    ("kind", "at", "raw", "is_bad"),
    [
        ("F32", 8, "0000807f", True),
        ("F16", 6, "007e", True),
        ("F16", 6, "ff7b", False),
        ("BF16", 6, "80ff", True),
        ("BF16", 6, "007e", False),
        ("I16", 6, "ffff", False),
        ("F8_E4M3", 5, "ff", True),
        ("Q4_0", 18, "007c", True),
        ("Q4_0", 18, "00bc", False),
        ("Q4_0", 20, "ffff", False),
        ("Q4_K", 146, "00fe", True),
        ("Q6_K", 418, "007e", True),
        ("Q6_K", 210, "007e", False),
        ("Q8_K", 292, "0000c07f", True),
        ("MXFP4", 17, "ff", True),
        ("MXFP4", 17, "fe", False),
        ("NVFP4", 39, "7f", True),
        ("NVFP4", 40, "7f", False),
        ("IQ1_M", 108, "00c00070", True),
        ("IQ1_M", 108, "00800070", False),
        ("IQ1_M", 108, "00c00060", False),
    ],
)
def test_only_scales_and_floats_are_judged(kind, at, raw, is_bad):
    content = gguf_file({}, planted(kind, {at: bytes.fromhex(raw)}))
    assert check(content) == check(content, deep=True) == (NON_FINITE if is_bad else [])


def test_the_pieces_of_a_scattered_scale_must_be_of_one_block():
    assert check(gguf_file({}, planted("IQ1_M", {52: b"\0\xc0", 110: b"\0\x70"})), deep=True) == []


@pytest.mark.parametrize(("raw", "expected"), [(b"\x7e\0", NON_FINITE), (b"\0\x7e", [])])
def test_big_endian_scales(raw, expected):
    content = gguf_file({}, planted("Q8_0", {34: raw}), order=">")
    assert check(content, deep=True) == ["N big-endian /byte_order", *expected]


@pytest.mark.parametrize("further", [0, 1, 4000])
def test_a_block_is_found_across_and_after_the_end_of_a_chunk(further):
    size = TYPES["Q6_K"].dtype.block_bytes
    block = CHUNK_BYTES // size + further
    tensors = planted("Q6_K", {block * size + 208: b"\0\x7e"}, rows=10_000)
    assert check(gguf_file({}, tensors), deep=True) == NON_FINITE
    finding = only_finding(deep=True)
    assert finding.message.endswith(f"the scale of block {block}")
    assert bytes_of(finding) == b"\x2c" * 208 + b"\0\x7e"


def test_values_are_not_read_through_a_wrong_layout_or_with_payloads_off():
    content = gguf_file({}, {**planted("F16", {0: b"\0\x7e"}), "last": Weight((8,))})
    assert check(content[:-1], deep=True) == ["E payload-size-mismatch /tensors/last"]
    assert check(content, deep=True, payloads="skip") == []
    assert "payloads" in skipped(deep=True, payloads="skip")[NAME]


def test_an_unfinished_download_is_blamed_on_the_first_blank_weight():
    content = llama()
    unfinished = content[:-7000].ljust(len(content), b"\0")
    assert check(unfinished, deep=True) == ["W payload-all-zero /tensors/blk.1.ffn_up.weight"]
    assert check(unfinished) == check(unfinished, deep=True)


def zeros(*shape):
    return Weight(shape, data=bytes(len(Weight(shape).content())))


@pytest.mark.parametrize(
    "tensors",
    [
        {"a.weight": Weight((2, 8)), "a.bias": zeros(2, 8), "norm.weight": zeros(1, 8)},
        {"a.weight": Weight((64, 8), data=bytes(2047) + b"\1")},
    ],
)
def test_healthy_zeros(tensors):
    assert check(gguf_file({}, tensors), deep=True) == []


def test_a_blank_weight_is_shown_by_its_bytes():
    content = gguf_file({}, {"a.weight": zeros(2, 8), "b.weight": Weight((2, 8))})
    assert check(content, deep=True) == ["W payload-all-zero /tensors/a.weight"]
    assert bytes_of(only_finding(deep=True)) == bytes(64)


def test_an_untrained_adapter():
    tensors = {"a.weight.lora_a": Weight((2, 8)), "a.weight.lora_b": zeros(8, 2)}
    expected = ["W adapter-untrained /tensors/a.weight.lora_b"]
    assert check(gguf_file({}, tensors), deep=True) == expected
