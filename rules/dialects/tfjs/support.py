"""What Keras writes and TensorFlow.js cannot build."""

import re
from collections.abc import Iterator

from qlint.api import Context, Path, Problem, Stage, quote, rule, show, value_at
from qlint.rules.dialects.tfjs.layers import (
    HELPERS,
    KERNEL,
    KerasLayer,
    camel_case,
    declared_input,
    read_root,
    scoped_layers,
    size_of,
    sizes_of,
    spatial_rank,
)
from qlint.rules.dialects.tfjs.model import Tfjs

EXPORT_WITH_KERAS_2 = (
    "Keras 3 differs in more than one key: build the model with Keras 2 (install tf_keras, and set "
    "TF_USE_LEGACY_KERAS=1), copy the weights with set_weights, and convert it again"
)
_AS_GRAPH = "convert the model to a graph model (--output_format tfjs_graph_model)"
_REGISTER = "register it with tf.serialization.registerClass before loading"
_UNUSED = "remove it: Keras writes it, and never uses it"
#: The classes, a setting that they refuse, its one harmless value, and the way out.
_REFUSED = (
    (("GRU",), "reset_after", False, f"train it with reset_after=False, or {_AS_GRAPH}"),
    (("Conv1D", "Conv2D", "Conv3D"), "groups", 1, _AS_GRAPH),
    (("SeparableConv2D",), "kernel_initializer", None, _UNUSED),
    (("SeparableConv2D",), "kernel_regularizer", None, _UNUSED),
    (("SeparableConv2D",), "kernel_constraint", None, _UNUSED),
)
_SIZE_KEYS = ("units", "filters", "input_dim", "output_dim")
_WEIGHT_NAME = r"[A-Za-z0-9][-A-Za-z0-9._/]*"


@rule("layer-class-unknown", "warning", topic="architecture", on=Tfjs, stage=Stage.LAST)
def layer_class_unknown(model: Tfjs, context: Context) -> Iterator[Problem]:
    """A layers model uses a class that TensorFlow.js does not have.

    This covers layers, activations, initializers, regularizers and constraints. Loading fails,
    unless the application has registered a class of that name, which qlint cannot see.

    Example model.json:
        {"format": "layers-model",
         "modelTopology": {"class_name": "Sequential", "config": {"layers": [
           {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [null, 4]}},
      -    {"class_name": "Normalization", "config": {"name": "scaled"}}]}}}
      +    {"class_name": "Rescaling", "config": {"name": "scaled", "scale": 0.5}}]}}}
    """
    root = read_root(context)
    if root is None:
        return
    for layer in (root, *root.descendants()):
        if layer.family:
            yield from _unknown_helpers(layer)
        else:
            yield _unknown((*layer.at, "class_name"), "layer", layer.kind)


def _unknown_helpers(layer: KerasLayer) -> Iterator[Problem]:
    for key, value in layer.config.items():
        role = key.rpartition("_")[2]
        at: Path = ("class_name",) if isinstance(value, dict) else ()
        name = value_at(value, at)
        # The loader has aliases for the other roles when they are written as a string.
        is_named = isinstance(name, str) and (at or role == "activation")
        if role in HELPERS and is_named and camel_case(name) not in HELPERS[role]:
            yield _unknown((*layer.at, "config", key, *at), role, name)


def _unknown(at: Path, role: str, name: str) -> Problem:
    advice = f"{_REGISTER}, or {_AS_GRAPH}"
    if role == "regularizer" and name in ("L1", "L2"):
        advice = 'write "L1L2", and give its config both l1 and l2, with 0 for the one not used'
    message = f"TensorFlow.js has no {role} {quote(name)}"
    return Problem(at, message, help=advice, subject=name, group=name)


