"""Rules about the operands of an operation."""

from collections import Counter
from collections.abc import Iterator

from qlint.analysis.voting import majority
from qlint.api import Context, Problem, Related, Stage, dims, listing, quote, rule
from qlint.rules.checks.encodings.blocks import axis_at, axis_length, size_at
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.mx_dump.model import MxDump
from qlint.rules.dialects.mx_dump.operations import Operation, read_operations


@op_shape_mismatch.also(on=MxDump)
def operands_do_not_fit(dump: MxDump, context: Context) -> Iterator[Problem]:
    for operation in context.derive(read_operations, dump):
        places = (operand.shape_at for operand in operation.operands)
        if operation.conflict is not None and not context.reported(*places):
            yield _misfit(operation, dump)


def _misfit(operation: Operation, dump: MxDump) -> Problem:
    shapes = [
        f"{each.name.rpartition('.')[2]} {dims(each.shape or ())}" for each in operation.operands
    ]
    message = f"{listing(shapes)} do not fit the {operation.kind} {quote(operation.name)}"
    sizes = [(t.dimension_at(axis), (t.shape or ())[axis]) for t, axis in operation.conflict or ()]
    expected = majority((size for _, size in sizes), dump.size_counts) if sizes else None
    odd = [at for at, size in sizes if size != expected]
    if not odd:
        return Problem(operation.operands[-1].shape_at, message, severity=operation.severity)
    usual = next(at for at, size in sizes if size == expected)
    return Problem(
        odd[0],
        message,
        help=f"{expected} would fit here",
        related=(Related(usual, "it must match this"),),
        severity=operation.severity,
        covers=(usual,),
    )


@rule(
    "block-axis-not-contraction", "warning", topic="encodings", on=MxDump, stage=Stage.CONSEQUENCES
)
def block_axis_not_contraction(dump: MxDump, context: Context) -> Iterator[Problem]:
    """An operand of a product is blocked along another axis than the one that is summed over.

    A block's scale factors out of a dot product only along that axis. It is the last one, except
    for the right operand of a matmul, where it is the one before.

    Example tensors.json:
        {"fc.input": {"hex": "x.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [1, 64]}},
         "fc.output": {"hex": "y.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [1, 32]}},
         "fc.weight": {"exp_mantissa": "w.npy",
           "tensor_meta": {"is_emulated": true, "dtype": "emulated_mxint8", "shape": [32, 64],
      -                    "block_size": 32, "block_axis": 0}}}
      +                    "block_size": 32, "block_axis": 1}}}
    """
    for operation in context.derive(read_operations, dump):
        for (tensor, _, block, _), summed in operation.factors:
            rank = len(tensor.shape or ())
            if not block or axis_length(block) is None or block.axis % rank == summed % rank:
                continue
            if not context.reported(axis_at(block), size_at(block)):
                yield Problem(
                    axis_at(block),
                    f"{quote(tensor.name)} is blocked along axis {block.axis}, "
                    f"but the {operation.kind} sums over axis {summed}",
                )


@rule("block-size-mismatch", "warning", topic="encodings", on=MxDump, stage=Stage.CONSEQUENCES)
def block_size_mismatch(dump: MxDump, context: Context) -> Iterator[Problem]:
    """The two operands of a product differ in block size.

    Their blocks do not line up, so the product cannot be computed block by block.

    Example tensors.json:
        {"fc.input": {"exp_mantissa": "x.npy",
           "tensor_meta": {"is_emulated": true, "dtype": "emulated_mxint8", "shape": [1, 64],
                           "block_size": 32, "block_axis": -1}},
         "fc.output": {"hex": "y.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [1, 8]}},
         "fc.weight": {"exp_mantissa": "w.npy",
           "tensor_meta": {"is_emulated": true, "dtype": "emulated_mxint8", "shape": [8, 64],
      -                    "block_size": 16, "block_axis": -1}}}
      +                    "block_size": 32, "block_axis": -1}}}
    """
    counts = Counter(block.size for block in dump.blocks)
    for operation in context.derive(read_operations, dump):
        blocks = [entry.block for entry, _ in operation.factors if entry.block]
        if len({block.size for block in blocks}) < 2 or context.reported(*map(size_at, blocks)):
            continue
        usual, odd = sorted(blocks, key=lambda block: -counts[block.size])
        if not usual.size <= (axis_length(odd) or 0) < odd.size:  # block-exceeds-axis says more
            yield Problem(
                size_at(odd),
                f"{quote(odd.tensor.name)} has blocks of {odd.size}, "
                f"but {quote(usual.tensor.name)} has blocks of {usual.size}",
                related=(Related(size_at(usual), "the other operand"),),
            )
