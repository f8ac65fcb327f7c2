"""Runs the examples in the rules' docstrings. As a program, prints docs/rules.md."""

import contextlib
import io
import json
import os
import re
import tempfile
from importlib import import_module

import numpy

from qlint.cli.arguments import parse_arguments, to_options
from qlint.plugins.docs import by_topic, describe, dialects_by_rule, name_dialects
from qlint.plugins.registry import Registry
from qlint.runs import check_paths
from qlint.workspace import Workspace
from tests.builders import safetensors_file
from tests.support import lfs_pointer, write

_INTRODUCTION = """\
# Rules

<!-- Generated from the rules' docstrings by `make docs`. -->

An error means that the model will not load, or that its numbers contradict each other. A warning
is very likely a mistake, and a note is worth knowing. `qlint --explain RULE` prints one entry.

Rules are grouped by topic, and a topic [selects](configuration.md#choosing-rules) all of its rules.
A rule applies to the dialects that supply what it reads. A [declared dialect](add-a-format.md)
gets the rules for what it maps.

In the examples, text in angle brackets describes binary content, and a `.safetensors` file is shown
by its header. A `.gguf` file is shown as `key = value` and `name: TYPE [shape]` lines, which may
amend `<a tiny llama>`, and an `.onnx` file in ONNX's text syntax.
A `.tflite` file is shown as YAML, with each operator as `NAME inputs -> outputs`.
An `.mlmodel` file is shown as JSON. A `.pt` file is shown as `name: dtype [shape]` lines."""


def _content(name, text):
    if match := re.fullmatch(r"<(\d+) bytes>\n", text):
        return bytes(int(match[1]))
    if match := re.fullmatch(r"<hex (.*)>\n", text):
        return bytes.fromhex(match[1])
    if match := re.fullmatch(r"<Git LFS pointer to (\d+) bytes>\n", text):
        return lfs_pointer(match[1])
    if match := re.fullmatch(r"<npy array of (\d+) bytes>\n", text):
        numpy.save(saved := io.BytesIO(), numpy.zeros(int(match[1]), "u1"))
        return saved.getvalue()
    if name.endswith((".gguf", ".onnx")):
        return import_module(f"tests.rules.dialects.{name[-4:]}.examples").from_example(text)
    if name.endswith(".tflite"):
        return import_module("tests.rules.dialects.litert.builder").from_example(text)
    if name.endswith(".mlmodel"):
        return import_module("tests.rules.dialects.coreml.builder").encode(json.loads(text))
    if name.endswith(".pt"):
        return import_module("tests.rules.dialects.torch.builder").from_example(text)
    if name.endswith(".safetensors"):
        header, _, digits = text.partition("<hex ")
        data = bytes.fromhex(digits.removesuffix(">\n"))
        return safetensors_file(json.loads(header), 0 if data else None) + data
    return text.replace("<BOM>", "\ufeff")


@contextlib.contextmanager
def _inside(folder):
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def run_example(files, options):
    isolation = [] if "qlint.toml" in files else ["--isolated"]
    with tempfile.TemporaryDirectory() as folder:
        write({name: _content(name, text) for name, text in files.items()}, folder)
        with _inside(folder):  # options may name files of the example
            workspace = Workspace(to_options(parse_arguments([*isolation, *options])))
            return check_paths(workspace, [folder]).report


def _entry(rule, dialects):
    doc = describe(rule)
    output = "".join(
        f"{os.path.basename(f.path)}:{f.line}:{f.column}: {f.severity} {f.rule} {f.message}\n"
        for f in run_example(doc.bad, doc.options).findings
    )
    body = doc.markdown().replace("**Good**", f"Output:\n```text\n{output}```\n\n**Good**")
    return f"### {rule.id}\n\nApplies to {dialects}.\n\n{body}"


def page():
    registry = Registry()
    topics = by_topic(registry.catalogue().values())
    dialects = {
        rule_id: name_dialects(names, registry)
        for rule_id, names in dialects_by_rule(registry).items()
    }
    blocks = [_INTRODUCTION, "Topics: " + ", ".join(f"[{t}](#{t})" for t in topics) + "."]
    for topic, rules in topics.items():
        rows = ["| Rule | Default | Dialects | Reports |", "|---|---|---|---|"]
        rows += [
            f"| [{r.id}](#{r.id}) | {r.severity} | {dialects[r.id]} | {describe(r).summary} |"
            for r in rules
        ]
        blocks += [f"## {topic}", "\n".join(rows)]
        blocks += [_entry(rule, dialects[rule.id]) for rule in rules]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(page(), end="")
