"""A configuration as its loader reads it: written values, then the table's defaults."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from qlint.analysis.shapes import without_point
from qlint.api import Key, quote, show, value_at
from qlint.rules.checks.architecture.expressions import Expression, TableError, Unknown, evaluate
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.architecture.table import ANY_SIZE, Table

_TYPE_KEY = "model_type"
_DEEPEST = 24


class TableSetting(NamedTuple):
    key: Key
    value: Any
    #: False if the value is the loader's default.
    is_written: bool


def _known(value: Any) -> Any:
    """An `Unknown` may stand for a value, and is raised only when that is read."""
    if isinstance(value, Unknown):
        raise Unknown(*value.args)
    return value


def _is_among(value: Any, covered: Sequence[Any]) -> bool:
    is_list_of_them = isinstance(value, list) and value and all(each in covered for each in value)
    return value in covered or bool(is_list_of_them)


class Reading(NamedTuple):
    """One reading of a whole configuration, which remembers the settings that were asked for."""

    library: Library
    #: Values to take in place of the configuration's, to try whether they fit better.
    changes: Mapping[Key, Any]
    read: dict[Key, TableSetting]


class Settings:
    """The configuration's root, or one that is nested in it, with the table that describes it."""

    def __init__(
        self, reading: Reading, table: Table, written: Mapping[str, Any], key: Key = ()
    ) -> None:
        self.table = table
        self._reading = reading
        self._written = written
        self._key = key
        self._nested: dict[str, Settings] = {}
        self.scope = Scope(self, {})

    def value(self, name: str) -> Any:
        key = (*self._key, *self._spelling(name).split("."))
        if key in self._reading.changes:
            return _known(self._reading.changes[key])
        if key not in self._reading.read:
            self._reading.read[key] = self._resolve(name, key)
        value = self._reading.read[key].value
        default = self.table.defaults.get(name)
        if type(default) is int and isinstance(value, dict | str) and value != "auto":
            raise Unknown(f"{'.'.join(key)} is {show(value)}, not an integer")
        return value

    def uncovered(self) -> str | None:
        """What puts this configuration outside those that its table describes."""
        for name, covered in self.table.covers.items():
            setting = self._resolve(name, (*self._key, *self._spelling(name).split(".")))
            if setting.is_written and not _is_among(setting.value, covered):
                return f"{'.'.join(setting.key)} is {show(setting.value)}"
        for condition in self.table.assumes:
            if not self.scope.holds(condition):
                return f"{condition} does not hold"
        return None

    def has_nested(self, name: str) -> bool:
        return self._written.get(name) is not None

    def nested(self, name: str) -> "Settings":
        if name not in self._nested:
            self._nested[name] = self._open(name)
        return self._nested[name]

    def _spelling(self, name: str) -> str:
        # A loader sets its own key first, so that another spelling overwrites it.
        for alias in self.table.aliases.get(name, ()):
            if value_at(self._written, tuple(alias.split("."))) is not None:
                return alias
        return name

    def _resolve(self, name: str, key: Key) -> TableSetting:
        section = value_at(self._written, key[len(self._key) : -1])
        is_written = isinstance(section, Mapping) and key[-1] in section
        value = section[key[-1]] if is_written else self.table.defaults.get(name)
        if value is None and name in self.table.derived:
            return TableSetting(key, self.scope.follow(name, self.table.derived[name]), False)
        if type(self.table.defaults.get(name)) is not float:
            value = without_point(value)
        return TableSetting(key, value, is_written)

    def _open(self, name: str) -> "Settings":
        declared = self.table.configs[name]
        written, key = self._written.get(name), (*self._key, name)
        if written is None and declared.get("flat"):
            written, key = self._written, self._key
        elif written is None:
            raise Unknown(f"{'.'.join(key)} is absent")
        if not isinstance(written, dict):
            raise Unknown(f"{'.'.join(key)} is {show(written)}, not an object")
        architecture = declared["table"]
        if declared.get("any_type") and key != self._key:
            architecture = written.get(_TYPE_KEY, architecture)
        table = self._reading.library.find(architecture) if isinstance(architecture, str) else None
        if table is None:
            raise Unknown(f"the architecture {show(architecture)} has no table")
        return Settings(self._reading, table, written, key)


class Scope:
    """What names mean at one place in the tree of modules. Each expression is evaluated once."""

    def __init__(self, settings: Settings, bound: Mapping[str, Any]) -> None:
        self.settings = settings
        self._bound = bound
        self._values: dict[str, Any] = {}
        self._pending: list[str] = []

    def bind(self, values: Mapping[str, Any]) -> "Scope":
        return Scope(self.settings, {**self._bound, **values})

    def value(self, expression: Expression) -> Any:
        if not isinstance(expression, str):
            return expression
        if expression not in self._values:
            self._values[expression] = evaluate(expression, self._lookup)
        return self._values[expression]

    def holds(self, condition: Expression) -> bool:
        try:
            return bool(self.value(condition))
        except Unknown:
            return False

    def size(self, expression: Expression) -> int | None:
        if expression == ANY_SIZE:
            return None
        value = self.value(expression)
        if type(value) is not int or not 0 <= value < 2**63:
            raise Unknown(f"{expression} is {show(value)}, which is not a size")
        return value

    def follow(self, name: str, definition: Expression) -> Any:
        """The value of a name that the table defines by an expression."""
        if name in self._pending or len(self._pending) > _DEEPEST:
            raise TableError(f"{quote(name)} is defined by itself, or by too many other names")
        self._pending.append(name)
        try:
            return self.value(definition)
        finally:
            self._pending.pop()

    def _lookup(self, name: str) -> Any:
        table = self.settings.table
        if name in self._bound:
            return _known(self._bound[name])
        if name in table.let:
            return self.follow(name, table.let[name])
        if table.has_setting(name):
            return self.settings.value(name)
        if name in table.configs:
            return self.settings.has_nested(name)
        outer, _, inner = name.partition(".")
        if inner and outer in table.configs:
            return self.settings.nested(outer).scope.value(inner)
        raise Unknown(f"{table.name} has no setting {name}")
