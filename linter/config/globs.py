"""Patterns in `.gitignore` syntax, anchored at a folder."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from qlint.api.wording import quote
from qlint.errors import UsageError
from qlint.sources.paths import relative_within

# pathspec's expressions backtrack, and each wildcard multiplies their work by the path's length.
_MOST_WILDCARDS = 4


class Globs:
    def __init__(
        self, patterns: Sequence[str] = (), folder: str = "", inherited: "Globs | None" = None
    ) -> None:
        """`inherited` adds the patterns of another folder."""
        self._patterns = [
            pattern.removeprefix(".") if pattern[:2] == "./" else pattern for pattern in patterns
        ]
        for pattern in self._patterns:
            if _count_wildcards(pattern) > _MOST_WILDCARDS:
                raise UsageError(
                    f"the pattern {quote(pattern)} has more than {_MOST_WILDCARDS} wildcards"
                )
        self._folder = folder
        self._inherited = inherited

    def __bool__(self) -> bool:
        return bool(self._patterns or self._inherited)

    @cached_property
    def _match(self) -> Callable[[str], bool]:
        from pathspec import GitIgnoreSpec

        # git skips a pattern that it cannot read
        return GitIgnoreSpec.from_lines(filter(is_valid_glob, self._patterns)).match_file

    def matches(self, path: str, *, is_folder: bool = False) -> bool:
        """`path` is absolute. Outside the folder, patterns without a slash can still match."""
        if self._inherited and self._inherited.matches(path, is_folder=is_folder):
            return True
        if not self._patterns:
            return False
        relative = relative_within(path, self._folder)
        if relative == "":
            return False
        suffix = "/" if is_folder else ""
        return self._match((relative or path) + suffix)


def _count_wildcards(pattern: str) -> int:
    """Those that can match in several ways, which the only `*` of a name cannot."""
    inner = pattern.removeprefix("!").removeprefix("**/").removesuffix("/**")
    names = [name for name in inner.split("/") if name.count("*") > 1]
    return sum(1 if name == "**" else name.count("*") for name in names)


def is_valid_glob(pattern: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        return False
    return True
