"""The local file system."""

import errno
import os
import re
import stat
from collections.abc import Iterator, Mapping, Set
from io import BufferedReader

from qlint.api.files import RecordedChecksum
from qlint.sources.git import GitError, Repository, repository_root
from qlint.sources.source import CHUNK_BYTES, Kind, Source, hub_checksum

# Non-blocking, in case a file turns into a FIFO after it was looked at.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_MOST_LINKS = 40


class Disk(Source):
    def list(self, folder: str) -> Mapping[str, Kind]:
        with os.scandir(folder) as entries:
            return {entry.name: _kind(entry) for entry in entries}

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def size(self, path: str) -> int:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        if not os.access(path, os.R_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        return status.st_size

    def read(self, path: str, start: int, length: int) -> bytes:
        with _open(path) as file:
            file.seek(start)
            return file.read(length)

    def stream(self, path: str, start: int, length: int) -> Iterator[memoryview]:
        buffer = memoryview(bytearray(min(length, CHUNK_BYTES)))
        with _open(path) as file:
            file.seek(start)
            while length and (count := file.readinto(buffer[:length])):
                yield buffer[:count]
                length -= count

    def repository_root(self, folder: str) -> str | None:
        return repository_root(folder)

    def link_target(self, path: str) -> str | None:
        return os.readlink(path) if os.path.islink(path) else None

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def modified_at(self, path: str) -> float | None:
        return os.path.getmtime(path)

    def known_checksum(self, path: str) -> RecordedChecksum | None:
        """Links are followed one by one: a blob may itself be a link to a file of another name."""
        for _ in range(_MOST_LINKS):
            folder, name = os.path.split(path)
            folder = os.path.realpath(folder)
            if checksum := _checksum_in_name(folder, name):
                return checksum
            target = self.link_target(path)
            if target is None:
                break
            path = os.path.join(folder, target)
        return None

    def ignored_paths(self, folder: str) -> Set[str]:
        root = self.repository_root(folder)
        if root is None:
            return frozenset()

        try:
            return Repository(root).ignored_paths(folder)
        except GitError:
            return frozenset()

    def why_unwritable(self, path: str) -> str | None:
        if not os.access(path, os.W_OK):
            return "it is read-only"
        if not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
            return "its folder is read-only"
        if (links := os.stat(path).st_nlink) > 1:
            return f"it has {links} hard links, which replacing it would break"
        return None


def read_local(path: str) -> bytes:
    """A file of the user's own, such as a baseline or a schema."""
    Disk().size(path)  # refuses a FIFO or a device
    with _open(path) as file:
        return file.read()


def _checksum_in_name(folder: str, name: str) -> RecordedChecksum | None:
    """Ollama's store and the Hub's cache name a file after its content."""
    if match := re.fullmatch("sha256-([0-9a-f]{64})", name):
        return RecordedChecksum("sha256", match[1], "the name of its blob")
    parent, last = os.path.split(folder)
    if last == "blobs" and os.path.isdir(os.path.join(parent, "snapshots")):
        return hub_checksum(name, "the name of its blob")
    return None


def _open(path: str) -> BufferedReader:
    return open(path, "rb", opener=lambda name, _: os.open(name, _READ_FLAGS))


def _kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_file(follow_symlinks=False):
        return "file"
    if entry.is_dir(follow_symlinks=False):
        return "folder"
    return "link" if entry.is_symlink() else "other"
