"""What holds for any bytes in a GGUF file. Usage: python -m tests.fuzz.gguf -max_total_time=600"""

import sys
import tempfile
from functools import cache
from pathlib import Path

from qlint.loading.job import Job
from qlint.options import Options
from qlint.pipeline import check_file
from qlint.workspace import Workspace
from tests.rules.dialects.gguf.builder import Weight, gguf_file, split_keys
from tests.rules.dialects.gguf.models import llama_keys, llama_tensors, part_name

_TOKENS = ["a", "b", "c"]
_KEYS = {
    **llama_keys(_TOKENS, layers=1),
    "llama.attention.head_count_kv": [2],
    "llama.expert_count": 0,
    "llama.rope.dimension_count": 8,
    "llama.rope.freq_base": 1e4,
    "tokenizer.ggml.scores": [0.0] * 3,
    "tokenizer.ggml.eos_token_id": 2,
}
_TENSORS = llama_tensors(_TOKENS, layers=1, matrices="Q4_0")
_HALVES = {"w.lora_a": Weight((1, 4), "F16"), "w.lora_b": Weight((256,), "IQ1_M")}

SEEDS = [
    gguf_file(_KEYS, _TENSORS),
    gguf_file(_KEYS | split_keys(1, 2, len(_TENSORS))),
    gguf_file({"general.type": "adapter", "general.alignment": 8}, _HALVES, order=">"),
    gguf_file({"n": [["a"], [1]], "comfy.gguf.orig_shape.w": [2]}, {"w": Weight((2,))}),
]


@cache
def _workspace():
    folder = tempfile.TemporaryDirectory()
    second = gguf_file(split_keys(2, 2, len(_TENSORS)), _TENSORS)
    Path(folder.name, part_name(2, 2)).write_bytes(second)
    return folder, Workspace(Options(isolated=True, deep=True))


def any_file(raw):
    """Nothing crashes, and each finding lies within its file. The name lets it lead a set."""
    folder, workspace = _workspace()
    path = Path(folder.name, part_name(1, 2))
    path.write_bytes(raw)
    workspace.invalidate()
    outcome = check_file(workspace, Job(str(path), folder.name))
    assert outcome.errors == []
    for finding in outcome.findings:
        start, end = finding.byte_range
        assert 0 <= start <= end <= Path(finding.path).stat().st_size


def main():
    import atheris

    for seed in SEEDS:  # import whatever is loaded late
        any_file(seed)
    atheris.instrument_all()
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(SEEDS):
            Path(corpus, str(index)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[1:]], any_file)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
