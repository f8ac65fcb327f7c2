"""The limits of `fidelity.toml`, and the recipes of `conversions/`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from math import inf
from typing import Any, NamedTuple

from qlint.rules.tables import read_data_file


class Limits(NamedTuple):
    """The table's schema explains the fields."""

    rounding: float
    signs: float
    signs_in_a_run: float
    offset: float
    steps: float
    calibrated_steps: float
    vector_error: float
    scale_mismatch: float


class Storage(NamedTuple):
    usual: float | None = None
    error: float = inf
    gain: Sequence[float] = (0.9, 1.1)


class Recipe(NamedTuple):
    """One conversion, with its families merged in. The schema explains the fields."""

    weights: Mapping[str, str | list[str]] = {}
    transforms: Mapping[str, str] = {}
    optional_transforms: Mapping[str, str] = {}
    dropped: Sequence[str] = ()
    added: Sequence[str] = ()
    keeps_names: bool = False
    is_calibrated: bool = False


@cache
def _table() -> dict[str, Any]:
    return read_data_file("fidelity.toml")


@cache
def limits() -> Limits:
    return Limits(**_table()["limits"])


@cache
def storage_named(name: str) -> Storage:
    for group in _table()["storages"]:
        if name in group["usual"]:
            return Storage(**group | {"usual": group["usual"][name]})
    return Storage()


def same_input() -> list[list[str]]:
    return list(_table()["same_input"])


def feeds() -> list[list[str]]:
    return list(_table()["feeds"])


@cache
def _renames() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in _table()["renames"]]


def plain_name(name: str) -> str:
    for pattern, replacement in _renames():
        name = pattern.sub(replacement, name)
    return name


def is_buffer(name: str) -> bool:
    return matches(name, _table()["buffers"])


def is_optional_part(name: str) -> bool:
    return matches(name, _table()["optional_parts"])


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def split_suffix(name: str) -> tuple[str, str]:
    """A module, and ".weight" or ".bias". Any other tensor is taken for a module by itself."""
    module, dot, last = name.rpartition(".")
    return (module, dot + last) if dot and last in ("weight", "bias") else (name, "")


def transform_of(name: str, transforms: Mapping[str, str]) -> str | None:
    module, _ = split_suffix(name)
    for glob, transform in transforms.items():
        if fnmatchcase(name, glob) or fnmatchcase(module, glob):
            return transform
    return None


@cache
def read_converter(converter: str) -> dict[str, Any]:
    return read_data_file(f"conversions/{converter}.toml")


def find_recipe(converter: str, source: str, target: str) -> Recipe | None:
    """`source` is the checkpoint's model type, and `target` the conversion's architecture."""
    table = read_converter(converter)
    shared = {key: value for key, value in table.items() if key in Recipe._fields}
    for written in table["conversions"]:
        if source in written.get("from", [source]) and target in written.get("to", [target]):
            return _extend(Recipe(**shared), written, table.get("families", {}))
    return None


def _extend(recipe: Recipe, written: Mapping[str, Any], families: Mapping[str, Any]) -> Recipe:
    for family in written.get("extends", ()):
        recipe = _extend(recipe, families[family], families)
    return recipe._replace(
        weights={**recipe.weights, **written.get("weights", {})},
        transforms={**recipe.transforms, **written.get("transforms", {})},
        optional_transforms=written.get("optional_transforms", recipe.optional_transforms),
        dropped=[*recipe.dropped, *written.get("dropped", ())],
    )
