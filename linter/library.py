"""`qlint.lint` and `qlint.show`."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from qlint.api.files import PayloadMode
from qlint.errors import UsageError
from qlint.options import FailOn, Options
from qlint.results import CheckedFile, Edit, Finding, RelatedPlace, Report
from qlint.runs import check_paths
from qlint.workspace import Workspace

if TYPE_CHECKING:
    from qlint.showing.results import Overview

__all__ = ["CheckedFile", "Edit", "Finding", "RelatedPlace", "Report", "UsageError", "lint", "show"]

_AnyPath = str | os.PathLike[str]


def lint(
    paths: _AnyPath | Iterable[_AnyPath] = ".",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    fail_on: FailOn | None = None,
    dialect: str | None = None,
    payloads: PayloadMode | None = None,
    deep: bool = False,
    baseline: _AnyPath | None = None,
    config: _AnyPath | None = None,
    isolated: bool = False,
    exclude: Iterable[str] = (),
    plugins: Iterable[_AnyPath] = (),
    jobs: int = 1,
    strict: bool = False,
    against: _AnyPath | None = None,
    allow_empty: bool = False,
) -> Report:
    """Check files and folders as the command does, without printing or writing anything.

    Raises `UsageError` for a bad option, configuration, baseline or plugin. A path that cannot
    be read is listed in `Report.errors`, and the other paths are still checked. Finding no manifest
    is an error too, unless `allow_empty` is set. `Report.failed` is true if the command would fail.
    """
    options = Options(
        select=None if select is None else _strings(select),
        ignore=_strings(ignore),
        fail_on=fail_on,
        dialect=dialect,
        payloads=payloads,
        deep=deep,
        baseline=None if baseline is None else os.fspath(baseline),
        config=None if config is None else os.fspath(config),
        isolated=isolated,
        exclude=_strings(exclude),
        plugins=_strings(plugins),
        jobs=jobs,
        strict=strict,
        against=None if against is None else os.fspath(against),
    ).with_strict_defaults()
    named = _strings(paths)
    outcome = check_paths(Workspace(options), named)
    if not allow_empty:
        outcome.require_a_manifest(named)
    return outcome.report


def show(
    paths: _AnyPath | Iterable[_AnyPath] = ".",
    *,
    against: _AnyPath | None = None,
    dialect: str | None = None,
    config: _AnyPath | None = None,
    isolated: bool = False,
    exclude: Iterable[str] = (),
    plugins: Iterable[_AnyPath] = (),
) -> "Overview":
    """Describe models as `--show` does, without printing or writing anything.

    Raises `UsageError` for a bad option, configuration or plugin, or an unknown revision.
    """
    from qlint.showing.results import overview
    from qlint.showing.survey import Survey

    options = Options(
        against=None if against is None else os.fspath(against),
        dialect=dialect,
        config=None if config is None else os.fspath(config),
        isolated=isolated,
        exclude=_strings(exclude),
        plugins=_strings(plugins),
    )
    return overview(Survey(Workspace(options), _strings(paths)))


def _strings(values: _AnyPath | Iterable[_AnyPath]) -> tuple[str, ...]:
    if isinstance(values, str | os.PathLike):
        return (os.fspath(values),)
    return tuple(os.fspath(value) for value in values)
