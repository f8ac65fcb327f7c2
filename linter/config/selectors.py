"""Which rules a user means by an id, a pattern such as `adapter-*`, or a topic."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from qlint.api import Rule
from qlint.api.wording import unknown
from qlint.errors import UsageError
from qlint.plugins.registry import HasRule, Registry

T = TypeVar("T")
_TOPIC, _PATTERN, _ID = range(3)


class _Match(NamedTuple):
    rules: list[Rule]
    #: Of two patterns, the one that spells out more is the more specific.
    specificity: tuple[int, int]


class Selectors:
    """Over the registry's rules and the policies of a configuration."""

    def __init__(self, registry: Registry, policies: Mapping[str, HasRule]) -> None:
        self._registry = registry
        self._policies = policies

    def require(self, selector: str) -> list[Rule]:
        """The rules that it matches. To match none is a mistake."""
        rules = self._match(selector).rules
        if not rules:
            raise UsageError(unknown("rule", selector, self._suggestions(selector)))
        return rules

    def assign(self, values: Iterable[tuple[str, T]]) -> dict[str, T]:
        """By rule id, the value of its most specific selector, and of equals the last."""
        matches = [(self._match(selector), value) for selector, value in values]
        matches.sort(key=lambda each: each[0].specificity)
        return {rule.id: value for match, value in matches for rule in match.rules}

    def _match(self, selector: str) -> _Match:
        if "*" in selector:
            rules = [rule for rule in self._all_rules() if fnmatchcase(rule.id, selector)]
            return _Match(rules, (_PATTERN, len(selector.replace("*", ""))))
        # The id comes first, so that a new topic never takes a name from a policy or a plugin.
        if rule := self._registry.find(selector, self._policies):
            return _Match([rule], (_ID, 0))
        return _Match([rule for rule in self._all_rules() if rule.topic == selector], (_TOPIC, 0))

    def _all_rules(self) -> list[Rule]:
        policies = [policy.rule for policy in self._policies.values()]
        return [*self._registry.catalogue().values(), *policies]

    def _suggestions(self, selector: str) -> list[str]:
        rules = self._all_rules()
        if "*" not in selector:
            return [name for rule in rules for name in (rule.id, rule.topic)]
        words = [rule.id.split("-") for rule in rules if "-" in rule.id]
        return [pattern for each in words for pattern in (f"{each[0]}-*", f"*-{each[-1]}")]
