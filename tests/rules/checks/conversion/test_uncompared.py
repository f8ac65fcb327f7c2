"""What is not compared with the source is said to be so."""

import shutil

import pytest

from tests.rules.checks.conversion.models import checkpoint, config, report, save
from tests.support import EXAMPLES, write

PLUGIN = """
from qlint.api import Dialect, Model, ModelSettings, Setting

class Plain(Model):
    def __init__(self, context):
        pass

    def read_settings(self, context):
        return ModelSettings(layers=Setting(3, ("depth",)))

PLAIN = Dialect(name="plain", description="Settings", build=Plain, detect=lambda d: "depth" in d)
"""


@pytest.fixture(autouse=True)
def source():
    save("source", checkpoint(), config())


def skipped_comparisons(**options):
    checks = [skip.check for file in report(**options).files for skip in file.skips]
    return [check for check in checks if check in ("weights", "comparison")]


@pytest.mark.parametrize(
    "example", ["healthy/ai-hub", "healthy/espresso", "healthy/mx-dump", "healthy/tfjs", "aligned"]
)
def test_a_format_whose_weights_are_not_decoded(example):
    shutil.copytree(EXAMPLES / example, "dist")
    assert skipped_comparisons() == ["weights"]


def test_a_new_dialect_needs_no_code_to_say_so():
    write({"plugin.py": PLUGIN, "dist/a.json": {"depth": 3}})
    assert sorted(skipped_comparisons(plugins=["plugin.py"])) == ["comparison", "weights"]


@pytest.mark.parametrize("dialect", ["inc-fp8", "aimet"])
def test_a_file_that_describes_its_source_has_no_weights_to_skip(cli, dialect):
    shutil.copytree(EXAMPLES / "healthy" / dialect, "dist")
    shutil.copy(EXAMPLES / "healthy/onnx/model.onnx", "source")
    assert skipped_comparisons() == []
    shown = cli("--show", "dist", "--against", "source").out
    assert "It holds no weights: run without --show" in shown
    assert "weights compared" not in shown
