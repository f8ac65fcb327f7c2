"""Reading `quantizers.toml`, whose comments explain the fields."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from qlint.api import Severity, value_at
from qlint.rules.checks.architecture.library import DEFAULT_SCHEME, Library
from qlint.rules.tables import read_data_file


class Skips(NamedTuple):
    keys: Sequence[str] = ()
    grammar: str = "exact"
    overrides: str | None = None
    within: Sequence[str] = ()
    has_targets: bool = False
    lacking: Severity | None = None
    by_peers: bool = False
    plain_experts: bool = False
    in_memory: bool = False
    unless: str = ""


class KvCache(NamedTuple):
    keys: Sequence[str] = ()
    severity: Severity = "warning"


class Scheme(NamedTuple):
    skips: Skips
    kv_cache: KvCache
    values: Sequence[str] = ()
    parts: Sequence[str] = ()
    attention: Sequence[str] = ()
    marks: Sequence[str] = ()
    if_plain: Severity = "error"
    plain_types: Sequence[str] = ()
    choices: Mapping[str, Sequence[Any]] = {}
    spellings: Mapping[str, Sequence[str]] = {}
    inferred: Sequence[str] = ()
    unsupported: Mapping[str, Sequence[Any]] = {}


class ModuleNames(NamedTuple):
    linear: Sequence[str]
    hidden: Sequence[str]
    roots: Sequence[str]
    renamed: Mapping[str, str]
    fused: Mapping[str, Sequence[str]]
    transposed: Mapping[str, Sequence[str]]


class Renames:
    """The names that modules have in transformers' memory, where its quantizers work."""

    def __init__(self, config: Any) -> None:
        sections = [config, *config.values()] if isinstance(config, dict) else []
        stated = [value_at(section, ("model_type",)) for section in sections]
        types = {each for each in stated if isinstance(each, str)}
        #: False for a type that may be renamed in other ways.
        self.are_known = all(map(Library(DEFAULT_SCHEME).find, types))
        self._steps = [
            step
            for entry in _renames()
            if not types.isdisjoint(entry["model_types"])
            for step in entry["steps"]
        ]

    def names_of(self, module: str) -> list[str]:
        """The stored name, and each that it takes on the way into memory."""
        names = [module]
        for pattern, replacement in self._steps:
            names.append(re.sub(pattern, replacement, names[-1]))
        return list(dict.fromkeys(names))


@cache
def _table() -> dict[str, Any]:
    return read_data_file("quantizers.toml")


@cache
def schemes() -> dict[str, Scheme]:
    return {method: _scheme(dict(entry)) for method, entry in _table()["schemes"].items()}


def _scheme(entry: dict[str, Any]) -> Scheme:
    skips, kv_cache = entry.pop("skips", {}), entry.pop("kv_cache", {})
    return Scheme(Skips(**skips), KvCache(**kv_cache), **entry)


@cache
def module_names() -> ModuleNames:
    return ModuleNames(**_table()["modules"])


@cache
def _renames() -> list[dict[str, Any]]:
    return list(read_data_file("renames.toml")["renames"])
