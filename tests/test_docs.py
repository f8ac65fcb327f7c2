"""What the manual shows is what qlint does."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import qlint
from qlint.cli.arguments import build_parser
from qlint.rules.checks.architecture.library import generated_names
from qlint.validation.schemas import bundled_schema, subschemas
from tests.builders import blob, cache_of
from tests.rules.checks.architecture.support import table_names
from tests.support import EXAMPLES, ROOT, found, skipped, write

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


@pytest.fixture
def examples():
    shutil.copytree(EXAMPLES, "examples")


@pytest.mark.parametrize("page", ["README.md", "docs/configuration.md", "docs/graphs.md"])
def test_a_page_shows_real_output(cli, examples, page):
    sessions = [block.partition("\n") for block in blocks(page, "console")]
    assert sessions
    for command, _, output in sessions:
        status, out, _ = cli(*command.split()[2:])
        assert (status, out.rstrip()) == (1, output.rstrip())


def test_the_readmes_conversion_is_sound_in_itself():
    assert found(EXAMPLES / "conversion", isolated=True, strict=True) == []


def test_the_help_mends_the_example_checkpoint(examples):
    config = json.loads(Path("examples/checkpoint/config.json").read_text())
    write({"examples/checkpoint/config.json": {**config, "num_key_value_heads": 2}})
    report = qlint.lint("examples/checkpoint", strict=True)
    assert (len(report.files), report.findings) == (1, [])


def test_the_stated_coverage_is_that_of_the_tables():
    readme = " ".join(text_of("README.md").split())
    stated = re.search(r"over (\d+) transformers model types and (\d+) diffusers classes", readme)
    for scheme, count in zip(("transformers", "diffusers"), stated.groups(), strict=True):
        assert len(table_names(scheme) + generated_names(scheme)) > int(count)
    gguf = table_names("gguf")
    mlc = set(table_names("mlc")) - {"clip_vision_model"}  # a tower, and no model type
    assert f"{len(gguf)} GGUF architectures and {len(mlc)} MLC model types" in readme


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", text_of("README.md"))
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))


def test_every_dialect_is_listed(cli):
    listed = re.findall(r"\(`([a-z0-9-]+)`\)", text_of("README.md"))
    assert sorted(listed) == re.findall(r"(?m)^\S+", cli("--list-dialects").out)


def statuses(cli, guide):
    lines = blocks(guide, "sh")[0].splitlines()
    return [cli(*shlex.split(line, comments=True)[1:]).status for line in lines]


def test_the_guide_to_a_repository(cli):
    guide = "docs/check-a-repository.md"
    shutil.copytree(EXAMPLES / "broken", "models")
    assert statuses(cli, guide) == [1, 0, 1, 0, 0]
    assert cli().status == 1
    write({"qlint.toml": blocks(guide, "toml")[0]})
    assert cli().status == 0


def test_the_guide_to_a_release(cli):
    shutil.copytree(EXAMPLES / "conversion", "dist", ignore=shutil.ignore_patterns("source"))
    shutil.copytree("dist", "v1.2")
    assert statuses(cli, "docs/gate-a-release.md") == [0, 0, 0, 0]
    shutil.copy(EXAMPLES / "healthy/onnx/model.onnx", "v1.2")
    assert statuses(cli, "docs/gate-a-release.md") == [0, 0, 1, 0]


def test_the_python_example(capsys, examples):
    exec(blocks("docs/usage.md", "python")[0])
    assert (
        capsys.readouterr().out
        == "examples/broken/aimet/model.encodings 11 zero-point-out-of-range\n"
    )


def test_the_configuration_and_baseline_examples():
    inline, baseline = blocks("docs/configuration.md", "yaml")
    outputs = "".join(f"      {line}\n" for line in [*inline.splitlines(), "  dtype: odd"])
    write(
        {"qlint.toml": blocks("docs/configuration.md", "toml")[0], "qlint-baseline.yaml": baseline}
    )
    write({"a.yaml": f"model_files:\n  net:\n    inputs: {{}}\n    outputs:\n{outputs}"})
    shutil.copytree(EXAMPLES / "broken/tensor-cache", "models")
    assert (found(), len(found(isolated=True))) == ([], 1)


def test_the_declared_dialect_example():
    config, manifest = (blocks("docs/add-a-format.md", each)[0] for each in ("toml", "json"))
    shutil.copytree(EXAMPLES / "declared", ".", dirs_exist_ok=True)
    assert config == (EXAMPLES / "declared/qlint.toml").read_text()
    write({"speech.acme.json": manifest.replace('"size": 256', '"size": 255')})
    assert found() == ["E nbytes-mismatch speech.acme.json#/blobs/0/items/0/size"]


def test_the_aligned_example():
    config, manifest = (blocks("docs/add-a-format.md", each)[1] for each in ("toml", "json"))
    shutil.copytree(EXAMPLES / "aligned", ".", dirs_exist_ok=True)
    assert config == (EXAMPLES / "aligned/qlint.toml").read_text()
    assert manifest == (EXAMPLES / "aligned/word.wake.json").read_text()
    assert (found(strict=True), skipped(strict=True)) == ([], {"word.wake.json": []})


def test_the_house_schema_example():
    shutil.copytree(EXAMPLES / "healthy/tensor-cache", "m")
    config = blocks("docs/add-a-format.md", "toml")[2]
    write({"qlint.toml": config, "house.schema.json": {"required": ["team"]}})
    assert found() == ["E schema-violation m/tensor-cache.json#"]


def test_the_policy_example():
    assert (EXAMPLES / "policies/qlint.toml").read_text() in blocks("docs/configuration.md", "toml")


def test_the_example_of_choosing_rules():
    write({"qlint.toml": blocks("docs/configuration.md", "toml")[2]})
    assert found(EXAMPLES / "checkpoint", isolated=True) != []
    assert found(EXAMPLES / "checkpoint", config="qlint.toml") == []


def test_the_monorepo_example():
    write({"qlint.toml": "", "team/qlint.toml": blocks("docs/configuration.md", "toml")[1]})
    write({"team/shipped/tensor-cache.json": cache_of([("w", [2], "int8")])})
    assert found() == ["E payload-missing team/shipped/tensor-cache.json#/records/0/dataPath"]


def test_every_key_of_the_configuration_is_described_and_documented():
    text = text_of("docs/configuration.md")
    parts = subschemas(bundled_schema("config"))
    keys = [each for part in parts for each in part.get("properties", {}).items()]
    assert [key for key, schema in keys if "description" not in schema] == []
    assert [key for key, _ in keys if not re.search(rf"[`\[]{key}[`\]]|\b{key} =", text)] == []


def plugin_example(text):
    (block,) = [each for each in blocks("docs/extending.md", "python") if text in each]
    return block


def test_the_example_of_a_rule_for_one_dialect():
    write({"rule.py": plugin_example("block-not-32")})
    dump = (EXAMPLES / "healthy/mx-dump/tensors.json").read_text()
    write({"32.json": dump, "16.json": dump.replace('"block_size": 32', '"block_size": 16')})
    assert found([".", EXAMPLES / "healthy"], plugins=["rule.py"]) == [
        "E block-not-32 16.json#/fc.input/tensor_meta/block_size",
        "E block-not-32 16.json#/fc.weight/tensor_meta/block_size",
    ]


def test_the_plugin_examples():
    write({"rule.py": plugin_example("rank-too-high"), "dialect.py": plugin_example("class Blobs")})
    write({"a.json": {"blobs": {"w": {"shape": [1] * 5, "nbytes": 2}, "v": blob()}}})
    assert found(plugins=["rule.py", "dialect.py"]) == [
        "W rank-too-high a.json#/blobs/w/shape",
        "E nbytes-mismatch a.json#/blobs/w/nbytes",
        "E schema-violation a.json#/blobs/v",
    ]


def test_every_option_is_documented():
    usage = (ROOT / "docs/usage.md").read_text("utf-8")
    flags = re.findall(r"--[a-z-]+", build_parser().format_help())
    assert {flag for flag in flags if f"`{flag}" not in usage} == {"--help"}


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", text_of(page))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", text_of(page))
    assert [file for file, _ in links if not (page.parent / file).exists()] == []
    known = {file: anchors(page.parent / (file or page.name)) for file, at in set(links) if at}
    assert [(file, at) for file, at in links if at and at not in known[file]] == []
