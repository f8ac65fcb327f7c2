"""Pairing a conversion with its source. A wrong rope base shows which source was taken."""

import json
import os

import pytest

import qlint
from tests import builders
from tests.linter.showing.support import onnx, weights
from tests.linter.sources.test_hub import MODEL, checkpoint, hub, remote  # noqa: F401
from tests.repositories import committed, git
from tests.rules.dialects.gguf.models import llama, split_llama
from tests.support import found, lfs_pointer, lint, write

RULES = ["changes", "model-removed"]
WEIGHTS = weights({"a": [2, 4]})
GGUF = llama({"llama.rope.freq_base": 7.0})
OVERRIDE = '[[override]]\npaths = ["dist/**"]\nsource = "{}"\n'
RANKS = {f"dist/a_hooks_maxabs_{n}_2.json": builders.inc_fp8(1, rank=n) for n in range(2)}
PLUGIN = """
from qlint.api import Problem, rule

@rule("has-source", "note")
def has_source(model, context):
    "Names the source."
    if context.source:
        yield Problem((), context.source.label)
"""


def source(folder, base=100, **settings):
    config = {"model_type": "acme", "rope_theta": base, **settings}
    return {f"{folder}/model.safetensors": WEIGHTS, f"{folder}/config.json": config}


def bases(paths=".", **options):
    """By file, the last word of each finding, which is the rope base of its source."""
    findings = lint(paths, select=RULES, **options).findings
    return [(each.path, each.message.split()[-1]) for each in findings]


def sources(paths=".", **options):
    write({"plugin.py": PLUGIN})
    report = lint(paths, plugins=["plugin.py"], select=["has-source"], **options)
    return {each.path: each.message for each in report.findings}


def causes(paths=".", **options):
    files = lint(paths, **options).files
    return [skip.cause for file in files for skip in file.skips if skip.check == "comparison"]


@pytest.mark.parametrize("paths", [".", "dist", ["dist/a.gguf", "dist/q8/b.gguf"]])
@pytest.mark.parametrize("against", ["base", "base/model.safetensors", "."])
def test_conversions_are_paired_whatever_their_paths(paths, against):
    write(
        {"dist/a.gguf": GGUF, "dist/q8/b.gguf": GGUF, **source("." if against == "." else "base")}
    )
    assert bases(paths, against=against, jobs=2) == [
        ("dist/a.gguf", "100"),
        ("dist/q8/b.gguf", "100"),
    ]


def test_parts_are_paired_through_their_whole():
    write({**RANKS, **{f"dist/{name}": raw for name, raw in split_llama().items()}})
    write(checkpoint(2), "base")
    shard = "base/model-00002-of-00002.safetensors"
    expected = dict.fromkeys(
        ["dist/a_hooks_maxabs_0_2.json", "dist/m-00001-of-00003.gguf"],
        "base/model.safetensors.index.json",
    )
    assert sources("dist", against="base") == sources("dist", against=shard) == expected


@pytest.mark.parametrize(
    ("was_quantized", "is_quantized", "words"),
    [(False, True, "but the source has 100"), (False, False, "was 100"), (True, True, "was 100")],
)
def test_quantizing_a_checkpoint_is_a_conversion(was_quantized, is_quantized, words):
    def quantization(is_set):
        return {"quantization_config": {"quant_method": "fp8"}} if is_set else {}

    write(source("base", **quantization(was_quantized)))
    write(source("dist", 7, **quantization(is_quantized)))
    write({"dist/model.safetensors": weights({"a": [4, 2]})})
    findings = lint("dist", against="base", select=RULES).findings
    assert findings[0].message.endswith(words)
    stands_down = "source" in words
    assert [each.rule for each in findings[1:]] == ([] if stands_down else ["tensors-changed"])


