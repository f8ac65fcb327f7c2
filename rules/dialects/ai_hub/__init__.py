"""Export metadata of Qualcomm AI Hub Models."""

import re
from collections.abc import Iterable
from typing import Any, cast

from qlint.api import Companion, Dialect, did_you_mean, value_at
from qlint.api.wording import closest
from qlint.rules.companions import MODEL_CONFIG, TOKENIZER_FILES

#: Each key that holds the graphs, and what its tensors call the zero of their grid.
CONTAINERS = {"components": "offset", "model_files": "zero_point"}
GENIE_CONFIG = "genie_config.json"
GENIE = Companion(GENIE_CONFIG, schema="genie-config")
BACKEND_CONFIG = Companion("htp_backend_ext_config.json")
_TARGET_KEYS = {"precision", "runtime"}


def _values(value: Any, form: type) -> Iterable[Any]:
    if not isinstance(value, form):
        return ()
    return value.values() if isinstance(value, dict) else cast(list[Any], value)


def _is_emptied(data: dict[Any, Any]) -> bool:
    """An export that has lost all its graphs still says what it was made for."""
    if not data.keys() >= _TARGET_KEYS:
        return False
    return any(container in data and not data[container] for container in CONTAINERS)


def _tensors(graphs: Any, form: type) -> list[dict[str, Any]]:
    """`form` is `dict` or `list`, in which both the graphs and their tensors are kept."""
    return [
        tensor
        for graph in _values(graphs, form)
        for side in ("inputs", "outputs")
        for tensor in _values(value_at(graph, (side,)), form)
        if isinstance(tensor, dict) and ("shape" in tensor or "dtype" in tensor)
    ]


def _holds_graphs(data: dict[Any, Any], key: Any) -> bool:
    """Other tools list components too. An export has several signs, so a typo leaves one."""
    graphs = data[key]
    if listed := _tensors(graphs, list):
        has_enums = any(str(tensor.get("dtype")).startswith("DTYPE_") for tensor in listed)
        return has_enums or "aihm_version" in data
    tensors = _tensors(graphs, dict)
    if not tensors:
        return False
    keys = list(map(str, data))
    return (
        key == "model_files"
        or all(target in keys or did_you_mean(target, keys) for target in _TARGET_KEYS)
        or any("quantization_parameters" in tensor for tensor in tensors)
        or any(re.search(r"\d_of_\d", str(name)) for name in graphs)
    )


def _detect(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    return _is_emptied(data) or any(
        _holds_graphs(data, key) and closest(str(key), CONTAINERS, cutoff=0.8) for key in data
    )


dialect = Dialect(
    name="ai-hub",
    description="Qualcomm AI Hub export metadata (metadata.yaml, metadata.json)",
    views=("tensors", "pairs", "payloads"),
    build="qlint.rules.dialects.ai_hub.model:AiHub",
    detect=_detect,
    markers=(
        ("model_files", "shape"),
        ("model_files", "dtype"),
        ("components", "shape", "dtype"),
        ("components", "shape", "inputs"),
        ("components", "precision", "runtime"),
        ("model_files", "precision", "runtime"),
        # For a file in which the key of the graphs is misspelled.
        ("runtime", "precision", "inputs", "shape", "dtype"),
        ("quantization_parameters", "zero_point", "inputs", "outputs", "shape", "dtype"),
    ),
    usual_name=(r"metadata\.(?:json|ya?ml)", r"genie_config\.json|.*part_?\d+_of_\d+\.bin|.*\.dlc"),
    companions=(GENIE, BACKEND_CONFIG, MODEL_CONFIG, *TOKENIZER_FILES),
)
