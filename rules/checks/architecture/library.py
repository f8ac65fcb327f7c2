"""Finding tables: the user's own first, then the built-in ones, each read when it is needed."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache

from qlint.api import quote
from qlint.rules import tables
from qlint.rules.checks.architecture.expressions import TableError
from qlint.rules.checks.architecture.table import Table, Written, check_table, merge
from qlint.rules.tables import read_data_file

DEFAULT_SCHEME = "transformers"
FOLDER = os.path.join(tables.FOLDER, "architectures")
#: The folder, in that of a scheme, whose tables `tools.architectures` writes.
GENERATED = "generated"

# A model's own files name its architecture, so the name must not lead out of the folder.
_ARCHITECTURE = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
_FAMILIES = "families/"


class Library:
    """The tables of one naming scheme."""

    def __init__(self, scheme: str, own: Iterable[Written] = ()) -> None:
        self._scheme = scheme
        self._own = {
            table["name"]: table for table in own if table.get("scheme", DEFAULT_SCHEME) == scheme
        }
        self._checked: dict[str, Table] = {}

    def find(self, architecture: str) -> Table | None:
        """Raises TableError if one of the user's tables is wrong."""
        if not _ARCHITECTURE.fullmatch(architecture):
            return None
        if not self.is_own(architecture):
            return _built_in_table(self._scheme, architecture)
        if architecture not in self._checked:
            table = Table(self._merge_own(architecture, ()))
            check_table(table)
            self._checked[architecture] = table
        return self._checked[architecture]

    def find_generated(self, architecture: str) -> Table | None:
        """It describes whole models only, so no other table can nest or extend it."""
        return _generated_table(self._scheme, architecture)

    def is_own(self, architecture: str) -> bool:
        return architecture in self._own

    def _merge_own(self, name: str, extended_by: Sequence[str]) -> Written:
        merged: Written = {}
        for base in self._own[name].get("extends", ()):
            if base in extended_by:
                raise TableError(f"{quote(name)} and {quote(base)} extend each other")
            # A table that extends its own name amends the built-in table.
            if base in self._own and base != name:
                merged = merge(merged, self._merge_own(base, (*extended_by, name)))
            elif built_in := _merge_built_in(self._scheme, base):
                merged = merge(merged, built_in)
            else:
                raise TableError(f"it extends {quote(base)}, and there is no such table")
        return merge(merged, self._own[name])


def catalogue(own: Iterable[Written]) -> list[tuple[str, str, str]]:
    """The scheme, the name and the origin of the table that counts for each architecture."""
    origins: dict[tuple[str, str], str] = {}
    for scheme in os.listdir(FOLDER):
        origins |= {(scheme, name): GENERATED for name in generated_names(scheme)}
        origins |= {(scheme, name): "written" for name in written_names(scheme)}
    origins |= {(table.get("scheme", DEFAULT_SCHEME), table["name"]): "own" for table in own}
    return sorted((*key, origin) for key, origin in origins.items() if "/" not in key[1])


@cache
def _built_in_table(scheme: str, name: str) -> Table | None:
    merged = _merge_built_in(scheme, name)
    return Table(merged) if merged else None


@cache
def _generated_table(scheme: str, name: str) -> Table | None:
    # Some file systems ignore case, and loaders do not.
    if name not in generated_names(scheme):
        return None
    with open(os.path.join(FOLDER, scheme, GENERATED, f"{name}.json"), "rb") as file:
        return with_bases(scheme, json.load(file))


def with_bases(scheme: str, written: Written) -> Table:
    return Table(_merge_bases(scheme, written))


def generated_names(scheme: str) -> list[str]:
    return _names_in(os.path.join(FOLDER, scheme, GENERATED), ".json")


def written_names(scheme: str) -> list[str]:
    return _names_in(os.path.join(FOLDER, scheme), ".toml")


def _names_in(folder: str, suffix: str) -> list[str]:
    files = os.listdir(folder) if os.path.isdir(folder) else ()
    return sorted(name.removesuffix(suffix) for name in files if name.endswith(suffix))


@cache
def _merge_built_in(scheme: str, name: str) -> Written | None:
    written = read_built_in(scheme, name)
    return None if written is None else _merge_bases(scheme, written)


def _merge_bases(scheme: str, written: Written) -> Written:
    merged: Written = {}
    for base in written.get("extends", ()):
        merged = merge(merged, _merge_built_in(scheme, base) or {})
    return merge(merged, written)


def read_built_in(scheme: str, name: str) -> Written | None:
    if not _ARCHITECTURE.fullmatch(name.removeprefix(_FAMILIES)):
        return None
    try:
        written = read_data_file(os.path.join(FOLDER, scheme, f"{name}.toml"))
    except OSError:
        return None
    # Some file systems ignore case, and loaders do not.
    return written if written["name"] == name else None
