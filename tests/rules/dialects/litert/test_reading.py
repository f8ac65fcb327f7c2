import struct
import zipfile
from math import nan

import pytest

from qlint.rules.readers import flatbuffer as reader
from tests.rules.dialects.litert.builder import flatbuffer, litertlm, zipped
from tests.rules.dialects.litert.support import GRAPH, NAME, TENSORS, bare, classifier, findings
from tests.support import lint, write

MODEL = classifier()
SPOILT = classifier({"/tensors/w/scale/1": nan})
TASK = zipped({"a.tflite": MODEL, "b.tflite": MODEL, "notes.txt": "hello"}, before=b"\0\0")
BUNDLE = litertlm((4, b"a tokenizer"), (3, MODEL))
NAN_AT = f"{TENSORS}/1/quantization/scale/1"


def only_message(name, content, rule="syntax-error"):
    write({name: content})
    (finding,) = lint(name).findings
    assert (finding.rule, finding.severity) == (rule, "error")
    return finding.message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (NAME, MODEL),
        (NAME, bare() + bytes(100)),
        ("a.task", TASK),
        ("a.task", zipped({"inner.task": TASK})),
        ("web.task", MODEL),
        ("a.litertlm", BUNDLE),
        ("a.lite", MODEL),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_loads_is_clean(name, content):
    assert findings(content, name, deep=True) == []


@pytest.mark.parametrize(
    ("name", "content", "within"),
    [
        (NAME, SPOILT, ""),
        ("a.task", zipped({"a.tflite": MODEL, "TF_LITE_LM": SPOILT}), "/models/TF_LITE_LM"),
        ("a.task", zipped({"b.task": zipped({"c.tflite": SPOILT})}), "/models/b.task~1c.tflite"),
        ("a.litertlm", litertlm((3, MODEL), (3, SPOILT)), "/models/section 1"),
    ],
    ids=range(4),
)
def test_a_finding_has_the_bytes_of_its_value(name, content, within):
    assert findings(content, name) == [f"E scale-invalid {within}{NAN_AT}"]
    start, end = lint(name).findings[0].byte_range
    assert content[start:end] == struct.pack("<f", nan)


@pytest.mark.parametrize(
    ("name", "content"), [(NAME, bare()), ("a.task", TASK), ("a.litertlm", BUNDLE)], ids=range(3)
)
def test_every_cut_is_called_one(name, content):
    inner_end = content.find(MODEL) + len(MODEL)
    for size in {*range(8, len(content), 211), len(content) - 1, min(inner_end, len(content) - 1)}:
        assert "the file is truncated" in only_message(name, content[:size])


def test_weights_after_the_tables():
    def model(offset):
        return bare({"/buffers/1": {"offset": offset, "size": 12}})

    content = model(len(model(2))) + bytes(range(12))
    assert findings(content) == findings(litertlm((3, content)), "a.litertlm") == []
    size = len(content)
    assert only_message(NAME, content[:-1]) == (
        f"the file is truncated: it has {size - 1} bytes of at least {size}"
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (NAME, b"", "the file is empty"),
        (NAME, MODEL[:5], "the file is truncated: it has only 5 bytes"),
        (NAME, bytes(99), "the file starts with zeros"),
        (NAME, b"\x08\x09\x12\x07pytorch", "the file does not start as a LiteRT model does"),
        (NAME, b"<!DOCTYPE html>", "the file is a web page, not a LiteRT model"),
        (NAME, TASK, "the file is a zip archive, not a LiteRT model"),
        (NAME, BUNDLE, "the file is a LiteRT-LM bundle, not a LiteRT model"),
        (NAME, bare({"/version": 2}), "the file has the schema version 2, but LiteRT reads only 3"),
        (NAME, bare({"/subgraphs": []}), "the file holds no subgraph"),
        (
            NAME,
            bare()[:400].ljust(9999, b"\0"),
            "it has zeros there, as after an unfinished download",
        ),
        (NAME, MODEL.replace(b"M001", b"M002"), "the metadata of the file lacks its identifier"),
        ("a.task", b"<html>", "the file is a web page, not a MediaPipe bundle"),
        ("a.task", TASK + bytes(3), "the file has 3 bytes after the end of its zip archive"),
        ("a.task", zipped({"a.tflite": "no model"}), "does not start as a LiteRT model does"),
        (
            "a.task",
            zipped({"a.tflite": MODEL}, method=zipfile.ZIP_DEFLATED),
            'the member "a.tflite" is compressed, which MediaPipe refuses',
        ),
        ("a.litertlm", MODEL, "the file is a LiteRT model, not a LiteRT-LM bundle"),
        ("a.litertlm", litertlm(), "the bundle holds no section"),
        (
            "a.litertlm",
            litertlm((3, MODEL), (4, b"x"), changes={"begin_offset": 1030}),
            "section 1 overlaps what precedes it",
        ),
        (
            "a.litertlm",
            litertlm((3, MODEL), changes={"end_offset": 5}),
            "section 0 ends before it begins",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(name, content, message):
    assert only_message(name, content).endswith(message)


def test_members_that_overlap():
    content = zipped({"a.tflite": "x" * 99, "b.tflite": "y" * 99})
    sizes = content.index(b"PK\1\2") + 20
    content = content[:sizes] + struct.pack("<II", 230, 230) + content[sizes + 8 :]
    assert only_message("a.task", content) == "the file has members that overlap"


def test_a_bundle_of_an_unknown_version_is_a_warning():
    assert findings(BUNDLE[:8] + b"\2" + BUNDLE[9:], "a.litertlm") == ["W syntax-error"]


def test_text_named_task_is_no_model():
    write({"build.task": "run: make all\n"})
    assert lint().files == []


def test_shared_offsets_do_not_multiply_the_work():
    graph = {"tensors": [{"name": "x"}] * 200}
    content = flatbuffer({"version": 3, "subgraphs": [graph] * 200})
    assert only_message(NAME, content).endswith("lead to the same data over and over")


def test_fields_that_overlap():
    vtable, table = struct.pack("<4H", 8, 12, 4, 6), struct.pack("<iII", 8, 3, 0)
    content = struct.pack("<I", 16) + b"TFL3" + vtable + table
    assert only_message(NAME, content).endswith("two fields of a table overlap")


def test_limits(monkeypatch):
    nested = TASK
    for _ in range(4):
        nested = zipped({"a.task": nested})
    many = zipped({str(number): "" for number in range(257)})
    assert only_message("a.task", nested, "input-too-large").endswith("more than 4 deep")
    assert only_message("a.task", many, "input-too-large").endswith("more than 256 members")
    monkeypatch.setattr(reader, "MAX_DECODED_BYTES", 1000)
    assert only_message(NAME, bare({f"{GRAPH}/name": "x" * 999}), "input-too-large")
