"""`--show` and `--against` on every dialect, in real Git repositories."""

import json
from xml.etree import ElementTree

import pytest

import qlint
from qlint.plugins.registry import Registry
from tests.linter.showing.support import VERSIONS, compared
from tests.repositories import committed
from tests.support import write


def test_no_dialect_is_left_out():
    assert VERSIONS.keys() == {*Registry().dialects, "acme"}


@pytest.mark.parametrize("dialect", VERSIONS)
def test_a_change_is_found_and_shown(dialect, cli):
    old, new, tensor, finding = VERSIONS[dialect]
    committed(old)
    assert compared() == []
    assert "no changes" in cli("--show", "--against", "HEAD").out
    write(new)
    assert compared() == [finding]
    (model,) = json.loads(cli("--show", "--against", "HEAD", "--format", "json").out)["models"]
    assert (model["dialect"], model["against"]) == (dialect, f"HEAD:{model['path']}")
    assert [(each["name"], each["change"]) for each in model["changes"]] == [(tensor, "changed")]
    for name in ("text", "markdown", "svg"):
        assert tensor in cli("--show", "--against", "HEAD", "--format", name).out


@pytest.mark.parametrize("dialect", VERSIONS)
def test_a_folder_outside_the_project_serves_as_well(dialect, tmp_path_factory):
    old, new, _, finding = VERSIONS[dialect]
    elsewhere = tmp_path_factory.mktemp("old")
    write({name: old[name] for name in new}, elsewhere)
    write(old | new)
    assert compared(against=elsewhere) == [finding]


@pytest.mark.parametrize("dialect", VERSIONS)
def test_every_format_lists_every_tensor_when_verbose(dialect, cli):
    write(VERSIONS[dialect][0])
    (model,) = qlint.show().models
    assert (model.dialect, model.complete, model.notes) == (dialect, True, [])
    for name in ("text", "markdown", "svg", "json"):
        status, out, err = cli("--show", "-v", "--format", name)
        assert (status, err) == (0, "")
        text = "".join(ElementTree.fromstring(out).itertext()) if name == "svg" else out
        assert [each.name for each in model.tensors if each.name not in text] == []


def test_the_summary_counts_what_was_compared(cli):
    old = VERSIONS["safetensors"][0]
    committed(old)
    write(old, "new")
    summary = "2 model files checked: no findings."
    assert cli().out.splitlines()[0] == summary
    compared_one = f"{summary} 1 compared with its old version."
    assert cli("--against", "HEAD").out.splitlines()[0] == compared_one
