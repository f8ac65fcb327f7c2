"""A rule sees only what earlier stages have found, so a cause must be raised before it is read.

Most causes arise in rare cases, so this reads the source and does not wait for them to happen.
"""

import ast
import inspect
import sys
from functools import cache
from importlib import import_module
from typing import NamedTuple

import pytest

from qlint.api import Cause, Model
from qlint.plugins.registry import CHECKS, Registry, subclasses

REGISTRY = Registry()
RULES = {
    name: [rule for rule in REGISTRY.rules_in(CHECKS) + REGISTRY.own_rules(dialect) if rule.check]
    for name, dialect in REGISTRY.dialects.items()
}
CAUSES = [name for name in vars(Cause) if not name.startswith("_")]
HOOKS = {
    name
    for name, member in vars(Model).items()
    if inspect.isfunction(member) and "context" in inspect.signature(member).parameters
}


class Use(NamedTuple):
    cause: str
    is_read: bool
    #: Its argument, if that is written out.
    key: str | None

    def may_equal(self, other):
        keys = self.key, other.key
        return self.cause == other.cause and (None in keys or self.key == other.key)


@cache
def definitions(module):
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {n.name: n for n in tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}


def imported_in(definition):
    imports = [node for node in ast.walk(definition) if isinstance(node, ast.ImportFrom)]
    return {
        each.name: getattr(import_module(node.module), each.name)
        for node in imports
        for each in node.names
    }


def own_uses(definition):
    """A cause is read if it is passed to `reported`, at once or through a variable."""
    nodes = list(ast.walk(definition))
    calls = [
        n for n in nodes if isinstance(n, ast.Call) and getattr(n.func, "attr", 0) == "reported"
    ]
    read = [inner for call in calls for inner in ast.walk(call)]
    variables = {node.id for node in read if isinstance(node, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) in variables:
            read += ast.walk(node.value)
    keys = {
        node.func: node.args[0].value
        for node in nodes
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
    }
    return {
        Use(node.attr, node in read, keys.get(node))
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "Cause"
    }


def overrides(hook):
    return [vars(kind)[hook] for kind in subclasses(Model) if hook in vars(kind)]


def statements_of(value):
    """Naming a model's class runs none of its hooks. Whoever calls a hook does."""
    owner, _, method = value.__qualname__.partition(".")
    definition = definitions(value.__module__).get(owner)
    if definition is None:
        return []
    if method:
        return [each for each in definition.body if getattr(each, "name", None) == method]
    if inspect.isclass(value) and issubclass(value, Model):
        return [each for each in definition.body if getattr(each, "name", None) not in HOOKS]
    return definition.body


@cache
def examined(value):
    """The uses in a function or a class itself, and the values that it leads to."""
    body = ast.Module(statements_of(value), [])
    names = vars(sys.modules[value.__module__]) | imported_in(body)
    reached = []
    for node in ast.walk(body):
        if isinstance(node, ast.Name):
            reached.append(names.get(node.id))
        elif isinstance(node, ast.Attribute) and node.attr in HOOKS:
            reached += overrides(node.attr)
        elif isinstance(node, ast.Attribute) and node.attr == "fidelity":
            reached += overrides("compare_with_source")  # which the context calls
    code = {each for each in reached if inspect.isfunction(each) or inspect.isclass(each)}
    return own_uses(body), code


@cache
def uses(check):
    """Those of a check, and of every function and class of the rules that it leads to."""
    found, seen, pending = set(), set(), [check]
    while pending:
        value = pending.pop()
        if value in seen or not value.__module__.startswith("qlint.rules."):
            continue
        seen.add(value)
        own, reached = examined(value)
        found |= own
        pending += reached
    return found


def counterparts(rule, use):
    """The stages at which the other side of a use is, in the dialects that the rule runs on."""
    return {
        other.stage
        for rules in RULES.values()
        if rule in rules
        for other in rules
        for each in uses(other.check)
        if each.is_read != use.is_read and each.may_equal(use)
    }


def rules_with(cause, *, is_read):
    every = {rule for rules in RULES.values() for rule in rules}
    pairs = [(rule, use) for rule in every for use in uses(rule.check)]
    return [(rule, use) for rule, use in pairs if (use.cause, use.is_read) == (cause, is_read)]


def named(rule, use):
    return f"{rule.check.__module__}.{rule.check.__name__}: {use.cause} {use.key or ''}"


@pytest.mark.parametrize("cause", CAUSES)
def test_what_a_rule_reads_is_raised_in_an_earlier_stage(cause):
    readers = rules_with(cause, is_read=True)
    too_early = [
        named(rule, use)
        for rule, use in readers
        if not any(stage < rule.stage for stage in counterparts(rule, use))
    ]
    assert readers
    assert sorted(too_early) == []


@pytest.mark.parametrize("cause", CAUSES)
def test_what_a_rule_raises_is_not_read_only_before_it(cause):
    raisers = rules_with(cause, is_read=False)
    too_late = [
        named(rule, use)
        for rule, use in raisers
        if (stages := counterparts(rule, use)) and max(stages) <= rule.stage
    ]
    assert raisers
    assert sorted(too_late) == []
