"""Loading and transforming schemas."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import jiter

import qlint.schemas
from qlint.api.paths import to_pointer
from qlint.api.wording import shorten
from qlint.errors import UsageError, reason
from qlint.sources.disk import Disk, read_local
from qlint.syntax.decoding import decode
from qlint.syntax.limits import too_large
from qlint.syntax.parsing import parse

_SUFFIX = ".schema.json"
#: Each is the only problem of a file that was not validated at all, and so cannot have a model.
TOO_DEEP_FOR_SCHEMA = too_large(
    "values are nested too deeply for a schema that branches at every level"
).raised
KEY_TOO_LONG_FOR_SCHEMA = too_large("a key is too long for a pattern that backtracks").raised

# Keywords whose subschemas must all hold. Closing an object under `if` or `anyOf` would
# change which branch applies.
_SUBSCHEMA = ("items", "additionalProperties", "then", "else")
_SUBSCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_SUBSCHEMA_LISTS = ("allOf", "prefixItems")
_BY_NAME = (*_SUBSCHEMA_MAPS, "dependentSchemas", "dependencies")


def bundled_schema(name: str) -> dict[str, Any]:
    path = os.path.join(os.path.dirname(qlint.schemas.__file__), name + _SUFFIX)
    schema: dict[str, Any] = jiter.from_json(read_local(path))
    return schema


def bundled_names() -> list[str]:
    """Those of dialects and their companions, the configuration, tables and the baseline."""
    files = Disk().list(os.path.dirname(qlint.schemas.__file__))
    return sorted(name.removesuffix(_SUFFIX) for name in files if name.endswith(_SUFFIX))


def read_schema(path: str) -> Any:
    """A user's schema, from a JSON or YAML file."""
    try:
        document = parse(decode(read_local(path)), path)[0]
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the schema {path}: {reason(error)}") from None
    if not document.parsed:
        raise UsageError(f"cannot read the schema {path}: {document.faults[0].problem.message}")
    return document.data


def require_valid_schema(schema: Any) -> None:
    import jsonschema

    if not isinstance(schema, Mapping) or not isinstance(schema.get("$schema", ""), str):
        raise UsageError('the schema must be an object, and its "$schema" a string')
    reference = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        reference.check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        where = to_pointer(tuple(error.absolute_path)) or "its root"
        message = shorten(error.message, 200)
        raise UsageError(f"the schema is invalid at {where}: {message}") from None


def load_local_reference(uri: str, on_reference: Callable[[str], None] | None = None) -> Any:
    """Follow a `$ref` to a file. qlint never uses the network."""
    from urllib.request import url2pathname

    parts = urlsplit(uri)
    if parts.scheme != "file" or parts.netloc or parts.path.startswith("//"):
        raise UsageError("only local files can be referenced")
    path = url2pathname(parts.path)
    if on_reference:
        on_reference(path)
    return read_schema(path)


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """`schema` and each schema in it that applies unconditionally or under `then` or `else`."""
    if not isinstance(schema, dict):
        return
    yield schema
    below = [schema.get(keyword) for keyword in _SUBSCHEMA]
    for keyword in _SUBSCHEMA_MAPS:
        below += schema.get(keyword, {}).values()
    for keyword in _SUBSCHEMA_LISTS:
        below += schema.get(keyword, ())
    for child in below:
        yield from subschemas(child)


def children(schema: dict[str, Any], keywords: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """The subschemas that stand directly under some keywords."""
    for keyword in keywords:
        value = schema.get(keyword)
        if keyword in _BY_NAME and isinstance(value, dict):
            value = list(value.values())
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, dict):
                yield child


def known_keys(schema: dict[str, Any]) -> set[str]:
    return {key for part in subschemas(schema) for key in part.get("properties", ())}


def without_rule_parts(schema: Any) -> Any:
    """A copy in which each subschema marked `"x-checked-by": "RULE"` allows anything.

    Such a part serves editors and other validators. In qlint the rule reports the fault, with its
    own id and severity, and the entry stays in the model.
    """
    if isinstance(schema, list):
        return [without_rule_parts(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    if isinstance(schema.get("x-checked-by"), str):
        return {}
    return {key: without_rule_parts(each) for key, each in schema.items()}


def closed_copy(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy in which objects with listed properties allow only keys that the schema knows.

    Any known key will do, since `allOf` and `then` may describe one object in several parts.
    """
    copy: dict[str, Any] = json.loads(json.dumps(schema))
    known = dict.fromkeys(known_keys(schema), True)
    for part in list(subschemas(copy)):
        if part.get("properties") and part.get("additionalProperties", True) is True:
            part.update(properties=known | part["properties"], additionalProperties=False)
    return copy