@rule("layer-unsupported", "error", topic="architecture", on=Tfjs, stage=Stage.RELATIONS)
def layer_unsupported(model: Tfjs, context: Context) -> Iterator[Problem]:
    """A layer is of a class that TensorFlow.js has, but is written in a way that it refuses.

    It cannot load Keras 3's `inbound_nodes`, a GRU with `reset_after`, a convolution with `groups`,
    or a separable one with `kernel_initializer`. It needs the input's shape, each layer's sizes,
    a valid and unique name for each weight, and every layer that the model's connections name.

    Example model.json:
        {"format": "layers-model",
         "modelTopology": {"class_name": "Sequential", "config": {"layers": [
           {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [null, 8, 4]}},
      -    {"class_name": "GRU", "config": {"name": "gru", "units": 2, "reset_after": true}}]}}}
      +    {"class_name": "GRU", "config": {"name": "gru", "units": 2, "reset_after": false}}]}}}
    """
    root = read_root(context)
    if root is None:
        return
    for layer in (root, *root.descendants()):
        if layer.kind == "Sequential":
            yield from _without_input(layer)
        elif layer.family == "model":
            yield from _connections(layer)
        elif layer.weights:
            yield from _settings(layer)
    yield from _names(root)


def _without_input(model: KerasLayer) -> Iterator[Problem]:
    for first in model.children()[:1]:
        needs_shape = first.family not in (None, "model") and first.kind != "Embedding"
        is_keras_3 = first.kind == "InputLayer" and "batch_shape" in first.config
        if needs_shape and declared_input(first) is None and not is_keras_3:
            yield Problem(
                first.place("name"),
                f"{first.label} is the first layer of its model, but has no batch_input_shape",
                help="start the model with an Input, and save it again",
            )


def _connections(model: KerasLayer) -> Iterator[Problem]:
    layers = model.children()
    names = {str(layer.raw.get("name")) for layer in layers}
    for layer in layers:
        at = (*layer.at, "inbound_nodes")
        calls = layer.raw.get("inbound_nodes")
        for index, call in enumerate(calls if isinstance(calls, list) else ()):
            if isinstance(call, dict):
                message = f"{layer.label} has its inbound_nodes in the form of Keras 3"
                yield Problem(at, message, help=EXPORT_WITH_KERAS_2, on_key=True, group="keras 3")
                break
            yield from _dangling(call, (*at, index), names)
    for key in ("input_layers", "output_layers"):
        yield from _dangling(model.get(key), model.place(key), names)


def _dangling(sources: object, at: Path, names: set[str]) -> Iterator[Problem]:
    for index, source in enumerate(sources if isinstance(sources, list) else ()):
        name = value_at(source, (0,))
        # Keras writes a constant operand of a Lambda as a source.
        if isinstance(name, str) and name not in names and name != "_CONSTANT_VALUE":
            message = f"the model has no layer {quote(name)}"
            yield Problem((*at, index, 0), message, subject=name, group=("dangling", name))


def _settings(layer: KerasLayer) -> Iterator[Problem]:
    for kinds, key, harmless, advice in _REFUSED:
        if layer.kind in kinds and layer.get(key, harmless) != harmless:
            message = f"{layer.label} sets {key}, which TensorFlow.js does not support there"
            yield Problem(layer.place(key), message, help=advice, on_key=True, group=key)
    axes = [axis for weight in layer.weights for axis in weight.shape or ()]
    used = {name for axis in axes for name in axis.split("*")}
    invalid = [key for key in _SIZE_KEYS if key in used and size_of(layer.get(key)) is None]
    kernel = sizes_of(layer.get(KERNEL), spatial_rank(layer))
    if KERNEL in used and None in kernel:
        invalid.append(KERNEL)
    for key in invalid[:1]:
        message = (
            f"{layer.label} needs a positive size as its {key}, but has {show(layer.get(key))}"
        )
        yield Problem(layer.place(key), message)


def _names(root: KerasLayer) -> Iterator[Problem]:
    taken: set[str] = set()
    for layer, scope in scoped_layers(root):
        if scope is None or not layer.weights:
            continue
        name = f"{scope}/{layer.weights[0].name}"
        if not re.fullmatch(_WEIGHT_NAME, name):
            message = f"{layer.label} gives a weight the name {quote(name)}, which is not allowed"
            advice = "start with a letter or a digit, and use only those and - . _ /"
            yield Problem(layer.place("name"), message, help=advice, group="characters")
        elif name in taken:
            message = f"{layer.label} has the name of another layer, so their weights collide"
            yield Problem(layer.place("name"), message, group="collision")
        taken.add(name)
