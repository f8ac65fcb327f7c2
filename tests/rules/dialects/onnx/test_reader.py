"""The wire reader: what it makes of whole files, of damaged ones, and of unusual encodings."""

import random
import struct
import sys

import numpy
import onnx
import pytest
from onnx import numpy_helper

from qlint.rules.dialects.onnx.decoder import OnnxDecoder
from qlint.rules.dialects.onnx.specification import type_name
from qlint.rules.readers.protobuf import Wire
from tests.builders import tensor_cache
from tests.fuzz.onnx_targets import misedit, onnx_model, seeds
from tests.rules.dialects.onnx.support import NAME, findings, model, runs, save
from tests.support import lint, succeed, write

SEEDS = seeds()
WHOLE = SEEDS[-1]


def decode(raw):
    wire = Wire(lambda start, length: raw[start : start + length], len(raw))
    return OnnxDecoder(wire).decode("Model", {}, 0, len(raw))


def assert_same_graph(ours, theirs, raw):
    for entry, tensor in zip(ours.get("initializer", {}).values(), theirs.initializer, strict=True):
        assert entry["name"] == tensor.name
        assert entry.get("dims", []) == list(tensor.dims)
        assert entry["data_type"] == type_name(tensor.data_type)
        start, length = entry.get("raw_data", {"offset": 0, "length": 0}).values()
        assert raw[start : start + length] == tensor.raw_data
    for entry, node in zip(ours.get("node", {}).values(), theirs.node, strict=True):
        assert (entry["op_type"], entry.get("domain", "")) == (node.op_type, node.domain)
        assert (entry.get("input", []), entry["output"]) == (list(node.input), list(node.output))
        for attribute in node.attribute:
            read = entry["attribute"][attribute.name]
            assert (read.get("i", 0), read.get("f", 0)) == (attribute.i, attribute.f)
            if attribute.HasField("g"):
                assert_same_graph(read["g"], attribute.g, raw)
    for side in ("input", "output", "value_info"):
        for entry, info in zip(ours.get(side, {}).values(), getattr(theirs, side), strict=True):
            tensor = info.type.tensor_type
            sizes = [getattr(dim, dim.WhichOneof("value") or "", None) for dim in tensor.shape.dim]
            assert entry.get("shape") == (sizes if tensor.HasField("shape") else None)
            assert (entry["name"], entry.get("elem_type")) == (
                info.name,
                type_name(tensor.elem_type),
            )


def assert_agrees_with_onnx(raw):
    assert_same_graph(decode(raw)["graph"], onnx.load_from_string(raw).graph, raw)


@pytest.mark.parametrize("raw", SEEDS, ids=range(len(SEEDS)))
def test_it_reads_what_onnx_reads(raw):
    assert_agrees_with_onnx(raw)


