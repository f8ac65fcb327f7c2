"""Why a model in protobuf cannot be read: it is cut, padded, corrupt or something else."""

from qlint.api import Unreadable, plural
from qlint.rules.readers.file_kinds import COPY_AGAIN
from qlint.rules.readers.protobuf import Malformed, Wire

_SAMPLE = 4096


def explain_damage(
    fault: Malformed, wire: Wire, format: str, *, has_begun: bool, is_complete: bool
) -> Unreadable:
    """The flags say how much of a model was decoded before the fault.

    No message shows a value from a file that may be something else, behind a link.
    """
    position, size = fault.position, wire.size
    if _only_zeros_from(position, wire):
        if is_complete and _is_outermost(fault, wire):
            message = f"the model is followed by {plural(size - position, 'byte')} of zeros"
            advice = f"protobuf refuses padding: cut the file to {position} bytes"
        else:
            message = f"the file ends in zeros, from byte {position} or before"
            advice = f"its room was reserved and never filled: {COPY_AGAIN}"
        return Unreadable(message, help=advice, span=(position, size))
    span = position, position + 1
    if not has_begun:
        return Unreadable(f"the file is not {format}: it does not start as a model does", span=span)
    if _is_outermost(fault, wire):
        if is_complete:
            message = f"the last {plural(size - position, 'byte')} of the file cannot be read"
            advice = f"the file was cut short, or something was appended: {COPY_AGAIN}"
            return Unreadable(message, help=advice, span=(position, size))
        if fault.claimed_end:
            message = (
                f"the file is truncated: it has {plural(size, 'byte')} "
                f"of at least {fault.claimed_end}"
            )
            return Unreadable(message, help=COPY_AGAIN, span=(position, size))
    message = f"the file is corrupt at byte {position}: {fault}"
    return Unreadable(message, help=COPY_AGAIN, span=span)


def _is_outermost(fault: Malformed, wire: Wire) -> bool:
    """Whether the fault lies among the model's own fields, and not inside one of them."""
    try:
        for _ in wire.fields(0, wire.size):
            pass
    except Malformed as outermost:
        return outermost.position == fault.position
    return False


def _only_zeros_from(position: int, wire: Wire) -> bool:
    """By a sample at each end, since the rest may be gigabytes."""
    first = wire.take(position, min(position + _SAMPLE, wire.size))
    last = wire.take(max(position, wire.size - _SAMPLE), wire.size)
    return not any(first + last)