def test_a_pairing_by_path_wins_and_the_source_is_no_lost_model():
    write({**source("base"), "base/a.gguf": llama({"llama.rope.freq_base": 9.0})})
    write({"base/onnx/m.onnx": onnx(), "dist/a.gguf": GGUF, "dist/b.gguf": GGUF})
    assert bases("dist", against="base") == [("dist/a.gguf", "9"), ("dist/b.gguf", "100")]


def test_each_folder_takes_the_nearest_source():
    write({**source("base"), **source("base/x", 200), "dist/x/a.gguf": GGUF, "dist/y/a.gguf": GGUF})
    assert bases("dist", against="base") == [("dist/x/a.gguf", "200"), ("dist/y/a.gguf", "100")]


def test_the_checkpoint_that_a_loader_takes_is_the_source():
    others = ["adapter_model", "consolidated", "model.fp16", "old/model"]
    write({f"base/{name}.safetensors": WEIGHTS for name in others})
    write({**source("base"), "base/m.onnx": onnx(), "dist/a.gguf": GGUF})
    assert sources("dist", against="base") == {"dist/a.gguf": "base/model.safetensors"}


def test_a_lone_checkpoint_further_down_is_the_source_unless_the_trees_are_versions():
    write({**source("base/snapshots/1"), "dist/a.gguf": GGUF})
    assert bases("dist", against="base") == [("dist/a.gguf", "100")]
    write({"base/z.gguf": GGUF, "dist/z.gguf": GGUF})
    assert sources("dist", against="base") == {}


@pytest.mark.parametrize("names", [("a", "b"), ("a/model", "b/model")])
def test_an_ambiguity_says_what_to_name(cli, names):
    first, second = (f"base/{name}.safetensors" for name in names)
    write({first: WEIGHTS, second: WEIGHTS, "dist/a.gguf": GGUF})
    status, _, err = cli("dist", "--against", "base")
    assert (status, f"several checkpoints: name one of {first} and {second}" in err) == (2, True)


@pytest.mark.parametrize(
    "files",
    [
        {"dist/a.gguf": llama({"general.type": "adapter"})},
        {"dist/a.gguf": llama({"general.type": "mmproj"})},
        {"dist/adapter_model.safetensors": WEIGHTS},
        {"dist/a.encodings": json.dumps(builders.aimet())},
    ],
)
def test_what_is_no_conversion_of_a_checkpoint(files):
    write({**source("base"), **files})
    (error,) = qlint.lint("dist", against="base").errors
    assert "holds no model to compare with" in error


@pytest.mark.parametrize(("path", "against"), [("dist/a.gguf", "dist"), ("dist", ".")])
def test_a_folder_around_the_model_that_lacks_its_source_does_not_pass(path, against):
    write({"dist/a.gguf": GGUF})
    (error,) = qlint.lint(path, against=against).errors
    assert "holds no model to compare with" in error


def test_a_graph_is_the_source_of_encodings_only():
    write({"base/m.onnx": onnx(), "dist/a.gguf": GGUF, "dist/a.encodings": builders.aimet()})
    assert sources("dist", against="base") == {"dist/a.encodings": "base/m.onnx"}


def test_an_older_version_of_the_checkpoint_is_no_source():
    committed(source("."))
    write({**source("base"), **source("dist"), "dist/a.gguf": GGUF, "b.gguf": GGUF})
    assert bases("dist", against="base") == bases("b.gguf", against="HEAD") == []
    assert causes("dist", against="base") == [
        "The source has a newer version among the checked files"
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("model.safetensors", "The source is a Git LFS pointer"),
        ("tokenizer.json", "In the source, tokenizer.json is a Git LFS pointer"),
    ],
)
def test_what_cannot_be_read_of_the_source_is_a_skipped_check(name, cause):
    write({**source("base"), f"base/{name}": lfs_pointer(9999)})
    write({"dist/a.gguf": GGUF, "dist/b.gguf": GGUF})
    assert causes("dist", against="base") == [cause, cause]


