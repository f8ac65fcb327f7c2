"""Rules about the operands of an operation."""

from collections import Counter
from collections.abc import Iterator

from qlint.analysis.voting import majority
from qlint.api import (
    Context,
    Former,
    Path,
    Problem,
    Related,
    Stage,
    Tensor,
    dims,
    listing,
    quote,
    rule,
    to_pointer,
)
from qlint.rules.checks.encodings.blocks import axis_at, axis_length, size_at
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.mx_dump.layouts import Claim, read_claims
from qlint.rules.dialects.mx_dump.model import Entry, MxDump
from qlint.rules.dialects.mx_dump.operations import (
    Operation,
    kind_by_name,
    rank_due,
    read_operations,
)


@op_shape_mismatch.also(on=MxDump)
def operands_do_not_fit(dump: MxDump, context: Context) -> Iterator[Problem]:
    operations = {each.name: each for each in context.derive(read_operations, dump)}
    for name, roles in dump.operations.items():
        operation = operations.get(name)
        places = [entry.tensor.shape_at for entry in roles.values()]
        problem = _wrong_rank(name, roles)
        if operation and operation.conflict is not None and not _lacks_input(operation):
            claims = context.derive(read_claims, dump)
            problem = problem or _misfit(operation, dump, claims)
            problem = problem._replace(formerly=former_misfit(operation, dump))
            places = [operand.shape_at for operand in operation.operands]
        if problem and not context.reported(*places):
            yield problem._replace(covers=(*problem.covers, *places))


def _sizes(operation: Operation) -> list[tuple[Path, int]]:
    return [(t.dimension_at(axis), (t.shape or ())[axis]) for t, axis in operation.conflict or ()]


def former_misfit(operation: Operation | None, dump: MxDump) -> tuple[Former, ...]:
    """A baseline may have an operation's conflict at the operand with the rarer size."""
    if operation is None or operation.conflict is None:
        return ()
    sizes = _sizes(operation)
    usual = majority((size for _, size in sizes), dump.size_counts) if sizes else None
    place = next((at for at, size in sizes if size != usual), operation.operands[-1].shape_at)
    return (Former("op-shape-mismatch", to_pointer(place)),)


def _lacks_input(operation: Operation) -> bool:
    """A linear layer without its input has the operands of an embedding."""
    return operation.kind == "embedding" and kind_by_name(operation.name) == "linear layer"


def _wrong_rank(name: str, roles: dict[str, Entry]) -> Problem | None:
    due = rank_due(name, roles)
    if due is None or len(roles["weight"].tensor.shape or ()) == due:
        return None
    weight = roles["weight"].tensor
    return Problem(
        weight.shape_at,
        f"{quote(weight.name)} has the shape {dims(weight.shape or ())}, "
        f"but such a weight has rank {due}",
        severity="warning",
    )


def _misfit(operation: Operation, dump: MxDump, claims: dict[str, list[Claim]]) -> Problem:
    shapes = [
        f"{each.name.rpartition('.')[2]} {dims(each.shape or ())}" for each in operation.operands
    ]
    message = f"{listing(shapes)} do not fit the {operation.kind} {quote(operation.name)}"
    sizes = _sizes(operation)
    expected = _likeliest_size(operation, dump, claims) if sizes else None
    odd = [at for at, size in sizes if size != expected]
    if not odd:
        return Problem(_least_usual(operation, dump).shape_at, message, severity=operation.severity)
    usual = next(at for at, size in sizes if size == expected)
    return Problem(
        odd[0],
        message,
        help=f"{expected} would fit here",
        related=(Related(usual, "it must match this"),),
        severity=operation.severity,
        covers=(usual,),
    )


def _least_usual(operation: Operation, dump: MxDump) -> Tensor:
    """The activation to blame where the ranks do not fit."""
    activations = [each for each in operation.operands if not each.name.endswith(".weight")]
    ranks = [len(each.shape or ()) for each in activations]

    def usualness(tensor: Tensor) -> tuple[int, int, int]:
        rank = len(tensor.shape or ())
        return ranks.count(rank), dump.shape_counts[tensor.shape], dump.rank_counts[rank]

    return min(reversed(activations), key=usualness)


def _likeliest_size(operation: Operation, dump: MxDump, claims: dict[str, list[Claim]]) -> int:
    conflict, sizes = operation.conflict or [], [size for _, size in _sizes(operation)]
    attested = {
        claim.expected
        for tensor, axis in conflict
        for claim in claims.get(tensor.name, ())
        if claim.is_clear and claim.axis == axis % len(tensor.shape or ())
    }
    # However common 1 is as a batch size, it is seldom a weight's.
    if any(tensor.name.endswith(".weight") for tensor, _ in conflict):
        sizes = [size for size in sizes if size != 1]
    return majority([size for size in sizes if size in attested] or sizes, dump.size_counts)


@rule("dimension-mismatch", "warning", topic="graphs", on=MxDump, stage=Stage.LAST)
def dimension_mismatch(dump: MxDump, context: Context) -> Iterator[Problem]:
    """Tensors of different operations disagree on a size that they share.

    Within a decoder layer these are the batch, the tokens, the keys, the heads, their size, the
    rotary size and the two widths. The token ids are held against the first layer, and the
    embedding's vocabulary against the head's. Tensors are known by the names of a Llama model.

    Example tensors.json:
        {"layers.0.self_attn.rope.cos": {"hex": "cos.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [1, 1, 64]}},
         "layers.0.self_attn.rope.sin": {"hex": "sin.npy",
      -    "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [1, 1, 46]}}}
      +    "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [1, 1, 64]}}}
    """
    claims = context.derive(read_claims, dump)
    unmet = {
        name: [claim for claim in own if claim.actual != claim.expected]
        for name, own in claims.items()
    }
    discredited = {name for name, own in unmet.items() if any(claim.is_clear for claim in own)}
    for name, own in unmet.items():
        credible = (each for each in own if each.is_clear or each.witness.name not in discredited)
        broken = next(credible, None)
        if not broken or context.reported(broken.tensor.shape_at, broken.witness.shape_at):
            continue
        tensor, witness = broken.tensor, broken.witness
        yield Problem(
            tensor.shape_at if broken.axis is None else tensor.dimension_at(broken.axis),
            f"{quote(name)} has a {broken.meaning} of {broken.actual}, "
            f"but {quote(witness.name)} implies {broken.expected}",
            related=(Related(witness.shape_at, "it must match this"),),
            group=(witness.name, broken.meaning, broken.actual),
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
