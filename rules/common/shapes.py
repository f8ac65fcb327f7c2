"""Shape arithmetic, and the id for operations whose shapes do not fit."""

from collections.abc import Sequence

from qlint.api import Path, Stage, Tensor, declare_rule

Shape = tuple[int, ...]

op_shape_mismatch = declare_rule(
    "op-shape-mismatch",
    "error",
    """The operands and the result of an operation do not fit.

    In `espresso`, each layer of the `.net` is checked against the shapes of its blobs: channels,
    inner products, broadcasts, concatenations and element counts. In `mx-dump`, operations are
    recovered from the names `input`, `weight`, `other` and `output`. Checks that an unseen variant
    of the operation could fail, such as a convolution's output size or a norm, are warnings.

    Example model.espresso.net:
        {"format_version": 200, "layers": [
          {"name": "fc", "type": "inner_product", "bottom": "x", "top": "y", "nB": 8, "nC": 4}]}
    Example model.espresso.shape:
        {"layer_shapes": {
          "x": {"n": 1, "k": 8, "h": 1, "w": 1},
      -   "y": {"n": 1, "k": 5, "h": 1, "w": 1}}}
      +   "y": {"n": 1, "k": 4, "h": 1, "w": 1}}}
    """,
    stage=Stage.CONSEQUENCES,
    needs="graph",
)


def ceil_div(length: int, step: int) -> int:
    return -(-length // step)


def broadcast_conflict(operands: Sequence[Shape], result: Shape) -> int | None:
    """The axis, counted from the end, on which the operands do not broadcast to the result."""
    for axis in range(-1, -1 - max(map(len, (*operands, result))), -1):
        sizes = {shape[axis] for shape in operands if -axis <= len(shape)} - {1}
        wanted = result[axis] if -axis <= len(result) else 1
        if (sizes or {1}) != {wanted}:
            return axis
    return None


def differing_axes(first: Shape, second: Shape) -> list[int]:
    return [
        axis for axis, sizes in enumerate(zip(first, second, strict=True)) if sizes[0] != sizes[1]
    ]


def place_of_difference(tensor: Tensor, expected: Shape) -> Path:
    """The one dimension that differs from `expected`, or else the whole shape."""
    shape = tensor.shape or ()
    axes = differing_axes(shape, expected) if len(shape) == len(expected) else []
    return tensor.dimension_at(axes[0]) if len(axes) == 1 else tensor.shape_at
