"""Properties of the Core ML readers that hold for any bytes.

To search: python -m tests.fuzz.coreml -max_total_time=600
"""

import tempfile
from functools import cache
from pathlib import Path

from tests.fuzz.guided import fuzz

_TARGETS = ("model.mlmodel", "model.mil", "weights/weight.bin")


@cache
def _workspace():
    from qlint.options import Options
    from qlint.workspace import Workspace

    folder = tempfile.TemporaryDirectory()
    return folder, Workspace(Options(isolated=True, deep=True))


@cache
def _healthy():
    from tests.rules.dialects.coreml.builder import PROGRAM_TEXT, encode, quantized

    model, weights = quantized()
    return dict(zip(_TARGETS, (encode(model), PROGRAM_TEXT.encode(), weights), strict=True))


def coreml_model(raw):
    """The first byte picks a file. The rest gives findings at most, and an inventory."""
    from qlint.loading.job import Job
    from qlint.pipeline import check_file
    from tests.support import write

    folder, workspace = _workspace()
    name = _TARGETS[raw[0] % len(_TARGETS) if raw else 0]
    write({**_healthy(), "coremldata.bin": "", name: raw[1:]}, folder.name)
    workspace.invalidate()
    job = Job(str(Path(folder.name, name if name in _TARGETS[:2] else _TARGETS[0])), folder.name)
    assert check_file(workspace, job).errors == []
    for manifest in workspace.load(job):
        if manifest.model:
            manifest.context.inventory(manifest.model)


def seeds():
    from tests.rules.dialects.coreml import test_models
    from tests.rules.dialects.coreml.builder import encode

    healthy = [bytes([index]) + raw for index, raw in enumerate(_healthy().values())]
    return healthy + [b"\0" + encode(model) for model in test_models.varied_models()]


if __name__ == "__main__":
    fuzz(coreml_model, seeds, longest=1500)
