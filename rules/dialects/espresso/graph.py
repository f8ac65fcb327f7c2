"""The shapes against the layers of the graph."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from qlint.api import Context, Problem, Related, plural, quote
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.espresso.layer_shapes import CHECKS, Conflict
from qlint.rules.dialects.espresso.model import Espresso
from qlint.rules.dialects.espresso.net import Layer


@op_shape_mismatch.also(on=Espresso)
def layers_do_not_fit(model: Espresso, context: Context) -> Iterator[Problem]:
    """A wrong blob upsets the layer that writes it and all that read it: report the blob once."""
    if model.net is None:
        return
    found = [each for layer in model.net.layers if (each := _conflict(layer, model, context))]
    suspicion = Counter(blob.tensor.name for _, each in found for blob in set(each.suspects))
    by_culprit: dict[str, list[tuple[Layer, Conflict]]] = defaultdict(list)
    for layer, conflict in found:
        names = (blob.tensor.name for blob in conflict.suspects)
        by_culprit[max(names, key=suspicion.__getitem__)].append((layer, conflict))
    for name, conflicts in by_culprit.items():
        layer, conflict = min(conflicts, key=lambda each: each[1].severity != "error")
        tensor = model.blobs[name].tensor
        axis = next((each.axis for _, each in conflicts if each.axis is not None), None)
        others = len(conflicts) - 1
        yield Problem(
            tensor.at if axis is None else tensor.dimension_at(axis),
            f"in {layer.type} {quote(layer.name)}, {conflict.message}",
            help=f"{quote(name)} also upsets {plural(others, 'other layer')}" if others else None,
            related=(Related((*layer.at, conflict.key), "the layer", model.net.file),),
            severity=conflict.severity,
            on_key=axis is None,
            subject=name,
            covers=(*(each.at for each, _ in conflicts), *(b.tensor.at for b in conflict.suspects)),
        )


def _conflict(layer: Layer, model: Espresso, context: Context) -> tuple[Layer, Conflict] | None:
    check = CHECKS.get(layer.type)
    if not check or not layer.bottoms or len(layer.tops) != 1:
        return None
    blobs = [model.blobs[name] for name in (*layer.bottoms, *layer.tops) if name in model.blobs]
    if len(blobs) <= len(layer.bottoms) or context.reported(*(blob.tensor.at for blob in blobs)):
        return None
    conflict = next(check(layer, blobs[:-1], blobs[-1]), None)
    return (layer, conflict) if conflict else None
