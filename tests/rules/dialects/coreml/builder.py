"""Writing Core ML files from plain values that resemble their parsed form."""

import struct
from math import prod

#: The bits, the number in a program, and the number in a blob.
TYPES = {
    "float16": (16, 10, 1),
    "int32": (32, 23, 14),
    "uint32": (32, 33, 15),
    "int8": (8, 21, 4),
    "uint8": (8, 31, 3),
    "int4": (4, 25, 8),
    "uint3": (3, 39, 12),
}
FOLDER = "m.mlpackage/Data/com.apple.CoreML"
MODEL, WEIGHTS = f"{FOLDER}/model.mlmodel", f"{FOLDER}/weights/weight.bin"
MANIFEST = "m.mlpackage/Manifest.json"
ITEMS = {
    "fileFormatVersion": "1.0.0",
    "itemInfoEntries": {
        "a": {"path": "com.apple.CoreML/model.mlmodel"},
        "b": {"path": "com.apple.CoreML/weights"},
    },
    "rootModelIdentifier": "a",
}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, value):
    """Nothing for None, and a field for each element of a list."""
    if value is None:
        return b""
    if isinstance(value, list):
        return b"".join(field(number, each) for each in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    raw = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(raw)) + raw


def message(*fields):
    return b"".join(field(number, value) for number, value in fields)


def named(entries, content, number=2):
    return [message((1, name), (number, content(each))) for name, each in (entries or {}).items()]


def _type(value):
    if "shape" not in value:
        return b""
    sizes = [field(2, b"") if n is None else field(1, field(1, n)) for n in value["shape"]]
    number = TYPES[value["dtype"]][1] if value["dtype"] in TYPES else int(value["dtype"])
    return field(1, message((1, number), (3, sizes)))


def _value(value):
    raw = field(2, _type(value))
    if "blob" in value:
        return raw + field(5, message((1, value["blob"]["file"]), (2, value["blob"]["offset"])))
    if "entries" in value:
        return raw + field(3, field(3, field(1, [b"\x12\0"] * value["entries"])))
    numbers = value.get("integers", [])
    if value["dtype"] == "uint32":
        return raw + field(
            3, field(1, field(7, field(1, struct.pack(f"<{len(numbers)}I", *numbers))))
        )
    return raw + field(3, field(1, field(2, field(1, b"".join(map(varint, numbers))))))


def _argument(value):
    return field(1, field(1, value["source"]) if "source" in value else field(2, _value(value)))


def _block(block):
    operations = [
        message(
            (1, each["type"]),
            (2, named(each.get("inputs"), _argument)),
            (3, named({name: each["result"]}, _type)),
            (4, [_block(inner) for inner in each.get("blocks", ())]),
            (5, named(each.get("attributes"), _value)),
        )
        for name, each in block.get("operations", {}).items()
    ]
    return message((2, block.get("outputs")), (3, operations))


def _function(function):
    inputs, blocks = named(function["inputs"], _type), named(function["blocks"], _block)
    return message((1, inputs), (2, function["opset"]), (3, blocks))


def _features(entries):
    def array(entry):
        flexibility = b"" if entry.get("is_flexible") else None
        return field(5, message((1, entry.get("shape")), (2, 65552), (31, flexibility)))

    return named(entries, array, number=3)


def _description(entry):
    functions = [
        message((1, name), (2, _features(each.get("input"))), (3, _features(each.get("output"))))
        for name, each in entry.get("functions", {}).items()
    ]
    return message(
        (1, _features(entry.get("input"))),
        (10, _features(entry.get("output"))),
        (13, _features(entry.get("state"))),
        (20, functions),
        (21, entry.get("default_function")),
    )


def _floats(values):
    return None if values is None else field(1, struct.pack(f"<{len(values)}f", *values))


def _weights(entry):
    """A list of floats, or so many bytes with their quantization."""
    if not isinstance(entry, dict):
        return _floats(entry)
    parts = (1, entry["bits"]), (101, _floats(entry.get("scale"))), (102, _floats(entry.get("lut")))
    return message((30, b"\1" * entry["bytes"]), (40, message(*parts)))


