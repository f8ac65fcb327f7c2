"""Bounding the work that a user's schema can cause.

A few references that each lead twice to the next make validation take exponential time, and so
does a recursive schema whose branches each descend into the same value.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import jsonschema_rs

from qlint.analysis.patterns import Patterns, Undecidable
from qlint.errors import UsageError
from qlint.syntax.limits import MAX_BACKTRACKS, MAX_NESTING
from qlint.validation.schemas import children

#: How many subschemas may apply to one value.
_MOST_VISITS = 100_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_COMBINATIONS = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_SAME_VALUE = (*_COMBINATIONS, "dependentSchemas", "dependencies")
# A member meets at most one subschema of the first group, and may meet all of the second.
_ONE_MEMBER = ("properties", "additionalProperties", "prefixItems", "items", "additionalItems")
_ANY_MEMBER = (
    "patternProperties",
    "contains",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
)

_LONGEST_STRING = 2_000


class Bounds(NamedTuple):
    #: The deepest nesting of data that a schema handles in bounded time. None for any.
    depth: int | None = None
    #: Whether one of its patterns for strings _backtracks, and one of those for keys.
    times_patterns: bool = False
    limits_keys: bool = False

    def is_too_deep(self, value: Any) -> bool:
        return self.depth is not None and _is_deeper(value, self.depth)


class _Node:
    """A subschema, and the others that it applies."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        #: To tell what is unevaluated, the validator runs the other keywords once more.
        self.passes = 2 if "unevaluatedItems" in schema or "unevaluatedProperties" in schema else 1
        self.same_value: list[_Node] = []
        self.one_member: list[_Node] = []
        self.any_member: list[_Node] = []


class TimedPattern:
    """The keyword `pattern`, which gives a long string to a library that takes a time limit.

    The validator limits the steps of backtracking, but each step may scan the whole string.
    This keyword's error holds the pattern, and is empty where matching was given up.
    """

    def __init__(self, schema: dict[str, Any], pattern: Any, path: list[str | int]) -> None:
        self._pattern = pattern
        options = jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKS)
        self._native = jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)
        self._backtracks = _backtracks(pattern)

    def validate(self, value: Any) -> None:
        if isinstance(value, str) and not self._matches(value):
            raise ValueError(self._pattern)

    def _matches(self, text: str) -> bool:
        if self._backtracks and len(text) > _LONGEST_STRING:
            try:
                return Patterns().matches(self._pattern, text, "search")
            except (re.error, Undecidable):
                raise ValueError("") from None
        error = next(self._native.iter_errors(text), None)
        if error is not None and "pattern" not in error.kind.as_dict():
            raise ValueError("")
        return error is None


def bounds_for(schema: dict[str, Any], load: Callable[[str], Any]) -> Bounds:
    """`load` reads the files that the schema refers to, which count as parts of it."""
    try:
        nodes = _in_dependency_order(_graph(schema, load))
    except RecursionError:
        raise UsageError("the schema's references are nested too deeply") from None
    depth = _safe_depth(nodes)
    parts = [node.schema for node in nodes]
    for_strings = {part["pattern"] for part in parts if isinstance(part.get("pattern"), str)}
    by_key = (part.get("patternProperties") for part in parts)
    for_keys = {key for each in by_key if isinstance(each, dict) for key in each}
    return Bounds(depth, any(map(_backtracks, for_strings)), any(map(_backtracks, for_keys)))


def _safe_depth(nodes: list[_Node]) -> int | None:
    visits: dict[_Node, int] = {}
    for depth in range(MAX_NESTING + 1):
        # For each node: the visits to a value `depth` levels below the one that it applies to.
        above, visits = visits, {}
        for node in nodes:
            count = (depth == 0) + sum(visits[each] for each in node.same_value)
            count += max((above.get(each, 0) for each in node.one_member), default=0)
            count += sum(above.get(each, 0) for each in node.any_member)
            visits[node] = count * node.passes
        most = max(visits.values())
        if most > _MOST_VISITS and depth == 0:
            raise UsageError(f"the schema applies over {_MOST_VISITS} subschemas to one value")
        if most > _MOST_VISITS:
            return depth - 1
        if most == 0 or visits == above:
            break
    return None


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list) or not value:
        return False
    members = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(member, depth - 1) for member in members)


def _graph(root: dict[str, Any], load: Callable[[str], Any]) -> list[_Node]:
    # This library is heavy, and only a user's schema needs it.
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012, specification_with

    draft = specification_with(root.get("$schema", ""), default=DRAFT202012)
    nodes: dict[int, _Node] = {}

    @cache
    def retrieve(uri: str) -> Resource[Any]:
        return Resource.from_contents(load(uri), default_specification=draft)

    def visit(schema: dict[str, Any], resolver: Any) -> _Node:
        if id(schema) in nodes:
            return nodes[id(schema)]
        node = nodes[id(schema)] = _Node(schema)

        def below(keywords: tuple[str, ...]) -> list[_Node]:
            return [
                visit(child, resolver.in_subresource(draft.create_resource(child)))
                for child in children(schema, keywords)
            ]

        node.same_value = [visit(*target) for target in _targets(schema, resolver)]
        node.same_value += below(_SAME_VALUE)
        node.one_member, node.any_member = below(_ONE_MEMBER), below(_ANY_MEMBER)
        return node

    registry: Registry[Any] = Registry(retrieve=retrieve)  # type: ignore[call-arg]
    resource = draft.create_resource(root)
    # Older drafts ignore an id beside `$ref`, but the validator resolves from it all the same.
    uri = str(root.get("$id", "")).rstrip("#")
    visit(root, registry.with_resource(uri, resource).resolver(uri).in_subresource(resource))
    return list(nodes.values())


def _targets(schema: dict[str, Any], resolver: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    from referencing.exceptions import Unresolvable

    for keyword in _REFERENCES:
        # The validator reports a reference that leads nowhere, and knows the meta-schemas.
        with suppress(Unresolvable, ValueError, TypeError):
            if isinstance(schema.get(keyword), str):
                target = resolver.lookup(schema[keyword])
                if isinstance(target.contents, dict):
                    yield target.contents, target.resolver


def _in_dependency_order(nodes: list[_Node]) -> list[_Node]:
    try:
        return list(TopologicalSorter({node: node.same_value for node in nodes}).static_order())
    except CycleError as error:
        names = [node.schema.get(key) for node in error.args[1] for key in _REFERENCES]
        reference = next(filter(None, names), "$ref")
        raise UsageError(
            f"the schema's reference {reference} leads back to itself without entering a value"
        ) from None


def _backtracks(pattern: str) -> bool:
    try:
        linear = jsonschema_rs.RegexOptions()
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=linear)
    except ValueError:
        return True
    return False


def has_long_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(len(key) > _LONGEST_STRING or has_long_key(each) for key, each in value.items())
    return isinstance(value, list) and any(map(has_long_key, value))
