"""Passing a plainly valid document without the native validator.

Importing that validator takes longer than checking most manifests. This knows the keywords of
qlint's own schemas, and can only say yes: whatever is invalid, huge, oddly typed or has a key that
the schema does not know is left to the native validator. It holds all the values that fall under
one subschema against it at once, so that the loops over them run in C.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from math import isfinite
from typing import Any

from qlint.api.paths import split_pointer, value_at

# Work is counted in values. A visit to a subschema costs as much as several of them.
_MOST_WORK, _WORK_OF_A_VISIT = 70_000, 25
_ANNOTATIONS = frozenset(
    [
        "$schema",
        "$defs",
        "$comment",
        "title",
        "description",
        "default",
        "x-severity",
        "x-rule",
        "x-strict-integers",
    ]
)
_TYPES: dict[type, tuple[str, ...]] = {
    dict: ("object",),
    list: ("array",),
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    type(None): ("null",),
}
#: For each keyword that bounds a value: the types that it applies to, and its test of them all.
_BOUNDS: dict[str, tuple[tuple[type, ...], Callable[[list[Any], Any], bool]]] = {
    "minimum": ((int, float), lambda values, limit: min(values) >= limit),
    "maximum": ((int, float), lambda values, limit: max(values) <= limit),
    "exclusiveMinimum": ((int, float), lambda values, limit: min(values) > limit),
    "minLength": ((str,), lambda values, limit: min(map(len, values)) >= limit),
    "minItems": ((list,), lambda values, limit: min(map(len, values)) >= limit),
    "maxItems": ((list,), lambda values, limit: max(map(len, values)) <= limit),
    "minProperties": ((dict,), lambda values, limit: min(map(len, values)) >= limit),
    "maxProperties": ((dict,), lambda values, limit: max(map(len, values)) <= limit),
}
#: Values by their type. No list is empty.
_Values = dict[type, list[Any]]
_Objects = list[dict[str, Any]]


class _Unsure(Exception):
    """Only the native validator can tell."""


class Allowance:
    """How much more work the shortcut can do before the import would have been cheaper."""

    def __init__(self) -> None:
        self._work = _MOST_WORK

    def spend(self, work: int) -> None:
        self._work -= work
        if self._work < 0:
            raise _Unsure


def is_plainly_valid(
    data: Any, schema: Mapping[str, Any], known_keys: set[str] | None, allowance: Allowance
) -> bool:
    """With `known_keys`, an object with listed properties may have no key outside them."""
    try:
        return _Check(schema, known_keys, allowance).all_pass(schema, [data])
    except (_Unsure, RecursionError):
        return False


class _Check:
    def __init__(
        self, root: Mapping[str, Any], known_keys: set[str] | None, allowance: Allowance
    ) -> None:
        self._root = root
        self._known_keys = known_keys
        self._allowance = allowance
        self._references: dict[str, Any] = {}

    def all_pass(self, schema: Any, values: Iterable[Any]) -> bool:
        return schema is True or self._holds(schema, _by_type(list(values)))

    def _holds(self, schema: Any, values: _Values) -> bool:
        if isinstance(schema, bool) or not values:
            return schema is True or not values
        self._allowance.spend(_WORK_OF_A_VISIT)
        for keyword, argument in schema.items():
            if keyword not in _ANNOTATIONS and not self._keyword(keyword, argument, schema, values):
                return False
        return True

    def _keyword(self, keyword: str, argument: Any, schema: Any, values: _Values) -> bool:
        if keyword in _BOUNDS:
            kinds, test = _BOUNDS[keyword]
            return all(test(values[kind], argument) for kind in kinds if kind in values)
        match keyword:
            case "type":
                names = [argument] if isinstance(argument, str) else argument
                return all(_has_type(kind, names) for kind in values)
            case "$ref":
                return self._holds(self._referenced(argument), values)
            case "items" if "prefixItems" not in schema:
                self._allowance.spend(sum(map(len, values.get(list, ()))))
                return self.all_pass(argument, chain.from_iterable(values.get(list, ())))
            case "const":
                return _are_among(values, [argument])
            case "enum":
                return _are_among(values, argument)
            case "multipleOf" if float not in values and type(argument) is int:
                return all(number % argument == 0 for number in values.get(int, ()))
            case "pattern":
                return all(_matches(argument, text) for text in set(values.get(str, ())))
            case "allOf":
                return all(self._holds(each, values) for each in argument)
            case "anyOf":
                return self._any_of(argument, values)
            case "not":
                return not any(self._holds(argument, one) for one in _singly(values))
            case "if":
                return self._branches(schema, values)
            case "then" | "else":
                return True
        return self._object_keyword(keyword, argument, schema, values.get(dict, []))

    def _any_of(self, options: list[Any], values: _Values) -> bool:
        if any(self._holds(option, values) for option in options):
            return True
        return all(any(self._holds(option, one) for option in options) for one in _singly(values))

    def _branches(self, schema: Any, values: _Values) -> bool:
        condition, then, otherwise = (
            schema["if"],
            schema.get("then", True),
            schema.get("else", True),
        )
        if self._holds(condition, values):
            return self._holds(then, values)
        if self._holds(otherwise, values) and self._holds(then, values):
            return True
        return all(
            self._holds(then if self._holds(condition, one) else otherwise, one)
            for one in _singly(values)
        )

    def _object_keyword(self, keyword: str, argument: Any, schema: Any, objects: _Objects) -> bool:
        match keyword:
            case "required":
                return all(key in each for key in argument for each in objects)
            case "properties":
                keys = self._keys(objects)
                is_open = schema.get("additionalProperties", True) is True
                if is_open and self._known_keys is not None and not keys <= self._known_keys:
                    raise _Unsure
                return all(
                    self.all_pass(argument[key], [each[key] for each in objects if key in each])
                    for key in argument
                    if key in keys
                )
            case "patternProperties":
                keys = self._keys(objects)
                return all(
                    self.all_pass(subschema, _members(objects, _matching(pattern, keys)))
                    for pattern, subschema in argument.items()
                )
            case "additionalProperties":
                keys = self._keys(objects).difference(schema.get("properties", ()))
                for pattern in schema.get("patternProperties", ()):
                    keys -= _matching(pattern, keys)
                return not keys or self.all_pass(argument, _members(objects, keys))
            case "propertyNames":
                return self.all_pass(argument, self._keys(objects))
            case "dependentSchemas":
                return all(
                    self.all_pass(subschema, [each for each in objects if key in each])
                    for key, subschema in argument.items()
                )
        raise _Unsure

    def _keys(self, objects: _Objects) -> set[str]:
        self._allowance.spend(sum(map(len, objects)))
        return set(chain.from_iterable(objects))

    def _referenced(self, reference: str) -> Any:
        if reference not in self._references:
            at = tuple(split_pointer(reference))
            self._references[reference] = (
                value_at(self._root, at) if reference[:2] == "#/" else None
            )
        if self._references[reference] is None:
            raise _Unsure
        return self._references[reference]


def _by_type(values: list[Any]) -> _Values:
    kinds = set(map(type, values))
    if not kinds <= _TYPES.keys():
        raise _Unsure
    if len(kinds) == 1:
        grouped = {kinds.pop(): values}
    else:
        grouped = {kind: [each for each in values if type(each) is kind] for kind in kinds}
    if not all(map(isfinite, grouped.get(float, ()))):
        raise _Unsure
    return grouped


def _singly(values: _Values) -> Iterable[_Values]:
    return ({kind: [value]} for kind, alike in values.items() for value in alike)


def _members(objects: _Objects, keys: set[str]) -> list[Any]:
    return [member for each in objects for key, member in each.items() if key in keys]


def _has_type(kind: type, names: list[str]) -> bool:
    if any(name in names for name in _TYPES[kind]):
        return True
    if kind is float and "integer" in names:
        raise _Unsure  # whether 16.0 is an integer depends on the dialect
    return False


def _are_among(values: _Values, options: list[Any]) -> bool:
    if not values.keys().isdisjoint((dict, list, float)):
        raise _Unsure
    return all(
        set(alike) <= {option for option in options if type(option) is kind}
        for kind, alike in values.items()
    )


def _matching(pattern: str, keys: set[str]) -> set[str]:
    return {key for key in keys if _matches(pattern, key)}


def _matches(pattern: str, text: str) -> bool:
    """Python's expressions agree with the validator's on one line of ASCII."""
    if not (text.isascii() and text.isprintable()):
        raise _Unsure
    return re.search(pattern, text) is not None
