"""Writes small models as OpenVINO does. As a program, writes the examples."""

import struct
from math import prod

from tests.support import EXAMPLES, lint, write

XML, BIN = "model.xml", "model.bin"
_PRECISIONS = {"f32": "FP32", "f16": "FP16"}
_FILLERS = {"f32": struct.pack("<f", 0.5), "f16": struct.pack("<e", 0.5)}


class Builder:
    """Each method adds a layer, and returns its id."""

    def __init__(self):
        self.layers, self.edges, self.results = [], [], []
        self.weights = bytearray()

    def layer(self, kind, name, inputs=(), result=None, data="", version="opset1", body=""):
        """`result` is the shape and the type of its output."""
        number = len(self.layers)
        lines = [f'<layer id="{number}" name="{name}" type="{kind}" version="{version}">']
        lines += [f"  <data {data} />"] if data else []
        if inputs:
            ports = [_port(port, *self.results[source]) for port, source in enumerate(inputs)]
            lines += ["  <input>", *ports, "  </input>"]
        if result:
            lines += ["  <output>", _port(len(inputs), *result), "  </output>"]
        for port, source in enumerate(inputs):
            output = self.layers[source][0]
            ends = (
                f'from-layer="{source}" from-port="{output}" to-layer="{number}" to-port="{port}"'
            )
            self.edges.append(f"<edge {ends} />")
        self.layers.append((len(inputs), [*lines, *body.splitlines(), "</layer>"]))
        self.results.append(result)
        return number

    def parameter(self, name, shape, dtype="f32"):
        data = f'shape="{",".join(map(str, shape))}" element_type="{dtype}"'
        return self.layer("Parameter", name, result=(shape, dtype), data=data)

    def constant(self, name, shape, dtype="f32", content=None):
        if content is None:
            size = (prod(shape) * int(dtype[1:]) + 7) // 8
            filler = _FILLERS.get(dtype, b"\x21")
            content = filler * (size // len(filler))
        data = f'element_type="{dtype}" shape="{", ".join(map(str, shape))}"'
        data += f' offset="{len(self.weights)}" size="{len(content)}"'
        self.weights += content
        return self.layer("Const", name, result=(shape, dtype), data=data)

    def dense(self, name, source, rows, columns):
        """A product with 4-bit weights, which have a scale for each row."""
        shape = [rows, columns]
        packed = self.constant(f"{name}.weight", shape, "u4")
        data = 'destination_type="f32"'
        weight = self.layer("Convert", f"{name}.convert", [packed], (shape, "f32"), data)
        scale = self.constant(f"{name}.weight/scale", [rows, 1])
        data = 'auto_broadcast="numpy"'
        scaled = self.layer("Multiply", f"{name}.scaled", [weight, scale], (shape, "f32"), data)
        data = 'transpose_a="false" transpose_b="true"'
        return self.layer("MatMul", name, [source, scaled], ([1, rows], "f32"), data)

    def graph(self):
        layers = [f"    {line}" for _, lines in self.layers for line in lines]
        edges = [f"    {line}" for line in self.edges]
        return "\n".join(["  <layers>", *layers, "  </layers>", "  <edges>", *edges, "  </edges>"])

    def files(self, stem="model"):
        text = f'<?xml version="1.0"?>\n<net name="net" version="11">\n{self.graph()}\n</net>\n'
        return {f"{stem}.xml": text, f"{stem}.bin": bytes(self.weights)}


def _port(number, shape, dtype):
    axes = "".join(f"<dim>{size}</dim>" for size in shape)
    precision = _PRECISIONS.get(dtype, dtype.upper())
    return f'    <port id="{number}" precision="{precision}">{axes}</port>'


def classifier(columns=8):
    model = Builder()
    product = model.dense("fc", model.parameter("x", [1, columns]), 4, columns)
    bias = model.constant("fc.bias", [1, 4])
    model.layer("Result", "y", [model.layer("Add", "sum", [product, bias], ([1, 4], "f32"))])
    return model


TEXT, WEIGHTS = classifier().files().values()


def replaced(old, new, text=TEXT):
    assert old in text
    return text.replace(old, new, 1)


def findings(text=TEXT, weights=WEIGHTS, **options):
    """Those of the working folder with this model in it, as "E rule line:column"."""
    write({XML: text} if weights is None else {XML: text, BIN: weights})
    return [
        f"{each.severity[0].upper()} {each.rule} {each.line}:{each.column}"
        for each in lint(**options).findings
    ]


def place(marked, text):
    """The line and the column of the "|" in a piece of the text."""
    before, _, after = marked.partition("|")
    lines = text[: text.index(before + after) + len(before)].split("\n")
    return f"{len(lines)}:{len(lines[-1]) + 1}"


EXAMPLE_TEXTS = {"healthy": TEXT, "broken": replaced('offset="16"', 'offset="12"')}

if __name__ == "__main__":
    for kind, text in EXAMPLE_TEXTS.items():
        write({XML: text, BIN: WEIGHTS}, EXAMPLES / kind / "openvino")
