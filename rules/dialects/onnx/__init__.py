"""ONNX models, their external data, and the `genai_config.json` beside them."""

from qlint.api import Companion, Dialect
from qlint.rules.companions import exported_files

SUFFIX = ".onnx"
MODEL_NAME = r"(?!\._).*\.onnx"  # macOS leaves `._name` files on other disks
GENAI_CONFIG = "genai_config.json"
GENAI = Companion(GENAI_CONFIG, schema="genai-config", needs_utf8=True, implies_manifest="always")
#: Exporters often put the models into a folder of this name, below their configs.
EXPORT_FOLDER = "onnx"

dialect = Dialect(
    name="onnx",
    description="ONNX models (*.onnx), their external data and genai_config.json",
    views=("tensors", "payloads"),
    build="qlint.rules.dialects.onnx.translation:TranslatedOnnx",
    names=MODEL_NAME,
    companions=(GENAI, *exported_files(EXPORT_FOLDER)),
    reader="qlint.rules.dialects.onnx.reading:read_model",
)

#: They import numpy, and so are imported only where they are needed.
HEAVY = ("weights",)
