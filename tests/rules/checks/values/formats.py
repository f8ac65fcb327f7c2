"""Saving the same arrays in every format that holds values.

Each function returns a pattern for the place of a finding about a tensor.
"""

import json
from itertools import accumulate

import numpy
import onnx as onnx_library
from onnx import helper, numpy_helper

from tests.rules.checks.quantizers.models import file_of
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.rules.dialects.onnx.support import model
from tests.support import write

PLUGIN = """
from qlint.api import DTYPES, Dialect, Inventory, Item, Model, Tensor


class Crate(Model):
    def __init__(self, context):
        self.entries = context.members(("crate",))

    def inventory(self, context):
        items = [
            Item(
                name,
                "weight",
                Tensor(name, ("crate", name)),
                shape=tuple(entry["shape"]),
                dtype=DTYPES["float32"],
                nbytes=entry["size"],
                payload="data.bin",
                start=entry["start"],
            )
            for name, entry in self.entries.items()
        ]
        return Inventory(items)


crate = Dialect(name="crate", description="Crates", build=Crate, schema={}, names=r"crate\\.json")
"""


def _joined(arrays):
    return b"".join(array.tobytes() for array in arrays.values())


def _placed(arrays):
    starts = accumulate((array.nbytes for array in arrays.values()), initial=0)
    return [(*pair, start) for pair, start in zip(arrays.items(), starts, strict=False)]


def safetensors(arrays):
    tensors = {name: ("F32", list(each.shape), each.tobytes()) for name, each in arrays.items()}
    write({"m.safetensors": file_of(tensors)})
    return "m.safetensors#/{name}"


def tensor_cache(arrays, **shard):
    records = [
        {"name": name, "shape": list(each.shape), "dtype": "float32", "format": "raw"}
        | {"nbytes": each.nbytes, "byteOffset": start}
        for name, each, start in _placed(arrays)
    ]
    data = _joined(arrays)
    shard |= {"dataPath": "a.bin", "format": "raw-shard", "nbytes": len(data), "records": records}
    write({"tensor-cache.json": {"records": [shard]}, "a.bin": data})
    return "tensor-cache.json#/records/0/records/{index}/name"


def tfjs(arrays):
    """The first value is split between two files."""
    weights = [
        {"name": name, "shape": list(each.shape), "dtype": "float32"}
        for name, each in arrays.items()
    ]
    data = _joined(arrays)
    write({"m.json": [{"paths": ["a", "b"], "weights": weights}], "a": data[:3], "b": data[3:]})
    return "m.json#/0/weights/{index}/name"


def gguf(arrays):
    tensors = {name: Weight(each.shape, "F32", each.tobytes()) for name, each in arrays.items()}
    write({"m.gguf": gguf_file({}, tensors)})
    return "m.gguf#/tensors/{name}"


def _graph_of(tensors):
    result = model("() => () {}")
    result.graph.initializer.extend(tensors)
    return result


def onnx(arrays):
    result = _graph_of(numpy_helper.from_array(each, name) for name, each in arrays.items())
    write({"m.onnx": result.SerializeToString()})
    return "m.onnx#/graph/initializer/{name}/raw_data"


def onnx_typed(arrays):
    kind = onnx_library.TensorProto.FLOAT
    result = _graph_of(
        helper.make_tensor(name, kind, each.shape, each) for name, each in arrays.items()
    )
    write({"m.onnx": result.SerializeToString()})
    return "m.onnx#/graph/initializer/{name}/float_data"


def onnx_external(arrays, checksum=None):
    tensors = []
    for name, each, start in _placed(arrays):
        tensor = numpy_helper.from_array(each, name)
        onnx_library.external_data_helper.set_external_data(
            tensor, "d.bin", start, each.nbytes, checksum
        )
        tensor.ClearField("raw_data")
        tensors.append(tensor)
    write({"m.onnx": _graph_of(tensors).SerializeToString(), "d.bin": _joined(arrays)})
    return "m.onnx#/graph/initializer/{name}/external_data"


def plugin(arrays):
    entries = {
        name: {"shape": each.shape, "start": start, "size": each.nbytes}
        for name, each, start in _placed(arrays)
    }
    manifest = json.dumps({"crate": entries})
    write({"crates.py": PLUGIN, "crate.json": manifest, "data.bin": _joined(arrays)})
    return "crate.json#/crate/{name}"


def trained(*shape):
    return numpy.random.default_rng(0).uniform(0.5, 1, shape).astype("<f4")


FORMATS = [safetensors, tensor_cache, tfjs, gguf, onnx, onnx_typed, onnx_external, plugin]
