"""Hugging Face checkpoints: shard indexes, and the headers of `.safetensors` files."""

from typing import Any

from qlint.api import Context, Dialect, Model, Orphan, value_at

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
    companions=r"(?:quantize_|adapter_)?config\.json",
    strict_integers=True,
    reader="qlint.rules.safetensors.container:read_header",
    magic=MAGIC,
    strict_anchors=(CONFIG_NAME, ADAPTER_CONFIG_NAME),
)


def _may_be_adapter(model: Model, context: Context) -> bool:
    return context.name.lower().startswith("adapter")


def _may_be_incomplete(model: Model, context: Context) -> bool:
    # A state has a reason if a commit loses the file.
    configs = map(context.neighbours.state, (CONFIG_NAME, ADAPTER_CONFIG_NAME))
    return context.strict or isinstance(model, Orphan) or any(each.reason for each in configs)


NEEDED_IF = {
    **dict.fromkeys(("adapter_lora", "adapter_saved_modules", "adapter_targets"), _may_be_adapter),
    "folder": _may_be_incomplete,
    "stored_values": lambda model, context: context.deep,
}
