import json
import os
import shutil
from pathlib import Path

import pytest

import qlint
from tests.builders import blob, espresso, shard_files, tensor_cache
from tests.support import EXAMPLES, QLINT, edited, spawn, write

WARNING = edited(espresso(), {"/layer_shapes/image/k": 0})
ERROR = edited(tensor_cache(), {"/records/0/nbytes": 1})


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("clean.json", 0),
        ("warning.json", 0),
        ("warning.json --fail-on warning", 1),
        ("warning.json --fail-on note", 1),
        ("error.json", 1),
        ("error.json --fail-on never", 0),
        ("error.json --ignore shard-total-mismatch", 0),
        ("error.json --select nbytes-mismatch,syntax-error", 0),
        ("clean.json --select nbytes-mismatch --select shard-total-mismatch error.json", 1),
        ("other.json", 2),
        ("other.json --allow-empty", 0),
        ("error.json absent.json --allow-empty --fail-on never", 2),
        ("-dash.json", 1),
        ("-- -dash.json", 1),
    ],
)
def test_exit_status(cli, arguments, status):
    write({"clean.json": espresso(), "warning.json": WARNING, "error.json": ERROR})
    write({"other.json": {}, "-dash.json": ERROR})
    assert cli(*arguments.split()).status == status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--select nbytes-mismach", 'did you mean "nbytes-mismatch"?'),
        ("--explain zero-rang", 'did you mean "zero-range"?'),
        ("--dialect expresso", 'did you mean "espresso"?'),
        ("--formt json", 'did you mean "--format"?'),
        ("--select checksum-mismatch", "needs --deep"),
        ("--jobs 0", "1 or more"),
        ("--config absent.toml", "cannot read absent.toml"),
        ("--baseline absent.yaml", "cannot read the baseline"),
        ("--fix -", "--fix needs a file"),
    ],
)
def test_usage_errors(cli, arguments, message):
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_information(cli):
    assert cli("--version").out == f"qlint {qlint.__version__}\n"
    dialects = [line.split()[0] for line in cli("--list-dialects").out.splitlines()]
    assert dialects == sorted(path.name for path in (EXAMPLES / "healthy").iterdir())
    for name in [*dialects, "config", "baseline"]:
        assert json.loads(cli("--print-schema", name).out)["$schema"].endswith("2020-12/schema")
    assert "\nnbytes-mismatch              error    A tensor's" in cli("--list-rules").out
    explained = cli("--explain", "nbytes-mismatch").out
    assert (
        explained.index('"nbytes": 10')
        < explained.index("Good:")
        < explained.index('"nbytes": 12, "b')
    )


def test_verbose_and_quiet(cli):
    write({"a.json": WARNING, "b.json": {}, "c/d.json": WARNING})
    assert cli("-vq", "--exclude", "c").err.splitlines() == [
        "a.json: espresso; verified the schema and 17 entries; "
        "No .net graph, so its graph checks were skipped",
        "b.json: skipped: not a model file",
        "c: skipped: excluded",
    ]
    assert "checked" not in cli("-q").out


def test_output_writes_the_report_and_the_terminal_gets_text(cli):
    write({"a.json": ERROR})
    status, out, _ = cli("--format", "json", "--output", "reports/out.json")
    assert (status, out) == (1, cli().out)
    assert Path("reports/out.json").read_text() == cli("--format", "json").out


@pytest.mark.parametrize("name", ["a.json", "mlc-chat-config.json", "qlint.toml", "b.yaml"])
def test_output_never_overwrites_an_input(cli, name):
    write({"a.json": ERROR, "mlc-chat-config.json": {}, "qlint.toml": 'baseline = "b.yaml"'})
    write({"b.yaml": "version: 1\nfindings: []"})
    before = Path(name).read_text()
    assert (cli("--output", name).status, Path(name).read_text()) == (2, before)


def test_an_absolute_exclude(cli):
    write({"a/a.json": ERROR, "b/b.json": WARNING})
    assert cli("--exclude", Path("a").absolute()).status == 0


def test_standard_input():
    result = spawn(*QLINT, "--format", "concise", "-", input=json.dumps(WARNING))
    assert result.stdout.startswith("<stdin>:1:42: warning empty-dimension")
    write({"m/params_shard_0.bin": shard_files(tensor_cache())["params_shard_0.bin"]})
    named = ["--format", "concise", "--stdin-filename", "m/tensor-cache.json", "-"]
    result = spawn(*QLINT, *named, input=json.dumps(tensor_cache()))
    assert result.stdout.startswith("m/tensor-cache.json:1:")
    assert "payload-missing 4 of 5" in result.stdout


def test_the_python_api_prints_nothing(capsys):
    write({"a.json": {"layer_shapes": {"x": blob(k=0)}}})
    report = qlint.lint([Path("a.json"), "absent"], fail_on="warning")
    assert report.files[0][:2] == ("a.json", "espresso")
    assert report.findings[0][:7] == (
        "a.json",
        5,
        12,
        5,
        13,
        "/layer_shapes/x/k",
        "empty-dimension",
    )
    assert (report.failed, report.errors) == (
        True,
        ["cannot read absent: no such file or directory"],
    )
    assert capsys.readouterr() == ("", "")
    with pytest.raises(qlint.UsageError, match="unknown payload mode"):
        qlint.lint(payloads="required")


def test_the_examples():
    shutil.copytree(EXAMPLES, "examples")
    assert qlint.lint(["examples/healthy", "examples/declared"]).findings == []
    findings = qlint.lint("examples/broken").findings
    assert [(each.path.split("/")[2], each.line, each.rule) for each in findings] == [
        ("ai-hub", 36, "io-pair-mismatch"),
        ("aimet", 11, "zero-point-out-of-range"),
        ("coreml", 1, "quant-shape-mismatch"),
        ("espresso", 4, "op-shape-mismatch"),
        ("gguf", 1, "tensor-shape-mismatch"),
        ("inc-fp8", 7, "measurement-invalid"),
        ("litert", 1, "io-pair-mismatch"),
        ("mx-dump", 16, "block-not-dividing"),
        ("onnx", 1, "scale-count-mismatch"),
        ("openvino", 26, "offset-not-contiguous"),
        ("safetensors", 5, "quant-companion-missing"),
        ("tensor-cache", 29, "nbytes-mismatch"),
        ("tfjs", 19, "quant-dtype-mismatch"),
        ("torch", 1, "storage-compressed"),
    ]
    assert len(os.listdir("examples/healthy")) == len(findings)


def test_the_list_of_rules_follows_the_flags_and_not_the_configuration(cli):
    write({"qlint.toml": '[rules]\npayload-missing = "off"\n'})
    flags = "--select", "payload-m*,lfs-pointer,syntax-error", "--ignore", "syntax-error"
    lines = cli("--list-rules", *flags).out.splitlines()
    listed = {line.split()[0] for line in lines if line and not line.startswith("#")}
    assert listed == {"payload-missing", "lfs-pointer"}
    assert "\npayload-missing " in cli("--list-rules").out
    assert cli("--list-rules", "--select", "nope")[0] == 2
