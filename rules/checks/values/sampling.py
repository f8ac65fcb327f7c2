"""Which parts of which tensors to read, within a budget.

The choice goes by names and sizes alone, so it is the same in every run and in any order.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from qlint.api import Values
from qlint.api.files import ByteRange

#: A shorter read costs as much as one of this length.
_RUN_BYTES = 8 << 10
#: Decoding a byte costs about as much as reading this many.
_DECODING_COST = 32


class Sample(NamedTuple):
    values: Values
    #: Ascending offsets into the tensor's data, each run of whole values. None for all of it.
    runs: Sequence[range] | None = None

    @property
    def cost(self) -> int:
        """In bytes of a budget."""
        values = self.values
        if self.runs is not None:
            size = sum(map(len, self.runs))
        elif values.decode:
            size = _DECODING_COST * values.dtype.nbytes(values.item.elements or 0)
        else:
            size = values.nbytes
        return max(size, _RUN_BYTES)


def choose(tensors: Sequence[Values], budget: int) -> list[Sample]:
    """Each tensor gets an equal share, and a small one leaves what it spares to the others.

    If they are too many for a run each, some are left out.
    """
    drawn = sorted(tensors, key=lambda values: (_seed(values.item.name), values.item.name))
    wanted = sorted(map(Sample, drawn[: budget // _RUN_BYTES]), key=lambda each: each.cost)
    samples = []
    for done, whole in enumerate(wanted):
        share = budget // (len(wanted) - done)
        sample = whole if whole.cost <= share else Sample(whole.values, _runs(whole.values, share))
        if sample.runs is None or sample.runs:
            samples.append(sample)
            budget -= sample.cost
    return samples


def pick_rows(name: str, rows: int, runs: int, run_length: int) -> list[range]:
    """A run of rows from each equal part of a tensor. A part that is shorter is taken whole."""
    picked = []
    for start, end in pairwise(rows * part // runs for part in range(runs + 1)):
        length = min(run_length, end - start)
        first = start + _seed(f"{name} {start}") % (end - start - length + 1)
        if length:
            picked.append(range(first, first + length))
    return picked


def ranges_of(values: Values, run: range) -> Iterator[ByteRange]:
    """Where these bytes of a tensor lie in the files."""
    position = 0
    for name, start, length in values.ranges:
        first, end = max(run.start - position, 0), min(run.stop - position, length)
        if first < end:
            yield name, start + first, end - first
        position += length


def _runs(values: Values, share: int) -> list[range]:
    if values.decode:
        return []  # it can only be read from its start
    unit = _unit(values, share)
    run_length = max(_RUN_BYTES // unit, 1)
    count = share // max(run_length * unit, _RUN_BYTES)
    rows = pick_rows(values.item.name, values.nbytes // unit, max(count, 1), run_length)
    return [range(each.start * unit, each.stop * unit) for each in rows]


def _unit(values: Values, share: int) -> int:
    """The bytes of a row, or of one value or block where rows are unknown, uneven or too long."""
    block = values.dtype.nbytes(1)
    *outer, width = values.item.shape or (None,)
    if not outer or not isinstance(width, int):
        return block
    row = values.dtype.nbytes(width)
    return row if 0 < row <= share and values.nbytes % row == 0 else block


def _seed(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))
