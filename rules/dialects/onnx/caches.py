"""Finding a decoder's key and value caches by their names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qlint.rules.dialects.onnx.genai_config import DECODER, GenaiConfig
from qlint.rules.dialects.onnx.graph import Declaration
from qlint.rules.dialects.onnx.model import Onnx


class Naming(NamedTuple):
    """The names of a past and its present, with %d for the layer."""

    past: str
    present: str
    #: The config's keys for the two.
    past_key: str = ""
    present_key: str = ""


class Cache(NamedTuple):
    naming: Naming
    layer: int
    past: Declaration
    present_name: str
    present: Declaration | None


_CONFIGURABLE = (
    Naming("past_key_values.%d.key", "present.%d.key", "past_key_names", "present_key_names"),
    Naming(
        "past_key_values.%d.value", "present.%d.value", "past_value_names", "present_value_names"
    ),
    Naming("", "", "past_names", "present_names"),
)
#: A cross-attention cache is left out: it is computed once, and has no present.
_USUAL = (
    *_CONFIGURABLE[:2],
    Naming("past_key_values.%d.decoder.key", "present.%d.decoder.key"),
    Naming("past_key_values.%d.decoder.value", "present.%d.decoder.value"),
    Naming("past_key_self_%d", "present_key_self_%d"),
    Naming("past_value_self_%d", "present_value_self_%d"),
    Naming("past_%d", "present_%d"),
)


def namings(config: GenaiConfig) -> list[Naming]:
    """A joint cache, which holds keys and values, takes the place of the two."""
    stated = [
        each._replace(
            past=config.get(*DECODER, "inputs", each.past_key) or each.past,
            present=config.get(*DECODER, "outputs", each.present_key) or each.present,
        )
        for each in _CONFIGURABLE
    ]
    return stated[2:] if stated[2].past else stated[:2]


def layer_in(name: str, template: str) -> int | None:
    before, marker, after = template.partition("%d")
    if not marker or not name.startswith(before) or not name.endswith(after):
        return None
    digits = name[len(before) : len(name) - len(after)]
    return int(digits) if re.fullmatch(r"[0-9]{1,9}", digits) else None


def find_caches(model: Onnx, config: GenaiConfig | None) -> Iterator[Cache]:
    outputs = {each.name: each for each in model.main.outputs}
    for naming in namings(config) if config else _USUAL:
        for past in model.main.inputs:
            if (layer := layer_in(past.name, naming.past)) is not None:
                name = naming.present.replace("%d", str(layer), 1)
                yield Cache(naming, layer, past, name, outputs.get(name))
