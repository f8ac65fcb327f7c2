"""Running the native validator, and papering over where it differs from the readers."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any

import jsonschema_rs

from qlint.api import Dialect
from qlint.api.paths import Path
from qlint.api.problems import Raised
from qlint.errors import UsageError
from qlint.syntax.limits import GAVE_UP, MAX_BACKTRACKS, MAX_SCHEMA_ERRORS
from qlint.validation.cost import Bounds, TimedPattern, bounds_for, has_long_key
from qlint.validation.native_errors import ErrorPaths, bounded_errors
from qlint.validation.schemas import (
    KEY_TOO_LONG_FOR_SCHEMA,
    TOO_DEEP_FOR_SCHEMA,
    bundled_schema,
    closed_copy,
    load_local_reference,
    read_schema,
    require_valid_schema,
    without_rule_parts,
)
from qlint.validation.violations import complaints, misspelled_keys, violations


class SchemaValidator:
    def __init__(
        self,
        schema: Mapping[str, Any],
        *,
        is_foreign: bool = False,
        on_reference: Callable[[str], None] | None = None,
    ) -> None:
        """A schema that `is_foreign` comes from a user, and is kept from hanging the run.

        `on_reference` is told of each file that a `$ref` leads to, before it is read.
        """
        self._retrieve = partial(load_local_reference, on_reference=on_reference)
        self.schema = dict(schema)
        self._is_foreign = is_foreign
        self._bounds = (
            bounds_for(self.schema, self._retrieve) if is_foreign and schema else Bounds()
        )
        if is_foreign:  # its mistakes must show now
            self._native = self._compile(self.schema)

    @cached_property
    def _native(self) -> Any:
        return self._compile(self.schema)

    def _compile(self, schema: dict[str, Any]) -> Any:
        # The mask keeps the library from rendering a whole file into each message.
        try:
            return jsonschema_rs.validator_for(
                schema,
                mask="",
                keywords={"pattern": TimedPattern} if self._bounds.times_patterns else {},
                retriever=self._retrieve,
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKS),
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise UsageError(f"the schema cannot be used: {str(error).splitlines()[0]}") from None

    @cached_property
    def _closed(self) -> Any:
        """A validator that refuses unknown keys, and so finds them at native speed."""
        return self._compile(closed_copy(self.schema))

    def check(
        self, data: Any, *, strict_integers: bool = False, spelling: bool = True
    ) -> list[Raised]:
        """`spelling` also looks for unknown keys that are close to a known one."""
        if self._bounds.is_too_deep(data):
            return [TOO_DEEP_FOR_SCHEMA]
        if self._bounds.limits_keys and has_long_key(data):
            return [KEY_TOO_LONG_FOR_SCHEMA]
        instance = _with_stand_ins(data, strict=True) if strict_integers else data
        has_unknown_keys = spelling and not self._closed.is_valid(instance)
        # Closing one of qlint's own schemas only narrows it, so a sound file needs one pass.
        if spelling and not has_unknown_keys and not self._is_foreign:
            return []
        valid = self._native.is_valid(instance)
        if not valid and not strict_integers:
            instance = _with_stand_ins(data, strict=False)
            valid = self._native.is_valid(instance)
        raised: list[Raised] = []
        if not valid:
            examined, errors = bounded_errors(self._native, instance)
            paths = ErrorPaths(self._native, examined)
            raised += violations(errors[:MAX_SCHEMA_ERRORS], self.schema, data, paths)
            if len(errors) > MAX_SCHEMA_ERRORS:
                return [*raised, GAVE_UP]
        if has_unknown_keys:
            # A key that is optional in one subschema may be required by another.
            reported = {each.problem.at for each in raised}
            slips = misspelled_keys(self._closed, self.schema, instance)
            raised += [each for each in slips if each.problem.at not in reported]
        return raised

    def complaints(self, value: Any) -> list[tuple[Path, str]]:
        """Each faulty place in a small value, with a phrase: "must be at most 3, but is 4"."""
        if self._bounds.is_too_deep(value):
            return [((), "is nested too deeply for its schema")]
        instance = _with_stand_ins(value, strict=False)  # or NaN would pass as null
        if self._native.is_valid(instance):
            return []
        errors = self._native.iter_errors(instance)
        return complaints(islice(errors, MAX_SCHEMA_ERRORS), self.schema, value)


class ValidSchema(dict[str, Any]):
    """A schema whose parts were checked already. Checking is slower than a small run."""


class DialectSchemas:
    """The schema of each dialect. A user's may change, and so is compiled anew in each run."""

    def __init__(self, is_built_in: Callable[[Dialect], bool]) -> None:
        self._is_built_in = is_built_in
        # The dialect is kept beside its validator so that its id cannot be reused.
        self._validators: dict[tuple[int, str | None], tuple[Dialect, SchemaValidator]] = {}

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
        if self._is_built_in(dialect):
            return bundled_validator(dialect.name, definition)
        key = id(dialect), definition
        if key not in self._validators:
            schema = _part_to_validate(self.schema(dialect), definition)
            self._validators[key] = dialect, SchemaValidator(schema, is_foreign=True)
        return self._validators[key][1]


@cache
def bundled_validator(name: str, definition: str | None = None) -> SchemaValidator:
    """For one of qlint's own schemas, such as that of a companion."""
    return SchemaValidator(_part_to_validate(bundled_schema(name), definition))


def _part_to_validate(schema: Any, definition: str | None) -> Any:
    schema = without_rule_parts(schema)
    return {"$defs": schema["$defs"], **schema["$defs"][definition]} if definition else schema


def _with_stand_ins(value: Any, *, strict: bool) -> Any:
    """`value` with floats replaced so that the validator judges them as qlint does.

    NaN and Infinity must pass as numbers, for the rules to judge. With `strict`, `16.0` must
    fail as an integer. Containers without such floats are shared, not copied.
    """
    if type(value) is float:
        if not math.isfinite(value):
            return 0.5
        return math.copysign(0.5, value) if strict and value.is_integer() else value
    children: Iterator[tuple[Any, Any]]
    if type(value) is dict:
        children = iter(value.items())
    elif type(value) is list:
        children = enumerate(value)
    else:
        return value
    copy = value
    for step, child in children:
        if type(child) is not str and type(child) is not int:
            replacement = _with_stand_ins(child, strict=strict)
            if replacement is not child:
                if copy is value:
                    copy = value.copy()
                copy[step] = replacement
    return copy
