"""With `--deep`: the scales and values that the tensors hold.

The shared scan knows neither the inside of a block nor the other byte order.
"""

from collections.abc import Iterator
from functools import reduce

from qlint.api import Cause, Context, Problem, listing, quote
from qlint.rules.checks.values.rules import payload_all_zero, payload_non_finite
from qlint.rules.checks.values.scan import facts_of, is_mask
from qlint.rules.checks.values.zeros import kind_of
from qlint.rules.dialects.gguf.ggml_types import TYPES, GgmlType
from qlint.rules.dialects.gguf.layout import Placed, place_tensors
from qlint.rules.dialects.gguf.model import Gguf

#: The first bytes of a healthy weight nearly always show that it is not blank.
_PROBE_BYTES = 256


def _readable(gguf: Gguf, context: Context) -> list[Placed]:
    """The tensors whose bytes are known. With a wrong offset or size, any value could be read."""
    if context.payloads == "skip":
        context.skip("payloads", "Payloads turned off", "file checks")
        return []
    if gguf.data_start is None or not gguf.complete or context.reported(Cause.SIZES):
        return []
    return [each for each in context.derive(place_tensors, gguf) if each.size]


def _byte_range(placed: Placed, gguf: Gguf, context: Context) -> tuple[str, int, int]:
    return context.name, (gguf.data_start or 0) + placed.start, placed.size or 0


@payload_non_finite.also(on=Gguf)
def non_finite(gguf: Gguf, context: Context) -> Iterator[Problem]:
    scanned = [each for each in _readable(gguf, context) if _type_of(each).floats]
    ranges = [_byte_range(each, gguf, context) for each in scanned]
    order = ">" if gguf.is_big_endian else "<"
    done = [0] * len(scanned)
    first_blocks: dict[int, int] = {}
    for index, chunk in context.neighbours.stream("value scan", ranges):
        if index not in first_blocks:
            block = _first_bad_block(chunk, done[index], _type_of(scanned[index]), order)
            if block is not None:
                first_blocks[index] = block
        done[index] += len(chunk)
    first_blocks = {
        index: block
        for index, block in first_blocks.items()
        if not _holds_a_mask(scanned[index], ranges[index], order, context)
    }
    if not first_blocks:
        return
    index, block = next(iter(first_blocks.items()))
    tensor, dtype = scanned[index].tensor, _type_of(scanned[index]).dtype
    names = listing([quote(scanned[each].tensor.name) for each in first_blocks])
    where = f"the scale of block {block}" if dtype.block_bytes else f"value {block}"
    block_bytes = dtype.nbytes(1)
    start = ranges[index][1] + block * block_bytes
    yield Problem(
        tensor.at,
        f"NaN or Infinity in the data of {names}, first in {where}",
        help="llama.cpp loads it and gives wrong output: download or quantize the model again",
        span=(start, start + block_bytes),
    )


def _holds_a_mask(
    placed: Placed, byte_range: tuple[str, int, int], order: str, context: Context
) -> bool:
    dtype = _type_of(placed).dtype
    if dtype.block_bytes or kind_of(placed.tensor):
        return False  # not worth a second reading
    chunks = (chunk for _, chunk in context.neighbours.stream("mask scan", [byte_range]))
    return is_mask(placed.tensor, facts_of(chunks, dtype, order))


def _type_of(placed: Placed) -> GgmlType:
    return TYPES[placed.tensor.dtype or ""]


def _first_bad_block(chunk: memoryview, done: int, kind: GgmlType, order: str) -> int | None:
    """`done` bytes of the tensor came before. Chunks split blocks, but never a float."""
    import numpy

    stride = kind.dtype.nbytes(1)
    hits = []
    for offset, width, mask in kind.floats:
        first = (offset - done) % stride
        count = len(range(first, len(chunk), stride))
        if count == 0:
            continue
        values = numpy.ndarray((count,), f"{order}u{width}", chunk, first, (stride,))
        masked = values & numpy.array(mask, values.dtype)
        found = numpy.flatnonzero(masked == mask) if masked.max() == mask else numpy.arange(0)
        hits.append(found + (done + first) // stride)
    if not hits:
        return None
    blocks = reduce(numpy.intersect1d, hits) if kind.is_scattered else numpy.concatenate(hits)
    return int(blocks.min()) if len(blocks) else None


@payload_all_zero.also(on=Gguf)
def blank_weights(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A downloader reserves the whole file first, so one that is stopped leaves a sound header."""
    weights = [each for each in _readable(gguf, context) if kind_of(each.tensor) == "weight"]
    weights.sort(key=lambda each: each.start)
    blank = [each for each in weights if _is_zero(_byte_range(each, gguf, context), context)]
    if not blank:
        return
    names = listing([quote(each.tensor.name) for each in blank])
    message = f"the weight {names} is" if len(blank) == 1 else f"the weights {names} are"
    at_end = ", at the end of the file" if blank == weights[-len(blank) :] else ""
    _, start, size = _byte_range(blank[0], gguf, context)
    yield Problem(
        blank[0].tensor.at,
        f"{message} all zeros{at_end}",
        help="the download may not have finished: resume it, or compare the file's checksum",
        span=(start, start + size),
    )


def _is_zero(byte_range: tuple[str, int, int], context: Context) -> bool:
    name, start, size = byte_range
    if any(context.neighbours.read(name, start, min(size, _PROBE_BYTES))):
        return False
    chunks = context.neighbours.stream("zero scan", [byte_range])
    return all(bytes(chunk) == bytes(len(chunk)) for _, chunk in chunks)
