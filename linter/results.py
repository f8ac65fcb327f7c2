"""What a run returns. Read fields by name: later releases may add some."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from qlint.api.problems import Severity, Skip


class Excerpt(NamedTuple):
    """A short piece of one line, and the part of it to underline."""

    text: str
    start: int
    end: int


class Edit(NamedTuple):
    """Text to put in the place of a range, in the file of its finding."""

    line: int
    column: int
    end_line: int
    end_column: int
    replacement: str


class RelatedPlace(NamedTuple):
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    message: str
    excerpt: Excerpt | None
    byte_range: tuple[int, int] | None = None


class Finding(NamedTuple):
    """Lines and columns start at 1 and count code points. `end_column` is one past the end."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    pointer: str
    rule: str
    severity: Severity
    message: str
    help: str | None
    related: tuple[RelatedPlace, ...]
    subject: str
    occurrences: int
    fixable: bool
    excerpt: Excerpt | None
    #: For a binary file: offsets into it, the end exclusive. Line and column are then 1.
    byte_range: tuple[int, int] | None = None
    #: What `--fix` would write.
    edits: tuple[Edit, ...] = ()


class CheckedFile(NamedTuple):
    path: str
    dialect: str
    skips: tuple[Skip, ...]
    #: What it was held against, in words.
    verified: tuple[str, ...] = ()
    #: Whether it has values at hand that only `--deep` reads.
    has_unread_values: bool = False
    #: Whether a sample of those was read.
    is_sampled: bool = False
    #: What `--against` or a configured source paired it with, if that could be read.
    compared_with: Literal["source", "old version"] | None = None

    @property
    def skipped_checks(self) -> list[str]:
        return sorted({skip.check for skip in self.skips})


class UncheckedPath(NamedTuple):
    """A model file in a format that qlint does not read, or a linked folder."""

    path: str
    skip: Skip
    #: The format. None for a linked folder.
    suffix: str | None


class Report(NamedTuple):
    files: list[CheckedFile]
    findings: list[Finding]
    #: What kept the run from being whole, such as an unreadable path or a crashed rule.
    errors: list[str]
    #: Whether the command would fail: there are `errors`, or a finding at or above `fail-on`.
    failed: bool
    #: How many problems the baseline accepted.
    baselined: int
    #: How many entries of the baseline no longer match a problem.
    unmatched: int = 0
    #: How many model files of each suffix are in a format that qlint does not read.
    unread: Mapping[str, int] = {}
    unchecked: Sequence[UncheckedPath] = ()
