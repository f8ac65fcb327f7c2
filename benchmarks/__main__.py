"""Usage: python -m benchmarks [NAME ...]"""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    conversion,
    coreml,
    editor,
    gguf,
    growth,
    litert,
    onnx,
    openvino,
    show,
    speed,
    torch,
)

_BENCHMARKS = [
    *(speed.files, speed.small, speed.walk, speed.checkpoint, speed.tokenizer),
    *(speed.encodings, speed.payloads, speed.checksums, gguf.gguf, onnx.onnx, editor.editor),
    litert.litert,
    coreml.coreml,
    openvino.openvino,
    *(growth.dialects, growth.growth, growth.tables, growth.policies),
    *(growth.baseline, growth.flood, show.show, torch.torch, conversion.conversion),
]


def main() -> None:
    cases = {case.__name__: case for case in _BENCHMARKS}
    if unknown := set(sys.argv[1:]) - cases.keys():
        raise SystemExit(f"unknown: {', '.join(unknown)}. There are: {', '.join(cases)}")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}\n")
    print("| Work | qlint | Against | Ratio | Target |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            for row in cases[name](Path(scratch)):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
