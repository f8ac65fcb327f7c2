"""The example under examples/healthy, and ways to spoil it. As a program, writes the examples."""

import yaml

from tests.rules.dialects.litert.builder import flatbuffer, from_example, parsed, tflite
from tests.support import EXAMPLES, edited, found_in

NAME = "model.tflite"
GRAPH = "/subgraphs/0"
TENSORS = f"{GRAPH}/tensors"


def outline(kind):
    return (EXAMPLES / kind / "litert/model.outline").read_text("utf-8")


CLASSIFIER = yaml.safe_load(outline("healthy"))


def classifier(changes=None):
    """`changes` are to the outline."""
    return tflite(**edited(CLASSIFIER, changes or {}))


def bare(changes=None):
    """Without metadata. `changes` are to the tables of the file."""
    return flatbuffer(edited(parsed(CLASSIFIER["tensors"], CLASSIFIER["operators"]), changes or {}))


def findings(content, name=NAME, **options):
    return found_in(name, content, **options)


def quantized(shape, scale=0.5, zero_point=0, type="int8", **more):
    return {"type": type, "shape": shape, "scale": [scale], "zero_point": [zero_point], **more}


if __name__ == "__main__":
    for each in ("healthy", "broken"):
        (EXAMPLES / each / "litert" / NAME).write_bytes(from_example(outline(each)))
