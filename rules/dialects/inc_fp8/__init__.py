"""FP8 calibration files of Intel Neural Compressor: measurements and scales."""

from typing import Any

from qlint.api import Companion, Dialect


def _detect(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    has_ranks = "LocalRank" in data or "GlobalRank" in data
    has_mode = data.get("Mode") in ("DynamicRange", "Scale", "Shape")
    if "Nodes" in data:
        return has_ranks or (has_mode and isinstance(data["Nodes"], dict))
    return has_ranks and has_mode


dialect = Dialect(
    name="inc-fp8",
    description="Intel Neural Compressor FP8 measurements and scales (*_hooks_maxabs*.json)",
    views=("payloads",),
    build="qlint.rules.dialects.inc_fp8.model:Calibration",
    detect=_detect,
    markers=(
        ("LocalRank", "Mode"),
        ("LocalRank", "GlobalRank"),
        ("Nodes", "Mode", "inputs"),
        ("Nodes", "Mode", "input"),
        ("Nodes", "GlobalRank"),
    ),
    names=r".*_hooks_maxabs(?:_per_channel)?(?-i:_[A-Z][A-Z0-9_]*)?(?:_-?\d+_\d+)?\.json",
    companions=(
        Companion(pattern=r"(?P<stem>.*_hooks_.*?)_mod_list\.json"),
        Companion(pattern=r"(?P<stem>.*_hooks_.*?)\.npz"),
    ),
)
