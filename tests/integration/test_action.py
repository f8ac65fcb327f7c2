"""The action's shell steps, run as the GitHub runner would run them."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.builders import tensor_cache
from tests.repositories import committed
from tests.support import ROOT, edited, spawn, succeed, write

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"] if "run" in step}


def run_steps(names, values, runner):
    """Returns the last status and all output. Each step's outputs are added to `values`."""
    output = ""
    for name in names:
        outputs = Path(runner["RUNNER_TEMP"], "outputs")
        outputs.write_text("")
        env = {
            key: values[re.fullmatch(r"\$\{\{ (\S+) }}", expression)[1]]
            for key, expression in STEPS[name]["env"].items()
        }
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]]
        result = spawn(*shell, env={**runner, **env, "GITHUB_OUTPUT": str(outputs)})
        output += result.stdout + result.stderr
        assert result.returncode == 0 or name == "result", output
        for line in outputs.read_text().splitlines():
            key, _, value = line.partition("=")
            values[f"steps.{name}.outputs.{key}"] = value
    return result.returncode, output


def test_the_shell_steps(source, quick_pip, tmp_path_factory):
    runner = {
        "RUNNER_TEMP": str(tmp_path_factory.mktemp("run ner")),
        "GITHUB_ACTION_PATH": str(source),
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    values = {f"inputs.{name}": spec["default"] for name, spec in ACTION["inputs"].items()}
    values["steps.python.outputs.python-path"] = sys.executable
    odd = "my models; $(touch pwned)"
    write(
        {
            "ok/a.json": tensor_cache(),
            f"{odd}/a.json": edited(tensor_cache(), {"/records/0/nbytes": 1}),
        }
    )
    write({"venv.py": "open('pwned', 'w')", "pip.py": "open('pwned', 'w')"})
    run_steps(["install"], values, runner)

    def check(**inputs):
        given = values | {f"inputs.{key.replace('_', '-')}": value for key, value in inputs.items()}
        return *run_steps(["check", "result"], given, runner), given.get(
            "steps.check.outputs.sarif"
        )

    status, output, sarif = check(paths=f"ok\n{odd}\n", upload_sarif="true")
    assert (status, output.count("::error file=")) == (1, 1)
    assert len(json.loads(Path(sarif).read_text())["runs"][0]["results"]) == 1
    assert check(paths="ok")[::2] == (0, None)
    assert check(fail_on="never")[0] == check(args="--deep\n --ignore shard-total-mismatch")[0] == 0
    assert check(args="`touch pwned`", fail_on='"; touch pwned; "')[0] == 2
    assert not Path("pwned").exists()
    runner["HF_HUB_OFFLINE"] = "1"
    assert "offline mode is on" in check(paths="ok", against="hf://acme/model")[1]


def test_the_job_summary_has_the_findings_and_the_difference(tmp_path_factory):
    runner = {"RUNNER_TEMP": str(tmp_path_factory.mktemp("runner")), "GITHUB_STEP_SUMMARY": "s.md"}
    values = {f"inputs.{name}": spec["default"] for name, spec in ACTION["inputs"].items()}
    values["steps.install.outputs.qlint"] = str(Path(sys.executable).with_name("qlint"))
    committed({"a.json": tensor_cache(layers=8)})
    write({"a.json": tensor_cache(layers=6)})

    assert run_steps(["check", "result"], values | {"inputs.against": "HEAD"}, runner)[0] == 0
    summary = Path("s.md").read_text("utf-8")
    assert re.search(r"(?m)^    a.json:\S+ warning tensors-changed 6 tensors", summary)
    assert "| removed | `model.layers.{6..7}.*` | 6 |" in summary

    assert run_steps(["check", "result"], values | {"inputs.against": "gone"}, runner)[0] == 2
    assert "    qlint: error: --against gone is no path" in Path("s.md").read_text("utf-8")


def test_no_expression_is_pasted_into_a_script():
    assert [name for name, step in STEPS.items() if "${{" in step["run"]] == []


def test_each_action_is_used_at_one_version():
    files = ["action.yml", ".github/workflows/ci.yml", "docs/integrations.md"]
    text = "".join((ROOT / name).read_text() for name in files)
    used = set(re.findall(r"uses: (\S+)@(v\d+)", text))
    assert len(used) == len(dict(used)) >= 3


def test_the_documented_workflow_may_upload_from_a_private_repository():
    documented = re.search(r"name: qlint\n[^`]*", (ROOT / "docs/integrations.md").read_text())[0]
    permissions = yaml.safe_load(documented)["jobs"]["qlint"]["permissions"]
    assert permissions == {"actions": "read", "contents": "read", "security-events": "write"}


def test_actionlint_accepts_the_workflow_and_the_documented_one():
    tool = shutil.which("actionlint") or pytest.skip("actionlint is not installed")
    shutil.copytree(ROOT / ".github", ".github")
    shutil.copy(ROOT / "action.yml", ".")
    documented = re.search(
        r"```yaml\n(name: qlint\n.*?)```", (ROOT / "docs/integrations.md").read_text(), re.S
    )
    write({".github/workflows/docs.yml": re.sub(r"\S+/qlint@\S+", "./", documented[1])})
    succeed("git", "init", "-q")
    assert succeed(tool) == ""
