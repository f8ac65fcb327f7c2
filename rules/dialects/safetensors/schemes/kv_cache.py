"""The scales of a quantized KV cache."""

from collections.abc import Iterator, Mapping

from qlint.api import PackedWeight, Tensor, value_at
from qlint.rules.dialects.safetensors.schemes.modules import Settings
from qlint.rules.dialects.safetensors.schemes.names import layer_of, role_of
from qlint.rules.dialects.safetensors.schemes.table import KvCache

_SCALES = (".k_proj.k_scale", ".v_proj.v_scale", ".k_scale", ".v_scale")
_SCHEME = "a quantized KV cache"


def lacking_kv_scales(
    tensors: Mapping[str, Tensor], settings: Settings, kv_cache: KvCache, layers: int | None
) -> Iterator[PackedWeight]:
    """The attention blocks without the scales that their like in other layers have."""
    declared = next(filter(None, map(settings.get, kv_cache.keys)), None)
    if not declared or value_at(declared, ("dynamic",)) or "kv_cache_quantized_layers" in settings:
        return
    pairs: dict[str, tuple[str, ...]] = {}
    blocks: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        if name.endswith(_SCALES):
            suffix = next(filter(name.endswith, _SCALES))
            pair = _SCALES[:2] if suffix in _SCALES[:2] else _SCALES[2:]
            pairs[role_of(name.removesuffix(suffix))] = pair
        elif name.endswith((".weight", ".weight_packed")):
            block, _, module = name.rpartition(".")[0].rpartition(".")
            if module in ("k_proj", "qkv_proj"):
                blocks[block] = tensor
    if not pairs and kv_cache.severity == "error":
        # The oldest checkpoints keep them as the output scales of the projections.
        if blocks and not any(name.endswith(".output_scale") for name in tensors):
            block, tensor = next(iter(blocks.items()))
            absent = tuple(block + suffix for suffix in _SCALES[2:])
            yield PackedWeight(_SCHEME, tensor, absent, severity="warning")
        return
    for block, tensor in blocks.items():
        layer = layer_of(block)
        # Layers for multi-token prediction follow the counted ones, and are not calibrated.
        if layer and (layers is None or layer[1] < layers):
            wanted = (block + suffix for suffix in pairs.get(role_of(block), ()))
            if absent := tuple(name for name in wanted if name not in tensors):
                yield PackedWeight(_SCHEME, tensor, absent, severity=kv_cache.severity)
