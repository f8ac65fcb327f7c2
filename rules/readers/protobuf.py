"""Protobuf's wire format, read through a window so that a long value costs nothing to pass."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

VARINT, EIGHT_BYTES, SIZED, FOUR_BYTES = 0, 1, 2, 5

_LONGEST_VARINT = 10
_LONGEST_FIELD_HEAD = 2 * _LONGEST_VARINT
_FIRST_WINDOW, _LARGEST_WINDOW = 1 << 13, 1 << 20


class WireField(NamedTuple):
    tag: int
    #: The value, if it is a varint.
    varint: int
    start: int
    content_start: int
    end: int


class Malformed(Exception):
    """The bytes are no protobuf message."""

    def __init__(self, reason: str, position: int, claimed_end: int | None = None) -> None:
        super().__init__(reason)
        self.position = position
        #: Where the field would end, if its fault is that it does not fit.
        self.claimed_end = claimed_end


def read_varint(buffer: bytes, index: int) -> tuple[int, int]:
    """A signed 64-bit value, and the index after it. Raises IndexError if it does not end."""
    value = 0
    for shift in range(0, 7 * _LONGEST_VARINT, 7):
        byte = buffer[index]
        index += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            value &= (1 << 64) - 1
            return value - (1 << 64) if value >> 63 else value, index
    raise IndexError


class Wire:
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        """`read` takes a start and a length."""
        self._read = read
        self.size = size
        self._window = b""
        self._start = self._end = 0
        self._window_size = _FIRST_WINDOW

    def take(self, start: int, end: int) -> bytes:
        if start < self._start or end > self._end:
            self._move(start, end - start)
        return self._window[start - self._start : end - self._start]

    def fields(self, start: int, end: int) -> Iterator[WireField]:
        """The fields of the message in a range. None of them reaches past its end."""
        while start < end:
            if start < self._start or start + _LONGEST_FIELD_HEAD > self._end:
                self._move(start, _LONGEST_FIELD_HEAD)
            window, base = self._window, self._start
            index = start - base
            tag, value = window[index], window[index + 1]
            wire_type = tag & 7
            if tag | value < 0x80 and wire_type in (SIZED, VARINT):  # most fields are this short
                content = start + 1
                after_varint = start + 2
            else:
                tag, value, content, after_varint = self._long_head(start)
                wire_type = tag & 7
            if tag < 8:
                raise Malformed("a field has the number 0", start)
            if wire_type == SIZED:
                content, field_end = after_varint, after_varint + value % (1 << 64)
            elif wire_type == VARINT:
                field_end = after_varint
            elif wire_type in (FOUR_BYTES, EIGHT_BYTES):
                field_end = content + (4 if wire_type == FOUR_BYTES else 8)
            else:
                raise Malformed("a field has a wire type that models do not use", start)
            if field_end > end:
                raise Malformed("a field runs past the end of what holds it", start, field_end)
            yield WireField(tag, value, start, content, field_end)
            start = field_end

    def _long_head(self, start: int) -> tuple[int, int, int, int]:
        """The tag, the varint that follows it if one does, and where each of the two ends."""
        try:
            tag, after_tag = read_varint(self._window, start - self._start)
            value, after_value = 0, after_tag
            if tag & 7 in (SIZED, VARINT):
                value, after_value = read_varint(self._window, after_tag)
        except IndexError:
            raise Malformed(f"a number is longer than {_LONGEST_VARINT} bytes", start) from None
        return tag, value, self._start + after_tag, self._start + after_value

    def _move(self, start: int, needed: int) -> None:
        """The window grows while the reading goes straight on, and shrinks after a jump."""
        goes_on = self._start <= start <= self._end + self._window_size
        self._window_size = (
            min(2 * self._window_size, _LARGEST_WINDOW) if goes_on else _FIRST_WINDOW
        )
        # Past the end of the file come zeros, so that a cut shows as a field that does not fit.
        self._window = self._read(start, max(needed, self._window_size)).ljust(needed, b"\0")
        self._start, self._end = start, start + len(self._window)
