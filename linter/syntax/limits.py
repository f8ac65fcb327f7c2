"""Bounds that keep a hostile or damaged file from exhausting time or memory."""

from qlint.api.problems import Unreadable

MAX_MANIFEST_MIB = 512
MAX_NESTING = 200
MAX_ALIAS_GROWTH = 100
MAX_SCHEMA_ERRORS = 50_000
# Anything longer overflows a float, and takes quadratic time to convert.
MAX_INTEGER_DIGITS = 300
#: Only look-arounds and back-references backtrack. A string that needs more fails its pattern.
MAX_BACKTRACKS = 20_000


def too_large(message: str, offset: int = 0, help: str | None = None) -> Unreadable:
    return Unreadable(message, rule="input-too-large", span=(offset, offset + 1), help=help)


#: Ends the problems of a file that was not validated to its end, and so cannot have a model.
GAVE_UP = too_large(f"checking stopped after {MAX_SCHEMA_ERRORS} schema violations").raised


def too_deep(offset: int) -> Unreadable:
    return too_large(f"values are nested more than {MAX_NESTING} levels deep", offset)


def too_many_digits(offset: int) -> Unreadable:
    return too_large(f"an integer has more than {MAX_INTEGER_DIGITS} digits", offset)
