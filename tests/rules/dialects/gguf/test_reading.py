import gzip
import json
import struct
import sys

import pytest

from qlint.api import FileState
from qlint.rules.dialects.gguf.reading import read_gguf
from tests.builders import safetensors_file, tensor_cache
from tests.rules.dialects.gguf.builder import Typed, Weight, gguf_file
from tests.rules.dialects.gguf.models import llama
from tests.rules.dialects.gguf.support import NAME, bytes_of, check, only_finding
from tests.support import found, lfs_pointer, lint, skipped, succeed, write

SMALL = gguf_file({"a": 1, "words": ["x", "yz"], "sizes": [1, 2]}, {"w": Weight((2, 4))})


def preamble(tensors=0, keys=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def one_key(rest):
    return preamble(keys=1) + struct.pack("<Q", 1) + b"k" + rest


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"GG", "the file is truncated: it has 2 bytes"),
        (bytes(4096), "the file begins with zeros"),
        (b"<!DOCTYPE html><title>404</title>", "the file is a web page, not GGUF"),
        (b"Entry not found", "the file is text, such as a server's error message"),
        (b"PK\x03\x04" + bytes(40), "the file is a zip archive"),
        (gzip.compress(SMALL), "the file is compressed with gzip"),
        (safetensors_file({"w": {"data_offsets": [0, 8]}}), "the file is safetensors, not GGUF"),
        (SMALL.decode("latin-1").encode("utf-8-sig"), "the file was saved as text"),
        (SMALL.decode("latin-1").encode("utf-16"), "the file was saved as text"),
        (llama().replace(b"\n", b"\r\n"), "has the unknown value type"),
        (b"tjgg\3\0\0\0", "GGML formats that came before GGUF"),
        (b"\x99\x98" * 40, 'the file does not begin with "GGUF"'),
        (preamble(version=0), "GGUF version 0"),
        (b"GGUF is a format for models", "GGUF version"),
        (preamble(tensors=2**60), "the header claims 1152921504606846976 tensors"),
        (preamble(keys=2**60), "the header claims 1152921504606846976 keys"),
        (one_key(struct.pack("<I", 13) + bytes(8)), 'the key "k" has the unknown value type 13'),
        (one_key(struct.pack("<IQ", 8, 2**40)), 'the key "k" claims 1099511627776 bytes'),
        (one_key(struct.pack("<IIQ", 9, 6, 2**40)), 'the key "k" claims 1099511627776 elements'),
        (one_key(struct.pack("<IIQ", 9, 8, 2**40)), 'the key "k" claims 1099511627776 elements'),
        (one_key(b"\x09\0\0\0" + struct.pack("<IQ", 9, 1) * 5000), "nests arrays over 16 deep"),
        (gguf_file({"": 1, "a": 2}), "key 1 of 2 has an empty name"),
        (gguf_file({"k" * 70000: 1}), "the name of key 1 of 1 is longer than the format allows"),
        (gguf_file({}, {"w": Weight((1,) * 65)}), 'the entry of "w" claims 65 dimensions'),
        (preamble(keys=3) + bytes(99), "only zeros where key 1 of 3 should be"),
        (preamble(tensors=3) + bytes(99), "only zeros where tensor 1 of 3 should be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_one_finding_that_names_the_cause(content, cause):
    assert check(content) == ["E syntax-error"]
    assert cause in only_finding().message


def test_a_cut_at_any_byte_is_one_finding_that_says_so():
    for length in range(1, len(SMALL)):
        write({NAME: SMALL[:length]})
        finding = only_finding()
        assert (finding.severity, "truncated" in finding.message) == ("error", True), length


def test_a_count_that_a_huge_file_could_hold_is_still_bounded():
    with open(NAME, "wb") as file:
        file.write(one_key(struct.pack("<IIQ", 9, 8, 2**23)))
        file.truncate(2**27)
    assert found() == [f"E input-too-large {NAME}#"]


@pytest.mark.parametrize("version", [1, 4])
def test_an_unknown_version_is_a_skipped_check(version):
    assert check(preamble(version=version)) == []
    assert skipped() == {NAME: ["version"]}


def test_version_2_is_read_like_version_3():
    assert check(llama(version=2)) == []
    assert skipped() == {NAME: []}


def test_a_big_endian_model_is_checked_in_full():
    assert check(llama({"llama.block_count": 3}, order=">")) == [
        "N big-endian /byte_order",
        "E tensor-missing /metadata/llama.block_count",
    ]


def test_odd_values_that_llama_cpp_reads_pass():
    keys = {"Odd Key!": b"\xff\xfe", "none": Typed("string", []), "long": "x" * 200_000}
    keys |= {"nan": float("nan"), "huge": Typed("u64", 2**64 - 1), "many": [0.5] * 5000}
    assert check(llama(keys)) == []


def test_a_named_file_is_known_by_its_magic_but_a_walk_goes_by_suffix():
    write({"sha256-0a1b": llama()[:-40], "notes": "GGUF is a format", "._m.gguf": b"\0\5"})
    write({"m.gguf.inp": "text", "BIG.GGUF": llama()})
    assert [file.path for file in lint().files] == ["BIG.GGUF"]
    assert [file.path for file in lint(["notes", "BIG.GGUF"]).files] == ["BIG.GGUF"]
    assert only_finding("sha256-0a1b").rule == "payload-size-mismatch"


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [("auto", ["W lfs-pointer"]), ("present", []), ("require", ["E payload-not-downloaded"])],
)
def test_a_pointer_follows_the_payload_mode(payloads, expected):
    assert check(lfs_pointer(5000), payloads=payloads) == expected


