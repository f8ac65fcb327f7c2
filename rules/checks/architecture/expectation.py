"""A table together with a configuration: what a model's tensors are held against."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from typing import Any, NamedTuple

from qlint.api import Key
from qlint.rules.checks.architecture.comparison import Comparison
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.architecture.settings import Reading, Scope, Settings
from qlint.rules.checks.architecture.stored import Stored
from qlint.rules.checks.architecture.table import HEAD, ROOT, Table
from qlint.rules.checks.architecture.walk import Walk


class Expectation(NamedTuple):
    library: Library
    table: Table
    config: Mapping[str, Any]
    #: One of the table's heads. With None, the model needs no head and may have any.
    head: str | None = None
    changes: Mapping[Key, Any] = {}

    def changed(self, changes: Mapping[Key, Any]) -> "Expectation":
        return self._replace(changes={**self.changes, **changes})

    def compare(self, stored: Stored) -> Comparison:
        reading = Reading(self.library, self.changes, {})
        scope = Settings(reading, self.table, self.config).scope.bind({HEAD: self.head})
        walk = Walk(stored)
        walk.module(ROOT, "", scope)
        head_module = self.table.heads.get(self.head or "")
        if head_module and head_module != ROOT:
            walk.module(head_module, "", scope, optional=walk.is_bare)
        result = walk.finish()
        result.settings = dict(reading.read)
        if len(result.claimed) < len(stored.shapes):
            left = [name for name in stored.shapes if name not in result.claimed]
            left = _without_extras(left, walk.tables)
            if left and stored.is_quantized:
                left = [name for name in left if not _may_be_a_quantizers(name, result)]
            if head_module == ROOT:
                left = _inside_the_model(left, result)
            # A checkpoint may keep the heads that it was trained with. Its class ignores them.
            other_heads = set(self.table.heads.values()) - {ROOT, head_module}
            result.unexpected = _outside(other_heads, left, scope, stored.is_quantized)
        return result


def _outside(modules: set[str], names: list[str], scope: Scope, is_quantized: bool) -> list[str]:
    if not names:
        return names
    walk = Walk(Stored(dict.fromkeys(names), is_quantized=is_quantized))
    for module in modules:
        walk.module(module, "", scope)
    return [name for name in names if name not in walk.result.claimed]


def _without_extras(names: list[str], tables: Iterable[Table]) -> list[str]:
    patterns = {translate(extra) for table in tables for extra in table.extras}
    if not patterns:
        return names
    is_extra = re.compile("|".join(sorted(patterns))).match
    return [name for name in names if not is_extra(name)]


def _inside_the_model(names: list[str], result: Comparison) -> list[str]:
    """What lies beside a model without a head is a head of someone's own, and changes no output."""
    roots = {name.partition(".")[0] for name in result.claimed}
    return [name for name in names if name.partition(".")[0] in roots]


def _may_be_a_quantizers(name: str, result: Comparison) -> bool:
    """Quantizers add scales, biases and transforms under names of their own, but no layers."""
    if not name.endswith(".weight"):
        owner = name.rpartition(".")[0]
        return not result.is_beyond_a_run(owner)
    owner = name.removesuffix(".weight").rpartition(".")[0]
    return f"{owner}.weight" in result.claimed
