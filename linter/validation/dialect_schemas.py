"""The schema of each dialect, compiled once in a run."""

from collections.abc import Callable
from typing import Any

from qlint.api import Dialect
from qlint.errors import UsageError
from qlint.validation.schemas import bundled_schema, read_schema, require_valid_schema
from qlint.validation.validator import SchemaValidator


class ValidSchema(dict[str, Any]):
    """A schema whose parts were checked already. Checking is slower than a small run."""


class DialectSchemas:
    def __init__(self, is_built_in: Callable[[Dialect], bool]) -> None:
        self._is_built_in = is_built_in
        # The dialect is kept beside its validator so that its id cannot be reused.
        self._validators: dict[tuple[int, str | None], tuple[Dialect, SchemaValidator]] = {}
        self._bundled: dict[str, SchemaValidator] = {}

    def schema(self, dialect: Dialect) -> Any:
        if self._is_built_in(dialect):
            return bundled_schema(dialect.name)
        source = dialect.schema
        if isinstance(source, ValidSchema):
            return source
        try:
            schema = read_schema(source) if isinstance(source, str) else source or {}
            require_valid_schema(schema)
        except UsageError as error:
            raise UsageError(f"dialect {dialect.name}: {error}") from None
        return schema

    def validator(self, dialect: Dialect, definition: str | None) -> SchemaValidator:
        """For the whole schema, or for one entry of its `$defs`."""
        key = id(dialect), definition
        if key not in self._validators:
            schema = self.schema(dialect)
            is_foreign = not self._is_built_in(dialect)
            if definition:
                schema = {"$defs": schema["$defs"], **schema["$defs"][definition]}
            self._validators[key] = dialect, SchemaValidator(schema, is_foreign=is_foreign)
        return self._validators[key][1]

    def bundled(self, name: str) -> SchemaValidator:
        """For one of qlint's own schemas, such as that of a companion."""
        if name not in self._bundled:
            self._bundled[name] = SchemaValidator(bundled_schema(name))
        return self._bundled[name]
