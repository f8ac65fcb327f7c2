"""Hugging Face checkpoints: shard indexes, and the headers of `.safetensors` files."""

from typing import Any

from qlint.api import Dialect, value_at

INDEX_NAME = r".*\.(?:safetensors|bin)(?:\.\w+)?\.index(?:\.\w+)?\.json"
SUFFIX = ".safetensors"
CONFIG_NAME = "config.json"
ADAPTER_CONFIG_NAME = "adapter_config.json"
#: A length that is below 4 GiB, and the opening of a JSON object.
MAGIC = rb'.{4}\0{4}\{\s*"'


def _detect(data: Any) -> bool:
    shards = value_at(data, ("weight_map",))
    return isinstance(shards, dict) and any(
        isinstance(shard, str) and shard.endswith((SUFFIX, ".bin")) for shard in shards.values()
    )


dialect = Dialect(
    name="safetensors",
    description="Hugging Face shard indexes (*.index.json) and .safetensors headers",
    build="qlint.rules.dialects.safetensors.translation:build",
    detect=_detect,
    markers=(("weight_map",),),
    names=INDEX_NAME + r"|(?!\._).*\.safetensors",  # macOS leaves `._name` files on other disks
    companions=r"(?:quantize_|adapter_)?config\.json",
    strict_integers=True,
    reader="qlint.rules.dialects.safetensors.container:read_header",
    magic=MAGIC,
    strict_anchors=(CONFIG_NAME, ADAPTER_CONFIG_NAME),
)
