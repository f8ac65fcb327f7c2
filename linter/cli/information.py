"""The options that print something and check nothing."""

import argparse
import json
import os
from collections.abc import Sequence

from qlint.api import Rule
from qlint.discovery.arguments import discover
from qlint.errors import UsageError
from qlint.plugins.docs import by_topic, describe, dialects_by_rule, name_dialects
from qlint.plugins.registry import architectures
from qlint.validation.schemas import bundled_names, bundled_schema
from qlint.workspace import Workspace


def information(arguments: argparse.Namespace, workspace: Workspace) -> str:
    if arguments.list_rules:
        return _list_rules(workspace)
    if arguments.explain is not None:
        rule = _find_rule(arguments.explain, arguments.paths, workspace)
        return f"{rule.id} ({rule.severity})\n\n{describe(rule).text()}\n"
    config = workspace.configs.for_folder(os.getcwd())
    if arguments.list_architectures:
        tables = architectures(config.rule_settings["architectures"])
        return "".join(f"{scheme:<13} {name:<40} {origin}\n" for scheme, name, origin in tables)
    dialects = config.all_dialects(workspace.registry)
    if arguments.list_dialects:
        return "".join(f"{each.name:<14} {each.description}\n" for each in dialects.values())
    name = arguments.print_schema or ""
    if name in bundled_names() and name not in dialects:
        return json.dumps(bundled_schema(name), indent=2) + "\n"
    return json.dumps(workspace.schemas.schema(workspace.dialect(name, config)), indent=2) + "\n"


def _list_rules(workspace: Workspace) -> str:
    registry = workspace.registry
    # Only the flags narrow the list: a rule that the configuration turns off can be turned on.
    flags = workspace.configs.for_folder(os.getcwd())._replace(severities={})
    workspace.configs.require_known_selectors()
    policies = [policy.rule for policy in workspace.configs.policies().values()]
    dialects = {rule.id: list(registry.dialects) for rule in policies} | dialects_by_rule(registry)
    known = [*registry.catalogue().values(), *policies]
    sections = []
    for topic, rules in by_topic([rule for rule in known if flags.is_enabled(rule.id)]).items():
        lines = [f"# {topic}\n"]
        for rule in rules:
            where = name_dialects(dialects[rule.id], registry)
            lines.append(f"{rule.id:<28} {rule.severity:<8} {describe(rule).summary} [{where}]\n")
        sections.append("".join(lines))
    return "\n".join(sections)


def _find_rule(rule_id: str, paths: Sequence[str], workspace: Workspace) -> Rule:
    """A policy may be declared in any folder that a run with these paths would reach."""
    try:
        return workspace.configs.rule(rule_id)
    except UsageError:
        discover(workspace, paths)
        return workspace.configs.rule(rule_id)
