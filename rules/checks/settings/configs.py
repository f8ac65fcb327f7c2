"""Differences between a manifest and the config that ships beside it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qlint.api import Path, Problem, Related, Setting, Severity, Shown, plural

#: How a message says the fields of `ModelSettings` that it does not count.
_WORDS = {"width": "hidden size"}
_COUNTED = {"layers": "layer", "heads": "head", "kv_heads": "key-value head", "experts": "expert"}


class Difference(NamedTuple):
    config_says: str
    manifest_has: str
    at: Path
    config_at: Path


def misfit(setting: Setting | None, shown: Sequence[Shown]) -> Shown | None:
    """The first size that is shown, if the setting equals none of them."""
    if setting is None or not shown or any(each.size == setting.value for each in shown):
        return None
    return shown[0]


def size_difference(
    field: str, setting: Setting | None, shown: Sequence[Shown]
) -> Difference | None:
    found = misfit(setting, shown)
    if setting is None or found is None:
        return None
    says, has = _worded(field, setting.value), _worded(field, found.size)
    return Difference(says, has, found.at or (), setting.at)


def _worded(field: str, size: int) -> str:
    if field in _COUNTED:
        return plural(size, _COUNTED[field])
    return f"{_WORDS.get(field, field.replace('_', ' '))} {size}"


def disagreement(
    config_name: str, found: Iterable[Difference | None], severity: Severity | None = None
) -> Iterator[Problem]:
    """One problem for all the differences, since they have one cause."""
    differences = [each for each in found if each]
    if differences:
        says = " and ".join(each.config_says for each in differences)
        has = " and ".join(each.manifest_has for each in differences)
        yield Problem(
            differences[0].at,
            f"{config_name} says {says}, but the manifest has {has}",
            help="one of the two files probably belongs to another model or export",
            related=tuple(
                Related(each.config_at, each.config_says, config_name) for each in differences
            ),
            severity=severity,
            subject=config_name,
        )
