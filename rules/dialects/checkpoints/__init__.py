"""Checkpoints and adapters, in two dialects that differ only in their container."""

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
#: The pickle of one fixed number, in any protocol from 2 on.
LEGACY_MAGIC = rb"\x80.(?:\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
#: Anything can be a `.bin` file, so only those with a loader's name are opened.
PICKLE_NAME = (
    r"(?!\._)(?:.*\.(?:pt|pth|ckpt)"
    r"|(?:.*(?:pytorch|adapter|gptq)_model.*|model-\d+-of-\d+)\.bin)"
)

ADAPTER_CONFIG = Companion(
    ADAPTER_CONFIG_NAME,
    schema="adapter-config",
    needs_utf8=True,
    required="qlint.rules.dialects.checkpoints.folder:is_named_as_adapter",
    implies_manifest="if-strict",
)
_COMPANIONS = (
    MODEL_CONFIG._replace(
        required="qlint.rules.dialects.checkpoints.folder:needs_model_config",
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


safetensors_dialect = Dialect(
    name="safetensors",
    description="Hugging Face shard indexes (*.index.json) and .safetensors headers",
    views=("tensors", "shards", "payloads"),
    build="qlint.rules.dialects.checkpoints.translation:build",
    detect=_detect,
    markers=(("weight_map",),),
    names=INDEX_NAME + r"|(?!\._).*\.safetensors",  # macOS leaves `._name` files on other disks
    companions=_COMPANIONS,
    strict_integers=True,
    reader="qlint.rules.dialects.checkpoints.container:read_header",
    magic=MAGIC,
)

torch_dialect = Dialect(
    name="torch",
    description="PyTorch checkpoints: pytorch_model.bin, adapter_model.bin, *.pt, *.pth, *.ckpt",
    views=("tensors",),
    build="qlint.rules.dialects.checkpoints.torch.model:build",
    names=PICKLE_NAME,
    # A config without weights is reported once, by the dialect above.
    companions=tuple(each._replace(implies_manifest="never") for each in _COMPANIONS),
    reader="qlint.rules.dialects.checkpoints.torch.reading:read_checkpoint",
    magic=rb"PK\x03\x04.{26}[^/]{0,255}/data\.pkl|" + LEGACY_MAGIC,
)
