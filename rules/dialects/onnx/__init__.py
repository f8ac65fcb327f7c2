"""ONNX models, their external data, and the `genai_config.json` beside them."""

from qlint.api import Dialect

SUFFIX = ".onnx"
MODEL_NAME = r"(?!\._).*\.onnx"  # macOS leaves `._name` files on other disks
GENAI_CONFIG = "genai_config.json"

dialect = Dialect(
    name="onnx",
    description="ONNX models (*.onnx), their external data and genai_config.json",
    build="qlint.rules.dialects.onnx.translation:TranslatedOnnx",
    names=MODEL_NAME,
    companions=r"(?:genai_)?config\.json",
    anchor=GENAI_CONFIG,
    reader="qlint.rules.dialects.onnx.reader.container:read_model",
)
