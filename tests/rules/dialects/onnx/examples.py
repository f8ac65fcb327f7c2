"""Models from ONNX's text syntax, for the rules' examples and for tests."""

import re

import onnx.parser

# The syntax gives a tensor external data or values. `[...] and {...}` gives it both.
_BOTH = r"(\w+) = (\[[^\]]*\]) and \{([^}]*)\}"


def parse(text):
    model = onnx.parser.parse_model(re.sub(_BOTH, r"\1 = \2", text))
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, _, values in re.findall(_BOTH, text):
        tensors[name].int32_data.extend(map(int, values.split(",")))
    return model


def from_example(text):
    return parse(text).SerializeToString()
