"""Loading a model's weights as the rules see them."""

from pathlib import Path

import numpy as np

from qlint.loading.job import Job
from qlint.options import Options
from qlint.workspace import Workspace


def weights_of(path, **options):
    job = Job(str(path), str(Path(path).resolve().parent))
    (manifest,) = Workspace(Options(isolated=True, **options)).load(job)
    return {weight.name: weight for weight in manifest.model.weights(manifest.context)}


def whole(weight):
    *outer, width = weight.shape or (1,)
    return weight.read(range(int(np.prod(outer))), range(width))
