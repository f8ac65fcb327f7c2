"""AIMET encodings, which Qualcomm's converters also take as quantization overrides."""

from typing import Any

from qlint.api import Companion, Dialect, value_at

SECTIONS = ("activation_encodings", "param_encodings")


def _detect(data: Any) -> bool:
    if any(isinstance(value_at(data, (section,)), dict | list) for section in SECTIONS):
        return True
    entries = value_at(data, ("encodings",))
    return isinstance(entries, list) and any(
        isinstance(entry, dict) and ("output_dtype" in entry or "y_scale" in entry)
        for entry in entries
    )


dialect = Dialect(
    name="aimet",
    description="AIMET encodings and QNN quantization overrides (*.encodings)",
    views=("tensors", "pairs"),
    build="qlint.rules.dialects.aimet.model:Encodings",
    detect=_detect,
    markers=tuple(("encodings", key) for key in (*SECTIONS, "output_dtype", "y_scale")),
    names=r".+\.encodings",
    suffixes=(".encodings",),
    companions=(Companion(pattern=r"(?P<stem>.+)\.onnx"),),
)

#: They import numpy, and so are imported only where they are needed.
HEAVY = ("coverage",)
