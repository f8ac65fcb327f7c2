"""The directory of a zip archive. No member is unpacked, so its stated sizes allocate nothing."""

import io
import struct
import warnings
import zipfile
from collections.abc import Callable
from typing import NamedTuple

STORED = zipfile.ZIP_STORED
#: Enough for 100,000 members with the usual names.
MAX_DIRECTORY_BYTES = 1 << 23

_END_MARK, _END_BYTES = b"PK\x05\x06", 22
#: The closing records of zip64, and the longest comment.
_TAIL_BYTES = 76 + _END_BYTES + (1 << 16)
_HEADER_MARK = b"PK\x03\x04"
_HEADER = struct.Struct("<4s22xHH")


class BadZip(Exception):
    """The message completes "the zip archive ..."."""


class NoDirectory(BadZip):
    """The file is cut short, or is no zip archive."""


class DirectoryTooLarge(BadZip):
    """The directory is past `MAX_DIRECTORY_BYTES`."""


class Member(NamedTuple):
    name: str
    #: Where its own header is in the file. `Archive.data_start` finds the data behind that.
    header_start: int
    size: int
    stored_size: int
    method: int
    crc: int


class Archive:
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        """`read` takes a start and a length. Other data may precede the archive. Raises BadZip."""
        self._read = read
        file = _File(read, size)
        last = len(file.tail) - _END_BYTES
        end_record = last if file.tail.startswith(_END_MARK, last) else file.tail.rfind(_END_MARK)
        if not 0 <= end_record <= last:
            raise NoDirectory("has no directory at its end")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError, struct.error):
            raise BadZip("has a damaged directory") from None
        self.directory_start = archive.start_dir
        #: Where the archive ends. Up to 64 KiB of the file may follow.
        self.end = file.tail_start + end_record + _END_BYTES + len(archive.comment)
        self.members = [
            Member(
                e.filename, e.header_offset, e.file_size, e.compress_size, e.compress_type, e.CRC
            )
            for e in archive.infolist()
        ]

    def data_start(self, member: Member) -> int:
        """This takes one small read. Raises BadZip unless all the data precedes the directory."""
        is_inside = 0 <= member.header_start <= self.directory_start
        header = self._read(member.header_start, _HEADER.size) if is_inside else b""
        if len(header) < _HEADER.size or not header.startswith(_HEADER_MARK):
            raise BadZip(f"does not have {member.name} where its directory says")
        _, name_length, extra_length = _HEADER.unpack(header)
        start: int = member.header_start + _HEADER.size + name_length + extra_length
        if start + member.stored_size > self.directory_start:
            raise BadZip(f"ends before {member.name} does")
        return start


class _File(io.RawIOBase):
    """What `zipfile` reads from. Its many small looks at the end of the file share one read."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read = read
        self._size = size
        self._position = 0
        self.tail_start = max(size - _TAIL_BYTES, 0)
        self.tail = read(self.tail_start, size - self.tail_start)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start, left = self._position, max(self._size - self._position, 0)
        length = left if size < 0 else min(size, left)
        if length > MAX_DIRECTORY_BYTES:
            raise DirectoryTooLarge(f"has a directory of more than {MAX_DIRECTORY_BYTES >> 20} MiB")
        self._position += length
        if start < self.tail_start:
            return self._read(start, length)
        return self.tail[start - self.tail_start :][:length]
