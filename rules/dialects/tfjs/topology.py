"""Which weight each constant or layer gets, as the loaders pair them, and what is left over."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from itertools import accumulate
from typing import NamedTuple

from qlint.api import (
    Cause,
    Context,
    Problem,
    Stage,
    Tensor,
    did_you_mean,
    quote,
    rule,
)
from qlint.rules.checks.architecture.rules import tensor_missing
from qlint.rules.dialects.tfjs.layers import (
    KerasLayer,
    WeightSpec,
    read_layers,
    read_root,
    scoped_layers,
)
from qlint.rules.dialects.tfjs.model import Tfjs
from qlint.rules.dialects.tfjs.support import EXPORT_WITH_KERAS_2

_TOPOLOGY = ("modelTopology",)
#: Each piece of advice searches all the unset weights.
_MOST_ADVISED = 3


class LayerWeight(NamedTuple):
    """A weight that a layer creates."""

    name: str
    layer: KerasLayer
    weight: WeightSpec


class _Binding(NamedTuple):
    root: KerasLayer
    filled: list[tuple[LayerWeight, Tensor]]
    unset: dict[str, LayerWeight]
    #: Weights that no layer creates.
    strays: list[Tensor]
    #: The layer and the setting, by the name that the weight would have.
    switched_off: dict[str, tuple[KerasLayer, str]]
    #: False if some layer may create weights of any name.
    is_certain: bool


def bind_weights(model: Tfjs, context: Context) -> _Binding | None:
    """None unless the file has both layers and weights."""
    root = read_root(context)
    if root is None or not root.children() or "weightsManifest" not in context.members(()):
        return None
    tensors = [each for each in model.tensors if each.name not in model.optimizer_weights]
    if tensors and re.match(r"\d", tensors[0].name.rpartition("/")[2]):
        context.skip("layers", "Weights are named by position", "checks against the layers")
        return None
    slots: dict[str, LayerWeight] = {}
    switched_off: dict[str, tuple[KerasLayer, str]] = {}
    open_scopes: set[str] = set()
    is_certain = True
    for layer, scope in scoped_layers(root):
        is_open = layer.family in (None, "cell", "wrapper")
        if layer.family is None or (scope is None and (is_open or layer.weights)):
            is_certain = False
        if scope is None:  # the loader makes up a name
            continue
        if is_open:
            open_scopes.add(scope)
        for weight in layer.weights:
            name = f"{scope}/{weight.name}"
            if weight.switch and not layer.get(weight.switch, True):
                switched_off[name] = layer, weight.switch
            else:
                slots[name] = LayerWeight(name, layer, weight)
    binding = _Binding(root, [], dict(slots), [], switched_off, is_certain)
    _fill(binding, slots, tensors, open_scopes, context)
    return binding


def _fill(
    binding: _Binding,
    slots: dict[str, LayerWeight],
    tensors: list[Tensor],
    open_scopes: set[str],
    context: Context,
) -> None:
    is_some_unchecked = False
    for tensor in tensors:
        # A layer's own name may have slashes.
        owners = accumulate(tensor.name.split("/", 20), "{}/{}".format)
        if name := _slot_name(tensor.name, binding.unset):
            binding.filled.append((slots[name], tensor))
            del binding.unset[name]
        elif open_scopes.isdisjoint(owners):
            binding.strays.append(tensor)
        else:
            is_some_unchecked = True
    if is_some_unchecked:
        cause = "Some layers are custom or made of cells"
        context.skip("layers", cause, "checks of those layers' weights")


def _slot_name(name: str, slots: Container[str]) -> str | None:
    """The loader also tries without the last folder, for names like `lstm/lstm_cell/kernel`."""
    steps = name.split("/")
    shortened = "/".join([*steps[:-2], steps[-1]])
    return next((each for each in (name, shortened) if each in slots), None)


@rule("topology-mismatch", "error", topic="architecture", on=Tfjs, stage=Stage.RELATIONS)
def topology_mismatch(model: Tfjs, context: Context) -> Iterator[Problem]:
    """A `Const` has no weight, a weight has no layer, or an input has Keras 3's `batch_shape`.

    The first fails when the graph runs, and the others when the model loads. It is a warning for a
    `Const` that nothing reads, and for a weight that a layer of an unknown class may own.

    Example model.json:
        {"format": "graph-model",
         "modelTopology": {"node": [{"name": "w", "op": "Const"},
                                    {"name": "y", "op": "Identity", "input": ["w"]}]},
         "weightsManifest": [{"paths": ["weights.bin"], "weights": [
      -    {"name": "W", "shape": [4], "dtype": "float32"}]}]}
      +    {"name": "w", "shape": [4], "dtype": "float32"}]}]}
    """
    if _knows_every_weight(model, context):
        yield from _constants_without_weights(model, context)
    for layer in read_layers(context):
        has_old_shape = layer.get("batch_input_shape") or layer.get("input_shape")
        if layer.kind == "InputLayer" and "batch_shape" in layer.config and not has_old_shape:
            yield Problem(
                (*layer.at, "config", "batch_shape"),
                "this input layer has Keras 3's batch_shape, but no batch_input_shape",
                help=EXPORT_WITH_KERAS_2,
                on_key=True,
                group="keras 3",
            )
    if binding := context.derive(bind_weights, model):
        yield from _weights_without_layers(binding, context)


def _knows_every_weight(model: Tfjs, context: Context) -> bool:
    if not model.tensors and context.reported(("weightsManifest",)):
        return False  # the key is misspelled
    return model.complete and not context.reported(Cause.NAMES)


def _constants_without_weights(model: Tfjs, context: Context) -> Iterator[Problem]:
    nodes = context.elements((*_TOPOLOGY, "node"))
    weights = {tensor.name for tensor in model.tensors}
    unbacked = [
        (index, node["name"])
        for index, node in enumerate(nodes)
        if isinstance(node, dict) and node.get("op") == "Const"
        if isinstance(node.get("name"), str) and node["name"] not in weights
    ]
    if not unbacked:
        return
    read = {
        str(source).lstrip("^").partition(":")[0]
        for index in range(len(nodes))
        for source in context.elements((*_TOPOLOGY, "node", index, "input"))
    }
    for index, name in unbacked:
        yield Problem(
            (*_TOPOLOGY, "node", index, "name"),
            f"the Const node {quote(name)} has no weight of that name",
            severity=None if name in read else "warning",
            subject=name,
            group="constants",
        )


def _weights_without_layers(binding: _Binding, context: Context) -> Iterator[Problem]:
    for number, tensor in enumerate(binding.strays):
        if not context.reported(tensor.name_at):
            yield Problem(
                tensor.name_at,
                f"no layer owns the weight {quote(tensor.name)}",
                help=_advice(tensor.name, binding) if number < _MOST_ADVISED else None,
                severity=None if binding.is_certain else "warning",
                group="unowned",
            )


def _advice(name: str, binding: _Binding) -> str | None:
    if name in binding.switched_off:
        layer, switch = binding.switched_off[name]
        return f"{layer.label} has {switch} set to false"
    prefix, _, rest = name.partition("/")
    if _slot_name(rest, binding.unset):
        return f"remove {quote(prefix + '/')}, which Keras 3 puts before the name of each weight"
    return did_you_mean(name, binding.unset) or "a weight's name starts with its layer's"


@tensor_missing.also(on=Tfjs, stage=Stage.CONSEQUENCES)
def weights_not_set(model: Tfjs, context: Context) -> Iterator[Problem]:
    binding = context.derive(bind_weights, model)
    if binding is None or not _knows_every_weight(model, context):
        return
    # A weight under a wrong name is reported as one that no layer owns.
    misnamed = Counter(tensor.name.rpartition("/")[2] for tensor in binding.strays)
    owners = {tensor.name.rpartition("/")[0] for tensor in binding.strays}
    for name, slot in binding.unset.items():
        if misnamed[slot.weight.name]:
            misnamed[slot.weight.name] -= 1
        elif name.rpartition("/")[0] not in owners:
            yield Problem(
                slot.layer.place("name"),
                f"{slot.layer.label} needs the weight {quote(name)}, which the manifest lacks",
                help="TensorFlow.js refuses a model with a weight that is not set",
                subject=name,
                group="unset",
            )
