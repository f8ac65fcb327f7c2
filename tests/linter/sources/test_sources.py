"""Standard input, binary documents, and what is and is not a manifest."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.builders import (
    ai_hub,
    espresso,
    espresso_net,
    header_of,
    safetensors_file,
    safetensors_index,
    shards_of,
    tensor_cache,
)
from tests.support import QLINT, edited, found, lint, spawn, succeed, write

WORDS = ["components", "shape", "dtype", "inputs", "layer_shapes", "records", "dataPath"]
TOKENIZER = {"version": "1.0", "added_tokens": [], "model": {"vocab": dict.fromkeys(WORDS, 1)}}


def binary_file(text):
    return len(text.encode()).to_bytes(8, "little") + text.encode() + bytes(4)


def test_a_finding_in_a_binary_file_has_a_byte_range(cli):
    content = binary_file('{"é": {"dtype": "F61", "shape": [2], "data_offsets": [0, 4]}}')
    write({"w.safetensors": content})
    start = content.index(b'"F61"')
    (finding,) = json.loads(cli("--format", "json").out)["findings"]
    assert [finding[key] for key in ("line", "column", "byte_range")] == [1, 1, [start, start + 5]]
    (result,) = json.loads(cli("--format", "sarif").out)["runs"][0]["results"]
    region = result["locations"][0]["physicalLocation"]["region"]
    assert (region["startLine"], region["byteOffset"], region["byteLength"]) == (1, start, 5)
    assert f"--> w.safetensors at /é/dtype, byte {start}\n" in cli().out
    for format_name in ("concise", "github"):
        assert f"(at /é/dtype, byte {start})" in cli("--format", format_name).out


@pytest.mark.parametrize(
    ("content", "blamed"),
    [
        (binary_file('{"é": ?}'), b"?"),
        (binary_file('{"__metadata__": {"é": "", "é": ""}}')[:-4], '"é"'.encode()),
        (b"\x09" + bytes(7) + b"{}", b"\x09" + bytes(7)),
    ],
)
def test_the_byte_range_of_a_fault_that_no_path_describes(content, blamed):
    write({"w.safetensors": content})
    start = content.rindex(blamed)
    assert lint(select=["syntax-error", "duplicate-key"]).findings[0].byte_range == (
        start,
        start + len(blamed),
    )


def test_a_named_file_is_known_by_its_first_bytes():
    write({"blob": safetensors_file(header_of({"w": ("F16", [4])}))[:-1]})
    assert found() == []
    assert found("blob") == ["E payload-size-mismatch blob#/w/data_offsets/1"]


def test_standard_input_stands_in_for_a_companion():
    write({"m.espresso.shape": espresso(), "m.espresso.net": "{"})
    command = [*QLINT, "--format", "concise", "-q", "--stdin-filename", "m.espresso.net"]
    assert succeed(*command, input=json.dumps(espresso_net())) == ""
    write({"m.espresso.net": espresso_net()})
    assert spawn(*command, input="\n[").stdout.startswith("m.espresso.net:2:1: error syntax-error")


@pytest.mark.parametrize("name", ["model.safetensors", "unet.safetensors", "shards"])
def test_packaging_changes_nothing(name):
    index = edited(safetensors_index(), {"/metadata": {}})
    del index["weight_map"]["model.layers.2.up.weight"]
    tensors = dict.fromkeys(index["weight_map"], ("F16", [2, 4]))
    tensors["model.layers.5.down.weight"] = ("F16", [2, 5])
    homes = index["weight_map"] if name == "shards" else dict.fromkeys(tensors, name)
    for file in set(homes.values()):
        held = {key: value for key, value in tensors.items() if homes[key] == file}
        write({file: safetensors_file(header_of(held))})
    if name == "shards":
        write({"model.safetensors.index.json": index})
    before, odd = "model.layers.1.up.weight", "model.layers.5.down.weight"
    assert sorted(found()) == [
        f"W layer-outlier {homes[odd]}#/{odd}/shape/1",
        f"W layer-tensor-missing {homes[before]}#/{before}",
    ]


def test_ignoring_a_rule_adds_no_finding():
    scale = "/components/ar1_cl64_2_of_2/outputs/past_key_0_out/quantization_parameters/scale"
    write({"a.json": edited(ai_hub(), {scale: 9.0})})
    assert found() == [f"E io-pair-mismatch a.json#{scale}"]
    assert found(ignore=["io-pair-mismatch"]) == found(select=["encoding-mismatch"]) == []


def test_unread_models_are_counted(cli):
    write(dict.fromkeys(["a.pte", "m/b.PTE", "c.ptl", "d.mlpackage/x", "e.bin"], ""))
    write(dict.fromkeys(["f.pb", "g.hdf5", "h.param", "i.pdiparams"], ""))
    write({"a.json": espresso()})
    status, out, _ = cli()
    assert (status, out.splitlines()[-1]) == (
        0,
        "  - Not checked: 8 model files in a format that qlint does not read "
        "(1 .hdf5, 1 .mlpackage, 1 .param, 1 .pb, 1 .pdiparams, 2 .pte and 1 .ptl).",
    )
    assert (cli("c.ptl").status, lint("c.ptl").unread) == (2, {".ptl": 1})


@pytest.mark.parametrize(
    ("name", "telltale"),
    [("model.json", "group1-shard1of2.bin"), ("metadata.yaml", "genie_config.json")],
)
@pytest.mark.parametrize(("content", "rule"), [("", "syntax-error"), ("{}", "schema-violation")])
def test_an_emptied_manifest_is_known_by_its_neighbours(name, telltale, content, rule):
    write({name: content})
    assert found() == []
    write({telltale: "{}"})
    assert found() == found(name) == [f"E {rule} {name}#"]
    write({name: '{"another": "format"}'})
    assert found() == []


def test_an_export_without_graphs():
    write({"a.json": edited(ai_hub(), {"/components": {}}), "b.json": {"components": {}}})
    assert found() == ["E schema-violation a.json#/components"]


@pytest.mark.parametrize(("shape", "net"), [("SHAPE", "net"), ("shape", "NET"), ("Shape", "Net")])
def test_companions_are_found_whatever_the_case_of_the_suffix(shape, net):
    write({f"m.espresso.{shape}": espresso(), f"m.espresso.{net}": "{"})
    assert found() == found(f"m.espresso.{net}") == [f"E syntax-error m.espresso.{net}#"]


@pytest.mark.parametrize(
    ("line", "column"),
    [("\xa0 x: {n: 1, k: 1, h: 1, w: 1}", 1), ("  x: {n:\xa01, k: 1, h: 1, w: 1}", 9)],
)
def test_a_no_break_space_in_yaml_is_named(line, column):
    harmless = "# a\xa0note\nabout: 10\xa0GB of it\xa0\nlayer_shapes:\n"
    write({"a.yaml": harmless + line.replace("\xa0", " ")})
    assert (found(), len(lint().files)) == ([], 1)
    write({"a.yaml": harmless + line})
    assert [(each.line, each.column, each.message) for each in lint().findings] == [
        (4, column, "this is a no-break space (U+00A0), which YAML takes for a letter")
    ]


@pytest.mark.parametrize("name", ["tokenizer.json", "words (1).json"])
def test_a_truncated_tokenizer_is_no_broken_manifest(name):
    write({name: json.dumps(TOKENIZER)[:-3]})
    assert lint().files == lint(name).files == []


def test_verbose_calls_a_companion_a_companion(cli):
    write({"tensor-cache.json": tensor_cache(), "mlc-chat-config.json": {}})
    assert "mlc-chat-config.json: companion of tensor-cache.json" in cli("-v").err.splitlines()


def test_each_manifest_is_parsed_once_and_a_lone_tokenizer_never():
    index = safetensors_index()
    write({"m/model.safetensors.index.json": index, "t/tokenizer.json": TOKENIZER})
    write(shards_of(index), "m")
    script = (
        "import jiter, qlint; loads = jiter.from_json\n"
        "def spy(text, **options):\n"
        "    if options: print(len(text))\n"
        "    return loads(text, **options)\n"
        "jiter.from_json = spy; qlint.lint()"
    )
    headers = [int.from_bytes(content[:8], "little") for content in shards_of(index).values()]
    sizes = [*headers, Path("m/model.safetensors.index.json").stat().st_size]
    assert Counter(map(int, succeed(sys.executable, "-c", script).split())) == Counter(sizes)
