"""The settings that single modules have in place of the model's."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from qlint.analysis.patterns import Patterns
from qlint.api import PackedWeight, Path, value_at
from qlint.rules.checks.quantizers.modules import Module, Quantized, Settings
from qlint.rules.checks.quantizers.names import GRAMMARS, NameList, NameTest, regex


class Override(NamedTuple):
    at: Path
    #: None if the module is left as it was.
    settings: Settings | None


Entries = Iterator[tuple[str, NameTest, Override]]


def members(settings: Settings, key: str) -> Settings:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def _dynamic(settings: Settings) -> Entries:
    """GPTQModel's regular expressions, of which those after `-:` leave modules out."""
    patterns = Patterns()
    entries = members(settings, "dynamic")
    for key in entries:
        changes = None if key.startswith("-:") else members(entries, key)
        test = regex(key[2:] if key.startswith(("-:", "+:")) else key, patterns)
        yield key, test, Override(("dynamic", key), changes)


def _extra_config(settings: Settings) -> Entries:
    """auto-round's names and regular expressions, where 16 bits or more leave a module out."""
    entries = members(settings, "extra_config")
    patterns = Patterns()
    expressions = dict.fromkeys(key for key in entries if re.search(r"\.\*|[\^$|()\[\]?+]", key))
    for key in (*(key for key in entries if key not in expressions), *expressions):
        if isinstance(own := entries[key], dict):
            bits = own.get("bits")
            changes = None if type(bits) is int and bits >= 16 else own
            anywhere = f".*(?:{key.removeprefix('.*')})"
            test = regex(anywhere, patterns) if key in expressions else _within(key)
            yield key, test, Override(("extra_config", key), changes)


def _within(key: str) -> NameTest:
    return lambda name: f".{key}." in f".{name}."


def _modules(settings: Settings) -> Entries:
    """MLX's keys, which are whole names beside the settings themselves."""
    for key, own in settings.items():
        if own is False or isinstance(own, dict):
            yield key, key.__eq__, Override((key,), None if own is False else own)


def _targets(settings: Settings) -> Entries:
    """The targets of compressed-tensors that are names, then the regular expressions."""
    targets = _groups_by_target(settings)
    patterns = Patterns()
    for target in sorted(targets.keys() - _CLASSES, key=lambda each: ("re:" in each, each)):
        yield target, GRAMMARS["exact"](target, patterns), targets[target]


def _classes(settings: Settings) -> Entries:
    for target, group in _groups_by_target(settings).items():
        if target in _CLASSES:
            yield target, _CLASSES[target], group


def _groups_by_target(settings: Settings) -> dict[str, Override]:
    targets: dict[str, Override] = {}
    for name, group in members(settings, "config_groups").items():
        listed = value_at(group, ("targets",), ["Linear"])
        if isinstance(group, dict) and isinstance(listed, list):
            override = Override(("config_groups", name), group)
            targets |= {target: override for target in listed if isinstance(target, str)}
    return targets


def _is_embedding(name: str) -> bool:
    return name.endswith(("embed_tokens", "embeddings", "embed_in", "wte"))


_CLASSES: dict[str, NameTest] = {
    "Embedding": _is_embedding,
    "Linear": lambda name: not _is_embedding(name),
}
_READERS: dict[str, Callable[[Settings], Entries]] = {
    "dynamic": _dynamic,
    "extra_config": _extra_config,
    "modules": _modules,
}


def read_overrides(kind: str | None, settings: Settings) -> NameList[Override]:
    """Raises UnknownLayout for a regular expression that cannot be used."""
    return NameList(_READERS[kind](settings) if kind else ())


def with_overrides(
    modules: list[Module],
    settings: Settings,
    kind: str | None,
    lay_out: Callable[[Module, Settings], PackedWeight],
) -> Iterator[Quantized]:
    overrides = read_overrides(kind, settings)
    for module in modules:
        override = overrides.find_alias(module.prefix)
        if override and override.settings:
            yield Quantized(module, settings | override.settings, lay_out, (override.at, ()))
        else:
            yield Quantized(module, settings, lay_out)


def only_group(settings: Settings) -> Override:
    """For a module that no target is known to match, such as one of a model's own classes."""
    groups = members(settings, "config_groups")
    if len(groups) != 1:
        return Override((), None)
    (name,) = groups
    return Override(("config_groups", name), members(groups, name))


class Groups:
    """The `config_groups` of compressed-tensors. A name counts for more than a class."""

    def __init__(self, settings: Settings) -> None:
        self._names = NameList(_targets(settings))
        self._classes = NameList(_classes(settings))

    def of(self, name: str) -> Override | None:
        return self._names.find_alias(name) or self._classes.find(name)
