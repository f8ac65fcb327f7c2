"""The settings that govern a file: its configuration, with the flags applied."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from qlint.api import Dialect, DTypeNames, Rule
from qlint.api.files import PayloadMode
from qlint.api.paths import PointerGlob
from qlint.api.problems import Severity
from qlint.config.globs import Globs
from qlint.options import FailOn
from qlint.plugins.registry import Registry
from qlint.syntax.limits import MAX_MANIFEST_MIB


class Ignore(NamedTuple):
    """A part that is left empty matches everything."""

    rules: frozenset[str]
    paths: Globs
    pointer: PointerGlob | None


class Declaration(NamedTuple):
    """A `[[dialect]]` table."""

    files: Globs
    dialect: Dialect
    #: Further checks for its manifests, under ids that exist already.
    checks: tuple[Rule, ...] = ()
    #: The name of the dialect that it extends.
    base: str | None = None
    dtypes: DTypeNames | None = None


class Policy(NamedTuple):
    """A `[[policy]]` table. Without `paths` it holds for every file."""

    paths: Globs
    #: The id, severity and documentation, with no check.
    rule: Rule
    #: The rule with its check, for manifests of the named dialect.
    for_dialect: Callable[[str], Rule]


class NamedSource(NamedTuple):
    """The `source` of an override."""

    #: Absolute, like `tree`.
    path: str
    #: The checked tree of the configuration. Files outside it are not quoted.
    tree: str
    #: As in 'the source "../checkpoint" that qlint.toml names'.
    wording: str


class Override(NamedTuple):
    """An `[[override]]` table. None leaves a setting as it is."""

    paths: Globs
    fail_on: FailOn | None
    payloads: PayloadMode | None
    severities: Mapping[str, Severity | None]
    dialect: Dialect | None
    source: NamedSource | None


class Config(NamedTuple):
    #: The absolute path of the configuration file, if there is one.
    path: str | None = None
    exclude: Globs = Globs()
    fail_on: FailOn = "error"
    payloads: PayloadMode = "auto"
    baseline: str | None = None
    max_manifest_mib: float = MAX_MANIFEST_MIB
    #: None turns the rule off.
    severities: Mapping[str, Severity | None] = {}
    ignores: tuple[Ignore, ...] = ()
    #: By name. The first that matches a file takes it.
    dialects: Mapping[str, Declaration] = {}
    policies: Mapping[str, Policy] = {}
    overrides: tuple[Override, ...] = ()
    #: What the file was converted from, if an override says.
    source: NamedSource | None = None
    #: What rules read through `Context.settings`.
    rule_settings: Mapping[str, Any] = {"architectures": (), "range-jump-factor": 16}
    #: The schemas, tables and baselines that it names outside the checked tree.
    outside: tuple[str, ...] = ()
    deep: bool = False
    #: False in an editor, where every keystroke would read the sample again.
    may_sample: bool = True
    strict: bool = False
    #: By rule id, whether `--select` and `--ignore` turn it on or off.
    flagged: Mapping[str, bool] = {}
    #: True with `--select`, which turns all other rules off.
    runs_only_flagged: bool = False

    def is_enabled(self, rule_id: str) -> bool:
        if rule_id in self.flagged:
            return self.flagged[rule_id]
        if self.runs_only_flagged:
            return False
        return self.severities.get(rule_id, "default") is not None

    def overridden(self, override: Override) -> "Config":
        return self._replace(
            fail_on=override.fail_on or self.fail_on,
            payloads=override.payloads or self.payloads,
            severities={**self.severities, **override.severities},
            source=override.source or self.source,
        )

    def all_dialects(self, registry: Registry) -> dict[str, Dialect]:
        return registry.dialects | {name: each.dialect for name, each in self.dialects.items()}

    def declared_dialect(self, absolute_path: str) -> Dialect | None:
        for override in self.overrides[::-1]:
            if override.dialect and override.paths.matches(absolute_path):
                return override.dialect
        for declaration in self.dialects.values():
            if declaration.files.matches(absolute_path):
                return declaration.dialect
        return None

    def base_name(self, dialect: Dialect) -> str:
        """The name of the dialect that this one extends, or else its own."""
        declaration = self.dialects.get(dialect.name)
        return (declaration and declaration.base) or dialect.name

    def own_rules(self, dialect: Dialect, absolute_path: str) -> list[Rule]:
        """What this configuration adds to the rules of one manifest."""
        declaration = self.dialects.get(dialect.name)
        policies = [
            policy.for_dialect(self.base_name(dialect))
            for policy in self.policies.values()
            if not policy.paths or policy.paths.matches(absolute_path)
        ]
        return [*(declaration.checks if declaration else ()), *policies]
