"""The weights against the graph or the layers that use them."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Stage, did_you_mean, quote, rule
from qlint.rules.dialects.tfjs.binding import Binding, bind_weights, slot_name
from qlint.rules.dialects.tfjs.layers import read_layers
from qlint.rules.dialects.tfjs.model import Tfjs
from qlint.rules.dialects.tfjs.support import EXPORT_WITH_KERAS_2

_TOPOLOGY = ("modelTopology",)
#: Each piece of advice searches all the unset weights.
_MOST_ADVISED = 3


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
    if model.complete and not context.reported(Cause.NAMES):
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


def _constants_without_weights(model: Tfjs, context: Context) -> Iterator[Problem]:
    nodes = context.elements((*_TOPOLOGY, "node"))
    weights = {tensor.name for tensor in model.tensors}
    unbacked = [
        (index, node["name"])
        for index, node in enumerate(nodes)
        if isinstance(node, dict) and node.get("op") == "Const"
        if isinstance(node.get("name"), str) and node["name"] not in weights
    ]
    read = {
        str(source).lstrip("^").partition(":")[0]
        for index in range(len(nodes) if unbacked else 0)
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


def _weights_without_layers(binding: Binding, context: Context) -> Iterator[Problem]:
    for number, tensor in enumerate(binding.strays):
        if not context.reported(tensor.name_at):
            yield Problem(
                tensor.name_at,
                f"no layer owns the weight {quote(tensor.name)}",
                help=_advice(tensor.name, binding) if number < _MOST_ADVISED else None,
                severity=None if binding.is_certain else "warning",
                group="unowned",
            )


def _advice(name: str, binding: Binding) -> str | None:
    if name in binding.switched_off:
        layer, switch = binding.switched_off[name]
        return f"{layer.label} has {switch} set to false"
    prefix, _, rest = name.partition("/")
    if slot_name(rest, binding.unset):
        return f"remove {quote(prefix + '/')}, which Keras 3 puts before the name of each weight"
    return did_you_mean(name, binding.unset) or "a weight's name starts with its layer's"
