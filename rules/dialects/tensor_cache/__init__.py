"""The tensor cache of TVM and MLC LLM."""

from typing import Any

from qlint.api import Dialect, value_at

CONFIG_NAME = "mlc-chat-config.json"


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
    build="qlint.rules.dialects.tensor_cache.translation:TranslatedCache",
    detect=_detect,
    markers=(("dataPath", "records"), ("raw-shard",), ("ParamSize", "metadata")),
    names=r"(?:ndarray|tensor)-cache(?:-b16)?\.json",
    companions=r"mlc-chat-config\.json|params_shard_\d+.*",
    anchor=CONFIG_NAME,
    strict_integers=True,
)
