"""Bounded, cached reading from a source, and telling a file from a pointer that stands for it."""

import os
import re
from collections.abc import Mapping

from qlint.api import FileState, Unreadable
from qlint.errors import reason
from qlint.sources.cache import Cache
from qlint.sources.source import Kind, Source

#: The head of a file settles its dialect, and holds most binary headers whole.
HEAD_BYTES = 1 << 16
_HEADS_BUDGET = 16 << 20
_MISSING = FileState("missing")

LONGEST_POINTER = 1024
# Git LFS still reads the pointers that it wrote under its two earlier names.
_LFS_OPENINGS = (
    b"version https://git-lfs",
    b"version https://hawser.github.com/",
    b"version http://git-media.io/",
)


class Files:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._listings: dict[str, Mapping[str, Kind]] = {}
        self._states: dict[str, FileState] = {}
        self._heads: Cache[str, bytes] = Cache(_HEADS_BUDGET)

    def listing(self, folder: str) -> Mapping[str, Kind]:
        """Empty if the folder cannot be read."""
        folder = os.path.abspath(folder)
        if folder not in self._listings:
            try:
                self._listings[folder] = self.source.list(folder)
            except (OSError, ValueError):
                self._listings[folder] = {}
        return self._listings[folder]

    def state(self, path: str) -> FileState:
        if path not in self._states:
            folder, name = os.path.split(path)
            # The listing makes letter case count on every file system, as on a web server.
            is_listed = name in self.listing(folder)
            self._states[path] = self.look_at(path) if is_listed else _MISSING
        return self._states[path]

    def look_at(self, path: str) -> FileState:
        try:
            size = self.source.size(path)
            pointer = pointer_state(self.head(path)) if size <= LONGEST_POINTER else None
        except FileNotFoundError:
            return _annex_state(self.source.link_target(path) or "") or _MISSING
        except OSError as error:
            return FileState("unreadable", reason=reason(error))
        return pointer or FileState("file", size)

    def head(self, path: str) -> bytes:
        key = os.path.abspath(path)
        head = self._heads.get(key)
        if head is None:
            head = self.source.read(path, 0, min(HEAD_BYTES, self.source.size(path)))
            self._heads.keep(key, head, len(head))
        return head

    def read(self, path: str, start: int, length: int) -> bytes:
        """Never asks for more than the file has, whatever length a header claims."""
        if start + length <= HEAD_BYTES:
            return self.head(path)[start : start + length]
        known = self._states.get(path, _MISSING)
        size = known.size if known.kind == "file" else self.source.size(path)
        length = min(length, size - start)
        return self.source.read(path, start, length) if length > 0 else b""

    def whole(self, path: str) -> bytes:
        return self.read(path, 0, self.source.size(path))


def pointer_state(head: bytes) -> FileState | None:
    """The unfetched file that a pointer of Git LFS or git-annex stands for, if this is one."""
    head = head[:LONGEST_POINTER].removeprefix(b"\xef\xbb\xbf")
    if head.startswith(b"/annex/objects/"):
        return _annex_state(head.decode(errors="replace").partition("\n")[0])
    if head.startswith(_LFS_OPENINGS) and (size := re.search(rb"(?m)^size (\d{1,20})\r?$", head)):
        return FileState("pointer", int(size[1]))
    return None


def _annex_state(target: str) -> FileState | None:
    """A key is `BACKEND-s<size>--<name>`. One that was made from a URL may have no size."""
    if "/annex/objects/" not in target:
        return None
    fields = target.rpartition("/")[2].partition("--")[0]
    size = re.search(r"-s(\d{1,20})(?:-|$)", fields)
    if size is None:
        return FileState("pointer", reason="git-annex", has_size=False)
    return FileState("pointer", int(size[1]), "git-annex")


def served_pointer(state: FileState) -> Unreadable:
    """On the Hub a pointer is no file that is yet to be fetched: it is all that a loader gets."""
    return Unreadable(
        f"a {state.keeper} pointer is served in place of the file's content",
        rule="lfs-pointer",
        help="fetch the content, and upload the file again",
        severity="error",
    )
