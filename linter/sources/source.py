"""What the engine needs of a place that holds files."""

import errno
import os
import re
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from typing import Literal

from qlint.api.files import RecordedChecksum
from qlint.sources.paths import relative_within

Kind = Literal["file", "folder", "link", "other"]
#: Called with a label, the bytes done and the bytes in all.
Progress = Callable[[str, int, int], None]
#: A multiple of 8, so that no chunk splits a value.
CHUNK_BYTES = 1 << 20
_BLOCKS_BUDGET = 64 << 20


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

    def is_fetched_whole(self, path: str) -> bool:
        """Whether reading some of a file has led to downloading all of it."""
        return False

    def label(self, path: str) -> str:
        """The path as reports show it."""
        return path

    def link_target(self, path: str) -> str | None:
        """What a link says. None if the path is no link."""
        return None

    def real_path(self, path: str) -> str:
        """The absolute path, with every link followed."""
        return os.path.abspath(path)

    def modified_at(self, path: str) -> float | None:
        """When a regular file was last written, in seconds since 1970. None if that is unknown."""
        return None

    def known_checksum(self, path: str) -> RecordedChecksum | None:
        """What the source itself says that a regular file hashes to."""
        return None

    def ignored_paths(self, folder: str) -> Set[str]:
        """The absolute paths that git ignores, in and above a folder. Empty without git."""
        return frozenset()

    def removed_paths(self) -> Collection[str]:
        """Files that the change being checked takes away."""
        return ()

    def why_absent(self, manifest: str, name: str) -> str:
        """What became of a neighbour that is missing, if it is known to have been lost."""
        return ""

    def is_left_out(self, path: str) -> bool:
        """Whether the work tree may lack a file of this source without having lost it."""
        return False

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


def hub_checksum(digest: str, keeper: str) -> RecordedChecksum | None:
    """The Hub knows a large file by its SHA-256, and any other as Git does."""
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", digest):
        return None
    return RecordedChecksum("sha256" if len(digest) == 64 else "git-sha1", digest, keeper)


class ListedSource(Source):
    """A source whose files are all known from one listing."""

    #: Content is fetched in blocks of this length.
    block_bytes: int

    def __init__(self, root: str, sizes: Mapping[str, int]) -> None:
        """`root` is the absolute folder that it appears in, and paths in `sizes` start there."""
        self._root = root
        self._sizes = sizes
        #: The latest ones that were fetched, by their file and their number.
        self._blocks: OrderedDict[tuple[str, int], bytes] = OrderedDict()
        self._folders: dict[str, dict[str, Kind]] = defaultdict(dict, {"": {}})
        for path in sizes:
            kind: Kind = "file"
            while path:
                path, _, name = path.rpartition("/")
                self._folders[path][name] = kind
                kind = "folder"

    def _inside(self, path: str) -> str:
        """The path as the listing has it."""
        inside = relative_within(os.path.abspath(path), self._root)
        if inside is None or (inside not in self._sizes and inside not in self._folders):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.label(path))
        return inside

    def list(self, folder: str) -> Mapping[str, Kind]:
        inside = self._inside(folder)
        if inside not in self._folders:
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), self.label(folder))
        return self._folders[inside]

    def is_folder(self, path: str) -> bool:
        return relative_within(os.path.abspath(path), self._root) in self._folders

    def size(self, path: str) -> int:
        inside = self._inside(path)
        if inside not in self._sizes:
            raise OSError(errno.EINVAL, "not a regular file", self.label(path))
        return self._sizes[inside]

    def read(self, path: str, start: int, length: int) -> bytes:
        inside = self._inside(path)
        end = min(start + length, self.size(path))
        if end <= start:
            return b""
        numbers = range(start // self.block_bytes, (end - 1) // self.block_bytes + 1)
        first = numbers[0] * self.block_bytes
        return b"".join(self._read_blocks(inside, numbers))[start - first : end - first]

    @abstractmethod
    def _read_blocks(self, inside: str, numbers: range) -> Iterable[bytes]:
        """These blocks of a listed file, in order."""

    def _keep(self, inside: str, number: int, block: bytes) -> None:
        self._blocks[inside, number] = block
        if len(self._blocks) * self.block_bytes > _BLOCKS_BUDGET:
            self._blocks.popitem(last=False)

    def repository_root(self, folder: str) -> str | None:
        return None if relative_within(folder, self._root) is None else self._root
