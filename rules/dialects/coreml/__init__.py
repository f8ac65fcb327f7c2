"""Core ML models: single files, packages, and compiled folders that hold a program."""

from qlint.api import Companion, Dialect

PROGRAM_TEXT = "model.mil"
COMPILED_DATA = "coremldata.bin"
PACKAGE_MANIFEST = Companion(
    "Manifest.json",
    schema="coreml-package",
    implies_manifest="always",
    orphan="qlint.rules.dialects.coreml.folders:Package",
)

dialect = Dialect(
    name="coreml",
    description="Core ML models: *.mlpackage, *.mlmodel, and *.mlmodelc with model.mil",
    views=("tensors", "payloads"),
    build="qlint.rules.dialects.coreml.model:CoreMl",
    names=r"(?!\._).*\.mlmodel|model\.mil",  # macOS leaves `._name` files on other disks
    companions=(
        PACKAGE_MANIFEST,
        Companion(COMPILED_DATA, implies_manifest="always"),
    ),
    reader="qlint.rules.dialects.coreml.reading:read_model",
)
