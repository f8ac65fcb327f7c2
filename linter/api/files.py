"""The files of a model: which belong to it, what is known of one, and how it is read."""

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


class RecordedChecksum(NamedTuple):
    """What a file should hash to, according to something other than its manifest."""

    #: "git-sha1" is the SHA-1 that Git gives a blob.
    algorithm: Literal["sha256", "git-sha1"]
    #: In lower case.
    digest: str
    #: Where it is from, as in "line 2 of SHA256SUMS".
    keeper: str
    #: True if the file was written later, so that it may differ on purpose.
    may_be_outdated: bool = False


class Companion(NamedTuple):
    """Naming the file checks the manifests beside it whose dialect lists it.

    Give a `name` or a `pattern`, and pass every other field by keyword.
    """

    name: str = ""
    #: A regular expression. If it captures a `stem`, only manifests named `<stem>.*` own the file.
    pattern: str | None = None
    #: The name of one of qlint's own schemas, which `Neighbours.validate` holds the file to.
    schema: str | None = None
    #: True if its loader refuses a byte-order mark and UTF-16. `validate` makes those an error.
    needs_utf8: bool = False
    #: Whether a whole model cannot load without it, which `--strict` and the hooks then report.
    #: A "module:function" is given the model and its context, and decides. It needs a `name`.
    required: bool | str = False
    #: When the file is checked as an `Orphan` if its folder has no manifest. "if-strict" means
    #: under `--strict` or `--for-commit`. It needs a `name`.
    implies_manifest: Literal["never", "if-strict", "always"] = "never"
    #: A "module:function" that builds that `Orphan` from its context, if it has views of its own.
    orphan: str | None = None
    #: A regular expression for the folders beside it whose manifests it belongs to as well. Naming
    #: a companion in one of them that has no manifest is like naming this file. It needs a `name`.
    subfolders: str | None = None
