"""Reading `quantizers.toml`, whose comments explain the fields."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from qlint.api import Severity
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
    plain_types: Sequence[str] = ()
    choices: Mapping[str, Sequence[Any]] = {}
    spellings: Mapping[str, Sequence[str]] = {}
    inferred: Sequence[str] = ()


class ModuleNames(NamedTuple):
    linear: Sequence[str]
    hidden: Sequence[str]
    roots: Sequence[str]
    renamed: Mapping[str, str]
    fused: Mapping[str, Sequence[str]]
    transposed: Mapping[str, Sequence[str]]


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
