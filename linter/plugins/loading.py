"""Importing plugins: installed entry points, and files named on the command line."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from qlint.api import Dialect, Rule
from qlint.api.problems import SEVERITIES
from qlint.api.wording import quote
from qlint.errors import UsageError, reason
from qlint.sources.disk import read_local

ENTRY_POINT_GROUP = "qlint.plugins"


def load_plugins(files: Sequence[str]) -> Iterator[tuple[ModuleType, str]]:
    """Each plugin's module, with the name that messages call it by."""
    loaders: list[tuple[str, Callable[[], object]]] = []
    if _any_entry_point():
        from importlib.metadata import entry_points

        entries = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)
        loaders += [(entry.name, entry.load) for entry in entries]
    loaders += [(path, partial(_import_file, path)) for path in dict.fromkeys(files)]
    for name, load in loaders:
        origin = f"plugin {name}"
        try:
            module = load()
        except (Exception, SystemExit) as error:
            raise UsageError(f"{origin} failed to load: {reason(error)}") from error
        if not isinstance(module, ModuleType):
            raise UsageError(f"{origin}: its entry point must name a module")
        _check_declarations(module, origin)
        yield module, origin


def imported(target: object) -> Any:
    """What a "module:name" string stands for. Anything else is returned as it is."""
    if not isinstance(target, str):
        return target
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)


def _any_entry_point() -> bool:
    """Whether there may be one. Asking importlib.metadata takes over a tenth of a small run."""
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")
        except NotADirectoryError:  # a zip archive
            return True
        except OSError:
            continue
        for name in names:
            if name.lower().endswith((".dist-info", "egg-info")):
                try:
                    declared = read_local(os.path.join(folder, name, "entry_points.txt"))
                except OSError:
                    continue
                if ENTRY_POINT_GROUP.encode() in declared:
                    return True
    return False


def _import_file(path: str) -> ModuleType:
    module = ModuleType("qlint_plugin_" + re.sub(r"\W", "_", os.path.abspath(path)))
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(compile(read_local(path), path, "exec"), vars(module))
    return module


def _check_declarations(module: ModuleType, origin: str) -> None:
    for value in vars(module).values():
        if isinstance(value, Rule):
            if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", value.id):
                raise UsageError(f"{origin}: rule id {quote(value.id)} is not in kebab-case")
            if value.severity not in SEVERITIES:
                raise UsageError(f"{origin}: the severity of {value.id} is not one of {SEVERITIES}")
            if not isinstance(value.on, str | type):
                raise UsageError(
                    f"{origin}: `on` of {value.id} must be a dialect's name or a class"
                )
        elif isinstance(value, Dialect) and not (value.names or value.detect or value.magic):
            raise UsageError(f"{origin}: dialect {value.name} needs `names` or `detect`")
