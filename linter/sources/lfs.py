"""The objects that Git LFS has already fetched into a repository."""

import os
import re

from qlint.sources.disk import Disk
from qlint.sources.files import pointer_state
from qlint.sources.git import GitError, Repository

#: The id becomes a path, so nothing but a SHA-256 passes. It must follow the first line: an
#: extension, which would stand between the two, stores other bytes than the file's.
_OBJECT_ID = re.compile(rb"version [^\n]+\noid sha256:([0-9a-f]{64})\r?\n")


def find_store(repository: Repository) -> str | None:
    """Linked work trees share one store, and `lfs.storage` may move it."""
    try:
        shared = repository.run("rev-parse", "--git-common-dir")
        moved = repository.run("config", "--get", "lfs.storage", statuses=(0, 1))
    except GitError:
        return None
    steps = (os.fsdecode(each.removesuffix(b"\n")) for each in (shared, moved or b"lfs"))
    return os.path.join(repository.root, *steps, "objects")


def stored_object(pointer: bytes, store: str) -> str | None:
    """The path of the content that a pointer stands for, if all of it is there."""
    state, match = pointer_state(pointer), _OBJECT_ID.match(pointer)
    if state is None or match is None:
        return None
    name = match[1].decode()
    path = os.path.join(store, name[:2], name[2:4], name)
    try:
        return path if Disk().size(path) == state.size else None
    except OSError:
        return None
