"""What stands between a proposed fix and the disk. Plugins propose the fixes that no rule would."""

import json
import os
from pathlib import Path

import pytest

from tests.builders import blob, header_of, safetensors_file, tensor_cache
from tests.repositories import git
from tests.support import edited, lint, write

NAME = "tensor-cache.json"
WRONG = edited(tensor_cache(), {"/records/1/records/0/nbytes": 7})
PLUGIN = """
import pathlib
from qlint.api import Problem, rule

@rule("meddle", "error")
def meddle(model, context):
    \"""Proposes a fix.\"""
{body}
"""


def meddled(cli, body, files):
    """Runs --fix with a plugin rule, and returns the result and whether any file changed."""
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    write({**files, "plugin.py": PLUGIN.format(body=lines)})
    before = {name: Path(name).read_bytes() for name in files}
    result = cli("--fix", "--plugin", "plugin.py")
    return result, before != {name: Path(name).read_bytes() for name in files}


def shapes(k):
    return {"a.json": {"layer_shapes": {"x": blob(k=k)}}}


def setting_k(old, new):
    at = ("layer_shapes", "x", "k")
    return f"if context.get({at}) == {old}:\n    yield Problem({at}, 'k', fix={new}, subject='k')"


def test_a_sound_proposal_is_written(cli):
    result, changed = meddled(cli, setting_k(3, 4), shapes(3))
    assert (result.status, changed) == (0, True)


def test_no_fix_in_a_binary_header(cli):
    at = ("w", "shape", 0)
    body = f"if context.get({at}) == 1:\n    yield Problem({at}, 'odd', fix=2)"
    result, changed = meddled(
        cli, body, {"w.safetensors": safetensors_file(header_of({"w": ("F16", [1, 0])}))}
    )
    assert (result.status, changed, "--fix" in result.out) == (1, False, False)


def test_no_fix_that_brings_a_new_problem(cli):
    result, changed = meddled(cli, setting_k(3, 0), shapes(3))
    assert (result.status, changed, "--fix" in result.out) == (1, False, False)


def test_no_fix_that_unlocks_another(cli):
    result, changed = meddled(cli, setting_k(3, 4) + "\n" + setting_k(4, 5), shapes(3))
    assert (result.status, changed, "--fix" in result.out) == (1, False, False)


def test_no_fix_in_a_file_that_changed_while_it_was_checked(cli):
    edit = "pathlib.Path('a.json').write_text(pathlib.Path('a.json').read_text() + ' ')"
    result, _ = meddled(cli, f"{edit}\n{setting_k(3, 4)}", shapes(3))
    assert (result.status, json.loads(Path("a.json").read_text())) == (2, shapes(3)["a.json"])
    assert result.err == "qlint: error: cannot fix a.json: it changed while it was checked\n"


def test_a_fixable_finding_carries_its_edit(cli):
    write({NAME: WRONG})
    (finding,) = json.loads(cli("--format", "json").out)["findings"]
    place = {key: finding[key] for key in ("line", "column", "end_line", "end_column")}
    assert (finding["fixable"], finding["edits"]) == (True, [{**place, "replacement": "128"}])


def test_a_shared_yaml_value_is_not_called_fixable():
    write({"a.yaml": json.dumps(WRONG).replace('"nbytes": 7,', '"nbytes": &n 7,')})
    assert [(each.rule, each.fixable) for each in lint().findings] == [("nbytes-mismatch", False)]


@pytest.mark.parametrize(
    ("link", "why"),
    [
        (os.symlink, "it is a link out of the checked tree"),
        (os.link, "it has 2 hard links, which replacing it would break"),
    ],
)
@pytest.mark.parametrize("named", ["tree", f"tree/{NAME}"])
def test_no_fix_through_a_link(cli, link, why, named):
    write({"outside.json": WRONG, "tree/notes.md": ""})
    link(os.path.abspath("outside.json"), f"tree/{NAME}")
    status, out, err = cli("--fix", named)
    assert (status, err, "--fix" in out) == (1, f"Not fixing tree/{NAME}: {why}.\n", False)
    assert json.loads(Path(f"tree/{NAME}").read_text()) == WRONG


def test_two_links_to_one_file_are_fixed_once(cli):
    write({"blob": WRONG})
    for name in (NAME, "ndarray-cache.json"):
        os.symlink("blob", name)
    assert cli("--fix").status == 0
    assert json.loads(Path("blob").read_text()) == tensor_cache()


@pytest.mark.parametrize("flag", ["--output", "--write-baseline"])
def test_no_report_is_written_through_a_link_out_of_the_tree(cli, monkeypatch, flag):
    write({"precious": "", f"tree/{NAME}": WRONG})
    monkeypatch.chdir("tree")
    git("init", "-q")
    os.symlink("../precious", "report")
    status, _, err = cli(flag, "report")
    assert (status, Path("../precious").read_text()) == (2, "")
    assert err.endswith("report: it is a link out of the checked tree: name its target\n")
