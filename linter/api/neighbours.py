"""How rules reach other files."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from qlint.api.model import Model
from qlint.api.paths import Path

if TYPE_CHECKING:
    from qlint.api.context import Context

T = TypeVar("T")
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


class Neighbours(Protocol):
    """Cached, read-only access to the files around a manifest.

    Names are relative to the manifest's folder and match in exact case. Whatever lies outside
    the checked tree counts as missing, and only regular files are opened.
    """

    def names(self, folder: str = "") -> frozenset[str]:
        """What a folder holds."""

    def parents(self) -> list[str]:
        """The prefixes "../", "../../" and so on, as far as the checked tree goes."""

    def companion(self, name: str) -> str:
        """A name with its suffix in the letter case that the folder has it in.

        `data` and `model` apply this themselves.
        """

    def claimed(self) -> frozenset[str]:
        """The payloads that the manifests of the folder name."""

    def state(self, name: str) -> FileState:
        """Whether a file is there, and its size."""

    def read(self, name: str, start: int, length: int) -> bytes:
        """Up to `length` bytes of a file."""

    def stream(self, label: str, ranges: Sequence[ByteRange]) -> Chunks:
        """Read (name, start, length) ranges in chunks, showing progress under `label`.

        Yields each chunk with the index of its range. A chunk is valid until the next one, and
        all but the last of a range have a length that is a multiple of 8.
        """

    def stream_groups(
        self, label: str, groups: Sequence[Sequence[ByteRange]], consume: Callable[[int, Chunks], T]
    ) -> list[T]:
        """Call `consume` with each group's number and its stream, in several threads at once."""

    def whole(self, name: str, check: str) -> bytes | None:
        """A companion that a rule parses by itself, or None. Skips are recorded as in `data`."""

    def data(self, name: str, check: str, *, needs_utf8: bool = False) -> Any:
        """A parsed JSON or YAML file, or None.

        A file that does not parse is reported. One that is unreadable or a pointer is recorded
        as the skipped check `check`. `needs_utf8` says that the file's loader refuses a byte-order
        mark and UTF-16, which are then an error.
        """

    def validate(self, name: str, schema: str, *, needs_utf8: bool = False) -> list[Path]:
        """Hold a file that `data` has read against one of qlint's own schemas.

        Violations, repeated keys and a byte-order mark are reported. Returns the faulty paths.
        `needs_utf8` is as in `data`.
        """

    def model(self, name: str, check: str) -> Model | None:
        """The model of another manifest in this dialect. Failures are handled as in `data`."""

    def context_of(self, model: object) -> "Context | None":
        """The context of a model that `model` has returned."""

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a value once for all the manifests of this folder."""
