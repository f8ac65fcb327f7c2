"""Patterns of a user's schema that backtrack, against long strings.

The validator limits its steps, but each step may scan the whole string.
"""

import re
from typing import Any

import jsonschema_rs

from qlint.analysis.patterns import Patterns, Undecidable
from qlint.syntax.limits import MAX_BACKTRACKS

_LONGEST = 2_000


def backtracks(pattern: str) -> bool:
    try:
        linear = jsonschema_rs.RegexOptions()
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=linear)
    except ValueError:
        return True
    return False


class TimedPattern:
    """The keyword `pattern`, which gives a long string to a library that takes a time limit.

    Its error holds the pattern, and is empty where matching was given up.
    """

    def __init__(self, schema: dict[str, Any], pattern: Any, path: list[str | int]) -> None:
        self._pattern = pattern
        options = jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKS)
        self._native = jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)
        self._backtracks = backtracks(pattern)

    def validate(self, value: Any) -> None:
        if isinstance(value, str) and not self._matches(value):
            raise ValueError(self._pattern)

    def _matches(self, text: str) -> bool:
        if self._backtracks and len(text) > _LONGEST:
            try:
                return Patterns().matches(self._pattern, text, "search")
            except (re.error, Undecidable):
                raise ValueError("") from None
        error = next(self._native.iter_errors(text), None)
        if error is not None and "pattern" not in error.kind.as_dict():
            raise ValueError("")
        return error is None


def has_long_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(len(key) > _LONGEST or has_long_key(each) for key, each in value.items())
    return isinstance(value, list) and any(map(has_long_key, value))
