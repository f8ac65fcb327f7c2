"""Hugging Face checkpoints: shard indexes, and the headers of `.safetensors` files."""

from typing import Any

from qlint.api import Context, Dialect, Model, Neighbours, value_at

INDEX_NAME = r".*\.(?:safetensors|bin)(?:\.\w+)?\.index(?:\.\w+)?\.json"
SUFFIX = ".safetensors"


def _detect(data: Any) -> bool:
    shards = value_at(data, ("weight_map",))
    return isinstance(shards, dict) and any(
        isinstance(shard, str) and shard.endswith((SUFFIX, ".bin")) for shard in shards.values()
    )


def _extract(name: str, neighbours: Neighbours, payloads: str) -> bytes | None:
    if not name.lower().endswith(SUFFIX):
        return None
    from qlint.rules.safetensors.container import read_header

    return read_header(name, neighbours, payloads)


def _build(context: Context) -> Model:
    from qlint.rules.safetensors.model import Header, Index

    return Index(context) if context.header_bytes is None else Header(context)


dialect = Dialect(
    name="safetensors",
    description="Hugging Face shard indexes (*.index.json) and .safetensors headers",
    build=_build,
    detect=_detect,
    markers=(("weight_map",),),
    names=INDEX_NAME + r"|(?!\._).*\.safetensors",  # macOS leaves `._name` files on other disks
    companions=r"config\.json|quantize_config\.json",
    strict_integers=True,
    extract=_extract,
    header_definition="header",
)
