"""Rules about block quantization, where a run of elements along one axis shares a scale."""

from collections.abc import Iterator

from qlint.analysis.sizes import blocked_elements, has_partial_block, stated_shape
from qlint.api import (
    BlockLayout,
    Cause,
    Context,
    Model,
    Path,
    Problem,
    Related,
    Stage,
    plural,
    quote,
    rule,
    show,
)


@rule("block-axis-out-of-range", "error", topic="encodings")
def block_axis_out_of_range(model: Model, context: Context) -> Iterator[Problem]:
    """The block axis is not an axis of the tensor.

    It must lie between -rank and rank - 1, or the blocks cannot be decoded.

    Example tensors.json:
        {"fc.weight": {"exp_mantissa": "fc.weight.npy", "tensor_meta": {
          "is_emulated": true, "dtype": "emulated_mxint8", "shape": [8, 64],
      -   "block_size": 32, "block_axis": 2}}}
      +   "block_size": 32, "block_axis": -1}}}
    """
    for block in model.blocks:
        if axis_length(block) is None:
            rank = len(block.tensor.shape or ())
            yield Problem(
                axis_at(block),
                f"{quote(block.tensor.name)} has block axis {show(block.axis)}, but rank {rank}",
                help=f"use an axis from {-rank} to {rank - 1}" if rank else "a scalar has no axis",
                related=(Related(block.tensor.shape_at, "the shape"),),
            )


@rule("block-not-dividing", "error", topic="encodings", stage=Stage.RELATIONS)
def block_not_dividing(model: Model, context: Context) -> Iterator[Problem]:
    """The blocked dimension is longer than one block, and not a multiple of the block size.

    Kernels that assume whole blocks fail or read past the end. Some writers pad the last block:
    if your runtime does too, set `block-not-dividing = "warning"` under `[rules]`. A dtype that
    stores its values in blocks allows no partial one, however short the tensor is.

    Example tensors.json:
        {"fc.weight": {"exp_mantissa": "fc.weight.npy", "tensor_meta": {
      -   "is_emulated": true, "dtype": "emulated_mxint8", "shape": [8, 72],
      +   "is_emulated": true, "dtype": "emulated_mxint8", "shape": [8, 64],
          "block_size": 32, "block_axis": -1}}}
    """
    yield from _partial_blocks(model)
    lengths = [(block, length) for block in model.blocks if (length := axis_length(block))]
    sizes_that_fit = {block.size for block, length in lengths if length % block.size == 0}
    lengths_that_fit = {length for block, length in lengths if length % block.size == 0}
    for block, length in lengths:
        if length > block.size and length % block.size:
            dimension = Related(block.tensor.dimension_at(block.axis), "the blocked dimension")
            size = Related(size_at(block), "the block size")
            size_is_usual = block.size in sizes_that_fit and length not in lengths_that_fit
            blamed, other = (dimension, size) if size_is_usual else (size, dimension)
            yield Problem(
                blamed.at,
                f"{quote(block.tensor.name)} has {length} elements along axis {block.axis}, "
                f"which blocks of {block.size} do not divide",
                help=f"the last block would hold only {length % block.size} of {block.size}",
                related=(other,),
                covers=(other.at,),
            )


def _partial_blocks(model: Model) -> Iterator[Problem]:
    if not any(dtype.block_elements > 1 for dtype in model.dtypes.spellings.values()):
        return
    for tensor in model.tensors:
        dtype, shape = model.dtypes.get(tensor.dtype or ""), stated_shape(tensor)
        if dtype is None or shape is None or not has_partial_block(shape, dtype):
            continue
        count, axis = blocked_elements(shape, dtype), dtype.block_axis if shape else None
        whole_at = tensor.at + tensor.fields.elements if tensor.shape is None else tensor.shape_at
        along = "" if axis is None else f" along axis {axis}"
        yield Problem(
            whole_at if axis is None else tensor.dimension_at(axis),
            f"{quote(tensor.name)} has {plural(count, 'element')}{along}, "
            f"but {tensor.dtype} stores blocks of {dtype.block_elements}",
            help="check the shape and the dtype: the last block would hold only "
            f"{count % dtype.block_elements}",
            related=(Related(tensor.dtype_at, "the dtype"),),
            covers=(tensor.shape_at, tensor.dtype_at, Cause.SIZES, Cause.misshapen(tensor.name)),
        )


@rule("block-exceeds-axis", "warning", topic="encodings", stage=Stage.HINTS)
def block_exceeds_axis(model: Model, context: Context) -> Iterator[Problem]:
    """The blocked dimension is shorter than one block.

    Each block is then mostly padding, and a runtime that does not pad refuses the tensor. It is
    usual in a one-token step, where the key and value length is 1.

    Example tensors.json:
        {"scores.input": {"exp_mantissa": "scores.input.npy", "tensor_meta": {
      -   "is_emulated": true, "dtype": "emulated_mxint8", "shape": [8, 1],
      +   "is_emulated": true, "dtype": "emulated_mxint8", "shape": [8, 32],
          "block_size": 32, "block_axis": -1}}}
    """
    for block in model.blocks:
        length = axis_length(block)
        if length and length < block.size:
            dimension_at = block.tensor.dimension_at(block.axis)
            if not context.reported(dimension_at, size_at(block), axis_at(block)):
                yield Problem(
                    size_at(block),
                    f"{quote(block.tensor.name)} has blocks of {block.size} "
                    f"along axis {block.axis}, whose length is only {length}",
                    help=f"each block holds {block.size - length} elements of padding",
                    related=(Related(dimension_at, "the blocked dimension"),),
                )


def axis_length(block: BlockLayout) -> int | None:
    """None if the axis is out of range."""
    shape = block.tensor.shape or ()
    return shape[block.axis] if -len(shape) <= block.axis < len(shape) else None


def size_at(block: BlockLayout) -> Path:
    return block.tensor.at + block.tensor.fields.block_size


def axis_at(block: BlockLayout) -> Path:
    return block.tensor.at + block.tensor.fields.block_axis
