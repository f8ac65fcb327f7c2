"""Flags, which win over every configuration."""

import os
from typing import get_args

from qlint.api.files import PayloadMode
from qlint.api.wording import unknown
from qlint.config.selectors import Selectors
from qlint.config.settings import Config
from qlint.errors import UsageError
from qlint.options import FailOn, Options
from qlint.plugins.registry import Registry
from qlint.sources.paths import relative_within


def check_flags(options: Options) -> None:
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


def with_flags(config: Config, options: Options) -> Config:
    return config._replace(
        fail_on=options.fail_on or config.fail_on,
        payloads=options.payloads or config.payloads,
        baseline=(options.baseline or config.baseline) if options.use_baseline else None,
        deep=options.deep,
        strict=options.strict,
    )


def with_selection(config: Config, options: Options, registry: Registry) -> Config:
    """A selector that matches nothing here may mean a policy of another configuration."""
    selected = [(selector, True) for selector in options.select or ()]
    ignored = [(selector, False) for selector in options.ignore]
    flagged = Selectors(registry, config.policies).assign(selected + ignored)
    return config._replace(flagged=flagged, runs_only_flagged=options.select is not None)


def _from_here(pattern: str) -> str:
    """An absolute path into the working folder, as the pattern that means it."""
    inside = relative_within(pattern, os.getcwd())
    return f"/{inside}" if inside else pattern
