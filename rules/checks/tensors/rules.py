"""Rules about a tensor's own name, dtype and shape."""

from collections.abc import Iterator
from functools import cache

from qlint.api import (
    Cause,
    Context,
    Model,
    Problem,
    Related,
    Tensor,
    did_you_mean,
    dims,
    quote,
    rule,
)


@rule("unknown-dtype", "error", topic="tensors")
def unknown_dtype(model: Model, context: Context) -> Iterator[Problem]:
    """A dtype is not one that the format knows.

    The loader cannot size or decode the tensor. This is a warning where dtype is free text
    (`ai-hub`, `mx-dump`), where new types keep coming (`gguf`, `onnx`), and for spellings that only
    some loaders take, such as retired ones.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 8, "records": [
      -   {"name": "w", "shape": [4], "dtype": "flaot16", "format": "raw", "nbytes": 8,
      +   {"name": "w", "shape": [4], "dtype": "float16", "format": "raw", "nbytes": 8,
           "byteOffset": 0}]}]}
    """
    names = model.dtypes
    knows, caveat = cache(names.knows), cache(names.doubt)
    suggestions: dict[str, str | None] = {}
    for tensor in model.tensors:
        if (dtype := tensor.dtype) is None:
            continue
        if not knows(dtype):
            if dtype not in suggestions and len(suggestions) < 100:  # each one takes a search
                suggestions[dtype] = did_you_mean(dtype, names.spellings)
            message = f"{quote(tensor.name)} has the unknown dtype {quote(dtype)}"
            is_inherited = tensor.dtype_at[: len(tensor.at)] != tensor.at
            group = tensor.dtype_at if is_inherited else None
            yield Problem(tensor.dtype_at, message, help=suggestions.get(dtype), group=group)
        elif why := caveat(dtype):
            message = f"{quote(tensor.name)} has the dtype {quote(dtype)}, {why}"
            yield Problem(tensor.dtype_at, message, severity="warning", group=dtype)


@rule("empty-dimension", "warning", topic="tensors", views=("allows_empty",))
def empty_dimension(model: Model, context: Context) -> Iterator[Problem]:
    """A dimension is zero, in a format whose writers never produce one.

    The tensor holds nothing, which usually means that a size was unknown at export. Applies to
    `espresso`, `gguf`, `mx-dump` and `ai-hub`, where -1 is reported too.

    Example model.espresso.shape:
      - {"layer_shapes": {"x": {"n": 1, "k": 0, "h": 8, "w": 8}}}
      + {"layer_shapes": {"x": {"n": 1, "k": 3, "h": 8, "w": 8}}}
    """
    if model.allows_empty:
        return
    for tensor in model.tensors:
        if tensor.shape and (least := min(tensor.shape)) < 1:
            yield Problem(
                tensor.dimension_at(tensor.shape.index(least)),
                f"{quote(tensor.name)} has a dimension of {least} in {dims(tensor.shape)}",
                help="export the model with a concrete size for every axis",
            )


@rule("duplicate-tensor", "error", topic="tensors")
def duplicate_tensor(model: Model, context: Context) -> Iterator[Problem]:
    """Two tensors have the same name.

    Loaders look tensors up by name, so one of the two is lost, or loading fails.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 2, "records": [
          {"name": "w", "shape": [], "dtype": "int8", "format": "raw",
           "nbytes": 1, "byteOffset": 0},
      -   {"name": "w", "shape": [], "dtype": "int8", "format": "raw", "nbytes": 1, "byteOffset": 1}
      +   {"name": "b", "shape": [], "dtype": "int8", "format": "raw", "nbytes": 1, "byteOffset": 1}
        ]}]}
    """
    first_named: dict[tuple[int, str], Tensor] = {}
    for tensor in model.tensors:
        # Where keys are the names, a name is only unique within its own object.
        if tensor.fields.name:
            first = first_named.setdefault((tensor.namespace, tensor.name), tensor)
            if first is not tensor:
                yield Problem(
                    tensor.name_at,
                    f"the name {quote(tensor.name)} is already taken by another tensor",
                    related=(Related(first.name_at, "first used here"),),
                    covers=(Cause.NAMES,),
                )
