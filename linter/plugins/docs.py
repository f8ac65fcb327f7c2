"""A rule's text and its dialects, for `--explain`, `--list-rules`, SARIF and the rules page.

In a docstring, each `Example NAME:` line opens a file, written as an indented diff: `-` lines
are only in the bad version and `+` lines only in the good one. `Options:` lists needed flags.
"""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple

from qlint.api import Dialect, Model, Rule
from qlint.plugins.loading import imported
from qlint.plugins.registry import CHECKS, Registry, subclasses, supplies

#: By the first character of an example.
_LANGUAGES = {"{": "json", "[": "json", "<": "text"}


class RuleDoc(NamedTuple):
    summary: str
    paragraphs: list[str]
    bad: dict[str, str]
    good: dict[str, str]
    options: list[str]

    def markdown(self) -> str:
        blocks = [self.summary, *self.paragraphs]
        for heading, files in self._examples():
            blocks.append(f"**{heading}**")
            for name, content in files.items():
                language = _LANGUAGES.get(content[0], "yaml")
                blocks.append(f"`{name}`\n```{language}\n{content}```")
        return "\n\n".join(blocks)

    def text(self) -> str:
        blocks = [textwrap.fill(block, 96) for block in (self.summary, *self.paragraphs)]
        for heading, files in self._examples():
            shown = (f"  {name}\n{textwrap.indent(text, '    ')}" for name, text in files.items())
            blocks.append(f"{heading}:\n{''.join(shown).rstrip()}")
        return "\n\n".join(blocks)

    def _examples(self) -> list[tuple[str, dict[str, str]]]:
        flags = f", with {' '.join(self.options)}" if self.options else ""
        return [(f"Bad{flags}", self.bad), ("Good", self.good)] if self.bad else []


def describe(rule: Rule) -> RuleDoc:
    text = inspect.cleandoc(rule.doc) or rule.id
    options = re.search(r"(?m)^Options: (.*)$", text)
    prose, *files = re.split(r"(?m)^Example (.+):$", re.sub(r"(?m)^Options: .*$", "", text))
    summary, *paragraphs = (" ".join(block.split()) for block in prose.strip().split("\n\n"))
    diffs = dict(zip(files[::2], files[1::2], strict=True))
    flags = options[1].split() if options else []
    return RuleDoc(summary, paragraphs, _version(diffs, "-"), _version(diffs, "+"), flags)


def _version(diffs: dict[str, str], sign: str) -> dict[str, str]:
    files = {
        name: "".join(f"{line[4:]}\n" for line in diff.splitlines() if line[2:3] in (sign, " "))
        for name, diff in diffs.items()
    }
    return {name: content for name, content in files.items() if content}


def dialects_by_rule(registry: Registry) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {rule_id: [] for rule_id in registry.catalogue()}
    shared = registry.rules_in(CHECKS)
    for dialect in registry.dialects.values():
        kinds = _model_classes(dialect)
        # A dialect's module also holds the shared rules that it imports, to add a check to them.
        rules = [rule for rule in registry.own_rules(dialect) if rule not in shared]
        if registry.shares_package(dialect):
            rules = [rule for rule in rules if _applies(rule, dialect, kinds)]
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
        and (not views or any(supplies(dialect, kind, view) for view in views))
        for kind in kinds
    )


def _model_classes(dialect: Dialect) -> list[type[Model]]:
    """A builder that is a function chooses among the classes of its module."""
    build = imported(dialect.build)
    if isinstance(build, type):
        return [build]
    return [Model, *(kind for kind in subclasses(Model) if kind.__module__ == build.__module__)]
