"""Which weight of the manifest each layer gets, as `loadLayersModel` pairs them."""

import re
from collections.abc import Container, Iterator
from itertools import accumulate
from typing import NamedTuple

from qlint.api import Context, Tensor
from qlint.rules.dialects.tfjs.layers import Layer, WeightSpec, read_root
from qlint.rules.dialects.tfjs.model import Tfjs


class Slot(NamedTuple):
    """A weight that a layer creates."""

    name: str
    layer: Layer
    weight: WeightSpec


class Binding(NamedTuple):
    root: Layer
    filled: list[tuple[Slot, Tensor]]
    unset: dict[str, Slot]
    #: Weights that no layer creates.
    strays: list[Tensor]
    #: The layer and the setting, by the name that the weight would have.
    switched_off: dict[str, tuple[Layer, str]]
    #: False if some layer may create weights of any name.
    is_certain: bool


def slot_name(name: str, slots: Container[str]) -> str | None:
    """The loader also tries without the last folder, for names like `lstm/lstm_cell/kernel`."""
    steps = name.split("/")
    shortened = "/".join([*steps[:-2], steps[-1]])
    return next((each for each in (name, shortened) if each in slots), None)


def scoped_layers(layer: Layer, scope: str | None = None) -> Iterator[tuple[Layer, str | None]]:
    """Each layer that is no model or wrapper, with the start of its weights' names."""
    own_scope = scope or layer.name
    if layer.family == "model":
        for child in layer.children():
            yield from scoped_layers(child)
    elif layer.kind == "TimeDistributed" and own_scope:
        for child in layer.children():
            yield from scoped_layers(child, own_scope)
    elif layer.kind == "Bidirectional" and own_scope:
        for child in layer.children():
            for way in ("forward", "backward"):
                yield from scoped_layers(child, f"{own_scope}/{way}_{child.name}")
    else:
        yield layer, own_scope


def bind_weights(model: Tfjs, context: Context) -> Binding | None:
    """None unless the file has both layers and weights."""
    root = read_root(context)
    if root is None or not root.children() or "weightsManifest" not in context.members(()):
        return None
    tensors = [each for each in model.tensors if each.name not in model.optimizer_weights]
    if tensors and re.match(r"\d", tensors[0].name.rpartition("/")[2]):
        context.skip("layers", "Weights are named by position", "checks against the layers")
        return None
    slots: dict[str, Slot] = {}
    switched_off: dict[str, tuple[Layer, str]] = {}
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
                slots[name] = Slot(name, layer, weight)
    binding = Binding(root, [], dict(slots), [], switched_off, is_certain)
    _fill(binding, slots, tensors, open_scopes, context)
    return binding


def _fill(
    binding: Binding,
    slots: dict[str, Slot],
    tensors: list[Tensor],
    open_scopes: set[str],
    context: Context,
) -> None:
    is_some_unchecked = False
    for tensor in tensors:
        # A layer's own name may have slashes.
        owners = accumulate(tensor.name.split("/", 20), "{}/{}".format)
        if name := slot_name(tensor.name, binding.unset):
            binding.filled.append((slots[name], tensor))
            del binding.unset[name]
        elif open_scopes.isdisjoint(owners):
            binding.strays.append(tensor)
        else:
            is_some_unchecked = True
    if is_some_unchecked:
        cause = "Some layers are custom or made of cells"
        context.skip("layers", cause, "checks of those layers' weights")