def test_it_reads_the_cases_as_onnx_does(shared):
    paths = list((shared / "cases").rglob("*.onnx"))
    assert paths
    for path in paths:
        assert_agrees_with_onnx(path.read_bytes())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"<!DOCTYPE html><title>404</title>", "the file is a web page, not ONNX"),
        (b"PK\x03\x04" + bytes(40), "a zip archive"),
        (b"\x14\0\0\0ORTM" + bytes(40), "onnxruntime's own format"),
        (b"Entry not found", "not ONNX"),
        (b'{"error": "denied"}', "not ONNX"),
        (bytes(100), "ends in zeros"),
        (WHOLE[:100], "truncated: it has 100 bytes of at least"),
        (WHOLE[:200].ljust(len(WHOLE), b"\0"), "ends in zeros"),
        (WHOLE + bytes(9), "followed by 9 bytes of zeros"),
        (WHOLE + b"\r\n", "the last 2 bytes of the file cannot be read"),
        (b"\x08\x0a", "holds no graph"),
        (b"\x08\x0a\x3a\0", "imports no opset"),
        (b"\x08\x0a\x3a" + b"\xff" * 9 + b"\x01", "truncated"),
        (b"\x08\x0a\x3a" + b"\xff" * 30, "longer than 10 bytes"),
        (b"\x08\x0a\x3a\x02\x0a\x7f\x42\x02\x10\x15", "corrupt at byte 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gets_one_finding_with_its_cause(content, message):
    assert findings(content) == ["E syntax-error"]
    assert message in lint().findings[0].message
    assert not runs()


def test_no_cut_passes():
    raw = model("(float x) => (float y) { y = Neg(x) }", microsoft=False).SerializeToString()
    for length in range(len(raw)):
        assert findings(raw[:length]) == ["E syntax-error"], length


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def sized(field, content):
    return varint(field << 3 | 2) + varint(len(content)) + content


def with_tensor(fields, graph="(int8[1, 2] q) => (float[1, 2] y) { y = DequantizeLinear(q, s) }"):
    """Protobuf merges a second graph into the first."""
    return model(graph).SerializeToString() + sized(7, sized(5, sized(8, b"s") + fields))


@pytest.mark.parametrize("last", [2.0, float("nan")])
def test_numbers_may_be_packed_or_come_one_at_a_time(last):
    shape_and_type = sized(1, varint(2)) + b"\x10\x01"
    first, second = (b"\x25" + struct.pack("<f", value) for value in (1, last))
    unknown = b"\xf8\x07\x01" + sized(99, b"?") + b"\xf9\x07" + bytes(8)
    expected = [] if last == 2 else ["E scale-invalid /graph/initializer/s/float_data"]
    for data in (first + second, sized(4, first[1:]) + unknown + second):
        assert findings(with_tensor(shape_and_type + data)) == expected
        assert runs()


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("last", [127, 128])
def test_varints_are_joined_across_the_pieces_that_are_read(packed, last):
    values = [*random.Random(0).choices(range(-128, 128), k=30_000), last]
    entries = [varint(value) for value in values]
    data = sized(5, b"".join(entries)) if packed else b"".join(b"\x28" + each for each in entries)
    raw = with_tensor(b"\x08" + varint(len(values)) + b"\x10\x03" + data, "() => () {}")
    assert list(onnx.load_from_string(raw).graph.initializer[0].int32_data) == values
    expected = ["E value-out-of-range /graph/initializer/s/int32_data"] if last == 128 else []
    assert findings(raw) == expected


@pytest.mark.parametrize(("depth", "expected"), [(32, []), (1000, ["E syntax-error"])])
def test_subgraphs_are_nested_only_so_deep(depth, expected):
    graph = b""
    for _ in range(depth):
        graph = sized(1, sized(4, b"If") + sized(5, sized(1, b"then_branch") + sized(6, graph)))
    found = findings(model("() => () {}").SerializeToString() + sized(7, graph))
    assert [each for each in found if "-invalid" not in each] == expected


@pytest.mark.parametrize(
    ("around", "entry"),
    [
        *(((), sized(number, b"")) for number in (7, 8, 14, 25)),
        *(((7,), sized(number, b"")) for number in (1, 5, 11, 12, 13, 15)),
        ((7,), sized(1, sized(4, b"A"))),
        ((1, 7), sized(1, b"")),
        ((1, 7), sized(5, b"")),
        ((5, 1, 7), sized(11, b"")),
        ((5, 7), sized(4, b"")),
        ((5, 7), b"\x08\x01"),
        ((2, 1, 2, 11, 7), sized(1, b"")),
    ],
)
def test_a_flood_of_empty_entries_is_refused_early(around, entry, monkeypatch):
    monkeypatch.setattr("qlint.rules.readers.protobuf_messages._LARGEST_SHORTFALL", 1000)
    flood = entry * 5000
    for number in around:
        flood = sized(number, flood)
    assert findings(model("() => () {}").SerializeToString() + flood) == ["E input-too-large"]
    assert lint().findings[0].byte_range[0] < 2000


def test_many_short_nodes_are_no_flood(monkeypatch):
    monkeypatch.setattr("qlint.rules.readers.protobuf_messages._LARGEST_SHORTFALL", 1000)
    nodes = " ".join(f"v{n + 1} = Neg(v{n})" for n in range(2000))
    assert findings(f"(float v0) => (float v2000) {{ {nodes} }}") == []


def test_a_finding_has_the_bytes_of_its_value():
    save("(float x) => (float y) { y = Add(x, lost) }")
    (finding,) = lint().findings
    with open(NAME, "rb") as file:
        assert file.read()[slice(*finding.byte_range)] == sized(1, b"lost")


def test_a_baseline_survives_a_move_of_the_node(cli):
    save("(float x) => (float y) { y = Add(x, lost) }")
    assert cli("--write-baseline", "base.yaml").status == 0
    save("(float x) => (float y) { h = Neg(x) y = Add(lost, h) }")
    assert cli("--baseline", "base.yaml").status == 0
    save("(float x) => (float y) { y = Add(x, other) }")
    assert cli("--baseline", "base.yaml").status == 1


def test_weights_are_not_read():
    result = model("() => () {}")
    for name in "abcd":
        result.graph.initializer.append(numpy_helper.from_array(numpy.zeros(1 << 20, "f4"), name))
    raw, lengths = result.SerializeToString(), []

    def read(start, length):
        lengths.append(length)
        return raw[start : start + length]

    OnnxDecoder(Wire(read, len(raw))).decode("Model", {}, 0, len(raw))
    assert sum(lengths) < len(raw) / 100


def test_a_file_of_two_gibibytes_is_refused():
    size = 1 << 31
    head = model("() => () {}").SerializeToString() + varint(6 << 3 | 2) + varint(size)
    with open(NAME, "wb") as file:
        file.write(head)
        file.truncate(len(head) + size)
    assert findings() == ["E syntax-error"]
    assert "less than 2 GiB" in lint().findings[0].message


@pytest.mark.parametrize("has_model", [False, True])
def test_what_a_run_imports(has_model):
    write({NAME: WHOLE} if has_model else {"a.json": tensor_cache()})
    script = "import sys, qlint.cli.main as m; m.main(['--format=sarif']); print(*sys.modules)"
    loaded = set(succeed(sys.executable, "-c", script).split())
    assert ("qlint.rules.dialects.onnx.reading" in loaded) is has_model
    assert loaded.isdisjoint({"onnx", "google.protobuf", "numpy"})


@pytest.mark.parametrize("index", range(len(SEEDS)))
def test_seeded_mutations(index):
    chance = random.Random(index)
    for _ in range(60):
        raw = bytearray(SEEDS[index])
        for _ in range(chance.randint(1, 3)):
            position = chance.randrange(len(raw))
            raw[position] = chance.choice([0, 1, 0xFF, raw[position] ^ 1, chance.randrange(256)])
        onnx_model(bytes(raw))
        parsed = onnx.load_from_string(SEEDS[index])
        for _ in range(chance.randint(1, 3)):
            misedit(parsed, chance)
        onnx_model(parsed.SerializeToString())
