"""LiteRT (TensorFlow Lite) models, and the bundles that hold them."""

from qlint.api import Dialect

dialect = Dialect(
    name="litert",
    description="LiteRT models (*.tflite) with their metadata, and *.task and *.litertlm bundles",
    views=("tensors", "pairs", "groupings"),
    build="qlint.rules.dialects.litert.translation:TranslatedLitert",
    names=r"(?!\._).+\.(?:tflite|task|litertlm)",  # macOS leaves `._name` files on other disks
    reader="qlint.rules.dialects.litert.reading:read_litert",
    # The zeros of an offset and of a version rule out text about the formats.
    magic=rb"...\0TFL3|LITERTLM.\0\0\0",
)
