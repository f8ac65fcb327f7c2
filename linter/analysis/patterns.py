"""Regular expressions that come from a checked file, within bounds of size and time.

They are written for `re`, which cannot be interrupted. So `re` says what is valid, and the `regex`
library, which takes a time limit, does the matching.
"""

import re
import sys
import time
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import regex

Method = Literal["match", "fullmatch", "search"]
#: The complaint about a string that a schema's pattern was given up on.
TOO_MANY_STEPS = "takes too many steps to match against its pattern"

# Compiling has no time limit, so it is bounded by size: in characters, with repeats written out.
_LARGEST = 200_000
_LARGEST_TOTAL = 1_000_000
_SIZE_OF_EMPTY = 20
_RANGE_PER_CHARACTER = 20
#: To seek a literal in a text that can hold it, `regex` first spends cubic time, without a limit.
_LONGEST_SOUGHT = 1000

# In seconds of processor time. Each match earns a little more, so that a large model has enough.
_FIRST_SECONDS = 1.0
_SECONDS_PER_MATCH = 50e-6
_MOST_SECONDS = 15.0

# Plain text to `re`, where `regex` would see a fuzzy match or a POSIX class.
_ESCAPE_OR_EXTENSION = r"(?s)(\\N\{|\\.)|\{(?![0-9]+\}|[0-9]*,[0-9]*\})|(?<=\[):"
# In verbose mode the two disagree on what such white space hides.
_ODD_SPACE = r"\\\n|[^\S \t-\r]"


class Undecidable(Exception):
    """A regular expression is too costly to run."""


class Patterns:
    """The expressions of one list of settings, which share one allowance.

    Each method raises `re.error` for what is no regular expression, or `Undecidable`.
    """

    def __init__(self) -> None:
        self._compiled: dict[str, regex.Pattern[str]] = {}
        self._size = 0
        self._seconds_allowed = _FIRST_SECONDS
        self._seconds_spent = 0.0

    def add(self, pattern: str) -> None:
        if pattern in self._compiled:
            return
        if len(pattern) > _LARGEST or re.search(_ODD_SPACE, pattern):
            raise Undecidable
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._admit(pattern)
                self._compiled[pattern] = _compile(pattern)
        except (OverflowError, RecursionError, ValueError):
            raise Undecidable from None

    def _admit(self, pattern: str) -> None:
        parser = import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
        size = max(len(pattern), _written_out(parser.parse(pattern)))
        self._size += _SIZE_OF_EMPTY + size
        if size > _LARGEST or self._size > _LARGEST_TOTAL:
            raise Undecidable

    def matches(self, pattern: str, name: str, method: Method = "match") -> bool:
        self.add(pattern)
        if min(len(pattern), len(name)) > _LONGEST_SOUGHT:
            raise Undecidable
        match = getattr(self._compiled[pattern], method)
        self._seconds_allowed = min(self._seconds_allowed + _SECONDS_PER_MATCH, _MOST_SECONDS)
        seconds_left = self._seconds_allowed - self._seconds_spent
        if seconds_left <= 0:
            raise Undecidable
        began = time.process_time()
        try:
            return match(name, timeout=min(seconds_left, _FIRST_SECONDS)) is not None
        except (TimeoutError, MemoryError):
            raise Undecidable from None
        finally:
            self._seconds_spent += time.process_time() - began


def _compile(pattern: str) -> "regex.Pattern[str]":
    import regex

    re.compile(pattern)
    plain = re.sub(_ESCAPE_OR_EXTENSION, lambda found: found[1] or f"\\{found[0]}", pattern)
    try:
        return regex.compile(plain, regex.VERSION0, cache_pattern=False)
    except regex.error:
        raise Undecidable from None


def _written_out(node: Any) -> int:
    """The size of a parsed pattern. `regex` copies what is repeated, for each time that it must."""
    match node:
        case (int(kind), (least, _, repeated)) if str(kind).endswith("_REPEAT"):
            return int(least + 1) * (1 + _written_out(repeated))
        case (int(kind), (first, last)) if str(kind) == "RANGE":  # `re` visits each character
            return 1 + int(min(last - first, 0xFFFF)) // _RANGE_PER_CHARACTER
        case (int(), argument):
            return 1 + _written_out(argument)
        case int() | None:
            return 0
    return sum(map(_written_out, node))
