"""Reading a config of any format into `ModelSettings`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from qlint.analysis.shapes import without_point
from qlint.api import ModelSettings, Path, Setting, value_at
from qlint.api.paths import split_pointer


def is_size(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**63


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


#: Any other setting is a size.
_HAS_ITS_TYPE: dict[str, Callable[[Any], bool]] = {
    "model_type": lambda value: isinstance(value, str),
    "tied": lambda value: isinstance(value, bool),
    "rope_base": is_number,
    "epsilon": is_number,
}
#: A class may leave a default under one spelling, beside the value under another.
_LARGEST_COUNTS = ("experts", "experts_used")


def settings_at(
    config: Any,
    pointers: Mapping[str, str | Sequence[str]],
    *,
    file: str | None = None,
    within: Path = (),
    scheme: str | None = None,
) -> ModelSettings:
    """`pointers` has, by field, a JSON pointer or several. `config` lies at `within` in `file`."""
    fields: dict[str, Any] = {}
    for field, spellings in pointers.items():
        listed = [spellings] if isinstance(spellings, str) else dict.fromkeys(spellings)
        places = [tuple(split_pointer(pointer)) for pointer in listed]
        written = [
            Setting(without_point(value_at(config, at)), (*within, *at), file) for at in places
        ]
        if field.endswith("_ids"):
            fields[field] = tuple(_single_ids(written))
            continue
        sound = [each for each in written if _HAS_ITS_TYPE.get(field, is_size)(each.value)]
        if field in _LARGEST_COUNTS:
            sound.sort(key=lambda each: each.value, reverse=True)
        fields[field] = sound[0] if sound else None
    return ModelSettings(**fields, scheme=scheme)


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
