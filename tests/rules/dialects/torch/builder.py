"""Writes what `torch.save` writes, without torch."""

import io
import json
import re
import struct
import zipfile
from math import prod
from typing import NamedTuple

CLASSES = {
    "float32": ("Float", 4),
    "float16": ("Half", 2),
    "bfloat16": ("BFloat16", 2),
    "int64": ("Long", 8),
    "int32": ("Int", 4),
    "int8": ("Char", 1),
    "uint8": ("Byte", 1),
    "bool": ("Bool", 1),
}
_SAFETENSORS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "I64": "int64"}
_SAFETENSORS |= {"I32": "int32", "I8": "int8", "U8": "uint8", "BOOL": "bool"}


class Saved(NamedTuple):
    shape: tuple
    dtype: str = "float32"
    #: The whole storage. Tensors with the same `key` share it.
    data: bytes | None = None
    key: str | None = None
    strides: tuple | None = None
    offset: int = 0
    is_meta: bool = False


class Raw(NamedTuple):
    opcodes: bytes


def named(name):
    return Raw(b"c" + "\n".join(name.rsplit(".", 1)).encode() + b"\n")


def call(name, *arguments):
    return Raw(named(name).opcodes + _dump(arguments, {}) + b"R")


def _dump(value, storages):
    if isinstance(value, Raw):
        return value.opcodes
    if isinstance(value, Saved):
        return _tensor(value, storages)
    if value is None:
        return b"N"
    if isinstance(value, int):
        return b"\x8a\x0a" + value.to_bytes(10, "little", signed=True)
    if isinstance(value, str):
        return b"X" + struct.pack("<I", len(value.encode())) + value.encode()
    is_dict = isinstance(value, dict)
    members = [each for pair in value.items() for each in pair] if is_dict else value
    inside = b"(" + b"".join(_dump(each, storages) for each in members)
    if is_dict:
        return b"}" + inside + b"u"
    return inside + b"t" if isinstance(value, tuple) else b"]" + inside + b"e"


def _tensor(tensor, storages):
    shape, (kind, width) = tuple(tensor.shape), CLASSES[tensor.dtype]
    strides = tensor.strides or tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
    if tensor.is_meta:
        dtype = named(f"torch.{tensor.dtype}")
        return call("torch._utils._rebuild_meta_tensor_no_storage", dtype, shape, strides)[0]
    data = b"\1" * prod(shape) * width if tensor.data is None else tensor.data
    key = tensor.key or str(len(storages))
    data, elements = storages.setdefault(key, (data, len(data) // width))
    described = ("storage", named(f"torch.{kind}Storage"), key, "cpu", elements)
    is_legacy = isinstance(storages, _LegacyStorages)
    storage = Raw(_dump((*described, None) if is_legacy else described, {}) + b"Q")
    rest = Raw(b"\x89"), call("collections.OrderedDict")
    return call("torch._utils._rebuild_tensor_v2", storage, tensor.offset, shape, strides, *rest)[0]


class _LegacyStorages(dict):
    pass


class _Unseekable(io.BytesIO):
    """It makes `zipfile` write a descriptor after each record."""

    def seek(self, *_):
        raise OSError


def pickle_of(value, storages):
    return b"\x80\2" + _dump(value, storages) + b"."


def zip_file(value, changes=None, *, top="archive/", method=zipfile.ZIP_STORED, aligned=False):
    """`changes` replaces records, or with None drops them. `aligned` is torch's own layout."""
    storages = {}
    records = {"data.pkl": pickle_of(value, storages)}
    records |= {f"data/{key}": data for key, (data, _) in storages.items()}
    records |= {"version": b"3\n", **(changes or {})}
    with zipfile.ZipFile(file := _Unseekable() if aligned else io.BytesIO(), "w") as archive:
        for name, data in records.items():
            entry = zipfile.ZipInfo(top + name)
            if aligned:
                padding = -(file.tell() + 34 + len(entry.filename)) % 64
                entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            if data is not None:
                archive.writestr(entry, data, method)
    return file.getvalue()


def legacy_file(value):
    storages = _LegacyStorages()
    head = [0x1950A86A20F9469CFC6C, 1001, {}, value]
    pickles = b"".join(pickle_of(each, storages) for each in head) + pickle_of(list(storages), {})
    return pickles + b"".join(struct.pack("<q", count) + data for data, count in storages.values())


def from_safetensors(raw):
    """The tensors of a `.safetensors` file."""
    start = 8 + int.from_bytes(raw[:8], "little")
    return {
        name: Saved(
            tuple(entry["shape"]),
            _SAFETENSORS[entry["dtype"]],
            raw[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]],
        )
        for name, entry in json.loads(raw[8:start]).items()
        if name != "__metadata__"
    }


def from_example(text):
    """The notation of the rules' docstrings."""
    saved = {}
    for name, value in re.findall(r"(?m)^ *(\w+): (.*)", text):
        if match := re.fullmatch(r"(\w+) (\[.*\])(?: of (\d+) elements)?", value):
            data = b"\1" * int(match[3]) * CLASSES[match[1]][1] if match[3] else None
            saved[name] = Saved(json.loads(match[2]), match[1], data)
        else:
            saved[name] = call(value)
    is_deflated = "<deflated>" in text
    return zip_file(saved, method=zipfile.ZIP_DEFLATED if is_deflated else zipfile.ZIP_STORED)
