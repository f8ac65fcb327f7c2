"""Which dialects each rule applies to, for `--list-rules` and the rules page."""

from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module

from qlint.api import Dialect, Model, Rule
from qlint.plugins.loading import imported
from qlint.plugins.registry import CHECKS, Registry

#: The one view that is no member of `Model`: a dialect supplies it by declaring such a file.
COMPANIONS = "required companions"


def dialects_by_rule(registry: Registry) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {rule_id: [] for rule_id in registry.catalogue()}
    shared = registry.rules_in(CHECKS)
    for dialect in registry.dialects.values():
        kinds = _model_classes(dialect)
        # A dialect's module also holds the shared rules that it imports, to add a check to them.
        rules = [rule for rule in registry.own_rules(dialect) if rule not in shared]
        rules += [rule for rule in shared if rule.check and _applies(rule, dialect, kinds)]
        rules += [rule for rule in registry.plugin_rules if _applies(rule, dialect, kinds)]
        for rule_id in {rule.id for rule in (*registry.engine_rules, *rules)}:
            found.setdefault(rule_id, []).append(dialect.name)
    return found


def needed_views(rule: Rule) -> tuple[str, ...]:
    """Its own, or for a shared rule those that its topic's package names."""
    if rule.views or rule.check is None or not rule.check.__module__.startswith(f"{CHECKS}."):
        return rule.views
    package = rule.check.__module__.rpartition(".")[0]
    return getattr(import_module(package), "VIEWS", ())


def name_dialects(names: list[str], registry: Registry) -> str:
    if len(names) == len(registry.dialects):
        return "all dialects"
    return ", ".join(names) or "no dialect"


def by_topic(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    topics = defaultdict(list)
    for rule in rules:
        topics[rule.topic].append(rule)
    return dict(sorted(topics.items()))


def _applies(rule: Rule, dialect: Dialect, kinds: list[type[Model]]) -> bool:
    views = needed_views(rule)
    return any(
        rule.applies_to(dialect.name, kind)
        and (not views or any(_supplies(dialect, kind, view) for view in views))
        for kind in kinds
    )


def _supplies(dialect: Dialect, kind: type[Model], view: str) -> bool:
    if view == COMPANIONS:
        return any(companion.required for companion in dialect.companions)
    return view in dialect.views or getattr(kind, view, None) is not getattr(Model, view, None)


def _model_classes(dialect: Dialect) -> list[type[Model]]:
    """A builder that is a function chooses among the classes of its module."""
    build = imported(dialect.build)
    if isinstance(build, type):
        return [build]
    return [Model, *(kind for kind in subclasses(Model) if kind.__module__ == build.__module__)]


def subclasses(kind: type[Model]) -> list[type[Model]]:
    return [each for child in kind._subclasses__() for each in (child, *subclasses(child))]
