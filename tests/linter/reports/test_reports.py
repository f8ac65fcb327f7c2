import gzip
import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest

from qlint.reports import FORMATS
from tests.builders import blob, cache_of, espresso, safetensors_file, tensor_cache
from tests.support import EXAMPLES, edited, lint, succeed, write

SHAPES = '{"layer_shapes": {\n  "x": {"n": 1, "k": 3, "h": 1, "w": 1,\n\t"_rank": 2}}}\n'
MESSAGE = '"x" has _rank 2, which hides k = 3'
ADVICE = "this shape needs a rank of 3 or more"


def test_text(cli):
    write({"a.json": SHAPES})
    assert cli().out == (
        f"error[rank-hides-dimension]: {MESSAGE}\n"
        " --> a.json:3:11\n"
        "  |\n"
        '3 |     "_rank": 2}}}\n'
        "  |              ^\n"
        " ... a.json:2:22\n"
        "  |\n"
        '2 |   "x": {"n": 1, "k": 3, "h": 1, "w": 1,\n'
        "  |                      - the hidden axis\n"
        f"  = help: {ADVICE}\n"
        "\n"
        "1 model file checked: 1 error.\n"
        "  - No .net graph for 1 model file, so its graph checks were skipped.\n"
    )


def test_a_one_line_file_gets_a_short_frame(cli):
    write({"a.json": json.dumps(edited(espresso(8000), {"/layer_shapes/layer_4000~1relu/k": -7}))})
    assert os.path.getsize("a.json") > 10**6
    source, underline = cli().out.splitlines()[3:5]
    assert len(source) < 130
    assert source[underline.index("^") :].startswith("-7")


def test_line_formats(cli):
    write({"a.json": SHAPES})
    assert cli("--format", "concise").out == f"a.json:3:11: error rank-hides-dimension {MESSAGE}\n"
    assert cli("--format", "github", "-q").out == (
        "::error file=a.json,line=3,endLine=3,col=11,endColumn=12,"
        f"title=qlint (rank-hides-dimension)::{MESSAGE}%0Ahelp: {ADVICE}\n"
    )


def test_json(cli):
    write({"a.json": SHAPES})
    place = {"path": "a.json", "line": 3, "column": 11, "end_line": 3, "end_column": 12}
    finding = {
        "pointer": "/layer_shapes/x/_rank",
        "rule": "rank-hides-dimension",
        "severity": "error",
    }
    finding |= {"message": MESSAGE, "help": ADVICE, "occurrences": 1, "fixable": False}
    finding |= {"byte_range": None, "edits": []}
    axis = {"path": "a.json", "line": 2, "column": 22, "message": "the hidden axis"}
    related = [{**axis, "byte_range": None}]
    assert json.loads(cli("--format", "json").out) == {
        "version": 1,
        "files": [{"path": "a.json", "dialect": "espresso", "skipped_checks": ["graph"]}],
        "findings": [{**place, **finding, "related": related}],
        "errors": [],
        "unread": {},
        "unchecked": [],
    }


def test_gitlab_fingerprints_survive_reformatting(cli, monkeypatch):
    write({".git/HEAD": "", "m/a.json": SHAPES})
    (before,) = json.loads(cli("--format", "gitlab").out)
    write({"m/a.json": json.loads(SHAPES)})
    monkeypatch.chdir("m")
    assert json.loads(cli("--format", "gitlab").out) == [
        {
            "description": MESSAGE,
            "check_name": "rank-hides-dimension",
            "fingerprint": before["fingerprint"],
            "severity": "major",
            "location": {"path": "m/a.json", "lines": {"begin": 8}},
        }
    ]


HOSTILE = "\x1b[2J\n::error::{0},%0A\u202e\x9b[1](2)"


@pytest.mark.parametrize("name", FORMATS)
def test_hostile_names_stay_text(cli, name):
    data = json.dumps({"layer_shapes": {HOSTILE: blob(k=0)}}, ensure_ascii=False)
    write({f"::{HOSTILE}.json": data, os.fsdecode(b"\xff.json"): data})
    _, out, err = cli("--format", name, "-v")
    lines = (out + err).split("\n")
    assert all(line.isprintable() for line in lines)
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert [line[:14] for line in commands] == ["::warning file"] * (2 if name == "github" else 0)
    assert all(line.split("::")[1].count(",") == 5 and "%250A" in line for line in commands)
    if name == "sarif":
        text = json.loads(out)["runs"][0]["results"][0]["message"]["text"]
        assert "{{0}}" in text and "](2)" not in text


