"""The tensor cache of TVM and MLC LLM."""

from typing import Any

from qlint.api import Companion, Dialect, value_at
from qlint.rules.companions import SAVED_FILES, TOKENIZER_FILES

CONFIG_NAME = "mlc-chat-config.json"
CHAT_CONFIG = Companion(
    CONFIG_NAME, schema="mlc-chat-config", needs_utf8=True, implies_manifest="always"
)


def _detect(data: Any) -> bool:
    shards = value_at(data, ("records",))
    if not isinstance(shards, list):
        return isinstance(value_at(data, ("metadata", "ParamSize")), int)
    return any(
        isinstance(shard, dict)
        and (shard.get("format") == "raw-shard" or ("dataPath" in shard and "records" in shard))
        for shard in shards
    )


dialect = Dialect(
    name="tensor-cache",
    description="TVM and MLC LLM weight caches (tensor-cache.json, ndarray-cache.json)",
    views=("tensors", "shards", "payloads"),
    build="qlint.rules.dialects.tensor_cache.translation:TranslatedCache",
    detect=_detect,
    markers=(("dataPath", "records"), ("raw-shard",), ("ParamSize", "metadata")),
    names=r"(?:ndarray|tensor)-cache(?:-b16)?\.json",
    companions=(
        CHAT_CONFIG,
        *SAVED_FILES,
        *TOKENIZER_FILES,
        Companion("tokenizer_model"),  # RWKV's
        Companion(pattern=r"params_shard_\d+.*"),
    ),
    strict_integers=True,
)

#: They import numpy, and so are imported only where they are needed.
HEAVY = ("weights",)
