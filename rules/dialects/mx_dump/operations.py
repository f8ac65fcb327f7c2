"""Recovering operations from the roles in a dump's names, and the axes that each ties together."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.shapes import Shape, broadcast_conflict
from qlint.api import Context, Severity, Tensor
from qlint.rules.dialects.mx_dump.model import Entry, MxDump

Axis = tuple[Tensor, int]

_KINDS = {
    "linear layer": re.compile(r"\w+_proj|fc\d*|dense|linear\d*|lm_head"),
    "norm": re.compile(r"\w*norm\d*|ln(_\w+|\d*)"),
    "embedding": re.compile(r"embed_(tokens|positions)|\w+_embeddings|wte|wpe"),
    "binary operation": re.compile(r"(add|mul|mult|matmul|bmm)\d*|attn_weights|attn_output"),
    "activation": re.compile(r"act(_fn|ivation)?\d*|[gr]elu|silu"),
}


class Operation(NamedTuple):
    kind: str
    name: str
    operands: tuple[Tensor, ...]
    #: Axes that should have one size, but do not. Empty if the ranks are what does not fit.
    conflict: list[Axis] | None
    severity: Severity = "error"
    #: For a product: its two factors, each with the axis that is summed over.
    factors: tuple[tuple[Entry, int], ...] = ()


def _shape(tensor: Tensor) -> Shape:
    return tensor.shape or ()


def kind_by_name(operation: str) -> str | None:
    last_word = operation.rpartition(".")[2]
    return next((kind for kind, names in _KINDS.items() if names.fullmatch(last_word)), None)


def rank_due(name: str, roles: dict[str, Entry]) -> int | None:
    """The rank that an operation's weight must have, if its name or its operands tell."""
    kind = kind_by_name(name)
    if "weight" not in roles or "output" not in roles or "expert" in name:
        return None  # the weights of experts may be stacked
    weight, output = _shape(roles["weight"].tensor), _shape(roles["output"].tensor)
    if kind == "embedding":
        return 2
    if kind == "norm":
        spans_axes = len(weight) > 1 and weight[0] > 1 and weight == output[-len(weight) :]
        return None if spans_axes else 1
    source = _shape(roles["input"].tensor) if "input" in roles else None
    if source is None or source[:-1] != output[:-1]:
        return None
    # A convolution leads with its channels, and a batched product with its batch.
    if len(weight) == len(output) > 2 and weight[0] > 1 and weight[0] in output[:2]:
        return None
    is_blocked_product = len(weight) > 2 and roles["weight"].block and "conv" not in name
    return 2 if kind == "linear layer" or is_blocked_product else None


def read_operations(dump: MxDump, context: Context) -> list[Operation]:
    found = (_classify(name, roles) for name, roles in dump.operations.items() if "output" in roles)
    return [operation for operation in found if operation]


def _classify(name: str, roles: dict[str, Entry]) -> Operation | None:
    output, last_word = roles["output"].tensor, name.rpartition(".")[2]
    left, weight, other = roles.get("input"), roles.get("weight"), roles.get("other")
    if left and other:
        return _binary(name, last_word, left, other, output)
    rank = len(_shape(weight.tensor)) if weight else None
    if weight and rank == 2 and (left is None or (left.tensor.dtype or "").startswith("torch.int")):
        conflict = _first_conflict([[(weight.tensor, 1), (output, -1)]])
        return Operation("embedding", name, (weight.tensor, output), conflict, "warning")
    if left is None:
        return None
    source = left.tensor
    if weight and rank == 2:
        ties = [[(weight.tensor, 1), (source, -1)], [(weight.tensor, 0), (output, -1)]]
        conflict = _first_conflict([*ties, *_aligned(source, output, skip=1)])
        operands, factors = (source, weight.tensor, output), ((left, -1), (weight, -1))
        return Operation("linear layer", name, operands, conflict, factors=factors)
    if weight and rank == 1:
        ties = [[(weight.tensor, 0), (source, -1), (output, -1)], *_aligned(source, output, skip=1)]
        operands = (source, weight.tensor, output)
        return Operation("norm", name, operands, _first_conflict(ties), "warning")
    if not weight and kind_by_name(name) == "activation":
        conflict = _first_conflict(list(_aligned(source, output, skip=0)))
        return Operation("activation", name, (source, output), conflict, "warning")
    return None


def _binary(name: str, last_word: str, left: Entry, right: Entry, output: Tensor) -> Operation:
    first, second = left.tensor, right.tensor
    operands = (first, second, output)
    elementwise = Operation("elementwise operation", name, operands, _unbroadcast(operands, skip=0))
    if re.match(r"(?:add|mul|mult|multiply)(?![a-z])", last_word):
        return elementwise
    ties = [[(first, -1), (second, -2)], [(first, -2), (output, -2)], [(second, -1), (output, -1)]]
    is_matrix = min(len(_shape(first)), len(_shape(second))) >= 2  # a vector drops an axis
    conflict = _first_conflict(ties) if is_matrix else None
    if is_matrix and conflict is None:
        conflict = _unbroadcast(operands, skip=2)
    factors = ((left, -1), (right, -2)) if is_matrix else ()
    product = Operation("matmul", name, operands, conflict, factors=factors)
    # Some shapes fit both kinds, so emulated operands decide.
    is_emulated = left.meta["is_emulated"] or right.meta["is_emulated"]
    if len(set(map(_shape, operands))) == 1 and product.conflict is not None:
        return elementwise
    return product if is_emulated or elementwise.conflict is not None else elementwise


def _aligned(first: Tensor, second: Tensor, skip: int) -> Iterator[list[Axis]]:
    for back in range(skip + 1, max(len(_shape(first)), len(_shape(second))) + 1):
        yield [(first, -back), (second, -back)]


def _first_conflict(ties: list[list[Axis]]) -> list[Axis] | None:
    if any(-axis > len(_shape(tensor)) for tie in ties for tensor, axis in tie):
        return []
    return next((tie for tie in ties if len({_shape(t)[axis] for t, axis in tie}) > 1), None)


def _unbroadcast(operands: tuple[Tensor, ...], skip: int) -> list[Axis] | None:
    *inputs, result = (_shape(each)[: len(_shape(each)) - skip] for each in operands)
    axis = broadcast_conflict(inputs, result)
    if axis is None:
        return None
    axis -= skip
    return [(each, axis) for each in operands if -axis <= len(_shape(each))]
