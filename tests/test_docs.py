"""What the manual shows is what qlint does."""

import re
import shlex
import shutil

import pytest

from qlint.cli.arguments import build_parser
from tests.builders import blob
from tests.support import EXAMPLES, ROOT, found, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def examples():
    shutil.copytree(EXAMPLES, "examples")


def test_the_readme_shows_real_output(cli, examples):
    command, _, output = blocks("README.md", "console")[0].partition("\n")
    assert cli(*command.split()[2:]).out == output


def test_the_readmes_commands(cli, examples):
    shutil.copytree("examples/healthy", "models")
    commands = [
        shlex.split(line, comments=True) for line in blocks("README.md", "sh")[1].splitlines()
    ]
    assert [cli(*command[1:]).status for command in commands] == [0, 1, 0, 0, 1]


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
    (config,), (manifest,) = (
        blocks("docs/declared-dialects.md", each) for each in ("toml", "json")
    )
    shutil.copytree(EXAMPLES / "declared", ".", dirs_exist_ok=True)
    assert config == (EXAMPLES / "declared/qlint.toml").read_text()
    write({"speech.acme.json": manifest.replace('"size": 256', '"size": 255')})
    assert found() == ["E nbytes-mismatch speech.acme.json#/blobs/0/items/0/size"]


def test_the_plugin_examples():
    write(dict(zip(["rule.py", "dialect.py"], blocks("docs/extending.md", "python"), strict=True)))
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
