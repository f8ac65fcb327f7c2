"""What `mlc-chat-config.json` says: its quantization preset, and the settings of its model."""

import re
from typing import Any, Literal, NamedTuple

from qlint.api import Key, Path, value_at

_Layout = Literal["plain", "grouped", "awq", "per-tensor", "block-scale"]

_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32"}
_GROUPED_NAME = r"q([034])(f16|bf16|f32)(?:_([012]|ft))?"

MODEL_CONFIG = ("model_config",)
_TEXT_CONFIG = (*MODEL_CONFIG, "text_config")


class Preset(NamedTuple):
    name: str
    layout: _Layout
    #: Of each quantized value. 0 if nothing is quantized.
    bits: int
    #: Of the values in an fp8 layout. In the others, of the scales and the plain weights.
    dtype: str
    #: How a grouped preset's name ends: "0" transposes its weights, and "ft" packs them in int8.
    variant: str | None = None
    #: Whether each weight needs a scale for its inputs.
    is_calibrated: bool = False


_E4M3, _BLOCKS = "float8_e4m3fn", "fp8_e4m3fn_bf16_block_scale"
_OTHER_PRESETS = {
    preset.name: preset
    for preset in (
        Preset("q4f16_autoawq", "awq", 4, "float16"),
        Preset("e4m3_e4m3_f16", "per-tensor", 8, _E4M3, is_calibrated=True),
        Preset("e4m3_e4m3_f16_max_calibrate", "per-tensor", 8, _E4M3),
        Preset("e5m2_e5m2_f16", "per-tensor", 8, "float8_e5m2"),
        Preset(_BLOCKS, "block-scale", 8, _E4M3),
        Preset(f"{_BLOCKS}_static_activation", "block-scale", 8, _E4M3, is_calibrated=True),
    )
}
PRESET_NAMES = (
    *("q0f16", "q0bf16", "q0f32"),
    *("q3f16_0", "q3f16_1"),
    *("q4f16_0", "q4f16_1", "q4f16_2", "q4bf16_0", "q4bf16_1", "q4f32_1", "q4f16_ft"),
    *_OTHER_PRESETS,
)


def preset_name(config: Any) -> str | None:
    name = value_at(config, ("quantization",))
    return name if isinstance(name, str) else None


def preset_of(config: Any) -> Preset | None:
    """None if the config names none, or one whose layout is unknown."""
    name = preset_name(config)
    if name is None:
        return None
    match = re.fullmatch(_GROUPED_NAME, name)
    if match is None:
        return _OTHER_PRESETS.get(name)
    bits = int(match[1])
    return Preset(name, "grouped" if bits else "plain", bits, _FLOATS[match[2]], match[3])


def setting_places(config: Any) -> dict[str, Path]:
    """Where each setting is written. A model with towers nests those of its text model."""
    places: dict[str, Path] = {}
    for root in (MODEL_CONFIG, _TEXT_CONFIG):
        section = value_at(config, root)
        if not isinstance(section, dict):
            continue
        for key, value in section.items():
            # MLC reads 0 as "work it out from the others".
            is_unset = type(value) is int and value == 0
            if not is_unset:
                places[key] = (*root, key)
    return places


def place_of(places: dict[str, Path], key: Key) -> Path:
    """The key of a tower's setting has several steps."""
    if not key or key[0] not in places:
        return MODEL_CONFIG
    return (*places[key[0]], *key[1:])


def table_settings(config: Any) -> dict[str, Any]:
    return {key: value_at(config, at) for key, at in setting_places(config).items()}
