"""What the bytes of one tensor hold, gathered chunk by chunk."""

from collections.abc import Iterable
from functools import cache
from typing import Any
from zlib import crc32

from qlint.api import BlockScale, Values

_WORD = 8


def may_be_non_finite(values: Values, data: bytes) -> bool:
    """Goes by the highest byte of each float, and so needs no numpy. `data` has whole values."""
    dtype, size = values.dtype, values.dtype.nbytes(1)
    floats = [BlockScale(0, size, dtype.non_finite_mask)] if dtype.non_finite_mask else []
    for offset, width, mask in dtype.scales or floats:
        highest = offset + width - 1 if values.byte_order == "<" else offset
        if data[highest::size].translate(None, _bytes_without(mask >> 8 * (width - 1))):
            return True
    return False


@cache
def _bytes_without(bits: int) -> bytes:
    return bytes(byte for byte in range(256) if byte & bits != bits)


class Facts:
    """A chunk may end anywhere, even inside a value."""

    def __init__(self, values: Values, *, wants_crc: bool = False) -> None:
        self._dtype = values.dtype
        self._byte_order = values.byte_order
        #: The start of a value or a block that the last chunk has split.
        self._carried = b""
        self._seen_bytes = 0
        self._seen_blocks = 0
        self.crc = 0 if wants_crc else None
        #: False if only a sample was read. The rest then speaks of that sample.
        self.is_whole = True
        #: Whether every value is zero, of either sign.
        self.is_blank = True
        #: In bytes: the zeros at each end, and those in whole words of zeros anywhere.
        self.leading_zeros = 0
        self.trailing_zeros = 0
        self.zeros = 0
        #: Counts of floats, or of blocks by their scales. Each takes in the next.
        self.non_zeros = 0
        self.non_finite = 0
        self.minus_infinities = 0
        #: The index of the first such value or block, and its bytes.
        self.first_non_finite: tuple[int, bytes] | None = None

    @property
    def may_be_blank(self) -> bool:
        return self.is_blank or not (self.is_whole or self._seen_bytes)

    @classmethod
    def unread(cls, values: Values) -> "Facts":
        facts = cls(values)
        facts.is_whole = facts.is_blank = False
        return facts

    @classmethod
    def sampled(cls, values: Values, runs: Iterable[tuple[int, bytes]]) -> "Facts":
        """Each run has its offset in the tensor, and holds whole values."""
        facts = cls(values)
        for offset, data in runs:
            facts._seen_blocks = offset // values.dtype.nbytes(1)
            facts.add(memoryview(data))
        facts.is_whole = False
        facts.leading_zeros = facts.trailing_zeros = 0
        return facts

    def add(self, chunk: memoryview) -> None:
        if self.crc is not None:
            self.crc = crc32(chunk, self.crc)
        self._count_zeros(chunk)
        if not self._dtype.non_finite_mask:
            self.is_blank = self.leading_zeros == self._seen_bytes
        if self._dtype.has_floats:
            self._add_floats(chunk)

    def _count_zeros(self, chunk: memoryview) -> None:
        import numpy

        words = numpy.frombuffer(chunk, "u8", len(chunk) // _WORD)
        self.zeros += _WORD * (len(words) - int(numpy.count_nonzero(words)))
        if self.leading_zeros == self._seen_bytes:
            start = bytes(chunk[:_WORD] if any(chunk[:_WORD]) else chunk)
            self.leading_zeros += len(start) - len(start.lstrip(b"\0"))
        end = bytes(chunk[-_WORD:] if any(chunk[-_WORD:]) else chunk)
        if kept := end.rstrip(b"\0"):
            self.trailing_zeros = len(end) - len(kept)
        else:
            self.trailing_zeros += len(end)
        self._seen_bytes += len(chunk)

    def _add_floats(self, chunk: memoryview) -> None:
        size = self._dtype.nbytes(1)
        if self._carried:
            missing = size - len(self._carried)
            self._carried += chunk[:missing]
            chunk = chunk[missing:]
            if len(self._carried) < size:
                return
            self._add_blocks(memoryview(self._carried), size)
        whole = len(chunk) - len(chunk) % size
        self._carried = bytes(chunk[whole:])
        if whole:
            self._add_blocks(chunk[:whole], size)

    def _add_blocks(self, data: memoryview, size: int) -> None:
        """A plain float is a block of one."""
        found = self._judge_scales(data, size) if self._dtype.scales else self._judge(data, size)
        if len(found) and self.first_non_finite is None:
            index = int(found[0])
            block = bytes(data[index * size : (index + 1) * size])
            self.first_non_finite = self._seen_blocks + index, block
        self.non_finite += len(found)
        self._seen_blocks += len(data) // size

    def _judge(self, data: memoryview, width: int) -> Any:
        """The indexes of the floats that are not finite."""
        import numpy

        mask = self._dtype.non_finite_mask
        floats = numpy.frombuffer(data, f"{self._byte_order}u{width}")
        # Without its sign, a float's bits sort as its size does, with NaN and Infinity on top.
        sizes = floats & (mask | (mask - 1))
        self.non_zeros += int(numpy.count_nonzero(sizes))
        self.is_blank = self.non_zeros == 0
        if sizes.max() < mask:
            return ()
        if width > 1:  # in most types of one byte, these bits are a NaN
            sign = 1 << (8 * width - 1)
            self.minus_infinities += int(numpy.count_nonzero(floats == sign | mask))
        return numpy.flatnonzero(sizes >= mask)

    def _judge_scales(self, data: memoryview, size: int) -> Any:
        """The indexes of the blocks with a scale that is not finite."""
        import numpy

        hits = []
        for offset, width, mask in self._dtype.scales:
            kind = f"{self._byte_order}u{width}"
            scales = numpy.ndarray((len(data) // size,), kind, data, offset, (size,))
            hits.append(scales & numpy.array(mask, kind) == mask)
        join = numpy.all if self._dtype.is_scale_scattered else numpy.any
        return numpy.flatnonzero(join(hits, axis=0))
