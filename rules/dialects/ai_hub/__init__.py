"""Export metadata of Qualcomm AI Hub Models."""

import re
from collections.abc import Iterable
from typing import Any

from qlint.api import Companion, Dialect, did_you_mean, value_at
from qlint.rules.companions import MODEL_CONFIG, TOKENIZER_FILES

#: Each key that holds the graphs, and what its tensors call the zero of their grid.
CONTAINERS = {"components": "offset", "model_files": "zero_point"}
GENIE_CONFIG = "genie_config.json"
GENIE = Companion(GENIE_CONFIG, schema="genie-config")
_TARGET_KEYS = {"precision", "runtime"}


def _values(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else ()


def _is_emptied(data: Any) -> bool:
    """An export that has lost all its graphs still says what it was made for."""
    if not isinstance(data, dict) or not data.keys() >= _TARGET_KEYS:
        return False
    return any(container in data and not data[container] for container in CONTAINERS)


def _tensors(data: Any, container: str) -> list[dict[str, Any]]:
    return [
        tensor
        for graph in _values(value_at(data, (container,)))
        for side in ("inputs", "outputs")
        for tensor in _values(value_at(graph, (side,)))
        if isinstance(tensor, dict) and ("shape" in tensor or "dtype" in tensor)
    ]


def _has_own_components(data: Any) -> bool:
    """Other tools list components too. An export has several signs, so a typo leaves one."""
    tensors = _tensors(data, "components")
    if not tensors:
        return False
    keys = list(map(str, data))
    return (
        all(key in keys or did_you_mean(key, keys) for key in _TARGET_KEYS)
        or any("quantization_parameters" in tensor for tensor in tensors)
        or any(re.search(r"\d_of_\d", str(name)) for name in data["components"])
    )


def _detect(data: Any) -> bool:
    return _is_emptied(data) or bool(_tensors(data, "model_files")) or _has_own_components(data)


dialect = Dialect(
    name="ai-hub",
    description="Qualcomm AI Hub export metadata (metadata.yaml, metadata.json)",
    views=("tensors", "pairs"),
    build="qlint.rules.dialects.ai_hub.model:AiHub",
    detect=_detect,
    markers=(
        ("model_files", "shape"),
        ("model_files", "dtype"),
        ("components", "shape", "dtype"),
        ("components", "shape", "inputs"),
        ("components", "precision", "runtime"),
        ("model_files", "precision", "runtime"),
    ),
    usual_name=(r"metadata\.(?:json|ya?ml)", r"genie_config\.json|.*part_?\d+_of_\d+\.bin|.*\.dlc"),
    companions=(GENIE, MODEL_CONFIG, *TOKENIZER_FILES),
)
