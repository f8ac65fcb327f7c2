"""TensorFlow.js models and bare weight manifests."""

from typing import Any

from qlint.api import Companion, Dialect, value_at


def _is_group(group: Any) -> bool:
    first = value_at(group, ("weights", 0))
    described = isinstance(first, dict) and len(first.keys() & {"name", "shape", "dtype"}) >= 2
    return described and ("paths" in group or (len(group) == 1 and "dtype" in first))


def _detect(data: Any) -> bool:
    if isinstance(data, list):
        return any(map(_is_group, data))
    if not isinstance(data, dict):
        return False
    is_model = data.get("format") in ("graph-model", "layers-model") and "modelTopology" in data
    return is_model or isinstance(data.get("weightsManifest"), list)


dialect = Dialect(
    name="tfjs",
    description="TensorFlow.js models (model.json) and bare weight manifests",
    views=("tensors", "shards", "payloads"),
    build="qlint.rules.dialects.tfjs.model:Tfjs",
    detect=_detect,
    markers=(("weightsManifest",), ("modelTopology",), ("weights", "paths", "shape")),
    names=r".*weights_manifest\.json",
    usual_name=(r"model\.json", r"group\d+-shard\d+of\d+(?:\.bin)?|(?:.*\.)?weights\.bin"),
    # A shard that a browser has renamed on download.
    companions=(Companion(pattern=r"group\d+-shard\d+of\d+ \(\d+\)(?:\.bin)?"),),
)
