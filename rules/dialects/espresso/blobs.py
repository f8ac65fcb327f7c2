"""Rules about which blobs exist, and their ranks."""

from collections.abc import Iterator

from qlint.analysis.names import is_slip, name_pattern
from qlint.api import Cause, Context, Path, Problem, Related, Stage, listing, quote, rule
from qlint.rules.dialects.espresso.model import AXES, SHAPES, Blob, Espresso


@rule("rank-hides-dimension", "error", topic="tensors", on=Espresso)
def rank_hides_dimension(model: Espresso, context: Context) -> Iterator[Problem]:
    """An axis outside the last `_rank` axes of a blob is longer than 1.

    A blob has the axes seq, n, k, h and w, and `_rank` says how many of the last ones count. The
    elements on a hidden axis would be lost.

    Example model.espresso.shape:
      - {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8, "_rank": 2}}}
      + {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8, "_rank": 3}}}
    """
    faulty = [(blob, hidden) for blob in model.blobs.values() if (hidden := _hidden_axes(blob))]
    sound_ranks = {
        (name_pattern(name), blob.rank)
        for name, blob in (model.blobs.items() if faulty else ())
        if not _hidden_axes(blob)
    }
    for (tensor, shape, rank), hidden in faulty:
        sizes = listing([f"{AXES[axis]} = {shape[axis]}" for axis in hidden], 4)
        axis = Related(tensor.dimension_at(hidden[0]), "the hidden axis")
        declared = Related((*tensor.at, "_rank"), "the rank")
        # If the same blob has this rank in another layer, it is the axis that is wrong.
        is_usual_rank = (name_pattern(tensor.name), rank) in sound_ranks
        blamed, other = (axis, declared) if is_usual_rank else (declared, axis)
        yield Problem(
            blamed.at,
            f"{quote(tensor.name)} has _rank {rank}, which hides {sizes}",
            help=f"this shape needs a rank of {len(AXES) - hidden[0]} or more",
            related=(other,),
        )


def _hidden_axes(blob: Blob) -> list[int]:
    return [axis for axis in range(len(AXES) - (blob.rank or len(AXES))) if blob.shape[axis] > 1]


def _unused(model: Espresso) -> list[str]:
    if not model.net or not model.net.complete:
        return []
    used = {name for layer in model.net.layers for name in (*layer.bottoms, *layer.tops)}
    return [name for name in model.names if name not in used]


@rule("blob-missing-shape", "error", topic="graphs", on=Espresso, needs="graph")
def blob_missing_shape(model: Espresso, context: Context) -> Iterator[Problem]:
    """The `.net` uses a blob that has no shape.

    The two files come from different builds of the model, or an entry was lost or misspelled.

    Example model.espresso.net:
        {"format_version": 200,
         "layers": [{"name": "relu", "type": "activation", "bottom": "x", "top": "y"}]}
    Example model.espresso.shape:
        {"layer_shapes": {
      +   "y": {"n": 1, "k": 8, "h": 1, "w": 1},
          "x": {"n": 1, "k": 8, "h": 1, "w": 1}}}
    """
    if model.net is None:
        return
    uses = {
        name: (*layer.at, side)
        for layer in reversed(model.net.layers)
        for side, names in (("bottom", layer.bottoms), ("top", layer.tops))
        for name in names
        if name not in model.names
    }
    unused = _unused(model) if uses else []
    spare = listing([quote(name) for name in unused], 2)
    place: Path = SHAPES
    advice = f"no layer uses {spare}, so the two files may be from different builds"
    if len(uses) == len(unused) == 1 and is_slip(unused[0], meant := next(iter(uses))):
        place, advice = (*SHAPES, unused[0]), f"did you mean {quote(meant)}?"
    for name, at in reversed(uses.items()):
        yield Problem(
            place,
            f"blob {quote(name)} has no shape, but {model.net.file} uses it",
            help=advice if unused else None,
            related=(Related(at, "used here", model.net.file),),
            on_key=True,
            subject=name,
            group="missing",
            covers=(Cause.NAMES,),
        )


@rule("blob-unused", "warning", topic="graphs", on=Espresso, stage=Stage.RELATIONS, needs="graph")
def blob_unused(model: Espresso, context: Context) -> Iterator[Problem]:
    """No layer of the `.net` uses a blob that has a shape.

    The compiler writes no such entry, so the `.shape` is probably stale.

    Example model.espresso.net:
        {"format_version": 200,
         "layers": [{"name": "one", "type": "load_constant", "bottom": "", "top": "x"}]}
    Example model.espresso.shape:
        {"layer_shapes": {
      -   "old": {"n": 1, "k": 8, "h": 1, "w": 1},
          "x": {"n": 1, "k": 8, "h": 1, "w": 1}}}
    """
    if context.reported(Cause.NAMES):
        return
    for name in _unused(model):
        message = f"no layer of the graph uses blob {quote(name)}"
        advice = "the file may be from another build of the model"
        yield Problem((*SHAPES, name), message, help=advice, on_key=True, group="unused")
