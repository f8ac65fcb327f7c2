"""Reading `quantizers.toml` and `module-renames.toml`, whose schemas explain the fields."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from qlint.api import Severity
from qlint.rules.tables import read_data_file


class Skips(NamedTuple):
    keys: Sequence[str] = ()
    grammar: str = "exact"
    overrides: str | None = None
    within: Sequence[str] = ()
    has_targets: bool = False
    lacking: Severity | None = None
    by_peers: bool = False
    plain_experts: bool = False
    in_memory: bool = False
    unless: str = ""


class KvCache(NamedTuple):
    keys: Sequence[str] = ()
    severity: Severity = "warning"


class CompanionLayout(NamedTuple):
    suffix: str
    role: Literal["scale", "input scale", "other"] = "other"
    per: Literal["tensor", "channel", "group", "block"] | None = None
    column: bool = False
    dtype: str | None = None


class RegularLayout(NamedTuple):
    name: str
    dtype: str
    bits: int | str
    companions: Sequence[CompanionLayout]
    values: str = ".weight"
    when: Mapping[str, Sequence[str]] = {}
    defaults: Mapping[str, Any] = {}
    group: int | str | None = None
    whole_groups: bool = False
    block: list[int] | str | None = None
    coding: str | None = None


class Scheme(NamedTuple):
    skips: Skips
    kv_cache: KvCache
    layouts: Sequence[RegularLayout]
    #: These four include the suffixes of the layouts.
    values: Sequence[str]
    scales: Sequence[str]
    input_scales: Sequence[str]
    parts: Sequence[str]
    attention: Sequence[str] = ()
    variants: Sequence[str] = ()
    if_plain: Severity | None = None
    plain_types: Sequence[str] = ()
    choices: Mapping[str, Sequence[Any]] = {}
    spellings: Mapping[str, Sequence[str]] = {}
    inferred: Sequence[str] = ()
    unsupported: Mapping[str, Sequence[Any]] = {}

    @property
    def companions(self) -> tuple[str, ...]:
        """All that it adds to a module besides the packed values."""
        return (*self.scales, *self.input_scales, *self.parts)

    @property
    def marks(self) -> tuple[str, ...]:
        """If anything is packed this way, some tensor's name ends in one of these."""
        return (*(self.values or self.scales), *self.variants)


class Endings(NamedTuple):
    """How the names of quantizers' tensors end, whichever quantizer it is."""

    #: These leave out the endings that plain models have too.
    values: tuple[str, ...]
    scales: tuple[str, ...]
    activation_scales: tuple[str, ...]
    quantized: tuple[str, ...]
    #: What is a scale if it stands beside a quantized weight.
    possible_scales: tuple[str, ...]
    #: Enough to block a model that declares no quantization.
    telling: tuple[str, ...]


class ModuleNames(NamedTuple):
    linear: Sequence[str]
    hidden: Sequence[str]
    roots: Sequence[str]
    renamed: Mapping[str, str]
    fused: Mapping[str, Sequence[str]]
    transposed: Mapping[str, Sequence[str]]


@cache
def _table() -> dict[str, Any]:
    return read_data_file("quantizers.toml")


@cache
def schemes() -> dict[str, Scheme]:
    return {method: _scheme(dict(entry)) for method, entry in _table()["schemes"].items()}


def _scheme(entry: dict[str, Any]) -> Scheme:
    layouts = [
        RegularLayout(
            **row | {"companions": [CompanionLayout(**each) for each in row["companions"]]}
        )
        for row in entry.pop("layouts", ())
    ]
    values = [layout.values for layout in layouts if layout.values != ".weight"]
    entry["values"] = _distinct([*values, *entry.get("values", ())])
    companions = [part for layout in layouts for part in layout.companions]
    for role, field in {"scale": "scales", "input scale": "input_scales", "other": "parts"}.items():
        suffixes = [part.suffix for part in companions if part.role == role]
        entry[field] = _distinct([*suffixes, *entry.get(field, ())])
    skips, kv_cache = entry.pop("skips", {}), entry.pop("kv_cache", {})
    return Scheme(Skips(**skips), KvCache(**kv_cache), layouts, **entry)


@cache
def packed_endings() -> Endings:
    listed = _table()["endings"]
    values, scales = list(listed["values"]), list(listed["scales"])
    activation_scales: list[str] = []
    variants: list[str] = []
    for scheme in schemes().values():
        values += scheme.values
        scales += scheme.scales
        variants += scheme.variants
        activation_scales += scheme.input_scales
        activation_scales += [each for each in scheme.attention if each.endswith("_scale")]
    common = listed["common"]
    return Endings(
        values=_distinct(values, without=common),
        scales=_distinct(scales, without=common),
        activation_scales=_distinct(activation_scales, without=common),
        quantized=_distinct([*values, *scales, *variants], without=common),
        possible_scales=_distinct(each for each in scales if each.startswith(".")),
        telling=tuple(listed["telling"]),
    )


def _distinct(suffixes: Iterable[str], without: Sequence[str] = ()) -> tuple[str, ...]:
    return tuple(each for each in dict.fromkeys(suffixes) if each not in without)


@cache
def module_names() -> ModuleNames:
    return ModuleNames(**_table()["modules"])
