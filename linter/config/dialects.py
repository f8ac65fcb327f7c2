"""A dialect from a `[[dialect]]` table. Its schemas are read here, and its model is in `rules/`."""

import os
import pathlib
from collections.abc import Iterator
from functools import partial

from qlint.api import Context, Dialect, Model, Problem, Rule, Stage
from qlint.api.engine_rules import schema_violation
from qlint.api.wording import unknown
from qlint.config.settings import Declaration
from qlint.config.tables import Table, read_globs
from qlint.errors import UsageError
from qlint.plugins.registry import Registry
from qlint.privacy import Tree
from qlint.validation.schemas import read_schema, require_valid_schema
from qlint.validation.validator import DialectSchemas, SchemaValidator, ValidSchema

_DESCRIPTION = "declared in the configuration"


def declare_dialect(entry: Table, folder: str, registry: Registry, tree: Tree) -> Declaration:
    files = read_globs(entry, "files", folder)
    with tree.reading() as note:
        schema = ValidSchema()
        if "schema" in entry:
            path = os.path.join(folder, entry["schema"])
            note(path)
            schema.update(_read_schema(path))
        # Compiled now, so that a broken `$ref` is reported as a mistake in the configuration.
        validator = SchemaValidator(schema, is_foreign=True, on_reference=note)
    if "extends" in entry:
        dialect = _extended(entry, registry)
        return Declaration(files, dialect, (_house_check(validator),), base=entry["extends"])
    if "tensors" not in entry:
        return Declaration(files, Dialect(entry["name"], _DESCRIPTION, lambda _: Model(), schema))

    from qlint.declared.mapping import FormatMapping, MappingError
    from qlint.declared.model import DeclaredModel, unusable_values

    try:
        mapping = FormatMapping(entry, lambda schema: SchemaValidator(schema).complaints)
    except MappingError as error:
        raise UsageError(str(error)) from None
    # Older drafts ignore whatever stands beside `$ref`.
    reference = [{"$ref": schema.pop("$ref")}] if "$ref" in schema else []
    schema["allOf"] = [*schema.get("allOf", ()), *reference, *mapping.schemas()]
    dialect = Dialect(entry["name"], _DESCRIPTION, partial(DeclaredModel, mapping), schema)
    check = schema_violation.also(on=DeclaredModel)(unusable_values)
    return Declaration(files, dialect, (check,), dtypes=mapping.dtypes)


def _read_schema(path: str) -> Table:
    schema: Table = read_schema(path)
    require_valid_schema(schema)
    # So that `$ref` finds its siblings, also from a copy of one of qlint's schemas.
    if "$id" not in schema or str(schema["$id"]).startswith("urn:qlint:"):
        schema["$id"] = pathlib.Path(path).as_uri()
    return schema


def _extended(entry: Table, registry: Registry) -> Dialect:
    base = registry.dialects.get(entry["extends"])
    if base is None:
        raise UsageError("extends: " + unknown("dialect", entry["extends"], registry.dialects))
    for key in ("tensors", "dtypes", "pairs", "payloads-from-parents"):
        if key in entry:
            raise UsageError(f"{key}: {base.name} has its own; remove either {key} or extends")
    return base._replace(
        name=entry["name"],
        description=f"{base.name}, extended in the configuration",
        schema=ValidSchema(DialectSchemas(registry.is_built_in).schema(base)),
    )


def _house_check(validator: SchemaValidator) -> Rule:
    """A rule, and no part of the dialect's schema, whose failures would hide entries from rules."""

    def check(model: Model, context: Context) -> Iterator[Problem]:
        for _, problem in validator.check(context.data, spelling=False):
            yield problem

    return schema_violation.also(on=Model, stage=Stage.LAST)(check)
