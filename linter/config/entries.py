"""What the repeated tables of a configuration become. A run without one never imports them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from qlint.api import Dialect, DTypeNames, Rule
from qlint.api.files import PayloadMode
from qlint.api.paths import PointerGlob
from qlint.api.problems import Severity
from qlint.config.globs import Globs
from qlint.options import FailOn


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


class Override(NamedTuple):
    """An `[[override]]` table. None leaves a setting as it is."""

    paths: Globs
    fail_on: FailOn | None
    payloads: PayloadMode | None
    severities: Mapping[str, Severity | None]
    dialect: Dialect | None
