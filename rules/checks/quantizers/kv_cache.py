"""The scales that a quantized KV cache needs in each attention block."""

from collections.abc import Iterator

from qlint.analysis.names import layer_of, module_pattern
from qlint.api import PackedWeight, Tensor, value_at
from qlint.rules.checks.quantizers.modules import Settings, Stored
from qlint.rules.checks.quantizers.table import KvCache

_KV_SCALES = (".k_proj.k_scale", ".v_proj.v_scale", ".k_scale", ".v_scale")
_KV_CACHE = "a quantized KV cache"


def lacking_kv_scales(
    stored: Stored, settings: Settings, kv_cache: KvCache
) -> Iterator[PackedWeight]:
    """The attention blocks without the scales that their like in other layers have."""
    declared = next(filter(None, map(settings.get, kv_cache.keys)), None)
    if not declared or value_at(declared, ("dynamic",)) or "kv_cache_quantized_layers" in settings:
        return
    tensors = stored.tensors
    pairs: dict[str, tuple[str, ...]] = {}
    blocks: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        if name.endswith(_KV_SCALES):
            suffix = next(filter(name.endswith, _KV_SCALES))
            pair = _KV_SCALES[:2] if suffix in _KV_SCALES[:2] else _KV_SCALES[2:]
            pairs[module_pattern(name.removesuffix(suffix))] = pair
        elif name.endswith((".weight", ".weight_packed")):
            block, _, module = name.rpartition(".")[0].rpartition(".")
            if module in ("k_proj", "qkv_proj"):
                blocks[block] = tensor
    if not pairs and kv_cache.severity == "error":
        # The oldest checkpoints keep them as the output scales of the projections.
        if blocks and not any(name.endswith(".output_scale") for name in tensors):
            block, tensor = next(iter(blocks.items()))
            absent = tuple(block + suffix for suffix in _KV_SCALES[2:])
            yield PackedWeight(_KV_CACHE, tensor, absent, severity="warning")
        return
    for block, tensor in blocks.items():
        layer = layer_of(block)
        if layer and stored.is_counted(layer.number):
            wanted = (block + suffix for suffix in pairs.get(module_pattern(block), ()))
            if absent := tuple(name for name in wanted if name not in tensors):
                yield PackedWeight(_KV_CACHE, tensor, absent, severity=kv_cache.severity)
