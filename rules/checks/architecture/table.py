"""A table: the tree of modules that an architecture builds, and the mistakes in one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qlint.api import did_you_mean, quote
from qlint.rules.checks.architecture.expressions import Expression, TableError, names_in

#: A table as it is written, which has passed `architecture.schema.json`.
Written = Mapping[str, Any]
#: The module that every model of an architecture has, whatever its head.
ROOT = "model"
#: The name by which expressions know the head that the model's class has.
HEAD = "head"
#: The axis that may have any size.
ANY_SIZE = "*"

_MERGED_BY_KEY = ("defaults", "derived", "aliases", "let", "configs", "heads", "covers")
#: The keys of an entry whose fields have other names.
_FIELDS = {"at": "names", "with": "bindings", "count": "repeat", "index": "number"}

_DEEPEST = 16
_MOST_MEMBERS = 5000


class TableEntry(NamedTuple):
    """A tensor, a layer with a weight and perhaps a bias, or a module. See the schema."""

    names: tuple[str, ...]
    shape: tuple[Expression, ...] | None = None
    weight: tuple[Expression, ...] | None = None
    bias: Expression = False
    transposable: bool = False
    module: str | None = None
    #: An entry with no shape, weight or module says so with this.
    unchecked: bool = False
    config: str | None = None
    bindings: Mapping[str, Expression] = {}
    repeat: Expression | None = None
    number: str | None = None
    spare: Expression = 0
    spare_if_holds: Sequence[str] = ()
    when: Expression = True
    holds: Sequence[str] = ()
    optional: Expression = False
    tie: str | None = None
    tie_when: Expression = True

    def expressions(self) -> Iterator[Expression]:
        yield from (axis for axis in self.shape or self.weight or () if axis != ANY_SIZE)
        yield from self.bindings.values()
        yield from (self.bias, self.repeat or 0, self.spare)
        yield from (self.when, self.optional, self.tie_when)


class Table:
    """A table with all that it extends merged in."""

    def __init__(self, written: Written) -> None:
        self.name: str = written["name"]
        self.defaults: Mapping[str, Any] = written.get("defaults", {})
        self.derived: Mapping[str, Expression] = written.get("derived", {})
        self.aliases: Mapping[str, Sequence[str]] = written.get("aliases", {})
        self.let: Mapping[str, Expression] = written.get("let", {})
        self.configs: Mapping[str, Written] = _without_removed(written.get("configs", {}))
        self.classes: Sequence[str] = written.get("classes", ())
        self.heads: Mapping[str, str] = _without_removed(written.get("heads", {}))
        self.extras: Sequence[str] = written.get("extras", ())
        self.covers: Mapping[str, Sequence[Any]] = written.get("covers", {})
        self.assumes: Sequence[str] = written.get("assumes", ())
        self.is_generated = "generated_from" in written
        #: By module, for each of its members, the entries of which the first that applies counts.
        self.modules: Mapping[str, Sequence[Sequence[TableEntry]]] = {
            name: [_cases(*member) for member in _without_removed(members).items()]
            for name, members in written.get("modules", {}).items()
        }

    def has_setting(self, key: str) -> bool:
        return key in self.defaults or key in self.derived

    def head_of(self, class_name: str) -> str | None:
        """The ending of a class's name that says what it is for, if the table knows the class."""
        for prefix in self.classes:
            for head in self.heads:
                # Early checkpoints say "LLaMAForCausalLM".
                if class_name.lower() == (prefix + head).lower():
                    return head
        return None


def merge(base: Written, own: Written) -> Written:
    """`own` over `base`: sections merge key by key, modules member by member, extras add up."""
    merged = {**base, **own}
    for section in _MERGED_BY_KEY:
        merged[section] = {**base.get(section, {}), **own.get(section, {})}
    merged["extras"] = [*base.get("extras", ()), *own.get("extras", ())]
    modules = dict(base.get("modules", {}))
    for name, members in own.get("modules", {}).items():
        modules[name] = {**modules.get(name, {}), **members}
    merged["modules"] = modules
    # A name is a setting or a `let`, and the table that speaks last decides which.
    settings = {*own.get("defaults", ()), *own.get("derived", ())}
    merged["let"] = {key: value for key, value in merged["let"].items() if key not in settings}
    for key in own.get("let", ()):
        merged["derived"].pop(key, None)
        merged["defaults"].pop(key, None)
    for key in own.get("derived", {}).keys() - own.get("defaults", {}).keys():
        merged["defaults"].pop(key, None)
    return merged


def _without_removed(members: Written) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not False}


def _cases(name: str, written: Any) -> list[TableEntry]:
    if isinstance(written, str):
        return [_entry(name, {"module": written})]
    if isinstance(written, dict):
        return [_entry(name, written)]
    if written and isinstance(written[0], dict):
        return [_entry(name, case) for case in written]
    return [_entry(name, {"shape": written})]


def _entry(name: str, written: Written) -> TableEntry:
    fields: dict[str, Any] = {"names": (name,)}
    for key, value in written.items():
        fields[_FIELDS.get(key, key)] = tuple(value) if isinstance(value, list) else value
    return TableEntry(**fields)


def check_table(table: Table) -> None:
    """Raise TableError for bad syntax, and for a name that means nothing."""
    known = {name.partition(".")[0] for name in (*table.defaults, *table.derived, *table.let)}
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
    expressions += table.assumes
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


def entries_in_use(table: Table) -> list[TableEntry]:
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
