"""A model's configs as aspects: the settings that formats share, and then every other key."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from qlint.api import Aspect, Context, Path, Setting, value_at
from qlint.api.aspects import COMPARISON, AspectKind, setting_aspects, unwritten
from qlint.rules.checks.settings.reading import first_written, read_config
from qlint.rules.companions import (
    GENERATION_CONFIG,
    MODEL_CONFIG,
    MODULES,
    PREPROCESSOR,
    PROCESSOR,
    QUANTIZER_FILES,
    SENTENCE_CONFIG,
)
from qlint.rules.tables import read_data_file

_FURTHER_CONFIGS = (
    GENERATION_CONFIG.name,
    *(each.name for each in QUANTIZER_FILES),
    "adapter_config.json",
    PREPROCESSOR.name,
    PROCESSOR.name,
    SENTENCE_CONFIG.name,
    "config_sentence_transformers.json",
)
_POOLING_FLAG = re.compile(r"pooling_mode_(\w+?)(?:_tokens?)?")


@cache
def _table() -> dict[str, Any]:
    return read_data_file("aspects.toml")


@cache
def _keys(which: str) -> re.Pattern[str]:
    return re.compile("|".join(_table()[which]))


def shared_aspects(
    format: str, config: Any, file: str | None, *, within: Path = (), prefix: str = ""
) -> Iterator[Aspect]:
    """The arguments are those of `read_config`."""
    yield from setting_aspects(read_config(format, config, file, within=within, prefix=prefix))
    for name, entry in _table()["formats"][format].items():
        spellings = (each.replace("{prefix}", prefix) for each in entry.get("spellings", ()))
        if written := first_written(format, config, file, *spellings):
            value = entry.get("meanings", {}).get(str(written.value), written.value)
            yield Aspect(name, Setting(value, within + written.at, file))
        elif "absent" in entry or entry.get("needed"):
            yield unwritten(name, entry.get("absent"), file, within=within)


def own_aspects(
    data: Any, file: str | None, at: Path = (), kind: AspectKind = "setting"
) -> Iterator[Aspect]:
    """Each value under its own key, which only the same file of another version has."""
    key = str(at[-1]) if at else ""
    if data is None or is_ignored(key):
        return
    if isinstance(data, dict):
        for inner, value in data.items():
            yield from own_aspects(value, file, (*at, inner), kind)
    elif isinstance(data, list) and any(isinstance(each, dict) for each in data):
        for index, value in enumerate(data):
            yield from own_aspects(value, file, (*at, index), kind)
    elif at:
        if _keys("unordered").fullmatch(key):
            data = sorted(data, key=str) if isinstance(data, list) else [data]
        name = ".".join(map(str, at))
        if file:
            name += f" in {file.removeprefix('../')}"
        yield Aspect(name, Setting(data, at, file), kind)


def is_ignored(key: str) -> bool:
    return _keys("ignored").fullmatch(key) is not None


def config_aspects(format: str, context: Context, file: str) -> Iterator[Aspect]:
    config = context.neighbours.data(file, COMPARISON)
    if isinstance(config, dict):
        yield from shared_aspects(format, config, file)
        yield from own_aspects(config, file)


def folder_aspects(context: Context, folder: str = "") -> Iterator[Aspect]:
    """Those of the configs that transformers and its kin save beside a model."""
    file = folder + MODEL_CONFIG.name
    config = context.neighbours.data(file, COMPARISON)
    # Many other tools use the name.
    is_of_a_model = any(setting_aspects(read_config("transformers", config, file)))
    if is_of_a_model or value_at(config, ("_class_name",)):
        yield from config_aspects("transformers", context, file)
    for name in _FURTHER_CONFIGS:
        yield from own_aspects(context.neighbours.data(folder + name, COMPARISON), folder + name)
    yield from _module_aspects(context, folder)


def _module_aspects(context: Context, folder: str) -> Iterator[Aspect]:
    """The steps that sentence-transformers runs after the model."""
    modules = context.neighbours.data(folder + MODULES.name, COMPARISON)
    if not isinstance(modules, list):
        return
    classes = [str(value_at(module, ("type",))).rpartition(".")[2] for module in modules]
    yield Aspect("modules", Setting(classes, (), folder + MODULES.name))
    for module, name in zip(modules, classes, strict=True):
        path = value_at(module, ("path",))
        if name == "Pooling" and isinstance(path, str) and path:
            file = f"{folder}{path}/{MODEL_CONFIG.name}"
            config = context.neighbours.data(file, COMPARISON)
            if isinstance(config, dict):
                yield from _pooling_aspects(config, file)


def _pooling_aspects(config: dict[str, Any], file: str) -> Iterator[Aspect]:
    """Older releases write a flag for each mode, and newer ones the mode's name."""
    flags = {key: match[1] for key in config if (match := _POOLING_FLAG.fullmatch(key))}
    chosen = [key for key in flags if config[key]]
    if named := config.get("pooling_mode"):
        modes, at = named if isinstance(named, list) else [named], ["pooling_mode"]
    else:
        modes, at = [flags[key] for key in chosen], chosen[:1]
    yield Aspect("pooling", Setting("+".join(sorted(map(str, modes))) or "none", tuple(at), file))
    yield from own_aspects({key: config[key] for key in config if key not in flags}, file)
