"""The layers of a Keras topology, and their settings as TensorFlow.js reads them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from qlint.api import Context, Path, quote, value_at
from qlint.rules.tables import read_data_file

Family = Literal[
    "model",
    "wrapper",
    "cell",
    "keeps_shape",
    "keeps_channels",
    "merge",
    "pool",
    "global_pool",
    "other",
]

#: Without the batch axis.
Shape = tuple[int | None, ...]


class WeightSpec(NamedTuple):
    name: str
    #: Each axis is a product of numbers, settings and `INPUT`. None if any shape will do.
    shape: list[str] | None = None
    #: The setting that leaves the weight out when it is false.
    switch: str | None = None


#: In a shape: the size of the input's channel axis, and all the axes of `kernel_size`.
INPUT, KERNEL = "input", "kernel_size"

_TABLE = read_data_file("tfjs.toml")
#: By the last word of the setting that names one.
HELPERS: dict[str, list[str]] = _TABLE["helpers"]
DEFAULTS: dict[str, int] = _TABLE["defaults"]
_FAMILIES: dict[str, Family] = {
    kind: family for family, kinds in _TABLE["families"].items() for kind in kinds
}
_WEIGHTS = {
    kind: [WeightSpec(**weight) for weight in entry["weights"]]
    for entry in _TABLE["layers"]
    for kind in entry["classes"]
}


@lru_cache(maxsize=1024)
def camel_case(word: str) -> str:
    """As TensorFlow.js rewrites every key and string, so that it takes either spelling."""
    return re.sub(r"_+(\w|$)", lambda match: match[1].upper(), word)


class KerasLayer(NamedTuple):
    """A layer, a wrapper of one, or a model."""

    at: Path
    raw: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.raw["class_name"])

    @property
    def family(self) -> Family | None:
        """None for a class that TensorFlow.js does not have."""
        return _FAMILIES.get(self.kind)

    @property
    def weights(self) -> list[WeightSpec]:
        return _WEIGHTS.get(self.kind, [])

    @property
    def config(self) -> dict[str, Any]:
        """Empty for an old Sequential, whose config is the list of its layers."""
        config = self.raw.get("config")
        return config if isinstance(config, dict) else {}

    @property
    def name(self) -> str | None:
        name = self.config.get("name")
        return name if isinstance(name, str) else None

    @property
    def label(self) -> str:
        return f"{self.kind} {quote(self.name)}" if self.name else self.kind

    def get(self, key: str, default: Any = None) -> Any:
        value = self.config.get(self._spelling(key))
        return default if value is None else value

    def place(self, key: str) -> Path:
        return (*self.at, "config", self._spelling(key))

    def _spelling(self, key: str) -> str:
        return camel_case(key) if camel_case(key) in self.config else key

    def children(self) -> list["KerasLayer"]:
        """The layers of a model, or the one that a wrapper holds."""
        at: Path = ("config",) if isinstance(self.raw.get("config"), list) else ("config", "layers")
        listed = value_at(self.raw, at)
        count = len(listed) if isinstance(listed, list) else 0
        places = [*((*at, index) for index in range(count)), ("config", "layer")]
        found = (_layer((*self.at, *place), value_at(self.raw, place)) for place in places)
        return [layer for layer in found if layer]

    def descendants(self) -> Iterator["KerasLayer"]:
        for child in self.children():
            yield child
            yield from child.descendants()


def _layer(at: Path, raw: Any) -> KerasLayer | None:
    return KerasLayer(at, raw) if isinstance(raw, dict) and "class_name" in raw else None


def read_root(context: Context) -> KerasLayer | None:
    """None for a graph model, and for a bare list of weights."""
    at: Path = ("modelTopology",)
    if "model_config" in context.members(at):
        at = (*at, "model_config")
    return _layer(at, value_at(context.data, at))


def read_layers(context: Context) -> list[KerasLayer]:
    """All the layers under the outermost model, those of nested models and wrappers too."""
    root = read_root(context)
    return list(root.descendants()) if root else []


def size_of(value: Any) -> int | None:
    """JavaScript has one type of number, so 4.0 is a size."""
    is_size = type(value) in (int, float) and 0 < value < 2**53 and value == int(value)
    return int(value) if is_size else None


def sizes_of(value: Any, rank: int) -> Shape:
    """One number stands for all the axes."""
    values = value if isinstance(value, list) else [value] * rank
    return tuple(map(size_of, values)) if len(values) == rank else (None,) * rank


def spatial_rank(layer: KerasLayer) -> int:
    return next((rank for rank in (1, 2, 3) if f"{rank}D" in layer.kind), 0)


def is_channels_first(layer: KerasLayer) -> bool:
    return layer.get("data_format") in ("channels_first", "channelsFirst")


def declared_input(layer: KerasLayer) -> Shape | None:
    if isinstance(shape := layer.get("batch_input_shape"), list):
        return tuple(map(size_of, shape[1:]))
    if isinstance(shape := layer.get("input_shape"), list):
        return tuple(map(size_of, shape))
    if layer.kind == "Dense" and layer.get("input_dim"):
        return (size_of(layer.get("input_dim")),)
    return None


def scoped_layers(
    layer: KerasLayer, scope: str | None = None
) -> Iterator[tuple[KerasLayer, str | None]]:
    """Each layer that is no model or wrapper, with the start of its weights' names."""
    own_scope = scope or layer.name
    if layer.family == "model":
        for child in layer.children():
            yield from scoped_layers(child)
    elif layer.kind == "TimeDistributed" and own_scope:
        for child in layer.children():
            yield from scoped_layers(child, own_scope)
    elif layer.kind == "Bidirectional" and own_scope:
        for child in layer.children():
            for way in ("forward", "backward"):
                yield from scoped_layers(child, f"{own_scope}/{way}_{child.name}")
    else:
        yield layer, own_scope