def test_a_repeated_fault_is_one_finding_with_a_count():
    cache = cache_of([(f"t{n}", [n + 1], "int8") for n in range(300)], metadata=False)
    write({"a.json": json.dumps(cache).replace("int8", "float16")})
    (finding,) = lint().findings
    assert (finding.rule, finding.occurrences) == ("nbytes-mismatch", 300)
    assert finding.message.endswith("(and 299 more like it)")


def test_a_flood_is_capped_and_keeps_its_error(cli):
    noisy = {"layer_shapes": {letter: blob(k=0) for letter in "abcdefghijklmnopqrst"}}
    write({f"{n:03}.json": noisy for n in range(260)} | {"z.json": SHAPES})
    status, out, _ = cli()
    assert (status, out.count("-->")) == (1, 200)
    assert "error[rank-hides-dimension]" in out and "and 5001 more findings" in out
    status, out, _ = cli("--format", "sarif")
    levels = [result["level"] for result in json.loads(out)["runs"][0]["results"]]
    assert (status, len(levels), levels[-1]) == (1, 5000, "error")
    assert len(gzip.compress(out.encode())) < 10**7


def write_sarif(cli, case):
    write({".git/HEAD": ""})
    if case == "clean":
        write({"a.json": tensor_cache()})
    elif case == "failing":
        shutil.copytree(EXAMPLES / "broken", "broken")
        write({"empty/tensor-cache.json": "", "a.safetensors": safetensors_file({}, 3)})
    else:
        write({"modèle final/a #1%.json": SHAPES})
    cli("--format", "sarif", "--output", "out.sarif", ".", *["absent"] * (case == "odd path"))
    return json.loads(Path("out.sarif").read_text())


SARIF_CASES = ["clean", "failing", "odd path"]


@pytest.mark.parametrize("case", SARIF_CASES)
def test_sarif_passes_the_official_schema(cli, shared, case):
    schema = json.loads((shared / "sarif-schema-2.1.0.json").read_text())
    log = write_sarif(cli, case)
    assert list(jsonschema.Draft4Validator(schema).iter_errors(log)) == []
    assert log["$schema"] == schema["id"]


@pytest.mark.parametrize("case", SARIF_CASES)
def test_sarif_passes_microsofts_validator(cli, case):
    tool = os.environ.get("SARIF_MULTITOOL") or pytest.skip("SARIF_MULTITOOL is not set")
    write_sarif(cli, case)
    flags = ["--rule-kind", "Sarif;Ghas", "--level", "Error;Warning", "-o", "verdict.sarif"]
    succeed(tool, "validate", "out.sarif", *flags, env={"DOTNET_CLI_TELEMETRY_OPTOUT": "1"})
    assert json.loads(Path("verdict.sarif").read_text())["runs"][0]["results"] == []


def test_sarif_meets_githubs_requirements(cli, monkeypatch):
    (run,) = write_sarif(cli, "odd path")["runs"]
    assert run["invocations"][0]["executionSuccessful"] is False
    os.symlink("a #1%.json", "modèle final/link.json")
    monkeypatch.chdir("modèle final")
    (run,) = json.loads(cli("--format", "sarif", "link.json").out)["runs"]
    (result,), (rule,) = run["results"], run["tool"]["driver"]["rules"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "mod%C3%A8le%20final/a%20%231%25.json"},
        "region": {"startLine": 3, "startColumn": 11, "endLine": 3, "endColumn": 12},
    }
    assert result["message"]["text"].endswith("[the hidden axis](1).")
    assert list(result["partialFingerprints"]) == ["qlint/v1"]
    assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
    assert run["invocations"][0]["executionSuccessful"] is True


def test_sarif_notes_skipped_checks(cli):
    write({".git/HEAD": "", "a.json": SHAPES, "b c.json": SHAPES})
    (run,) = json.loads(cli("--format", "sarif").out)["runs"]
    text = "No .net graph for 2 model files, so their graph checks were skipped."
    uris = ["a.json", "b%20c.json"]
    notification = {
        "level": "note",
        "message": {"text": text},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}}} for uri in uris],
        "properties": {"skippedCheck": "graph"},
    }
    assert run["invocations"] == [
        {"executionSuccessful": True, "toolExecutionNotifications": [notification]}
    ]
