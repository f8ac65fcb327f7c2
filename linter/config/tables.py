"""Reading a TOML file, and reporting its mistakes with file and key."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qlint.api.paths import value_at
from qlint.api.wording import quote
from qlint.config.globs import Globs, is_valid_glob
from qlint.errors import UsageError
from qlint.privacy import public_pointer
from qlint.sources.paths import relative_within
from qlint.syntax.decoding import decode
from qlint.validation.validator import bundled_validator

Table = dict[str, Any]


@contextmanager
def mistakes_in(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}", error.place) from None


def shown(path: str) -> str:
    return relative_within(os.path.abspath(path), os.getcwd()) or path


def read_table(raw: bytes, is_pyproject: bool) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text, _, failure = decode(raw)
    try:
        if failure:
            raise failure
        # The round trip turns TOML's dates into strings, which the validator can take.
        table = json.loads(json.dumps(tomllib.loads(text), default=str))
    except Exception as error:
        if is_pyproject and "tool.qlint" not in text:
            return None
        place = re.search(r"\(at (line \d+, column \d+)\)$", str(error))
        raise UsageError(f"invalid TOML: {error}", place[1] if place else "") from None
    return value_at(table, ("tool", "qlint")) if is_pyproject else table


def require_shape(data: Any, schema_name: str, root_name: str) -> None:
    """Raise the first difference between stored data and one of qlint's own schemas."""
    for _, problem in bundled_validator(schema_name).check(data):
        message = problem.message.replace("the document", root_name)
        if len(problem.at) > 1 and not message.startswith(str(problem.at[0])):
            message = f"in {problem.at[0]}, {message}"
        raise UsageError(
            "; ".join(filter(None, [message, problem.help])), public_pointer(problem.at)
        )


def read_globs(table: Table, key: str, folder: str, inherited: Globs | None = None) -> Globs:
    for pattern in table.get(key, ()):
        if ("\\" in pattern or "[" in pattern) and not is_valid_glob(pattern):
            raise UsageError(f"{key}: {quote(pattern)} is not a valid pattern")
    return Globs(table.get(key, ()), folder, inherited)
