"""Properties of the OpenVINO reader that hold for any bytes.

To search: python -m tests.fuzz.openvino -max_total_time=600
"""

import sys
import tempfile
from functools import cache
from pathlib import Path


@cache
def _workspace():
    from qlint.options import Options
    from qlint.workspace import Workspace

    return tempfile.TemporaryDirectory(), Workspace(Options(isolated=True, deep=True))


def openvino_file(raw):
    """Findings at most and no crash, each inside the file, and an inventory of whatever parses."""
    from qlint.loading.job import Job
    from qlint.pipeline import check_file
    from tests.rules.dialects.openvino.builder import WEIGHTS

    folder, workspace = _workspace()
    path = Path(folder.name, "openvino_model.xml")
    path.write_bytes(raw)
    path.with_suffix(".bin").write_bytes(WEIGHTS)
    workspace.invalidate()
    job = Job(str(path), folder.name)
    outcome = check_file(workspace, job)
    assert outcome.errors == []
    for finding in outcome.findings:
        assert 1 <= finding.line <= raw.count(b"\n") + raw.count(b"\r") + 1
    for manifest in workspace.load(job):
        if manifest.model:
            manifest.context.inventory(manifest.model)


def main():
    import atheris

    with atheris.instrument_imports(include=["qlint"]):
        from tests.rules.dialects.openvino.builder import TEXT

        openvino_file(TEXT.encode())  # import what is loaded late, while imports are instrumented
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "seed").write_text(TEXT, "utf-8")
        atheris.Setup([sys.argv[0], folder, "-max_len=6000", *sys.argv[1:]], openvino_file)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
