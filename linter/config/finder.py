"""The configuration that governs a folder: the nearest one, what it extends, and the flags."""

import os
import re
from collections.abc import Container, Iterable
from functools import partial
from typing import get_args

from qlint.api import Rule
from qlint.api.files import PayloadMode
from qlint.api.wording import unknown
from qlint.config.globs import Globs
from qlint.config.selectors import Selectors
from qlint.config.settings import Config, Policy
from qlint.config.tables import mistakes_in, read_table, require_shape, shown
from qlint.errors import UsageError, reason
from qlint.options import FailOn, Options
from qlint.plugins.registry import Registry
from qlint.privacy import Tree, is_outside, outside_if_linked, withholding
from qlint.sources.files import Files
from qlint.sources.paths import folder_of, relative_within, upward
from qlint.sources.source import Source
from qlint.syntax.decoding import as_utf8

_PYPROJECT = "pyproject.toml"
CONFIG_NAMES = ("qlint.toml", ".qlint.toml", _PYPROJECT)
_LONGEST_CHAIN = 32


class ConfigFinder:
    def __init__(self, options: Options, registry: Registry, source: Source) -> None:
        _check_flags(options)
        self.source = source
        #: For a file that no configuration governs.
        self.default = _with_selection(_with_flags(Config(), options), options, registry)
        self.flag_excludes = Globs([_from_here(each) for each in options.exclude], os.getcwd())
        #: Each file that was read, by its absolute path, without the flags applied.
        self.by_path: dict[str, Config] = {}
        #: The absolute folders that the user named. Without a repository they are the tree.
        self.named_folders: set[str] = set()
        self._options = options
        self._registry = registry
        self._by_folder: dict[str, Config] = {}
        self._fixed = self.default if options.isolated else None
        if options.config is not None:
            self._fixed = self._load(options.config, is_flagged=True)
            if self._fixed is None:
                raise UsageError(f"{options.config} has no [tool.qlint] table")

    def for_file(self, path: str) -> Config:
        absolute = os.path.abspath(path)
        config = self.for_folder(os.path.dirname(absolute))
        for override in config.overrides:
            if override.paths.matches(absolute):
                config = _with_flags(config.overridden(override), self._options)
        return config

    def policies(self) -> dict[str, Policy]:
        """Those of every configuration that was read so far."""
        configs = reversed(self.by_path.values())
        return {key: policy for config in configs for key, policy in config.policies.items()}

    def rule(self, rule_id: str) -> Rule:
        """A rule, or a policy of a configuration that was read or that governs this folder."""
        if self._registry.find(rule_id, self.policies()) is None:
            self.for_folder(os.getcwd())
        return self._registry.rule(rule_id, self.policies())

    def prepare(self, paths: Iterable[str]) -> None:
        """Read the configurations of these files, and hold the flags against their policies."""
        for path in paths:
            self.for_folder(os.path.dirname(os.path.abspath(path)))
        self.require_known_selectors()
        for selector in self._options.select or ():
            if all(rule.deep for rule in self._selected_by(selector)) and not self._options.deep:
                raise UsageError(f"{selector} reads whole payloads, and so needs --deep")

    def require_known_selectors(self) -> None:
        for selector in (*self._options.ignore, *(self._options.select or ())):
            self._selected_by(selector)

    def _selected_by(self, selector: str) -> list[Rule]:
        try:
            return Selectors(self._registry, self.policies()).require(selector)
        except UsageError:
            self.for_folder(os.getcwd())
            return Selectors(self._registry, self.policies()).require(selector)

    def for_folder(self, folder: str, listing: Container[str] = CONFIG_NAMES) -> Config:
        """`folder` is absolute. Passing its `listing` saves looking for each file name."""
        if self._fixed is not None:
            return self._fixed
        if folder not in self._by_folder:
            self._by_folder[folder] = self._search(folder, listing)
        return self._by_folder[folder]

    def _search(self, folder: str, listing: Container[str]) -> Config:
        for name in CONFIG_NAMES:
            path = os.path.join(folder, name)
            if name in listing and self._is_file(path) and (config := self._load(path)):
                return config
        parent = os.path.dirname(folder)
        return self.default if parent == folder else self.for_folder(parent)

    def _is_file(self, path: str) -> bool:
        try:
            self.source.size(path)
        except PermissionError:
            # Either the file is unreadable, which must be said, or its whole folder is.
            folder, name = os.path.split(path)
            return name in Files(self.source).listing(folder)
        except (OSError, ValueError):
            return False
        return True

    def _load(self, path: str, *, is_flagged: bool = False) -> Config | None:
        tree = self._tree_around(folder_of(path))
        if is_flagged:
            is_private = bool(outside_if_linked(path))
        else:
            is_private = is_outside(path, tree, self.source)
        config = self._read(path, (), tree, is_private=is_private)
        if config is None:
            return None
        return _with_selection(_with_flags(config, self._options), self._options, self._registry)

    def _tree_around(self, folder: str) -> str:
        named = [each for each in upward(folder) if each in self.named_folders]
        return self.source.repository_root(folder) or (named[-1] if named else folder)

    def _read(
        self, path: str, extending: tuple[str, ...], tree: str, *, is_private: bool
    ) -> Config | None:
        """`extending` holds the files whose `extend` has led here."""
        absolute = os.path.abspath(path)
        if config := self.by_path.get(absolute):
            return config
        try:
            raw = self.source.read(path, 0, self.source.size(path))
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read {path}: {reason(error)}") from None
        is_pyproject = os.path.basename(path) == _PYPROJECT
        if is_pyproject and not _may_configure_qlint(as_utf8(raw)):
            return None
        from qlint.config.parsing import parse_config  # many runs have no configuration

        chain = (*extending, self.source.real_path(path))
        extended = partial(self._read_extended, extending=chain, tree=tree)
        with withholding([shown(path)] if is_private else []), mistakes_in(shown(path)):
            table = read_table(raw, is_pyproject)
            if table is None:
                return None
            require_shape(table, "config", "[tool.qlint]" if is_pyproject else "the configuration")
            config = parse_config(table, absolute, self._registry, extended, Tree(tree))
        self.by_path[absolute] = config
        return config

    def _read_extended(self, path: str, extending: tuple[str, ...], tree: str) -> Config:
        if "\0" in path:
            raise UsageError("a path cannot hold a null character")
        if self.source.real_path(path) in extending:
            raise UsageError(f"{shown(path)} extends itself; remove one `extend` of the cycle")
        if len(extending) > _LONGEST_CHAIN:
            raise UsageError(f"more than {_LONGEST_CHAIN} files extend one another")
        is_private = is_outside(path, tree, self.source)
        config = self._read(shown(path), extending, tree, is_private=is_private)
        if config is None:
            raise UsageError(f"{shown(path)} has no [tool.qlint] table")
        return config


