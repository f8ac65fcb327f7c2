"""The files of a Git revision, read without a checkout. They appear where the work tree is."""

import errno
import os
import re
from collections.abc import Generator, Iterable
from functools import cached_property

from qlint.errors import UsageError
from qlint.sources.disk import Disk
from qlint.sources.files import LONGEST_POINTER
from qlint.sources.git import GitError, Repository
from qlint.sources.lfs import find_store, stored_object
from qlint.sources.paths import relative_within
from qlint.sources.source import ListedSource

_BLOCK_BYTES = 1 << 14
#: Of a file up to this long, even the blocks that are passed over are kept.
_SMALL_FILE = 16 << 20
_LINK_MODE = "120000"
_MOST_LINKS = 40
_PARTIAL_CLONE = "this partial clone lacks its files, so clone without `--filter`"


class Revision(ListedSource):
    block_bytes = _BLOCK_BYTES

    def __init__(self, root: str, name: str) -> None:
        self._repository = Repository(root)
        self._name = name
        self._blobs: dict[str, str] = {}
        self._links: set[str] = set()
        #: For each small file that was looked at, its object in Git LFS if it has one.
        self._objects: dict[str, str | None] = {}
        sizes = {}
        for entry in _list_tree(self._repository, name):
            record, _, path = entry.partition("\t")
            mode, kind, blob, size = record.split()
            if kind == "blob":
                # A partial clone lacks some blobs. Reading one then fails, as it should.
                self._blobs[path], sizes[path] = blob, int(size) if size.isdecimal() else 1
            if mode == _LINK_MODE:
                self._links.add(path)
        super().__init__(root, sizes)
        for path in self._links:
            folder, _, link = path.rpartition("/")
            self._folders[folder][link] = "link"
        #: Git cannot seek, so the last file stays open: its path, and the next block's number.
        self._position = "", 0
        self._pipe: Generator[bytes, None, None] | None = None

    def close(self) -> None:
        if self._pipe:
            self._pipe.close()
        self._pipe = None

    def label(self, path: str) -> str:
        return f"{self._name}:{relative_within(os.path.abspath(path), self._root) or ''}"

    def _inside(self, path: str) -> str:
        return super()._inside(self.real_path(path))

    def is_folder(self, path: str) -> bool:
        return super().is_folder(self.real_path(path))

    def size(self, path: str) -> int:
        stored = self._lfs_object(path)
        return Disk().size(stored) if stored else super().size(path)

    def read(self, path: str, start: int, length: int) -> bytes:
        stored = self._lfs_object(path)
        return Disk().read(stored, start, length) if stored else super().read(path, start, length)

    @cached_property
    def _lfs_store(self) -> str | None:
        return find_store(self._repository)

    def _lfs_object(self, path: str) -> str | None:
        inside = self._inside(path)
        if not 0 < self._sizes.get(inside, 0) <= LONGEST_POINTER or self._lfs_store is None:
            return None
        if inside not in self._objects:
            self._objects[inside] = stored_object(self._block(inside, 0), self._lfs_store)
        return self._objects[inside]

    def is_left_out(self, path: str) -> bool:
        return self._repository.is_sparse(path)

    def link_target(self, path: str) -> str | None:
        folder, name = os.path.split(os.path.abspath(path))
        return self._target(os.path.join(self.real_path(folder), name))

    def _target(self, path: str) -> str | None:
        inside = relative_within(path, self._root)
        if inside is None or inside not in self._links:
            return None
        return os.fsdecode(self._block(inside, 0))

    def real_path(self, path: str) -> str:
        path = os.path.abspath(path)
        inside = relative_within(path, self._root)
        if not inside or not self._links:
            return path
        reached, steps, followed = self._root, inside.split("/")[::-1], 0
        while steps:
            step = os.path.normpath(os.path.join(reached, steps.pop()))
            target = self._target(step)
            if target is None:
                reached = step
            elif (followed := followed + 1) > _MOST_LINKS:
                return os.path.join(step, "loop")  # nothing lies below a link
            else:
                reached = os.sep if target.startswith("/") else reached
                steps += target.split("/")[::-1]
        return reached

    def _read_blocks(self, inside: str, numbers: range) -> Iterable[bytes]:
        return (self._block(inside, number) for number in numbers)

    def _block(self, inside: str, wanted: int) -> bytes:
        if (inside, wanted) in self._blocks:
            return self._blocks[inside, wanted]
        open_path, first = self._position
        if self._pipe is None or open_path != inside or first > wanted:
            self.close()
            self._pipe, first = self._repository.read_blob(self._blobs[inside], _BLOCK_BYTES), 0
        size = self._sizes[inside]
        for number in range(first, wanted + 1):
            block = next(self._pipe, b"")
            if len(block) != min(_BLOCK_BYTES, size - number * _BLOCK_BYTES):
                self.close()
                raise OSError(errno.EIO, "not in this clone", f"{self._name}:{inside}")
            if number == wanted or size <= _SMALL_FILE:
                self._keep(inside, number, block)
        self._position = inside, wanted + 1
        return block


def _list_tree(repository: Repository, name: str) -> list[str]:
    try:
        lookup = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{tree}}")
        tree = repository.run(*lookup, statuses=(0, 1)).decode().strip()
        if not tree and _precedes_history(repository, name):
            return []
        if not tree:
            raise UsageError(f"--against {name} is no path and no revision: {_advice(repository)}")
        listing = repository.run("ls-tree", "-r", "-l", "-z", "--full-tree", tree)
    except GitError as error:
        cause = _PARTIAL_CLONE if "fetch" in str(error) else str(error)
        raise UsageError(f"--against cannot read the revision {name}: {cause}") from None
    return [os.fsdecode(entry) for entry in listing.split(b"\0") if entry]


def _precedes_history(repository: Repository, name: str) -> bool:
    """What CI compares a first commit with: its parent, an id of zeros, or a HEAD yet unborn."""
    if name == "HEAD" or re.fullmatch(r"0{40}|0{64}", name):
        return True
    child = re.fullmatch(r"(.+)[~^]1?", name)
    if child is None:
        return False
    lookup = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{child[1]}^{{commit}}")
    commit = repository.run(*lookup, statuses=(0, 1)).decode().strip()
    if not commit:
        return False
    # The commit itself names its parent, even where a shallow clone lacks that.
    headers = repository.run("cat-file", "commit", commit).partition(b"\n\n")[0]
    return b"\nparent " not in headers


def _advice(repository: Repository) -> str:
    if repository.run("rev-parse", "--is-shallow-repository").strip() == b"true":
        return "this clone is shallow, so `git fetch` it, or check out with `fetch-depth: 0`"
    return "check its spelling, or `git fetch` it"
