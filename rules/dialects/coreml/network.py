"""The older kind of model: a list of layers, with their weights inside the file."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from qlint.api import Context, Expected, Fields, PackedWeight, Path, Tensor
from qlint.rules.dialects.coreml.specification import ELEMENT_TYPES

_DEFAULT_KERNEL = (3, 3)
_FLOAT_BYTES, _TAGGED_FLOAT_BYTES = 4, 5


class LayerWeight(NamedTuple):
    tensor: Tensor
    graph: str
    #: Where its bytes begin in the model's file, if they are all in one piece.
    start: int | None
    #: If it is quantized.
    packed: PackedWeight | None


def layer_weights(at: Path, graph: str, context: Context) -> Iterator[LayerWeight]:
    for name, layer in context.members((*at, "layers")).items():
        kind = next((key for key in ("inner_product", "convolution") if key in layer), None)
        # A second input holds the weights.
        if not kind or len(layer.get("input", ())) > 1 or not context.valid((*at, "layers", name)):
            continue
        settings, place = layer[kind], (*at, "layers", name, kind)
        outputs, inputs = settings.get("outputs", 0), settings.get("inputs", 0)
        shape, channels = (outputs, inputs), outputs
        if settings.get("is_transposed"):
            # Writers differ on which axis has the scales.
            shape, channels = (inputs, outputs // (settings.get("groups") or 1)), None
        kernel = settings.get("kernel", _DEFAULT_KERNEL) if kind == "convolution" else ()
        parts = {"weights": (*shape, *kernel)}
        if settings.get("has_bias"):
            parts["bias"] = (outputs,)
        for key, sizes in parts.items():
            entry = settings.get(key, {})
            tensor, start = _stored(f"{name}.{key}", (*place, key), sizes, entry)
            yield LayerWeight(tensor, graph, start, _packed(tensor, entry, channels))
            dtype = ELEMENT_TYPES.spellings[tensor.dtype or ""]
            if tensor.nbytes != dtype.nbytes(prod(sizes)):
                break  # a wrong number of outputs would upset the bias too


def _count_floats(entry: dict[str, Any]) -> int:
    return sum(
        run["length"] // (_FLOAT_BYTES if run["packed"] else _TAGGED_FLOAT_BYTES)
        for run in entry.get("floats", ())
    )


def _stored(
    name: str, at: Path, shape: tuple[int, ...], entry: dict[str, Any]
) -> tuple[Tensor, int | None]:
    unsigned = f"uint{entry.get('bits', 8)}"
    for key, dtype in {"float16": "float16", "unsigned": unsigned, "signed": "int8"}.items():
        if key in entry and entry[key]["length"]:
            fields = Fields(shape=(), dtype=(), nbytes=(key,))
            tensor = Tensor(name, at, fields, shape, dtype, entry[key]["length"])
            return tensor, entry[key]["offset"]
    runs = entry.get("floats", ())
    fields = Fields(shape=(), dtype=(), nbytes=("floats",))
    tensor = Tensor(name, at, fields, shape, "float32", _FLOAT_BYTES * _count_floats(entry))
    return tensor, runs[0]["offset"] if len(runs) == 1 and runs[0]["packed"] else None


def _packed(tensor: Tensor, entry: dict[str, Any], channels: int | None) -> PackedWeight | None:
    key = next((key for key in ("scale", "lut") if key in entry), None)
    if key is None or "bits" not in entry:
        return None
    count = _count_floats(entry[key])
    part = Tensor(f"{tensor.name}.{key}", (*tensor.at, key), tensor.fields, (count,), "float32")
    if key == "lut":
        expected = Expected(part, (2 ** entry["bits"],))
        return PackedWeight(f"a table of {entry['bits']} bits", tensor, expected=(expected,))
    needed = None if count == 1 or channels is None else (channels,)
    return PackedWeight("linear quantization", tensor, expected=(Expected(part, needed),))


def score_layer(network: dict[str, Any]) -> str | None:
    """The inner product that gives a classifier's scores, with only softmax layers after it."""
    layers = network.get("layers", {})
    wanted = network.get("scores")
    for name, layer in reversed(layers.items()):
        if wanted and wanted not in layer.get("output", ()):
            continue
        if "inner_product" in layer:
            return str(name)
        if "softmax" not in layer or not layer.get("input"):
            return None
        wanted = layer["input"][0]
    return None
