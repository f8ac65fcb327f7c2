"""What a rule yields: a fault at a path, before it has a line and column."""

from collections.abc import Hashable
from typing import Literal, NamedTuple

from qlint.api.paths import Path

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Related(NamedTuple):
    """A second place that helps to understand a problem."""

    at: Path
    message: str
    file: str | None = None
    span: tuple[int, int] | None = None


class Former(NamedTuple):
    """A baseline entry that an earlier release wrote for a problem, under another id."""

    rule: str
    subject: str
    #: The neighbours of which the entry may name any one. None is the manifest itself.
    files: tuple[str | None, ...] = (None,)


class Problem(NamedTuple):
    """One fault. Pass everything after `message` by keyword."""

    at: Path
    message: str
    help: str | None = None
    related: tuple[Related, ...] = ()
    #: Replaces the rule's default for this problem. The user's configuration still wins.
    severity: Severity | None = None
    #: The neighbour that `at` lies in, when it is not the manifest itself.
    file: str | None = None
    #: Point at the key and not at its value.
    on_key: bool = False
    #: What a baseline knows the problem by. Default: the enclosing tensor, else the pointer.
    subject: str | None = None
    #: Problems of one rule with the same group become one finding with a count.
    group: Hashable = None
    #: True if the message already speaks for the whole group, so that no count is added.
    sums_up: bool = False
    #: Further paths or names that this fault explains, for `Context.reported`.
    covers: tuple[Hashable, ...] = ()
    #: The number that belongs at `at`, only when the rest of the file proves it.
    fix: int | None = None
    #: Offsets into the text, or into a binary file, for a fault that no path describes.
    span: tuple[int, int] | None = None
    #: Offsets into the string at `at`, to point at a part of it where the file's syntax allows.
    within: tuple[int, int] | None = None
    #: A baseline that has all of these entries accepts the problem too.
    formerly: tuple[Former, ...] = ()
    #: The `at` and the `subject` that a run which reads more or less may give this same fault.
    #: A baseline entry for any of them accepts it too.
    stand_ins: tuple[tuple[Path, str | None], ...] = ()
    #: The causes of which this is only another sign. It is dropped if an error covers one of
    #: them, but still explains what it covers itself. One error stands for one such problem.
    #: If one is the path of an absent key, the problem moves to a misspelling of that key.
    follows_from: tuple[Hashable, ...] = ()


class Raised(NamedTuple):
    """A problem and the id of the rule that it falls under."""

    rule: str
    problem: Problem


class Skip(NamedTuple):
    """A check that could not run: "<cause> for 2 model files, so their <what> were skipped"."""

    check: str
    cause: str
    what: str


class SettingError(Exception):
    """Something in `Context.settings` is wrong. Its message is shown as it is, with status 2."""


class Unreadable(Exception):
    """A file cannot be parsed. It becomes the file's only finding."""

    def __init__(
        self,
        message: str,
        *,
        rule: str = "syntax-error",
        help: str | None = None,
        span: tuple[int, int] = (0, 0),
        severity: Severity | None = None,
    ) -> None:
        super().__init__(message)
        self.raised = Raised(rule, Problem((), message, help=help, severity=severity, span=span))


class Skipped(Exception):
    """A file is left unread on purpose. With a `skip`, it still counts as a manifest."""

    def __init__(self, reason: str, skip: Skip | None = None) -> None:
        super().__init__(reason)
        self.skip = skip


class Cause:
    """By these one rule silences another, in `Problem.covers` and `Context.reported`."""

    #: A tensor's name is wrong or its entry is lost, so no absence proves anything.
    NAMES = "names"
    #: A tensor's size is in dispute, and with it every total.
    SIZES = "sizes"
    #: The absence of the payloads is explained.
    PAYLOADS = "payloads"
    #: A payload's own table of contents cannot be trusted.
    WEIGHTS = "weights"
    #: One fault has upset the shapes of many tensors.
    SHAPES = "shapes"
    #: The tensors are reported as not fitting their architecture.
    ARCHITECTURE = "architecture"
    #: A weight is reported for holding NaN or Infinity, so its neighbours may be damaged too.
    NON_FINITE = "non-finite"
    #: A weight is reported for holding zeros.
    ZEROS = "zeros"
    #: The config is reported as that of another model.
    CONFIG = "config"
    #: The model lacks a key that its loader requires.
    ABSENT_KEY = "absent key"
    #: The list of tokens is reported as wrong.
    TOKENS = "tokens"
    #: A chat template that is in use is reported.
    TEMPLATE = "template"

    @staticmethod
    def absent(tensor: str) -> str:
        """This tensor is reported as absent."""
        return f"absent {tensor}"

    @staticmethod
    def hole(size: int | None) -> str:
        """So many bytes of a shard belong to no tensor, as when an entry of that size is lost."""
        return f"hole {size}"

    @staticmethod
    def misshapen(tensor: str) -> str:
        """This tensor's shape or dtype is reported, in whichever file it is written."""
        return f"misshapen {tensor}"

    @staticmethod
    def setting(key: str) -> str:
        """This key of the model's config is reported as wrong."""
        return f"setting {key}"

    @staticmethod
    def shared(payload: str) -> str:
        """Two entries name this payload, so it can fit only one of them."""
        return f"shared {payload}"

    @staticmethod
    def token(text: str) -> str:
        """This token's id is reported."""
        return f"token {text}"

    @staticmethod
    def truncated(payload: str) -> str:
        """This payload ends before its tensors do, which explains a wrong checksum."""
        return f"truncated {payload}"
