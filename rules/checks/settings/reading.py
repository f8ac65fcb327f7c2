"""Reading a config of any format into `ModelSettings`, by the spellings in `settings.toml`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from qlint.analysis.shapes import without_point
from qlint.api import ModelSettings, Path, Setting, value_at
from qlint.api.paths import split_pointer
from qlint.rules.tables import read_data_file


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**63


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


#: Any other setting is a size.
_HAS_ITS_TYPE: dict[str, Callable[[Any], bool]] = {
    "model_type": lambda value: isinstance(value, str),
    "tied": lambda value: isinstance(value, bool),
    "rope_base": _is_number,
    "epsilon": _is_number,
}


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
    format: str, config: Any, file: str | None, *, within: Path = (), prefix: str = ""
) -> ModelSettings:
    """`config` lies at `within` in `file`."""
    section = text_section(format, config)
    fields: dict[str, Any] = {}
    for field, spellings in _spellings(format).items():
        places = dict.fromkeys(_place(each, section, prefix) for each in spellings)
        written = [
            Setting(without_point(value_at(config, at)), (*within, *at), file) for at in places
        ]
        if field.endswith("_ids"):
            fields[field] = tuple(_single_ids(written))
        else:
            has_its_type = _HAS_ITS_TYPE.get(field, _is_size)
            fields[field] = next((each for each in written if has_its_type(each.value)), None)
    return ModelSettings(**fields)


def _place(spelling: str, section: Path, prefix: str) -> Path:
    start = () if spelling.startswith("/") else section
    steps = spelling.removeprefix("/").split("/")
    return (*start, *(step.replace("{prefix}", prefix) for step in steps))


def _single_ids(written: Sequence[Setting]) -> Iterator[Setting]:
    """A key holds one id or a list of them. A negative one stands for none."""
    for setting in written:
        members = [setting]
        if isinstance(setting.value, list):
            members = [
                Setting(without_point(value), (*setting.at, index), setting.file)
                for index, value in enumerate(setting.value)
            ]
        yield from (each for each in members if type(each.value) is int and each.value >= 0)
