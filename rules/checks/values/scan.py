"""With `--deep`: one pass over the payloads, which serves every check of their values.

`inspect` is a pure function of one chunk, and its results are joined in order with `Facts.join`.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

from qlint.analysis.payloads import is_local, skip_deep_checks
from qlint.analysis.sizes import needed_bytes, stored_type
from qlint.api import Context, DType, Model, Shard, Tensor
from qlint.rules.checks.values.zeros import kind_of

#: A file's name, a start and a length.
Piece = tuple[str, int, int]
#: Where only zeros are looked for, the first bytes of a tensor nearly always settle it.
_PROBE_BYTES = 4096
_BATCH_BYTES = 128 << 20


class Extent(NamedTuple):
    tensor: Tensor
    #: As stored.
    dtype: DType
    pieces: Sequence[Piece]


class Facts(NamedTuple):
    has_non_zero: bool = False
    #: Counts of floats. Each takes in the next.
    non_zeros: int = 0
    non_finite: int = 0
    minus_infinities: int = 0
    #: One for each chunk, if they were asked for.
    checksums: tuple[int, ...] = ()

    def join(self, later: "Facts") -> "Facts":
        return Facts(
            self.has_non_zero or later.has_non_zero,
            self.non_zeros + later.non_zeros,
            self.non_finite + later.non_finite,
            self.minus_infinities + later.minus_infinities,
            self.checksums + later.checksums,
        )


class Job(NamedTuple):
    pieces: Sequence[Piece]
    #: `DType.non_finite_mask`, or 0 to take the data for plain bytes.
    mask: int
    wants_checksums: bool = False


def is_mask(tensor: Tensor, facts: Facts) -> bool:
    """Whether its values that are not finite are meant: -Infinity, to shut out attention or tokens.

    An overflow hits a few values of many. In a mask, they are at least half of what is not zero.
    """
    return (
        facts.minus_infinities == facts.non_finite
        and 2 * facts.minus_infinities >= facts.non_zeros
        and kind_of(tensor) is None
    )


def facts_of(chunks: Iterable[bytes | memoryview], dtype: DType, order: str = "<") -> Facts:
    """For a dialect that reads a tensor's floats itself."""
    each = (inspect(memoryview(chunk), dtype.non_finite_mask, False, order) for chunk in chunks)
    return reduce(Facts.join, each, Facts())


def inspect(chunk: memoryview, mask: int, wants_checksum: bool, order: str = "<") -> Facts:
    """The chunk holds whole values."""
    import numpy

    width = _lane_bytes(mask)
    values = numpy.frombuffer(chunk, f"{order}u{width}")
    checksums = (crc32(chunk),) if wants_checksum else ()
    if not mask:
        return Facts(bool(values.max(initial=0)), checksums=checksums)
    # Without its sign, a float's bits sort as its size does, with NaN and Infinity on top.
    sizes = values & (mask | (mask - 1))
    non_zeros = int(numpy.count_nonzero(sizes))
    non_finite = minus_infinities = 0
    if sizes.max(initial=0) >= mask:
        non_finite = int(numpy.count_nonzero(sizes >= mask))
        if width > 1:  # in most types of one byte, these bits are a NaN
            sign = 1 << (8 * width - 1)
            minus_infinities = int(numpy.count_nonzero(values == sign | mask))
    return Facts(non_zeros > 0, non_zeros, non_finite, minus_infinities, checksums)


def _lane_bytes(mask: int) -> int:
    return (mask.bit_length() + 7) // 8 or 1


def run_jobs(jobs: Sequence[Job], context: Context) -> list[Facts]:
    batches = _batches(jobs)
    groups = [[piece for job in batch for piece in job.pieces] for batch in batches]
    results = context.neighbours.stream_groups(
        "value scan", groups, lambda number, chunks: _run_batch(batches[number], chunks)
    )
    return [facts for batch in results for facts in batch]


