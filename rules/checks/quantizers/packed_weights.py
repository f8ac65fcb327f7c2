"""Rules about a quantized weight that is stored as several tensors."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sized

from qlint.analysis.names import is_slip, name_pattern
from qlint.analysis.shapes import place_of_difference
from qlint.api import (
    Cause,
    Context,
    Expected,
    Model,
    PackedWeight,
    Problem,
    Related,
    Stage,
    dims,
    listing,
    quote,
    rule,
)
from qlint.rules.checks.bytes.holes import holes_left_by
from qlint.rules.checks.quantizers.survey import survey

_LISTED_APART = 3
_VIEWS = ("state_dict", "packed_weights")


@rule("quant-companion-missing", "error", topic="quantizers", stage=Stage.RELATIONS, views=_VIEWS)
def quant_companion_missing(model: Model, context: Context) -> Iterator[Problem]:
    """A packed weight lacks its scale or another tensor that its scheme needs, or the reverse.

    The weight cannot be decoded, or its inputs cannot be quantized. In `safetensors`, the scheme
    comes from `config.json`. A scale that the loader can do without gives a warning.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 18, "records": [
          {"name": "fc.q_weight", "shape": [1, 4], "dtype": "uint32", "format": "raw",
           "nbytes": 16, "byteOffset": 0},
      -   {"name": "fc.bias", "shape": [1, 1], "dtype": "float16", "format": "raw",
      +   {"name": "fc.q_scale", "shape": [1, 1], "dtype": "float16", "format": "raw",
           "nbytes": 2, "byteOffset": 16}]}]}
    """
    if not model.complete or context.reported(Cause.NAMES):
        return
    lacking = [each for each in context.derive(_find_packed_weights, model) if each.absent]
    deserted = _deserted_by_a_slip(lacking, model)
    for weight in lacking:
        if weight is deserted:
            continue
        names = listing([quote(name) for name in weight.absent])
        lost = _lost_names(weight) + (_lost_names(deserted) if deserted else [])
        yield Problem(
            weight.main.name_at,
            f"{quote(weight.main.name)} has no {names}, which {weight.scheme} needs",
            on_key=not weight.main.fields.name,
            file=model.file_of(weight.main, context),
            help=f"did you mean {quote(deserted.absent[0])}?" if deserted else None,
            subject=weight.main.name,
            severity=weight.severity,
            group=_group(lacking, *(name.rpartition(".")[2] for name in weight.absent)),
            covers=tuple(map(Cause.absent, lost)),
            follows_from=holes_left_by(weight.absent[0], model, context),
        )


def _lost_names(weight: PackedWeight) -> list[str]:
    return [*weight.absent, weight.packing.weight] if weight.packing else [*weight.absent]


def _deserted_by_a_slip(lacking: list[PackedWeight], model: Model) -> PackedWeight | None:
    """A misspelled part splits a weight in two. The half that other layers have too is sound."""
    if len(lacking) != 2 or lacking[0].severity != lacking[1].severity:
        return None
    patterns = Counter(name_pattern(tensor.name) for tensor in model.tensors)
    for stray, sound in (lacking, lacking[::-1]):
        is_alone = patterns[name_pattern(stray.main.name)] == 1
        has_counterparts = patterns[name_pattern(sound.main.name)] > 1
        if is_alone and has_counterparts and is_slip(stray.main.name, sound.absent[0]):
            return sound
    return None


@rule("quant-shape-mismatch", "error", topic="quantizers", stage=Stage.RELATIONS, views=_VIEWS)
def quant_shape_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """The shapes of a packed weight and its scales do not fit each other.

    The kernel would pair weights with the wrong scales. A ragged last group passes wherever the
    scheme allows one. In `safetensors`, fp8 gives a warning, since its writers differ, as does
    MLX, whose loader infers the group size. Unknown layouts are left alone.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 36, "records": [
          {"name": "fc.q_weight", "shape": [2, 4], "dtype": "uint32", "format": "raw",
           "nbytes": 32, "byteOffset": 0},
      -   {"name": "fc.q_scale", "shape": [1, 2], "dtype": "float16", "format": "raw",
      +   {"name": "fc.q_scale", "shape": [2, 1], "dtype": "float16", "format": "raw",
           "nbytes": 4, "byteOffset": 32}]}]}
    """
    weights = context.derive(_find_packed_weights, model)
    misfits = [(weight, misfit) for weight in weights if (misfit := weight.first_misfit())]
    for weight, misfit in misfits:
        parts = [weight.main, *(each.tensor for each in weight.expected)]
        own = [part for part in parts if model.file_of(part, context) is None]
        if any(context.reported(part.shape_at, part.dtype_at) for part in own):
            continue
        main_file = model.file_of(weight.main, context)
        problem = _describe_misfit(weight, misfit)
        names = [part.name for part in parts] + ([weight.packing.weight] if weight.packing else [])
        yield problem._replace(
            severity=weight.misfit_severity or weight.severity,
            file=model.file_of(misfit.tensor, context),
            related=tuple(each._replace(file=main_file) for each in problem.related),
            subject=weight.main.name,
            group=_group(misfits, weight.scheme),
            formerly=weight.formerly,
            covers=(*(part.shape_at for part in own), *map(Cause.misshapen, names)),
        )


def _group(faults: Sized, *likeness: str) -> Hashable:
    """Many faults of one kind have one cause."""
    return likeness if len(faults) > _LISTED_APART else None


def _describe_misfit(weight: PackedWeight, expected: Expected) -> Problem:
    tensor, main = expected.tensor, weight.main
    name, shape = quote(tensor.name), dims(tensor.shape or ())
    if expected.dtype not in (None, tensor.dtype):
        message = f"{name} has dtype {tensor.dtype}, but {weight.scheme} needs {expected.dtype}"
        return Problem(tensor.dtype_at, message)
    if expected.objection:
        message = f"{name} has shape {shape}, but in {weight.scheme} {expected.objection}"
        return Problem(tensor.shape_at, message)
    wanted = expected.shape or ()
    return Problem(
        place_of_difference(tensor, wanted),
        f"{name} has shape {shape}, but {weight.scheme} needs {dims(wanted)} "
        f"beside {quote(main.name)} of shape {dims(main.shape or ())}",
        related=(Related(main.shape_at, "the packed weight"),),
    )


def _find_packed_weights(model: Model, context: Context) -> list[PackedWeight]:
    own = context.derive(type(model).packed_weights, model)
    return [*own, *context.derive(survey, model).weights]
