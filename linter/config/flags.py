"""Flags, which win over every configuration."""

import os
from collections.abc import Callable
from typing import get_args

from qlint.api import Rule
from qlint.api.files import PayloadMode
from qlint.api.wording import unknown
from qlint.config.globs import Globs
from qlint.config.settings import Config
from qlint.errors import UsageError
from qlint.options import FailOn, Options
from qlint.sources.paths import relative_within


def check_selection(options: Options, find_rule: Callable[[str], Rule]) -> None:
    for rule_id in options.ignore:
        find_rule(rule_id)
    for rule_id in options.select or ():
        if find_rule(rule_id).deep and not options.deep:
            raise UsageError(f"{rule_id} reads whole payloads, and so needs --deep")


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
        selected=None if options.select is None else frozenset(options.select),
        deselected=frozenset(options.ignore),
    )


def flag_excludes(options: Options) -> Globs:
    return Globs([_from_here(pattern) for pattern in options.exclude], os.getcwd())


def _from_here(pattern: str) -> str:
    """An absolute path into the working folder, as the pattern that means it."""
    inside = relative_within(pattern, os.getcwd())
    return f"/{inside}" if inside else pattern
