"""The work tree as the commit that is being made will have it.

pre-commit puts unstaged edits aside, so tracked files are right as they lie. What remains is to
hide the files that the commit leaves out, and to remember the ones that it takes away.
"""

import errno
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from qlint.errors import UsageError
from qlint.sources.disk import Disk
from qlint.sources.git import GitError, Repository, StagedChange
from qlint.sources.paths import beside, relative_within
from qlint.sources.source import Kind

_Origins = dict[str, list[str]]
_SEARCHED_BYTES = 16 << 20


def commit_source(named: Iterable[str]) -> Disk:
    """The work tree if no commit is being made. `named` files are never hidden."""
    root = Disk().repository_root(os.getcwd())
    if root is None:
        raise UsageError("--for-commit needs a Git work tree")
    repository = Repository(root)
    try:
        changes = repository.staged_changes()
        is_in_hook = "GIT_INDEX_FILE" in os.environ
        if not changes and not is_in_hook:
            return _WorkTree()
        return _PendingCommit(repository, changes, named)
    except GitError as error:
        raise UsageError(f"--for-commit cannot read the commit: {error}") from None


class _WorkTree(Disk):
    is_for_hook = True


class _PendingCommit(_WorkTree):
    is_commit = True

    def __init__(
        self, repository: Repository, changes: list[StagedChange], named: Iterable[str]
    ) -> None:
        self._repository = repository
        self._root = repository.root
        named_paths = {spelling for path in named for spelling in _spellings(path)}
        self._untracked = repository.untracked_paths() - named_paths
        self._deleted = _lost(repository, changes)
        self._same_content, self._same_name = _origins(changes)
        self._deleted_blobs = {each.path: each.blob for each in changes if each.status == "D"}

    def list(self, folder: str) -> Mapping[str, Kind]:
        real = os.path.realpath(folder)
        return {
            name: kind
            for name, kind in super().list(folder).items()
            if os.path.join(real, name) not in self._untracked
            if kind != "folder" or not _is_submodule(os.path.join(real, name))
        }

    def size(self, path: str) -> int:
        if not self._untracked.isdisjoint(_spellings(path)):
            raise FileNotFoundError(errno.ENOENT, "not part of the commit", path)
        return super().size(path)

    def removed_paths(self) -> Collection[str]:
        return sorted(os.path.relpath(path) for path in self._deleted)

    def why_absent(self, manifest: str, name: str) -> str:
        spellings = _spellings(beside(manifest, name))
        if not self._untracked.isdisjoint(spellings):
            return "is on disk, but not in the commit: `git add` it, or have git ignore it"
        if not self._deleted.isdisjoint(spellings):
            return "is deleted or renamed by this commit"
        if origin := self._left_behind_at(os.path.realpath(manifest), name):
            old_name = relative_within(origin, self._root)
            return f"was not moved along with the model, from {old_name}"
        return ""

    def _left_behind_at(self, manifest: str, name: str) -> str | None:
        for origin in self._same_content.get(manifest, ()):
            if os.path.normpath(beside(origin, name)) in self._deleted:
                return origin
        # A name alone shows a move only if the payload still lies there.
        origins = self._same_content.get(manifest) or self._same_name.get(manifest, [])
        for origin in origins:
            if os.path.lexists(beside(origin, name)):
                return origin
        is_added = manifest in self._same_name
        return self._former_owner(manifest, name) if is_added else None

    def _former_owner(self, manifest: str, name: str) -> str | None:
        """For a manifest with a new name and new content: a deleted one that named the payload."""
        suffixes = (os.path.splitext(manifest)[1], ".json", ".yaml", ".yml")
        for origin, blob in self._deleted_blobs.items():
            if origin.endswith(suffixes) and os.path.lexists(beside(origin, name)):
                head = next(self._repository.read_blob(blob, _SEARCHED_BYTES), b"")
                if os.fsencode(os.path.basename(name)) in head:
                    return origin
        return None


def _spellings(path: str) -> set[str]:
    """How git may list a path that goes through links: as the last link, or as its target."""
    folder, name = os.path.split(os.path.abspath(path))
    return {os.path.join(os.path.realpath(folder), name), os.path.realpath(path)}


def _is_submodule(folder: str) -> bool:
    """Its files are no part of this commit."""
    return os.path.lexists(os.path.join(folder, ".git"))


def _lost(repository: Repository, changes: list[StagedChange]) -> set[str]:
    """To stop tracking a file and ignore it is a decision, and no loss."""
    deleted = {change.path for change in changes if change.status == "D"}
    ignores_more = any(os.path.basename(change.path) == ".gitignore" for change in changes)
    released = {path for path in deleted if ignores_more or os.path.lexists(path)}
    return deleted - repository.ignored_among(released) if released else deleted


def _origins(changes: list[StagedChange]) -> tuple[_Origins, _Origins]:
    """For each added file, the deleted ones with its content, and those with its name."""
    by_blob: _Origins = defaultdict(list)
    by_name: _Origins = defaultdict(list)
    for change in changes:
        if change.status == "D":
            by_blob[change.blob].append(change.path)
            by_name[os.path.basename(change.path)].append(change.path)
    added = [change for change in changes if change.status == "A"]
    return (
        {change.path: by_blob[change.blob] for change in added},
        {change.path: by_name[os.path.basename(change.path)] for change in added},
    )
