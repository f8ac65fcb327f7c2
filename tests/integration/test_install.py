import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import EXAMPLES, QLINT, spawn, succeed, write


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_outside_the_checkout(source, origin):
    requirement = f"git+{source.as_uri()}"
    if origin == "wheel":
        succeed(sys.executable, "-m", "build", "--outdir", "dist", source)
        (requirement,) = Path("dist").glob("*.whl")
        tops = {name.partition("/")[0] for name in zipfile.ZipFile(requirement).namelist()}
        assert {top for top in tops if not top.endswith(".dist-info")} == {"qlint"}
    succeed(sys.executable, "-m", "venv", "env")
    shutil.copytree(EXAMPLES / "plugin", "plugin")
    succeed("env/bin/pip", "install", requirement, "./plugin")

    installed, here = (spawn(*command, EXAMPLES) for command in (["env/bin/qlint"], QLINT))
    assert (installed.returncode, installed.stdout, installed.stderr) == (1, here.stdout, "")

    write({"a.yaml": "model_files: {n: {inputs: {x: {dtype: float64}}, outputs: {}}}"})
    output = succeed("env/bin/qlint", "--format", "concise", "a.yaml")
    assert output == 'a.yaml:1:39: warning no-float64 "x" is float64\n'
