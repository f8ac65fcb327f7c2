"""What the engine needs of a place that holds files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from typing import Literal

from qlint.sources.paths import relative_within

Kind = Literal["file", "folder", "link", "other"]
#: Called with a label, the bytes done and the bytes in all.
Progress = Callable[[str, int, int], None]
#: A multiple of 8, so that no chunk splits a value.
CHUNK_BYTES = 1 << 20


class Source(ABC):
    """A tree of files. It fails with `OSError`, and can be pickled for a worker process.

    Paths are absolute, or relative to the working folder. A source that is not the disk chooses
    a folder to appear in, and the local configuration of that folder governs it.
    """

    #: True for somebody else's files. Reading them is slow, and they cannot turn findings off.
    is_remote = False
    #: True for a commit that is being made, which can tell what it loses.
    is_commit = False
    #: True if only what git keeps is to be judged, whether or not a commit is being made.
    is_for_hook = False
    #: Between two streams of a file, a gap up to this long is read too.
    longest_gap = 0

    @abstractmethod
    def list(self, folder: str) -> Mapping[str, Kind]:
        """What a folder holds. Links are not followed."""

    @abstractmethod
    def is_folder(self, path: str) -> bool:
        """Follows links, and never fails."""

    @abstractmethod
    def size(self, path: str) -> int:
        """The size of a regular file, or of the one that a link leads to. Anything else fails."""

    @abstractmethod
    def read(self, path: str, start: int, length: int) -> bytes:
        """Up to `length` bytes of what `list` or `size` has shown to be a regular file."""

    @abstractmethod
    def repository_root(self, folder: str) -> str | None:
        """The root of the repository that holds an absolute folder."""

    def stream(self, path: str, start: int, length: int) -> Iterator[memoryview]:
        """A range in chunks, each valid until the next. All but the last are `CHUNK_BYTES` long."""
        for offset in range(start, start + length, CHUNK_BYTES):
            yield memoryview(self.read(path, offset, min(CHUNK_BYTES, start + length - offset)))

    def label(self, path: str) -> str:
        """The path as reports show it."""
        return path

    def link_target(self, path: str) -> str | None:
        """What a link says. None if the path is no link."""
        return None

    def real_path(self, path: str) -> str:
        """The absolute path, with every link followed."""
        return os.path.abspath(path)

    def ignored_paths(self, folder: str) -> Set[str]:
        """The absolute paths that git ignores, in and above a folder. Empty without git."""
        return frozenset()

    def removed_paths(self) -> Collection[str]:
        """Files that the change being checked takes away."""
        return ()

    def why_absent(self, manifest: str, name: str) -> str:
        """What became of a neighbour that is missing, if it is known to have been lost."""
        return ""

    def why_unwritable(self, path: str) -> str | None:
        """What keeps a fix from being written to a file."""
        return "it is not a local file"

    def enclosing_tree(self, folder: str) -> str | None:
        """The repository around an absolute folder, or else the working folder if it is inside."""
        working = os.getcwd()
        is_inside = relative_within(folder, working) is not None
        return self.repository_root(folder) or (working if is_inside else None)

    def leaves(self, path: str, folder: str) -> bool:
        """Whether links lead `path` out of `folder`."""
        return relative_within(self.real_path(path), self.real_path(folder)) is None