def test_a_forced_dialect_does_not_hide_the_source():
    write({**source("base"), "a.gguf": GGUF})
    assert bases("a.gguf", against="base", dialect="gguf") == [("a.gguf", "100")]


def test_a_source_on_the_hub(hub, remote):  # noqa: F811
    hub.hold({name[2:]: content for name, content in source(".").items()})
    write({"dist/a.gguf": GGUF})
    result = remote("dist", "--against", MODEL, "--select", "changes")
    assert "llama.rope.freq_base is 7, but the source has 100" in result.stdout


@pytest.mark.parametrize("jobs", [1, 2])
def test_overrides_name_sources(jobs):
    second = '[[override]]\npaths = ["dist/y/*"]\nsource = "other/model.safetensors"\n'
    write(
        {**source("base"), **source("other", 200), "qlint.toml": OVERRIDE.format("base") + second}
    )
    write(dict.fromkeys(["dist/x/a.gguf", "dist/y/a.gguf", "free.gguf"], GGUF))
    assert bases(jobs=jobs) == [("dist/x/a.gguf", "100"), ("dist/y/a.gguf", "200")]


def test_against_wins_where_it_finds_a_model():
    committed({**source("base"), "qlint.toml": OVERRIDE.format("base"), "dist/a.gguf": GGUF})
    write({"dist/b.gguf": GGUF})
    assert bases("dist", against="HEAD") == [("dist/b.gguf", "100")]


def test_a_copy_of_the_configured_source_is_said_to_be_no_conversion():
    write(
        {**source("dist/base"), **source("dist/copy"), "qlint.toml": OVERRIDE.format("dist/base")}
    )
    assert causes() == ["The model is no conversion of its configured source"]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("absent", 'the source "absent" that qlint.toml names is not there'),
        ("dist", 'the source "dist" that qlint.toml names holds no checkpoint'),
        ("hf://acme/model", "override[0]: source: it must be a local path"),
        ("a\\u0000", "cannot hold a null character"),
    ],
)
def test_a_configured_source_that_cannot_be_used(cli, written, words):
    write({"qlint.toml": OVERRIDE.format(written), "dist/a.gguf": GGUF})
    status, out, err = cli()
    assert (status, out, words in err) == (2, "", True)


def test_a_source_outside_the_tree_is_not_quoted(cli, monkeypatch):
    secrets = {"model": {"vocab": {"hunter2": 0}}}, {"chat_template": "hunter2"}
    write({"base/tokenizer.json": secrets[0], "base/tokenizer_config.json": secrets[1]})
    write({**source("base", model_type="hunter2"), "base/qlint.toml": "hunter2 = 1"})
    os.mkdir("tree")
    monkeypatch.chdir("tree")
    model = llama({"tokenizer.chat_template": "text"})
    committed({"qlint.toml": OVERRIDE.format("../base"), "dist/a.gguf": model})
    _, out, err = cli("-v")
    assert 'token 0 is "<unk>", but the source has "<withheld>"' in out
    assert "hunter2" not in out + err


def test_a_baseline_accepts_a_difference_and_keeps_it_without_the_source(cli):
    write({**source("base"), "dist/a.gguf": GGUF})
    cli("dist", "--against", "base", "--write-baseline", "known.yaml")
    assert found("dist", against="base", baseline="known.yaml") == []
    assert lint("dist", baseline="known.yaml").unmatched == 0


def test_a_commit_is_held_against_a_source_that_it_lacks_or_changes(cli):
    committed({"qlint.toml": OVERRIDE.format("base"), "dist/a.gguf": llama()})
    write({**source("base"), "dist/a.gguf": GGUF})
    git("add", "dist")
    flags = "--for-commit", "--select", "settings-changed"
    assert "is 7, but the source has 100" in cli(*flags, "dist/a.gguf").out
    committed({})
    write(source("base", 200))
    git("add", "base")
    assert "is 7, but the source has 200" in cli(*flags, "base/config.json").out
