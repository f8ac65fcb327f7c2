"""Usage: python -m tests.fuzz positions|binary_headers|checkpoints -max_total_time=600"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["qlint"]):
    from qlint.plugins.registry import Registry
    from tests.fuzz import targets

    Registry().catalogue()
    for name in targets.SEEDS:  # import whatever is loaded late, while imports are instrumented
        for seed in [*targets.SEEDS[name], b"{", b"\3{}"]:
            getattr(targets, name)(seed)

name, *flags = sys.argv[1:]
with tempfile.TemporaryDirectory() as corpus:
    for index, seed in enumerate(targets.SEEDS[name]):
        Path(corpus, str(index)).write_bytes(seed)
    atheris.Setup([name, corpus, "-max_len=600", *flags], getattr(targets, name))
    atheris.Fuzz()
