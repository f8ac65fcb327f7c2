"""From the table of a configuration file to its settings."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from qlint.api import Severity
from qlint.api.paths import PointerGlob
from qlint.api.wording import quote, unknown
from qlint.config.selectors import Selectors
from qlint.config.settings import Config, Ignore, NamedSource, Override
from qlint.config.tables import Table, mistakes_in, read_globs, read_table, require_shape, shown
from qlint.errors import UsageError, reason
from qlint.plugins.registry import Registry
from qlint.privacy import Tree, is_outside
from qlint.sources.disk import Disk, read_local


def parse_config(
    table: Table, path: str, registry: Registry, load_extended: Callable[[str], Config], tree: Tree
) -> Config:
    """`path` is absolute, and the table has the shape of its schema."""
    folder = os.path.dirname(path)
    config = Config()
    if "extend" in table:
        with mistakes_in("extend"):
            config = load_extended(os.path.normpath(os.path.join(folder, table["extend"])))
    # The other keys may name what these two declare.
    config = _with_dialects(config, table, folder, registry, tree)
    config = _with_policies(config, table, folder, registry, tree)
    config = _with_settings(config, table, folder, registry, tree)
    overrides = (*config.overrides, *_overrides(table, path, config, registry, tree))
    return config._replace(path=path, overrides=overrides, outside=(*config.outside, *tree.outside))


def _with_dialects(
    base: Config, table: Table, folder: str, registry: Registry, tree: Tree
) -> Config:
    if "dialect" not in table:
        return base
    from qlint.config.dialects import declare_dialect

    declared = {}
    for index, entry in enumerate(table["dialect"]):
        name = entry["name"]
        with mistakes_in(f"dialect[{index}]"):
            if name in declared or name in base.dialects or name in registry.dialects:
                raise UsageError(f"name: the dialect {quote(name)} already exists")
            declared[name] = declare_dialect(entry, folder, registry, tree)
    return base._replace(dialects={**declared, **base.dialects})


def _with_policies(
    base: Config, table: Table, folder: str, registry: Registry, tree: Tree
) -> Config:
    if "policy" not in table:
        return base
    from qlint.config.policies import declare_policy

    policies = dict(base.policies)
    for index, entry in enumerate(table["policy"]):
        rule_id = entry["id"]
        with mistakes_in(f"policy[{index}]"):
            if rule_id in policies or rule_id in registry.catalogue():
                owner = "another policy" if rule_id in policies else "a rule"
                raise UsageError(f"id: {quote(rule_id)} is taken by {owner}; choose another")
            policies[rule_id] = declare_policy(entry, folder, base, registry, tree)
    return base._replace(policies=policies)


def _with_settings(
    base: Config, table: Table, folder: str, registry: Registry, tree: Tree
) -> Config:
    baseline = base.baseline
    if "baseline" in table:
        baseline = os.path.join(folder, table["baseline"])
        tree.note(baseline)
    rule_settings = dict(base.rule_settings)
    rule_settings["architectures"] += tuple(_architectures(table, folder, tree))
    if "range-jump-factor" in table:
        rule_settings["range-jump-factor"] = table["range-jump-factor"]
    return base._replace(
        exclude=read_globs(table, "exclude", folder, base.exclude),
        fail_on=table.get("fail-on", base.fail_on),
        payloads=table.get("payloads", base.payloads),
        baseline=baseline,
        max_manifest_mib=table.get("max-manifest-mib", base.max_manifest_mib),
        severities={**base.severities, **_severities(table, base, registry)},
        ignores=(*base.ignores, *_ignores(table, folder, base, registry)),
        rule_settings=rule_settings,
    )


def _severities(table: Table, config: Config, registry: Registry) -> dict[str, Severity | None]:
    selectors = Selectors(registry, config.policies)
    levels = table.get("rules", {})
    with mistakes_in("rules"):
        for selector in levels:
            selectors.require(selector)
    assigned = selectors.assign(levels.items())
    return {rule_id: None if level == "off" else level for rule_id, level in assigned.items()}


def _architectures(table: Table, folder: str, tree: Tree) -> Iterator[Any]:
    for name in table.get("architectures", ()):
        path = os.path.join(folder, name)
        with mistakes_in(f"architectures: {name}"), tree.reading(path):
            try:
                raw = read_local(path)
            except (OSError, ValueError) as error:
                raise UsageError(f"cannot read it: {reason(error)}") from None
            architecture = read_table(raw, is_pyproject=False)
            require_shape(architecture, "architecture", "the table")
        yield architecture


def _ignores(table: Table, folder: str, config: Config, registry: Registry) -> Iterator[Ignore]:
    selectors = Selectors(registry, config.policies)
    for index, entry in enumerate(table.get("ignore", ())):
        with mistakes_in(f"ignore[{index}]"):
            rules = [rule.id for each in entry.get("rules", ()) for rule in selectors.require(each)]
            paths = read_globs(entry, "paths", folder)
        pointer = PointerGlob(entry["pointer"]) if "pointer" in entry else None
        yield Ignore(frozenset(rules), paths, pointer)


def _overrides(
    table: Table, path: str, config: Config, registry: Registry, tree: Tree
) -> Iterator[Override]:
    folder, dialects = os.path.dirname(path), config.all_dialects(registry)
    for index, entry in enumerate(table.get("override", ())):
        with mistakes_in(f"override[{index}]"):
            if "dialect" in entry and entry["dialect"] not in dialects:
                raise UsageError("dialect: " + unknown("dialect", entry["dialect"], dialects))
            override = Override(
                paths=read_globs(entry, "paths", folder),
                fail_on=entry.get("fail-on"),
                payloads=entry.get("payloads"),
                severities=_severities(entry, config, registry),
                dialect=dialects.get(entry.get("dialect")),
                source=_source(entry["source"], path, tree) if "source" in entry else None,
            )
        yield override


def _source(written: str, config_path: str, tree: Tree) -> NamedSource:
    if "://" in written:
        raise UsageError("source: it must be a local path; only --against reads from the Hub")
    if "\0" in written:
        raise UsageError("source: a path cannot hold a null character")
    path = os.path.normpath(os.path.join(os.path.dirname(config_path), written))
    is_private = is_outside(config_path, tree.folder, Disk())
    name = "the source" if is_private else f"the source {quote(written)}"
    return NamedSource(path, tree.folder, f"{name} that {shown(config_path)} names")
