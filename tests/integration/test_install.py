import shutil
import sys
import zipfile
from pathlib import Path

from tests.support import EXAMPLES, spawn, succeed, write

PIP = [sys.executable, "-m", "pip", "--python", "env/bin/python"]


def test_an_install_outside_the_checkout(source, quick_pip, cli):
    succeed(sys.executable, "-m", "build", "--outdir", "dist", source)
    (wheel,) = Path("dist").glob("*.whl")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"qlint"}
    succeed(sys.executable, "-m", "venv", "--without-pip", "env")
    shutil.copytree(EXAMPLES / "plugin", "plugin")
    expected = (1, cli(EXAMPLES).out, "")

    for arguments in ([wheel, "./plugin"], ["--no-deps", f"git+{source.as_uri()}"]):
        succeed(*PIP, "install", *arguments)
        installed = spawn("env/bin/qlint", EXAMPLES)
        assert (installed.returncode, installed.stdout, installed.stderr) == expected

        write({"a.yaml": "model_files: {n: {inputs: {x: {dtype: float64}}, outputs: {}}}"})
        output = succeed("env/bin/qlint", "--format", "concise", "a.yaml")
        assert output == 'a.yaml:1:39: warning no-float64 "x" is float64\n'
        succeed(*PIP, "uninstall", "--yes", wheel.name.partition("-")[0])
