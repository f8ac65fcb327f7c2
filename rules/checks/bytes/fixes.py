"""The one gate for fixes: a value is offered only if it is the only explanation.

A rule finds the likeliest fault. The gate asks whether a lost tensor, a lost shard, a swap or a
wrong shape would look the same, even with a second fault beside it.
"""

from itertools import accumulate
from math import prod

from qlint.analysis.byte_layout import analyse_layout
from qlint.analysis.payloads import locate_payloads
from qlint.analysis.sizes import has_right_size, stored_type, taken_bytes
from qlint.api import Context, Model, Path, Problem, Shard, Tensor

Values = dict[Path, int]


def offer_fix(problem: Problem, value: int, advice: str, model: Model, context: Context) -> Problem:
    """The problem with `value` as its fix and `advice` as its help, or unchanged if unproven."""

    if context.derive(_proven_values, model).get(problem.at) != value:
        return problem
    return problem._replace(fix=value, help=advice)


def file_size(shard: Shard, model: Model, context: Context) -> int | None:
    """The size of the payload that holds just this shard, if it is there."""
    if len(shard.files) != 1 or shard.start != 0:
        return None
    found = context.derive(locate_payloads, model).found.get(shard.files[0])
    if found is None or found.state.kind == "unreadable":
        return None
    return found.state.size


def _proven_values(model: Model, context: Context) -> Values:
    tally = model.tally(context)
    wrong = [total for total in tally.totals if total.declared != total.listed]
    one_agrees = model.is_whole or len(wrong) < len(tally.totals)
    counts_more = any(total.declared > total.listed for total in wrong)
    is_outvoted = one_agrees and len(wrong) == 1
    if tally.hints_at_loss or (counts_more and not is_outvoted):
        return {}

    values: Values = {}
    all_explained = model.complete
    all_on_disk = True
    for layout in context.derive(analyse_layout, model).shards:
        on_disk = file_size(layout.shard, model, context)
        all_on_disk &= on_disk is not None
        mended = _mend_shard(layout.shard, model, on_disk, totals_agree=one_agrees and not wrong)
        if mended is not None:
            values.update(mended)
        elif layout.has_holes:
            return {}
        else:
            all_explained = False

    # A lone total that counts too little may be wrong and have lost its last shard as well.
    can_raise = one_agrees or len(wrong) > 1
    # One that counts too much may be the last sign of a lost shard, whatever the others say.
    is_backed = all_on_disk or (can_raise and not counts_more)
    if all_explained and is_backed and not any(total.is_ambiguous for total in wrong):
        values.update({total.at: total.listed for total in wrong})
    return values


def _mend_shard(
    shard: Shard, model: Model, on_disk: int | None, *, totals_agree: bool
) -> Values | None:
    """The values that pack a shard in its listed order. None unless every one of them is proven."""
    if not shard.is_fixable:
        return None
    if shard.shares_ranges:
        return None  # a tensor that fits a hole may be a tied one, and the hole a lost one
    sizes = []
    for tensor in shard.tensors:
        size = taken_bytes(tensor, model)
        if size is None:
            return None
        sizes.append(size)
    origin = shard.padded(shard.first_offset)
    *starts, end = accumulate(map(shard.padded, sizes), initial=origin)
    ends = (end, starts[-1] + sizes[-1] if sizes else shard.first_offset)
    if on_disk not in (None, *ends):
        return None
    misplaced = sum(each.offset != start for each, start in zip(shard.tensors, starts, strict=True))
    if misplaced > 1:
        return None  # a swap, a lost tensor, or an order other than the listed one

    values: Values = {}
    if shard.alignment > 1 and not _has_sound_sizes(shard, sizes, ends):
        return None
    if shard.size not in (None, *ends):
        can_raise = totals_agree and _has_checked_end(shard, model)
        is_proven = on_disk is not None or (can_raise and (shard.size or 0) < end)
        if shard.size_at is None or not is_proven:
            return None
        values[shard.size_at] = end

    # Walk backwards, since each later position that is right as written confirms all before it.
    next_is_sound = shard.size in ends or (shard.size is None and on_disk is not None)
    witnesses = (shard.size in ends) + (on_disk is not None)
    if shard.size_at is None and on_disk is not None:
        witnesses = 1  # a size that is written nowhere is the file's own
    if totals_agree and not values:  # totals that prove the shard's size are used up
        witnesses += 1
    for tensor, start, size in reversed(list(zip(shard.tensors, starts, sizes, strict=True))):
        if tensor.nbytes == shard.padded(size):
            size = tensor.nbytes
        corrections = _corrections(tensor, start, size)
        if corrections:
            if not next_is_sound or _has_rival(tensor, start, size, model, witnesses, totals_agree):
                return None
            values.update(corrections)
        next_is_sound = not corrections
        witnesses += tensor.offset == start
    return values


def _has_sound_sizes(shard: Shard, sizes: list[int], ends: tuple[int, int]) -> bool:
    """Padding can hide a wrong shape, and a size may include it or not, so none can be proven."""
    return shard.size in (None, *ends) and all(
        tensor.nbytes in (None, size, shard.padded(size))
        for tensor, size in zip(shard.tensors, sizes, strict=True)
    )


def _has_checked_end(shard: Shard, model: Model) -> bool:
    """Whether the last tensor states its size twice, as a shape and as a byte count."""
    return not shard.tensors or has_right_size(shard.tensors[-1], model)


def _corrections(tensor: Tensor, start: int, size: int) -> Values:
    values = {}
    if tensor.offset != start:
        values[tensor.at + tensor.fields.offset] = start
    if tensor.nbytes is None:
        return values
    written, right = tensor.nbytes, size
    if tensor.fields.nbytes_is_end:
        written, right = (tensor.offset or 0) + tensor.nbytes, start + size
    if written != right:
        values[tensor.at + tensor.fields.nbytes] = right
    return values


def _has_rival(
    tensor: Tensor, start: int, size: int, model: Model, witnesses: int, totals_agree: bool
) -> bool:
    """Whether the tensor's numbers could be right after all, given two faults elsewhere."""
    if tensor.offset is not None and tensor.offset > start and witnesses < 2:
        return True  # a tensor lost before it, and a wrong witness
    if tensor.nbytes is None or tensor.nbytes == size or not _fits_another_shape(tensor, model):
        return False
    if tensor.nbytes < size and not totals_agree:
        return True  # a wrong shape, and a tensor lost from the rest of its room
    return witnesses < 2  # a wrong shape, and a wrong witness


def _fits_another_shape(tensor: Tensor, model: Model) -> bool:
    """Whether another dtype, or another size along one axis, would take the declared bytes."""
    dtype = stored_type(tensor, model)
    if dtype is None or tensor.shape is None or tensor.nbytes is None:
        return True
    if dtype.block_bytes:
        return True  # block types come in every width
    steps = [prod(tensor.shape) * 4]  # every dtype's width is taken for a multiple of 4 bits
    for axis in range(len(tensor.shape)):
        steps.append(prod(tensor.shape[:axis] + tensor.shape[axis + 1 :]) * dtype.bits)
    return any(step > 0 and tensor.nbytes * 8 % step == 0 for step in steps)
