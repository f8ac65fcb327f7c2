"""What a table reads, and the mistakes in it that its schema cannot see."""

from collections.abc import Collection

from qlint.api import did_you_mean, quote
from qlint.rules.checks.architecture.expressions import TableError, names_in
from qlint.rules.checks.architecture.table import HEAD, ROOT, Entry, Table

_DEEPEST = 16
_MOST_MEMBERS = 5000


def check_table(table: Table) -> None:
    """Raise TableError for bad syntax, and for a name that means nothing."""
    known = {*table.defaults, *table.derived, *table.let}
    for name in settings_read(table):
        _require(name, "setting", known)
    sizes: dict[str, int] = {}
    for module in (ROOT, *table.heads.values()):
        _measure(table, module, sizes, ())


def _measure(table: Table, module: str, sizes: dict[str, int], outer: tuple[str, ...]) -> int:
    """How many members a module has at all depths, with one of each numbered module."""
    if module in outer or len(outer) > _DEEPEST:
        raise TableError(f"its module {quote(module)} contains itself, or lies too deep")
    if module not in sizes:
        size = 0
        for entry in (entry for cases in table.modules[module] for entry in cases):
            size += 1
            if entry.module and not entry.config:
                size += _measure(table, entry.module, sizes, (*outer, module))
        if size > _MOST_MEMBERS:
            raise TableError(f"its module {quote(module)} has over {_MOST_MEMBERS} members")
        sizes[module] = size
    return sizes[module]


def settings_read(table: Table) -> list[str]:
    """The keys of the configuration that decide any tensor. Nested ones are their own table's."""
    entries = entries_in_use(table)
    not_settings = {HEAD, *table.configs}
    for entry in entries:
        not_settings.update(entry.bindings, [entry.number or HEAD])
    expressions = [each for entry in entries for each in entry.expressions()]
    definitions = {**table.derived, **table.let}
    names: dict[str, None] = {}
    while expressions:
        for name in names_in(expressions.pop()):
            if name not in names and name in definitions:
                expressions.append(definitions[name])
            names[name] = None
    # A name that one module binds may be a setting in all the others.
    not_settings -= {name for name in names if table.has_setting(name)}
    return sorted(names.keys() - not_settings - table.let.keys())


def entries_in_use(table: Table) -> list[Entry]:
    """A family may offer modules that the tables which extend it leave unused."""
    waiting = [ROOT, *table.heads.values()]
    seen = set()
    entries = []
    while waiting:
        module = waiting.pop()
        if module in seen:
            continue
        seen.add(module)
        _require(module, "module", table.modules)
        for entry in (entry for cases in table.modules[module] for entry in cases):
            entries.append(entry)
            if entry.config:
                _require(entry.config, "nested configuration", table.configs)
            elif entry.module:
                waiting.append(entry.module)
    return entries


def _require(name: str, kind: str, known: Collection[str]) -> None:
    if name not in known:
        hint = did_you_mean(name, known)
        raise TableError(f"it has no {kind} {quote(name)}" + (f"; {hint}" if hint else ""))
