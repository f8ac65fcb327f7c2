"""Rules about a quantized weight that is stored as several tensors."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from qlint.api import (
    Context,
    Model,
    Problem,
    Related,
    Severity,
    Stage,
    Tensor,
    dims,
    listing,
    quote,
    rule,
)
from qlint.rules.common.shapes import Shape, place_of_difference


class Expected(NamedTuple):
    """What one part of a packed weight must look like. None accepts anything."""

    tensor: Tensor
    shape: Shape | None = None
    dtype: str | None = None
    #: A fault that no other shape would mend, such as a group size that does not divide.
    objection: str | None = None


class PackedWeight(NamedTuple):
    scheme: str
    #: The part that the others are derived from.
    main: Tensor
    absent: tuple[str, ...] = ()
    expected: tuple[Expected, ...] = ()
    severity: Severity | None = None


class PackedModel(Model):
    def packed_weights(self, context: Context) -> Iterable[PackedWeight]:
        return ()

    def file_of(self, tensor: Tensor, context: Context) -> str | None:
        """The neighbour that a part's paths lie in, when it is not the manifest itself."""
        return None


def _packed_weights(model: PackedModel, context: Context) -> list[PackedWeight]:
    return list(model.packed_weights(context))


@rule("quant-companion-missing", "error", on=PackedModel, stage=Stage.RELATIONS)
def quant_companion_missing(model: PackedModel, context: Context) -> Iterator[Problem]:
    """A packed weight lacks its scale or another tensor that its scheme needs, or the reverse.

    The weight cannot be decoded. In `safetensors`, the scheme comes from `config.json`, and one
    that no real file has confirmed gives a warning.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 18, "records": [
          {"name": "fc.q_weight", "shape": [1, 4], "dtype": "uint32", "format": "raw",
           "nbytes": 16, "byteOffset": 0},
      -   {"name": "fc.bias", "shape": [1, 1], "dtype": "float16", "format": "raw",
      +   {"name": "fc.q_scale", "shape": [1, 1], "dtype": "float16", "format": "raw",
           "nbytes": 2, "byteOffset": 16}]}]}
    """
    if not model.complete or context.reported("names"):
        return
    for weight in context.derive(_packed_weights, model):
        if weight.absent:
            names = listing([quote(name) for name in weight.absent])
            yield Problem(
                weight.main.name_at,
                f"{quote(weight.main.name)} has no {names}, which {weight.scheme} needs",
                on_key=not weight.main.fields.name,
                file=model.file_of(weight.main, context),
                subject=weight.main.name,
                severity=weight.severity,
                covers=tuple(f"absent {name}" for name in weight.absent),
            )


@rule("quant-shape-mismatch", "error", on=PackedModel, stage=Stage.RELATIONS)
def quant_shape_mismatch(model: PackedModel, context: Context) -> Iterator[Problem]:
    """The shapes of a packed weight and its scales do not fit each other.

    The kernel would pair weights with the wrong scales. A ragged last group passes wherever the
    scheme allows one. In `safetensors`, a layout that no real file has confirmed gives a warning,
    as does MLX, whose loader infers the group size. Unknown layouts are left alone.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 36, "records": [
          {"name": "fc.q_weight", "shape": [2, 4], "dtype": "uint32", "format": "raw",
           "nbytes": 32, "byteOffset": 0},
      -   {"name": "fc.q_scale", "shape": [1, 2], "dtype": "float16", "format": "raw",
      +   {"name": "fc.q_scale", "shape": [2, 1], "dtype": "float16", "format": "raw",
           "nbytes": 4, "byteOffset": 32}]}]}
    """
    for weight in context.derive(_packed_weights, model):
        parts = [weight.main, *(each.tensor for each in weight.expected)]
        own = [part for part in parts if model.file_of(part, context) is None]
        if any(context.reported(part.shape_at, part.dtype_at) for part in own):
            continue
        main_file = model.file_of(weight.main, context)
        for expected in weight.expected:
            if problem := _misfit(weight, expected):
                yield problem._replace(
                    severity=weight.severity,
                    file=model.file_of(expected.tensor, context),
                    related=tuple(each._replace(file=main_file) for each in problem.related),
                    subject=weight.main.name,
                    covers=tuple(part.shape_at for part in own),
                )
                break


def _misfit(weight: PackedWeight, expected: Expected) -> Problem | None:
    tensor, main = expected.tensor, weight.main
    name, shape = quote(tensor.name), dims(tensor.shape or ())
    if expected.dtype not in (None, tensor.dtype):
        message = f"{name} has dtype {tensor.dtype}, but {weight.scheme} needs {expected.dtype}"
        return Problem(tensor.dtype_at, message)
    if expected.objection:
        message = f"{name} has shape {shape}, but in {weight.scheme} {expected.objection}"
        return Problem(tensor.shape_at, message)
    if expected.shape is None or expected.shape == tensor.shape:
        return None
    return Problem(
        place_of_difference(tensor, expected.shape),
        f"{name} has shape {shape}, but {weight.scheme} needs {dims(expected.shape)} "
        f"beside {quote(main.name)} of shape {dims(main.shape or ())}",
        related=(Related(main.shape_at, "the packed weight"),),
    )
