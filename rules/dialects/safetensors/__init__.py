"""Hugging Face checkpoints: shard indexes, and the headers of `.safetensors` files."""

from typing import Any

from qlint.api import Companion, Dialect, value_at
from qlint.rules.companions import MODEL_CONFIG, QUANTIZER_FILES, SAVED_FILES, TOKENIZER_FILES

INDEX_NAME = r".*\.(?:safetensors|bin)(?:\.\w+)?\.index(?:\.\w+)?\.json"
SUFFIX = ".safetensors"
CONFIG_NAME = MODEL_CONFIG.name
ADAPTER_CONFIG_NAME = "adapter_config.json"
ADAPTER_WEIGHTS = r"adapter_model\.(?:safetensors|bin)(?:\.index\.json)?"
#: A length that is below 4 GiB, and the opening of a JSON object.
MAGIC = rb'.{4}\0{4}\{\s*"'

ADAPTER_CONFIG = Companion(
    ADAPTER_CONFIG_NAME,
    schema="adapter-config",
    needs_utf8=True,
    required="qlint.rules.dialects.safetensors.folder:is_named_as_adapter",
    implies_manifest="if-strict",
)
_COMPANIONS = (
    MODEL_CONFIG._replace(
        required="qlint.rules.dialects.safetensors.folder:needs_model_config",
        implies_manifest="if-strict",
    ),
    *(each for each in SAVED_FILES if each is not MODEL_CONFIG),
    *TOKENIZER_FILES,
    ADAPTER_CONFIG,
    Companion(pattern=ADAPTER_WEIGHTS),
    *QUANTIZER_FILES,
)


def _detect(data: Any) -> bool:
    shards = value_at(data, ("weight_map",))
    return isinstance(shards, dict) and any(
        isinstance(shard, str) and shard.endswith((SUFFIX, ".bin")) for shard in shards.values()
    )


dialect = Dialect(
    name="safetensors",
    description="Hugging Face shard indexes (*.index.json) and .safetensors headers",
    views=("tensors", "shards", "payloads"),
    build="qlint.rules.dialects.safetensors.translation:build",
    detect=_detect,
    markers=(("weight_map",),),
    names=INDEX_NAME + r"|(?!\._).*\.safetensors",  # macOS leaves `._name` files on other disks
    companions=_COMPANIONS,
    strict_integers=True,
    reader="qlint.rules.dialects.safetensors.container:read_header",
    magic=MAGIC,
)