def _batches(jobs: Sequence[Job]) -> list[list[Job]]:
    """Runs of neighbouring tensors, each worth a thread's while."""
    batches: list[list[Job]] = []
    size = _BATCH_BYTES
    for job in jobs:
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(job)
        size += sum(length for _, _, length in job.pieces)
    return batches


def _run_batch(jobs: Sequence[Job], chunks: Iterator[tuple[int, memoryview]]) -> list[Facts]:
    owners = [index for index, job in enumerate(jobs) for _ in job.pieces]
    facts = [Facts()] * len(jobs)
    carried = b""  # the first bytes of a value that the end of a file has split
    for number, chunk in chunks:
        index = owners[number]
        job = jobs[index]
        data = memoryview(carried + chunk) if carried else chunk
        whole = len(data) - len(data) % _lane_bytes(job.mask)
        carried = bytes(data[whole:])
        facts[index] = facts[index].join(inspect(data[:whole], job.mask, job.wants_checksums))
    return facts


def checksummed(jobs: Sequence[Job], context: Context) -> list[Facts]:
    """Scan a few tensors ahead of the rest. `scan_values` then does not read them again."""
    facts = run_jobs([job._replace(wants_checksums=True) for job in jobs], context)
    _scanned_ahead(context).update(zip((tuple(job.pieces) for job in jobs), facts, strict=True))
    return facts


def _scanned_ahead(context: Context) -> dict[tuple[Piece, ...], Facts]:
    return context.neighbours.remember("values scanned ahead", dict)


def scan_values(model: Model, context: Context) -> list[tuple[Tensor, Facts]]:
    """What each tensor holds. Block types are left to the dialect that knows their insides."""
    extents = [each for each in extents_of(model, context) if not each.dtype.block_bytes]
    packed = model.packed_in_floats(context) if extents else ()
    ahead = _scanned_ahead(context)
    known: dict[int, Facts] = {}
    jobs: dict[int, Job] = {}
    for index, (tensor, dtype, pieces) in enumerate(extents):
        mask = 0 if tensor.name in packed else dtype.non_finite_mask
        if facts := ahead.get(tuple(pieces)):
            known[index] = facts
        elif mask:
            jobs[index] = Job(pieces, mask)
        elif kind_of(tensor):
            (name, start, length), *others = pieces
            probed = min(length, _PROBE_BYTES)
            if any(context.neighbours.read(name, start, probed)):
                known[index] = Facts(has_non_zero=True)
            else:
                jobs[index] = Job([(name, start + probed, length - probed), *others], 0)
    known.update(zip(jobs, run_jobs(list(jobs.values()), context), strict=True))
    return [(extents[index].tensor, known[index]) for index in sorted(known)]


def extents_of(model: Model, context: Context) -> Iterator[Extent]:
    """Each tensor that has bytes, with the pieces of files that hold it, if those are whole."""
    for shard in model.shards if context.payloads != "skip" else ():
        yield from _extents_in(shard, model, context)


def _extents_in(shard: Shard, model: Model, context: Context) -> Iterator[Extent]:
    states = [context.neighbours.state(name) for name in shard.files if is_local(name)]
    for state in states:
        if state.kind == "pointer":
            skip_deep_checks(state, context)
    starts = [0, *accumulate(state.size for state in states if state.kind == "file")]
    if len(starts) <= len(shard.files) or starts[-1] != shard.start + (shard.size or 0):
        return
    for tensor in shard.tensors:
        dtype, size = stored_type(tensor, model), needed_bytes(tensor, model) or 0
        start = shard.start + (tensor.offset or 0)
        end = start + size
        if dtype and 0 <= start < end <= starts[-1] and not context.reported(tensor.at):
            pieces = []
            while start < end:
                index = bisect_right(starts, start) - 1
                length = min(end, starts[index + 1]) - start
                pieces.append((shard.files[index], start - starts[index], length))
                start += length
            yield Extent(tensor, dtype, pieces)
