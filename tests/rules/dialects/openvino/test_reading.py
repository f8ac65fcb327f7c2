"""Which XML is a model, and what is said of one that cannot be read."""

import random
import sys

import pytest

from qlint.sources.disk import Disk
from qlint.sources.files import HEAD_BYTES
from tests.fuzz.openvino import openvino_file
from tests.rules.dialects.openvino.builder import BIN, TEXT, WEIGHTS, XML, findings, replaced
from tests.rules.dialects.openvino.faults import spoilt
from tests.support import EXAMPLES, found, lfs_pointer, lint, succeed, write

OTHER_XML = [
    '<?xml version="1.0"?>\n<manifest xmlns:android="a:b"><net version="11"><layers/></net>',
    '<!DOCTYPE resources [<!ENTITY a "b">]>\n<resources>&a;</resources>',
    '<net version="1.9"><edge id="road"/></net>',
    '<string>{"weight_map": {"a": "b"}, "metadata": {"total_size": 1}</string>',
    "<network><layers>",
    "<!-- " * 20_000,
    "",
    lfs_pointer(9),
]


@pytest.mark.parametrize("text", OTHER_XML, ids=range(len(OTHER_XML)))
@pytest.mark.parametrize("path", [".", "a.xml"])
def test_other_xml_is_silent(text, path):
    write({"a.xml": text, "other.bin": b"1"})
    report = lint(path, strict=True)
    assert (report.files, report.findings) == ([], [])


def test_other_xml_is_silent_beside_a_bin_of_its_name():
    assert findings(OTHER_XML[1]) == []


@pytest.mark.parametrize("path", [".", "strings.xml"])
def test_other_xml_costs_one_small_read(path, monkeypatch):
    write({"strings.xml": '<resources xmlns:a="b">' + "<string>words</string>" * 20_000})
    lengths, read = [], Disk.read
    monkeypatch.setattr(Disk, "read", lambda *given: lengths.append(given[3]) or read(*given))
    assert found(path) == []
    assert lengths == [HEAD_BYTES]


@pytest.mark.parametrize(
    ("content", "severity", "message"),
    [
        ("", "error", "the file is empty"),
        (TEXT[:10], "error", "the file is truncated"),
        (TEXT[:30], "error", "the file is truncated"),
        (TEXT[:900], "error", "the file is truncated"),
        (TEXT[:900] + "\0" * 900, "error", "the file ends in zeros"),
        (bytes(900), "error", "the file ends in zeros"),
        (TEXT + "\0" * 9, "warning", "the model is followed by 9 bytes of zeros"),
        ("<!DOCTYPE html><html>", "error", "the file is a web page, not an OpenVINO model"),
        (replaced("  <edges>", "<<<<<<< HEAD"), "error", "the file holds a merge conflict marker"),
        (
            replaced("<net", '<!DOCTYPE net [<!ENTITY a "b">]><net'),
            "error",
            "the file has a DOCTYPE, which qlint does not read",
        ),
    ],
    ids=range(10),
)
def test_a_ruined_file_gets_its_cause(content, severity, message):
    write({XML: content, BIN: WEIGHTS})
    assert [(each.rule, each.severity, each.message) for each in lint().findings] == [
        ("syntax-error", severity, message)
    ]


def test_the_name_of_optimum_needs_no_other_sign():
    write({"openvino_model.xml": "<resources/>"})
    assert found() == ["E syntax-error openvino_model.xml#"]


@pytest.mark.parametrize("text", ["hunter2", "<hunter2/>", "<a>hunter2</b>"])
def test_nothing_is_shown_of_another_file_behind_a_link(text, cli, tmp_path, monkeypatch):
    write({"outside": text, "tree/notes": ""})
    monkeypatch.chdir("tree")
    (tmp_path / "tree/openvino_model.xml").symlink_to("../outside")
    status, out, _ = cli(".")
    assert (status, "hunter2" in out) == (1, False)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_place_is_the_same_however_the_file_is_saved(codec, line_end):
    text, at = spoilt('offset="16"', 'é="ü" offset=|"12"')
    saved = text.replace("<net", "<!-- © --><net").replace("\n", line_end).encode(codec)
    assert findings(saved) == [f"E offset-not-contiguous {at}"]


def test_the_limits():
    nested = '<layers><layer id="0"><body>' * 5000 + "</body></layer></layers>" * 5000
    assert findings(f'<net version="11">{nested}</net>') == ["E input-too-large 1:1"]
    write({"qlint.toml": "max-manifest-mib = 1"})
    assert findings(TEXT + " " * 2**20) == ["E input-too-large 1:1"]


def test_other_runs_import_none_of_the_reader():
    write({"a.xml": "<resources/>"})
    script = "import sys, qlint.cli.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    loaded = succeed(sys.executable, "-c", script, EXAMPLES / "healthy/tfjs", ".").split()
    assert [name for name in loaded if "openvino" in name] == ["qlint.rules.dialects.openvino"]


def test_spoilt_text_never_crashes():
    chance = random.Random(0)
    for _ in range(100):
        raw = bytearray(TEXT.encode())
        raw[chance.randrange(len(raw))] = chance.choice(b'019-,x"<&\0\xff')
        openvino_file(bytes(raw))