def _may_configure_qlint(pyproject: bytes) -> bool:
    """Most projects only list qlint as a dependency, and that is not worth parsing TOML for."""
    table = rb"""tool["']?\s*(?:\.\s*["']?qlint|\]|=)"""
    return b"qlint" in pyproject and re.search(table, pyproject) is not None


def _check_flags(options: Options) -> None:
    if options.config and options.isolated:
        raise UsageError("--config and --isolated exclude each other")
    if options.select == ():
        raise UsageError("--select needs at least one rule id")
    if options.jobs < 0:
        raise UsageError("--jobs cannot be negative")
    for kind, value, allowed in (
        ("fail-on level", options.fail_on, get_args(FailOn)),
        ("payload mode", options.payloads, get_args(PayloadMode)),
    ):
        if value is not None and value not in allowed:
            raise UsageError(unknown(kind, value, allowed))


def _with_flags(config: Config, options: Options) -> Config:
    return config._replace(
        fail_on=options.fail_on or config.fail_on,
        payloads=options.payloads or config.payloads,
        baseline=(options.baseline or config.baseline) if options.use_baseline else None,
        deep=options.deep,
        may_sample=not options.in_editor,
        strict=options.strict,
    )


def _with_selection(config: Config, options: Options, registry: Registry) -> Config:
    """A selector that matches nothing here may mean a policy of another configuration."""
    selected = [(selector, True) for selector in options.select or ()]
    ignored = [(selector, False) for selector in options.ignore]
    flagged = Selectors(registry, config.policies).assign(selected + ignored)
    return config._replace(flagged=flagged, runs_only_flagged=options.select is not None)


def _from_here(pattern: str) -> str:
    """An absolute path into the working folder, as the pattern that means it."""
    inside = relative_within(pattern, os.getcwd())
    return f"/{inside}" if inside else pattern
