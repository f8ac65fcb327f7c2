"""GGUF, the format of llama.cpp, Ollama and their kin."""

from qlint.api import Dialect
from qlint.rules.companions import MODEL_CONFIG

SUFFIX = ".gguf"
MAGIC = b"GGUF"
OLLAMA_BLOB = "sha256-[0-9a-f]{64}"

dialect = Dialect(
    name="gguf",
    description="GGUF files of llama.cpp and Ollama: models, split sets, adapters and imatrices",
    views=("tensors", "payloads"),
    build="qlint.rules.dialects.gguf.translation:TranslatedGguf",
    names=r"(?!\._).*\.gguf",  # macOS leaves `._name` files on other disks
    # Where Git ignores the weights, this is the file through which a commit answers for them.
    companions=(MODEL_CONFIG,),
    reader="qlint.rules.dialects.gguf.reading:read_gguf",
    # Half of the version's bytes are zero in either order, which rules out text about GGUF.
    magic=MAGIC + rb"(?:..\0\0|\0\0..)",
    blob_names=OLLAMA_BLOB,
)

#: They import numpy, and so are imported only where they are needed.
HEAVY = ("weights",)
