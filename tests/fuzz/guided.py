"""Running a target under atheris, with the flags of the command line."""

import sys
import tempfile
from pathlib import Path


def fuzz(target, seeds, longest):
    import atheris

    with atheris.instrument_imports(include=["qlint"]):
        corpus = seeds()
        for seed in corpus:  # import whatever is loaded late, while imports are instrumented
            target(seed)
    with tempfile.TemporaryDirectory() as folder:
        for index, seed in enumerate(corpus):
            Path(folder, str(index)).write_bytes(seed)
        atheris.Setup([sys.argv[0], folder, f"-max_len={longest}", *sys.argv[1:]], target)
        atheris.Fuzz()
