"""Small LiteRT files from a short description, with no library of LiteRT's."""

import io
import struct
import zipfile

import numpy
import yaml

from qlint.rules.dialects.litert import layouts
from qlint.rules.dialects.litert.graph import table
from qlint.rules.readers.flatbuffer import BYTES, STRING, Numbers, Variant, Vector

CODES = {name: needs["code"] for name, needs in table()["operators"].items()} | {"RELU": 19}
_QUANTIZATION_KEYS = ("scale", "zero_point", "quantized_dimension", "details", "details_type")


class _Writer:
    """Writes each table before what it refers to. An object that a list repeats is shared."""

    def __init__(self, identifier):
        self.out = bytearray(bytes(4) + identifier)
        self.vtables = {}

    def align(self, multiple, lead=0):
        self.out += bytes(-(len(self.out) + lead) % multiple)
        return len(self.out)

    def link(self, position, target):
        struct.pack_into("<I", self.out, position, target - position)

    def table(self, data, layout):
        """Each slot gets eight bytes, so that any scalar is aligned."""
        slots = {slot: each for slot, each in layout.items() if each[0] in data}
        tags = {slot - 1: kind.tag for slot, (_, kind) in slots.items() if type(kind) is Variant}
        places = {slot: 8 + 8 * index for index, slot in enumerate({**slots, **tags})}
        distances = [places.get(slot, 0) for slot in range(max(places, default=-1) + 1)]
        size = 8 + 8 * len(places)
        written = struct.pack(f"<{len(distances) + 2}H", 4 + 2 * len(distances), size, *distances)
        if written not in self.vtables:
            self.vtables[written] = self.align(2)
            self.out += written
        vtable = self.vtables[written]
        start = self.align(8)
        self.out += struct.pack("<i", start - vtable).ljust(size, b"\0")
        for slot, tag in tags.items():
            self.out[start + places[slot]] = tag
        for slot, (name, kind) in slots.items():
            if isinstance(kind, str) and kind not in (STRING, BYTES):
                struct.pack_into("<" + kind, self.out, start + places[slot], data[name])
            else:
                self.link(start + places[slot], self.child(data[name], kind))
        return start

    def child(self, value, kind):
        if not isinstance(kind, str | Vector | Numbers):
            return self.table(value, kind.layout if isinstance(kind, Variant) else kind)
        value = value.encode() if kind == STRING else value
        start = self.align(16 if kind == BYTES else 8, lead=4)
        self.out += struct.pack("<I", len(value))
        if isinstance(kind, str):
            self.out += value + b"\0" * (kind == STRING)
        elif isinstance(kind[0], str):
            self.out += struct.pack(f"<{len(value)}{kind[0]}", *value)
        else:
            self.out += bytes(4 * len(value))
            written = {}
            for index, each in enumerate(value):
                if id(each) not in written:
                    written[id(each)] = self.table(each, kind[0])
                self.link(start + 4 + 4 * index, written[id(each)])
        return start


def flatbuffer(data, layout=layouts.MODEL, identifier=b"TFL3"):
    writer = _Writer(identifier)
    writer.link(0, writer.table(data, layout))
    return bytes(writer.out)


def _tensor(name, described, buffers):
    entry = {"name": name, **described}
    dtype = entry.get("type", "float32")
    entry["type"] = table()["types"].index(dtype) if isinstance(dtype, str) else dtype
    if "scale" in entry:
        entry.setdefault("zero_point", [0] * len(entry["scale"]))
    if quantization := {key: entry.pop(key) for key in _QUANTIZATION_KEYS if key in entry}:
        entry["quantization"] = quantization
    if (data := entry.pop("data", None)) is not None:
        entry["buffer"] = len(buffers)
        raw = data if isinstance(data, bytes) else numpy.array(data, dtype).tobytes()
        buffers.append({"data": raw})
    return entry


def _operator(line, indexes, codes):
    """A name that is no builtin's is that of a custom operator. A number is an index."""
    (kind, *inputs), outputs = (side.split() for side in line.split("->"))
    code = {"builtin_code": int(kind) if kind.isdecimal() else CODES.get(kind, CODES["CUSTOM"])}
    code["deprecated_builtin_code"] = min(code["builtin_code"], 127)
    if code["builtin_code"] == CODES["CUSTOM"]:
        code["custom_code"] = kind
    if code not in codes:
        codes.append(code)
    return {
        "opcode_index": codes.index(code),
        "inputs": [indexes[name] if name in indexes else int(name) for name in inputs],
        "outputs": [indexes[name] if name in indexes else int(name) for name in outputs],
    }


def _tensor_metadata(described):
    entry = {}
    if "labels" in described:
        entry["associated_files"] = [{"name": described["labels"], "type": 2}]
    if "mean" in described:
        entry["process_units"] = [{"options": described}]
    return entry


def parsed(tensors, operators=(), metadata=None):
    """The model as tables. Its inputs are the tensors named x..., and its outputs y...."""
    buffers, codes = [{}], []
    indexes = {name: index for index, name in enumerate(tensors)}
    graph = {
        "tensors": [_tensor(name, each, buffers) for name, each in tensors.items()],
        "operators": [_operator(line, indexes, codes) for line in operators],
        "inputs": [index for name, index in indexes.items() if name.startswith("x")],
        "outputs": [index for name, index in indexes.items() if name.startswith("y")],
    }
    model = {"version": 3, "operator_codes": codes, "subgraphs": [graph], "buffers": buffers}
    if metadata:
        sides = {
            f"{side[:-1]}_tensor_metadata": list(map(_tensor_metadata, entries))
            for side, entries in metadata.items()
        }
        model["metadata"] = [{"name": "TFLITE_METADATA", "buffer": len(buffers)}]
        data = flatbuffer({"subgraph_metadata": [sides]}, layouts.METADATA, b"M001")
        buffers.append({"data": data})
    return model


def zipped(files, before=b"", method=zipfile.ZIP_STORED):
    stream = io.BytesIO(before)
    with zipfile.ZipFile(stream, "a", method) as archive:
        for name, content in files.items():
            text = "".join(f"{line}\n" for line in content) if type(content) is list else content
            archive.writestr(zipfile.ZipInfo(name), text, method)
    return stream.getvalue()


def tflite(tensors, operators=(), metadata=None, files=None):
    model = flatbuffer(parsed(tensors, operators, metadata))
    return zipped(files, before=model) if files else model


def from_example(text):
    return tflite(**yaml.safe_load(text))


def litertlm(*sections, changes=None, block=1024):
    """Each section is its kind and its bytes. `changes` amends the last one's entry."""
    body, entries = b"", []
    for kind, content in sections:
        body += bytes(-len(body) % block)
        begin = block + len(body)
        entries.append(
            {"begin_offset": begin, "end_offset": begin + len(content), "data_type": kind}
        )
        body += content
    if changes:
        entries[-1] |= changes
    header = flatbuffer({"section_metadata": {"objects": entries}}, layouts.LITERTLM_HEADER, b"")
    head = b"LITERTLM" + struct.pack("<III4xQ", 1, 7, 0, 32 + len(header))
    return (head + header).ljust(block, b"\0") + body
