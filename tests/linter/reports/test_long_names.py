"""A name of 3,000 characters is cut for people, and stays whole for programs."""

import json
import re
from pathlib import Path

import pytest

from qlint.api.wording import readable
from tests import builders
from tests.linter.showing.support import onnx, weights
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.rules.dialects.gguf.models import llama_keys, llama_tensors
from tests.support import edited, lint, write

NAME = "start" + "n" * 2992 + "end"


def with_long_tensor():
    return {"m.gguf": gguf_file(llama_keys(), llama_tensors() | {NAME: Weight((64,))})}


def long_record():
    changes = {"/records/0/records/0/name": NAME, "/records/0/records/0/dtype": "flaot16"}
    return {"a.json": edited(builders.tensor_cache(), changes)}


#: The old files, and the new ones.
CASES = {
    "pointer": ({"m.gguf": gguf_file(llama_keys(), llama_tensors())}, with_long_tensor()),
    "excerpt": ({"a.json": builders.tensor_cache()}, long_record()),
    "input": ({"m.onnx": onnx()}, {"m.onnx": onnx(NAME)}),
    "architecture": (
        {"model.safetensors": weights({"a": [2]}), "config.json": {"model_type": "acme"}},
        {"model.safetensors": weights({NAME: [2]}), "config.json": {"model_type": NAME}},
    ),
}
OUTPUTS = [
    "-v --strict --against old",
    "--format concise --against old",
    "--format github --against old",
    "--show -v",
    "--show --format markdown",
    "--show --format svg",
    "--show -v --against old",
    "--show --format markdown --against old",
]


@pytest.mark.parametrize("case", CASES)
def test_every_output_for_people_cuts_it(case, cli):
    for folder, files in zip(("old", "new"), CASES[case], strict=True):
        write(files, folder)
    for options in OUTPUTS:
        _, out, err = cli("new", *options.split())
        assert 0 < max(map(len, re.findall("nnn+", out + err)), default=0) <= 140, options


def test_programs_and_baselines_get_it_whole(cli):
    write(with_long_tensor())
    assert [each.subject for each in lint().findings] == [f"/tensors/{NAME}/name"]
    findings = json.loads(cli("--format", "json").out)["findings"]
    assert all(NAME in each["pointer"] for each in findings)
    assert NAME in cli("--show", "--format", "json").out
    cli("--write-baseline", "baseline.yaml")
    assert NAME in Path("baseline.yaml").read_text()


def test_a_usage_error_cuts_it(cli):
    assert len(cli(NAME).err) < 300


def test_the_words_around_it_stay():
    short = "start" + "n" * 63 + "..." + "n" * 65 + "end"
    assert readable(f"{NAME} is not {NAME} at all") == f"{short} is not {short} at all"
    assert readable("n" * 299) == "n" * 299
    assert len(readable("word " * 600)) <= 900
