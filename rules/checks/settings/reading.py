"""Finding a setting in a config, by the spellings and nestings in `settings.toml`."""

from functools import cache
from typing import Any

from qlint.analysis.settings import settings_at
from qlint.api import ModelSettings, Path, Setting, to_pointer, value_at
from qlint.api.paths import split_pointer
from qlint.rules.tables import read_data_file

#: Loaders, and the releases of each, differ in which of the two they read.
TIE_KEYS = (("tie_word_embeddings",), ("text_config", "tie_word_embeddings"))


@cache
def _formats() -> dict[str, Any]:
    return read_data_file("settings.toml")


def _spellings(format: str) -> dict[str, list[str]]:
    own = _formats()[format]
    inherited = _spellings(own["extends"]) if "extends" in own else {}
    return {**inherited, **own["keys"]}


def text_section(format: str, config: Any) -> Path:
    """Where a config keeps the settings of its text model."""
    for pointer in _formats()[format].get("sections", ()):
        at = tuple(split_pointer(pointer))
        if isinstance(value_at(config, at), dict):
            return at
    return ()


def read_config(
    format: str,
    config: Any,
    file: str | None,
    *,
    within: Path = (),
    prefix: str = "",
    section: Path | None = None,
) -> ModelSettings:
    """`config` lies at `within` in `file`. `section` chooses another tower than the text model."""
    if section is None:
        section = text_section(format, config)
    pointers = {
        field: [to_pointer(_place(each, section, prefix)) for each in spellings]
        for field, spellings in _spellings(format).items()
    }
    return settings_at(config, pointers, file=file, within=within)


def first_written(format: str, config: Any, file: str | None, *spellings: str) -> Setting | None:
    """A setting that `ModelSettings` has no field for, of whatever type."""
    section = text_section(format, config)
    for at in (_place(each, section) for each in spellings):
        if (value := value_at(config, at)) is not None:
            return Setting(value, at, file)
    return None


def has_own_code(config: Any) -> bool:
    classes = value_at(config, ("auto_map",))
    keys = classes if isinstance(classes, dict) else ()
    return any(key.startswith(("AutoModel", "AutoConfig")) for key in keys)


def tie_flags(config: Any) -> list[Any]:
    return [value_at(config, at) for at in TIE_KEYS]


def is_untied(config: Any) -> bool:
    """Whether the head has weights of its own, whichever key a loader reads."""
    flags = tie_flags(config)
    return False in flags and True not in flags


def _place(spelling: str, section: Path, prefix: str = "") -> Path:
    start = () if spelling.startswith("/") else section
    steps = spelling.removeprefix("/").split("/")
    return (*start, *(step.replace("{prefix}", prefix) for step in steps))


def table_names(scheme: str) -> dict[str, list[str]]:
    """By field, what the architecture tables of a naming scheme may call it."""
    if scheme not in _formats():
        return table_names("transformers")
    names = {
        field: [each.removeprefix("{prefix}.").lstrip("/").replace(".", "_") for each in spellings]
        for field, spellings in _spellings(scheme).items()
    }
    renamed: dict[str, list[str]] = _formats()[scheme].get("in_tables", {})
    return names | renamed
