"""GitHub's runner obeys `##[command]` anywhere in a line, so no checked file may print one."""

import json
from pathlib import Path

import pytest
import yaml

from tests.builders import blob, cache_of
from tests.support import edited, succeed, write

COMMAND = "##[error]x"
DEFUSED = r"##\u005berror]x"
FORMATS = ["text", "concise", "json", "sarif", "github", "gitlab"]
FAULTY = {"layer_shapes": {COMMAND: blob(k=0)}}


def fixable(name):
    healthy = cache_of([(name, [4], "int8"), ("b", [4], "int8")])
    return edited(healthy, {"/records/0/records/0/nbytes": 3})


@pytest.mark.parametrize("name", FORMATS)
def test_no_stream_or_report_file_holds_a_command(cli, name):
    write({f"m/a{COMMAND}.json": json.dumps(FAULTY), f"m/b{COMMAND}.json": {}})
    arguments = ["--format", name, "-v", "m", f"absent{COMMAND}"]
    _, out, err = cli(*arguments)
    cli(*arguments, "--output", "report")
    for text in (out, err, Path("report").read_text()):
        assert DEFUSED in text
        assert "##[" not in text


def test_json_keeps_the_value(cli):
    write({f"{COMMAND}.json": FAULTY})
    (finding,) = json.loads(cli("--format", "json").out)["findings"]
    assert finding["path"] == f"{COMMAND}.json"
    assert finding["pointer"] == f"/layer_shapes/{COMMAND}/k"


def test_the_underline_moves_with_the_escape(cli):
    write({"a.json": json.dumps(FAULTY)})
    source, underline = cli().out.splitlines()[3:5]
    assert DEFUSED in source
    assert source[underline.index("^") : len(underline)] == "0"


def test_the_underline_covers_an_escape_inside_it(cli):
    write({"a.json": json.dumps({"layer_shapes": {"x": blob(k=COMMAND)}})})
    source, underline = cli().out.splitlines()[3:5]
    assert source[underline.index("^") : len(underline)] == f'"{DEFUSED}"'


def test_a_fixed_file_is_named_safely(cli):
    write({f"a{COMMAND}.json": fixable("a")})
    assert cli("--fix").err == f"Fixed 1 value in a{DEFUSED}.json.\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(fixable(COMMAND))),
        (f"a{COMMAND}.json", fixable("a")),
        ("a.yaml", yaml.safe_dump(fixable("a")).replace("name: a\n", 'name: "a\n      ::x::"\n')),
        ("a.json", json.dumps(fixable("\x9b2J"), ensure_ascii=False)),
    ],
    ids=["in a line", "in the file name", "opening a line", "for a terminal"],
)
def test_a_patch_that_holds_a_command_is_refused(cli, name, content):
    write({name: content})
    status, out, err = cli("--diff")
    assert (status, out) == (2, "")
    assert err.startswith("qlint: error: cannot show the patch for a")
    assert "##[" not in err


def test_a_command_outside_the_patch_does_no_harm(cli):
    write({"a.json": {"comment": COMMAND, **fixable("a")}})
    succeed("git", "apply", "-p0", input=cli("--diff").out)
    assert cli().status == 0