def test_findings_point_at_the_bytes_of_their_value():
    check(llama({"llama.block_count": 7}))
    assert bytes_of(only_finding()) == struct.pack("<I", 7)
    check(llama({"llama.block_count": Typed("u64", 2)}))
    assert bytes_of(only_finding()) == struct.pack("<I", 10)
    check(gguf_file({}, {"w": Weight((3, 5, 48), "Q8_0")}))
    finding = only_finding()
    assert bytes_of(finding) == struct.pack("<Q", 48)
    assert bytes_of(finding.related[0]) == struct.pack("<I", 8)
    check(gguf_file({}, {"w": Weight((8,)), "next": Weight((8,), offset=16)}))
    finding = only_finding()
    assert bytes_of(finding) == struct.pack("<Q", 16)
    assert bytes_of(finding.related[0]) == b"w"


class CountingFile:
    """Stands in for the neighbours, to see what the reader asks for."""

    def __init__(self, content):
        self.content, self.lengths = content, []

    def state(self, name):
        return FileState("file", len(self.content))

    def read(self, name, start, length):
        self.lengths.append(length)
        return self.content[start : start + length]


def test_a_long_header_is_read_in_few_chunks_and_the_weights_are_not():
    tokens = [f"token{index}" for index in range(60_000)]
    weights = Weight((2**22,))
    file = CountingFile(gguf_file({"tokenizer.ggml.tokens": [*tokens, "token7"]}, {"w": weights}))
    data = read_gguf(NAME, file, "auto").data
    repeats = data["metadata"]["tokenizer.ggml.tokens"]["repeats"]
    assert repeats == {"count": 1, "index": 60_000, "text": "token7"}
    assert data["tensors"]["w"]["shape"] == [2**22]
    assert len(file.lengths) <= 6
    assert sum(file.lengths) < 2 * data["header_bytes"] + 2**16


def test_a_baseline_survives_the_bytes_moving(cli):
    fault = {"blk.1.ffn_norm.weight": Weight((32,), "F16")}
    write({NAME: llama(tensors=fault)})
    assert cli("--write-baseline", "baseline.json").status == 0
    write({NAME: llama({"general.name": "a longer header"}, fault)})
    report = cli("--baseline", "baseline.json", "--format", "json", NAME)
    assert json.loads(report.out)["findings"] == []
    assert only_finding().rule == "norm-not-float32"


def test_a_run_without_gguf_imports_only_the_declaration():
    write({"a.json": tensor_cache()})
    script = "import sys, qlint.cli.main as m; m.main(['-q']); print(*sys.modules)"
    loaded = succeed(sys.executable, "-c", script).split()
    assert "qlint.rules.dialects.tensor_cache.model" in loaded
    assert [name for name in loaded if name.startswith("qlint.rules.dialects.gguf.")] == []
