"""Weights that no table describes, so that only the configs around them are judged."""

import onnx.parser

from tests.builders import header_of, safetensors_file
from tests.support import found, write

WEIGHTS = safetensors_file(header_of({"head.bias": ("F16", [2])}))
GRAPH = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["": 21]> net (float[1] x) => (float[1] y) { y = Identity(x) }'
).SerializeToString()


def findings(files, **options):
    """Beside an ONNX graph, whose tensors are not held against the config."""
    write({"model.onnx": GRAPH, **files})
    return found(**options)
