"""The known dialects and rules. A dialect's own rules are imported when a file needs them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol, TypeVar

from qlint.api import Companion, Dialect, Model, Rule, engine_rules
from qlint.api.wording import quote, unknown
from qlint.errors import UsageError

T = TypeVar("T")
CHECKS = "qlint.rules.checks"
#: The one view that is no member of `Model`: a dialect supplies it by declaring such a file.
COMPANIONS = "required companions"
_DIALECTS = "qlint.rules.dialects"
_TABLES = "qlint.rules.tables"


class HasRule(Protocol):
    @property
    def rule(self) -> Rule: ...


class Registry:
    def __init__(self) -> None:
        self.dialects: dict[str, Dialect] = {}
        self._package_of: dict[str, str] = {}
        self._rules_in: dict[str, list[Rule]] = {}
        self.plugin_rules: list[Rule] = []
        self._declared: dict[str, Rule] = {}
        self._origins: dict[str, str] = {}
        self._applicable: dict[tuple[str, type[Model]], list[Rule]] = {}
        self._catalogue: dict[str, Rule] | None = None
        self.engine_rules = self._register(_defined_in(engine_rules, Rule), "qlint")
        for package in _packages_in(_DIALECTS):
            for dialect in _defined_in(import_module(package), Dialect):
                self.dialects[dialect.name] = dialect
                self._package_of[dialect.name] = package
        self.dialects = dict(sorted(self.dialects.items()))

    def is_built_in(self, dialect: Dialect) -> bool:
        return dialect.name in self._package_of

    def shares_package(self, dialect: Dialect) -> bool:
        """Dialects that differ only in their container are one package."""
        return list(self._package_of.values()).count(self._package_of.get(dialect.name, "")) > 1

    def add_plugin(self, module: ModuleType, origin: str) -> None:
        self.catalogue()
        known = {id(rule) for rules in self._rules_in.values() for rule in rules}
        known.update(map(id, [*self.engine_rules, *self.plugin_rules, *self.dialects.values()]))
        rules, dialects = _defined_in(module, Rule), _defined_in(module, Dialect)
        if not rules and not dialects:
            raise UsageError(f"{origin} defines no rule and no dialect")
        self.plugin_rules += self._register((r for r in rules if id(r) not in known), origin)
        self._catalogue = None
        for dialect in dialects:
            if id(dialect) not in known:
                if dialect.name in self.dialects:
                    raise UsageError(f"{origin}: the dialect {quote(dialect.name)} already exists")
                if not all(isinstance(each, Companion) for each in dialect.companions):
                    raise UsageError(f"{origin}: companions must be a tuple of Companion")
                self.dialects[dialect.name] = dialect

    def rules_for(self, dialect: Dialect, kind: type[Model]) -> list[Rule]:
        """The shared rules, the dialect's own and the plugins', in running order."""
        key = dialect.name, kind
        if key not in self._applicable:
            topics = [each for each in _packages_in(CHECKS) if _concerns(each, dialect, kind)]
            shared = [rule for topic in topics for rule in self.rules_in(topic)]
            built_in = shared + self.own_rules(dialect)
            rules = {id(rule): rule for rule in self.engine_rules + built_in + self.plugin_rules}
            applicable = [rule for rule in rules.values() if rule.applies_to(dialect.name, kind)]
            self._applicable[key] = sorted(applicable, key=lambda rule: rule.stage)
        return self._applicable[key]

    def own_rules(self, dialect: Dialect) -> list[Rule]:
        """Those in the package of a built-in dialect."""
        return self.rules_in(self._package_of[dialect.name]) if self.is_built_in(dialect) else []

    def rules_in(self, package: str) -> list[Rule]:
        return [rule for module in _modules_in(package) for rule in self._load(module)]

    def require_known_dialects(self) -> None:
        """Once all plugins are added, since one may name the dialect of another."""
        for rule in self.plugin_rules:
            if isinstance(rule.on, str) and rule.on not in self.dialects:
                complaint = unknown("dialect", rule.on, self.dialects)
                raise UsageError(f"the rule {rule.id} is for an {complaint}")

    def catalogue(self) -> dict[str, Rule]:
        if self._catalogue is None:
            for module in self._all_modules():
                self._load(module)
            self._catalogue = dict(sorted(self._declared.items()))
        return self._catalogue

    def rule(self, rule_id: str, policies: Mapping[str, HasRule] = {}) -> Rule:
        rule = self.find(rule_id, policies)
        if rule is None:
            raise UsageError(unknown("rule", rule_id, [*self._declared, *policies]))
        return rule

    def find(self, rule_id: str, policies: Mapping[str, HasRule]) -> Rule | None:
        if rule_id in policies:
            return policies[rule_id].rule
        modules = self._all_modules()
        while rule_id not in self._declared:
            module = next(modules, None)
            if module is None:
                return None
            self._load(module)
        return self._declared[rule_id]

    def _all_modules(self) -> Iterator[str]:
        return (module for package in (CHECKS, _DIALECTS) for module in _modules_in(package))

    def _load(self, module: str) -> list[Rule]:
        if module not in self._rules_in:
            self._rules_in[module] = self._register(_built_in_rules(module), "qlint")
        return self._rules_in[module]

    def _register(self, rules: Iterable[Rule], origin: str) -> list[Rule]:
        distinct = list({id(rule): rule for rule in rules}.values())
        for rule in distinct:
            if rule.declares and self._declared.setdefault(rule.id, rule) is not rule:
                owner = self._origins[rule.id]
                raise UsageError(f"{origin}: the rule id {quote(rule.id)} is taken by {owner}")
            self._origins.setdefault(rule.id, origin)
        return distinct


def supplies(dialect: Dialect, kind: type[Model], view: str) -> bool:
    if view == COMPANIONS:
        return any(companion.required for companion in dialect.companions)
    return view in dialect.views or getattr(kind, view, None) is not getattr(Model, view, None)


def _concerns(topic: str, dialect: Dialect, kind: type[Model]) -> bool:
    needs = getattr(import_module(topic), "NEEDS", None)
    return needs is None or any(supplies(dialect, kind, view) for view in needs)


def _defined_in(module: ModuleType, kind: type[T]) -> list[T]:
    return [value for value in vars(module).values() if isinstance(value, kind)]


@cache
def _built_in_rules(module: str) -> list[Rule]:
    return _defined_in(import_module(module), Rule)


@cache
def _names_in(package: str) -> list[str]:
    """As `pkgutil` would list them, but without the import of `inspect` that it costs."""
    return sorted(os.listdir(import_module(package).__path__[0]))


@cache
def _packages_in(package: str) -> list[str]:
    """Git may leave the folder of a deleted package behind, with bytecode in it."""
    folder = import_module(package).__path__[0]
    return [
        f"{package}.{name}"
        for name in _names_in(package)
        if os.path.isfile(os.path.join(folder, name, "__init__.py"))
    ]


def _modules_in(package: str) -> Iterator[str]:
    """At any depth, so that a rule runs wherever it is added.

    A package lists in `HEAVY` its modules that are slow to import. Those hold no rule.
    """
    heavy = getattr(import_module(package), "HEAVY", ())
    for name in _names_in(package):
        if name.endswith(".py") and not name.startswith("_") and name[:-3] not in heavy:
            yield f"{package}.{name.removesuffix('.py')}"
    for inner in _packages_in(package):
        yield from _modules_in(inner)


def model_formats() -> dict[str, dict[str, list[str]]]:
    """The table of the formats that exist, whether or not a dialect reads them."""
    table: dict[str, dict[str, list[str]]] = import_module(_TABLES).read_data_file("formats.toml")
    return table


def architectures(own: Iterable[Mapping[str, Any]]) -> list[tuple[str, str, str]]:
    """The naming scheme, the name and the origin of each table, with the user's own."""
    return list(import_module(f"{CHECKS}.architecture.library").catalogue(own))


def subclasses(kind: type[Model]) -> list[type[Model]]:
    return [each for child in kind.__subclasses__() for each in (child, *subclasses(child))]