def _layer(name, layer):
    raw = message((1, name), (2, layer.get("input")), (3, layer.get("output")))
    if each := layer.get("inner_product"):
        sizes = (1, each["inputs"]), (2, each["outputs"]), (10, int("bias" in each))
        weights = (20, _weights(each["weights"])), (21, _weights(each.get("bias")))
        return raw + field(140, message(*sizes, *weights))
    if each := layer.get("convolution"):
        sizes = (1, each["outputs"]), (2, each["inputs"]), (10, each.get("groups"))
        form = (20, each.get("kernel")), (60, each.get("is_transposed"))
        return raw + field(100, message(*sizes, *form, (90, _weights(each["weights"]))))
    return raw + field(175 if "softmax" in layer else 130, b"")


def encode(model):
    raw = field(1, model["specification_version"])
    raw += field(2, _description(model.get("description", {})))
    if "program" in model:
        return raw + field(502, field(2, named(model["program"]["functions"], _function)))
    if "pipeline" in model:
        return raw + field(202, field(1, [encode(stage) for stage in model["pipeline"]]))
    network = model["network"]
    content = field(1, [_layer(*each) for each in network.get("layers", {}).items()])
    if "labels" not in network:
        return raw + field(500, content)
    if isinstance(network["labels"][0], int):
        labels = field(101, field(1, b"".join(map(varint, network["labels"]))))
    else:
        labels = field(100, field(1, network["labels"]))
    return raw + field(403, content + labels + field(200, network.get("scores")))


def tensor(dtype, *shape, **more):
    return {"dtype": dtype, "shape": list(shape), **more}


class Blobs:
    """A weight file. In float16, its filler is a number near 1."""

    def __init__(self, name="weight.bin"):
        self.name = name
        self.raw = bytearray(struct.pack("<II56x", 0, 2))

    def add(self, dtype, *shape):
        bits, _, number = TYPES[dtype]
        self.raw += bytes(-len(self.raw) % 64)
        offset, size = len(self.raw), (prod(shape) * bits + 7) // 8
        self.raw += struct.pack("<IIQQ40x", 0xDEADBEEF, number, size, offset + 64) + b"<" * size
        blob = {"file": f"@model_path/weights/{self.name}", "offset": offset}
        return tensor(dtype, *shape, blob=blob)


def const(value):
    result = {key: value[key] for key in ("dtype", "shape") if key in value}
    return {"type": "const", "attributes": {"val": value}, "result": result}


def program(operations):
    """From `x` of [1, 32] to `y` of [1, 8], by a weight `w` that the operations give."""
    inputs = {"x": {"source": "x"}, "weight": {"source": "w"}}
    linear = {"type": "linear", "inputs": inputs, "result": tensor("float16", 1, 8)}
    block = {"outputs": ["y"], "operations": {**operations, "y": linear}}
    main = {"opset": "CoreML8", "inputs": {"x": tensor("float16", 1, 32)}}
    return {
        "specification_version": 9,
        "description": {"input": {"x": {"shape": [1, 32]}}, "output": {"y": {"shape": [1, 8]}}},
        "program": {"functions": {"main": {**main, "blocks": {"CoreML8": block}}}},
    }


def compressed(kind, side="inputs", **operands):
    return {"type": f"constexpr_{kind}", side: operands, "result": tensor("float16", 8, 32)}


def quantized(blocks=2):
    """A model with int4 weights, and its weight file."""
    blobs = Blobs()
    data, scale = blobs.add("int4", 8, 32), blobs.add("float16", 8, blocks)
    weight = compressed("blockwise_shift_scale", data=data, scale=scale)
    return program({"w": weight, "b": const(blobs.add("float16", 8))}), bytes(blobs.raw)


def package(model, weights):
    return {MANIFEST: ITEMS, MODEL: encode(model), WEIGHTS: bytes(weights)}


def _blob_text(offset):
    return f'BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64({offset}))'


#: What a compiler makes of `quantized()`.
PROGRAM_TEXT = f"""program(1.3)
[buildInfo = dict<string, string>({{{{"version", "1"}}}})]
{{
    func main<ios18>(tensor<fp16, [1, 32]> x) {{
        tensor<fp16, [8, 32]> w = constexpr_blockwise_shift_scale(\
data = tensor<int4, [8, 32]>({_blob_text(64)}), \
scale = tensor<fp16, [8, 2]>({_blob_text(256)}))[name = string("w")];
        tensor<fp16, [8]> b = const()[name = string("b"), \
val = tensor<fp16, [8]>({_blob_text(384)})];
        tensor<fp16, [1, 8]> y = linear(bias = b, weight = w, x = x)[name = string("y")];
    }} -> (y);
}}"""
