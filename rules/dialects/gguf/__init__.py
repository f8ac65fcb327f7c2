"""GGUF, the format of llama.cpp, Ollama and their kin."""

from qlint.api import Dialect

SUFFIX = ".gguf"
MAGIC = b"GGUF"

dialect = Dialect(
    name="gguf",
    description="GGUF files of llama.cpp and Ollama: models, split sets, adapters and imatrices",
    build="qlint.rules.dialects.gguf.translation:TranslatedGguf",
    names=r"(?!\._).*\.gguf",  # macOS leaves `._name` files on other disks
    companions=r"config\.json",
    reader="qlint.rules.dialects.gguf.reader.file:read_gguf",
    # Half of the version's bytes are zero in either order, which rules out text about GGUF.
    magic=MAGIC + rb"(?:..\0\0|\0\0..)",
)
