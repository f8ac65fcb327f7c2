"""Moving through a header without trusting any of its lengths."""

from collections.abc import Callable, Iterator
from struct import Struct, calcsize, unpack
from typing import Any

from qlint.api import Unreadable, plural
from qlint.rules.readers.file_kinds import COPY_AGAIN

#: A longer string is stepped over, and only its length is kept.
LONGEST_KEPT = 0xFFFF
LENGTH_BYTES = 8
# Five times what the largest known vocabulary has, in tokens and merges together.
_MOST_ENTRIES = 1 << 22
_FIRST_CHUNK = 1 << 16
_LARGEST_CHUNK = 1 << 21


class Cursor:
    """Holds one chunk of the file at a time. Chunks grow, since each read may be a request."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, order: str) -> None:
        """`order` is the byte order as `struct` spells it."""
        self.position = 0
        self.size = size
        #: What is being read, for messages.
        self.inside = "the header"
        self._read = read
        self._order = order
        self._chunk = b""
        self._chunk_start = 0
        self._chunk_bytes = _FIRST_CHUNK
        self._entries = 0

    def corrupt(self, message: str, start: int) -> Unreadable:
        return Unreadable(
            message, help=f"the header is corrupt: {COPY_AGAIN}", span=(start, self.position)
        )

    def skip(self, length: int) -> None:
        if length > self.size - self.position:
            raise self._truncated()
        self.position += length

    def take(self, length: int) -> bytes:
        start = self.position
        self.skip(length)
        if self.position > self._chunk_start + len(self._chunk):
            self._load(start, length)
        return self._chunk[start - self._chunk_start : self.position - self._chunk_start]

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        layout = f"{self._order}{count}{code}"
        return unpack(layout, self.take(calcsize(layout)))

    def number(self, code: str) -> Any:
        return self.numbers(code, 1)[0]

    def count(self, noun: str, least_bytes: int, code: str = "Q") -> int:
        """A count of things that take at least `least_bytes` each, if the file can hold them."""
        start = self.position
        count: int = self.number(code)
        remaining = self.size - self.position
        if count * least_bytes > remaining:
            raise Unreadable(
                f"the file is truncated or corrupt: {self.inside} claims {plural(count, noun)}, "
                f"and the file ends {plural(remaining, 'byte')} later",
                help=COPY_AGAIN,
                span=(start, self.position),
            )
        return count

    def admit(self, entries: int) -> None:
        """Bound the work: in a large file, even an absurd count fits into the bytes that remain."""
        self._entries += entries
        if self._entries > _MOST_ENTRIES:
            raise Unreadable(
                f"with {self.inside}, the header has over {_MOST_ENTRIES} entries",
                rule="input-too-large",
                help=f"the header is probably corrupt: {COPY_AGAIN}",
                span=(self.position - LENGTH_BYTES, self.position),
            )

    def string(self) -> bytes | None:
        """None if it is too long to keep."""
        length = self.count("byte", 1)
        if length <= LONGEST_KEPT:
            return self.take(length)
        self.skip(length)
        return None

    def strings(self, count: int) -> Iterator[bytes | None]:
        """`string` many times over. Nearly all of a header is this, so the loop is kept tight."""
        length_at = Struct(f"{self._order}Q").unpack_from
        while count:
            chunk, chunk_end = self._chunk, len(self._chunk)
            offset = self.position - self._chunk_start
            while count and (start := offset + LENGTH_BYTES) <= chunk_end:
                end = start + length_at(chunk, offset)[0]
                if end > chunk_end:
                    break
                yield chunk[start:end]
                offset = end
                count -= 1
            self.position = self._chunk_start + offset
            if count:  # this one lies across the end of the chunk
                yield self.string()
                count -= 1

    def _load(self, start: int, length: int) -> None:
        wanted = min(max(length, self._chunk_bytes), self.size - start)
        self._chunk, self._chunk_start = self._read(start, wanted), start
        self._chunk_bytes = min(2 * self._chunk_bytes, _LARGEST_CHUNK)
        if len(self._chunk) < length:  # it has shrunk since it was measured
            self.size = start + len(self._chunk)
            raise self._truncated()

    def _truncated(self) -> Unreadable:
        return Unreadable(
            f"the file is truncated: it ends after {plural(self.size, 'byte')}, in {self.inside}",
            help=COPY_AGAIN,
            span=(min(self.position, self.size), self.size),
        )


def as_text(raw: bytes) -> str:
    """Loaders take any bytes for a string."""
    return raw.decode("utf-8", "backslashreplace")
