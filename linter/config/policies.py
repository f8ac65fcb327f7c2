"""A rule from a `[[policy]]` table. Its schemas are compiled here, and its check is in `rules/`."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from qlint.api import Model, Rule, Stage
from qlint.api.wording import unknown
from qlint.config.settings import Config, Policy
from qlint.config.tables import Table, mistakes_in, read_globs
from qlint.errors import UsageError
from qlint.plugins.registry import Registry, subclasses
from qlint.policies.check import Condition, Terms, check_policy
from qlint.policies.schemas import FIELDS, PolicyError, Vocabulary, field_schema
from qlint.privacy import Tree
from qlint.validation.schemas import require_valid_schema
from qlint.validation.validator import SchemaValidator


def declare_policy(
    entry: Table, folder: str, config: Config, registry: Registry, tree: Tree
) -> Policy:
    vocabulary = _vocabulary(config, registry)
    where, require = (
        list(_conditions(entry, key, vocabulary, tree)) for key in ("where", "require")
    )
    terms = Terms(entry["id"], entry["each"], where, require, entry.get("message"))
    rule = Rule(
        entry["id"], entry.get("severity", "error"), _doc(entry), stage=Stage.LAST, topic="policy"
    )
    return Policy(
        read_globs(entry, "paths", folder),
        rule,
        lambda dialect: rule._replace(check=partial(check_policy, terms, dialect)),
    )


def _conditions(entry: Table, key: str, vocabulary: Vocabulary, tree: Tree) -> Iterator[Condition]:
    fields = FIELDS[entry["each"]]
    for field, written in entry.get(key, {}).items():
        if field not in fields:
            listed = f"a {entry['each']} has {', '.join(fields)}"
            raise UsageError(f"{key}: {unknown('field', field, fields)} ({listed})")
        with mistakes_in(f"{key}.{field}"), tree.reading() as note:
            if isinstance(written, dict):
                require_valid_schema(written)
            try:
                schema = field_schema(field, fields[field], written, vocabulary)
            except PolicyError as error:
                raise UsageError(str(error)) from None
            validator = SchemaValidator(schema, is_foreign=True, on_reference=note)
        yield Condition(field, validator.complaints)


def _vocabulary(config: Config, registry: Registry) -> Vocabulary:
    registry.catalogue()  # which imports the model of every dialect
    own = [each.dtypes for each in config.dialects.values() if each.dtypes]
    declared = [name for name, each in config.dialects.items() if each.base is None]
    built_in = [Model.dtypes, *(kind.dtypes for kind in subclasses(Model))]
    return Vocabulary([*own, *built_in], [*registry.dialects, *declared])


def _doc(entry: Table) -> str:
    summary = " ".join(entry.get("message", "").split()).rstrip(".")
    scope = f" where {_in_words(entry['where'])}" if entry.get("where") else ""
    paths = f" It holds for {json.dumps(entry['paths'])}." if "paths" in entry else ""
    return (
        f"House policy: {summary or entry['id']}.\n\n"
        f"For each {entry['each']}{scope}, the configuration requires "
        f"{_in_words(entry['require'])}.{paths}"
    )


def _in_words(conditions: dict[str, Any]) -> str:
    return " and ".join(f"`{field}: {json.dumps(value)}`" for field, value in conditions.items())
