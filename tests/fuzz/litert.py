"""Properties of the LiteRT reader that hold for any bytes.

To search: python -m tests.fuzz.litert -max_total_time=600
"""

import tempfile
from functools import cache
from pathlib import Path

from tests.fuzz.guided import fuzz


@cache
def _workspace():
    from qlint.options import Options
    from qlint.workspace import Workspace

    return tempfile.TemporaryDirectory(), Workspace(Options(isolated=True, deep=True))


def litert_file(raw):
    """Findings at most and no crash, each inside the file, and an inventory of whatever parses."""
    from qlint.loading.job import Job
    from qlint.pipeline import check_file

    folder, workspace = _workspace()
    suffix = (
        ".litertlm" if raw.startswith(b"LITERTLM") else ".task" if b"PK" in raw[:4] else ".tflite"
    )
    path = Path(folder.name, "model" + suffix)
    path.write_bytes(raw)
    workspace.invalidate()
    job = Job(str(path), folder.name)
    outcome = check_file(workspace, job)
    assert outcome.errors == []
    for finding in outcome.findings:
        start, end = finding.byte_range
        assert 0 <= start <= end <= len(raw)
    if outcome.findings or raw[4:8] == b"TFL3":
        for manifest in workspace.load(job):
            if manifest.model:
                manifest.context.inventory(manifest.model)


def seeds():
    from tests.rules.dialects.litert.builder import litertlm, zipped
    from tests.rules.dialects.litert.support import bare, classifier
    from tests.rules.dialects.litert.test_rules import SIGNATURE, blockwise, convolution

    image = {"/tensors/x/shape": [1, 1, 1, 4], "/metadata/inputs/0": {"mean": [1], "std": [2]}}
    models = [classifier(image), bare({"/signature_defs": [SIGNATURE]}), convolution(data="int16")]
    small = blockwise()
    return [*models, small, zipped({"a.tflite": small}), litertlm((3, small), block=256)]


if __name__ == "__main__":
    fuzz(litert_file, seeds, longest=4000)
