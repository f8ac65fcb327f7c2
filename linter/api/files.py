"""What is known of a file, and how its bytes are asked for."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

#: A file's name, a start and a length.
ByteRange = tuple[str, int, int]
Chunks = Iterator[tuple[int, memoryview]]
PayloadMode = Literal["auto", "present", "require", "skip"]


class FileState(NamedTuple):
    kind: Literal["missing", "file", "pointer", "unreadable"]
    #: For a pointer of Git LFS or git-annex, the size of the file that it stands for.
    size: int = 0
    #: Why the file is unreadable, how a missing one was lost, or "git-annex" for its pointers.
    reason: str = ""
    #: False for a pointer that does not state a size.
    has_size: bool = True

    @property
    def keeper(self) -> str:
        """The tool that a pointer belongs to."""
        return self.reason or "Git LFS"

    @property
    def fetch_command(self) -> str:
        return "git annex get" if self.reason else "git lfs pull"
