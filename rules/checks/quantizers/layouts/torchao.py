"""The layouts of torchao, which a header's metadata describes weight by weight."""

import json
from collections.abc import Container, Iterator, Mapping
from typing import Any

from qlint.api import PackedWeight, value_at
from qlint.rules.checks.quantizers.modules import (
    Module,
    Quantized,
    Settings,
    Stored,
    block_shape,
    find_modules,
    one_per_block,
)
from qlint.rules.checks.quantizers.renames import Renames
from qlint.rules.checks.quantizers.table import schemes

VALUES = "._weight_qdata"
#: The classes that store one value in each element, in the weight's own shape.
_UNPACKED = ("Float8Tensor", "Int8Tensor", "IntxUnpackedToInt8Tensor")


def torchao(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    metadata, renames = stored.metadata or {}, Renames(stored.config)
    for module in find_modules(stored, VALUES, *schemes()["torchao"].companions):
        entry = _parse_json(metadata.get(key_of(module.prefix, metadata, renames)))
        yield Quantized(module, entry if isinstance(entry, dict) else {}, _weight, ())


def key_of(module: str, keys: Container[str], renames: Renames) -> str:
    """The metadata is made before transformers renames the tensors for saving."""
    candidates = [f"{name}.weight" for name in renames.names_of(module)]
    return next((key for key in candidates if key in keys), candidates[0])


def described_weights(metadata: Mapping[str, Any]) -> set[str]:
    """The keys of the packed weights that the metadata lists and describes."""
    listed = _parse_json(metadata.get("tensor_names"))
    keys = map(str, listed) if isinstance(listed, list) else ()
    return {
        key for key in keys if value_at(_parse_json(metadata.get(key)), ("_tensor_data_names",))
    }


def _weight(module: Module, entry: Settings) -> PackedWeight:
    listed = entry.get("_tensor_data_names")
    parts = [f"._weight_{name}" for name in listed] if isinstance(listed, list) else []
    required = list(dict.fromkeys([VALUES, *parts]))
    stored, block = module.shape(VALUES), value_at(entry, ("_data", "block_size"))
    if entry.get("_type") not in _UNPACKED or len(stored) != 2 or not block:
        return module.packed("torchao", required)
    scales = one_per_block(stored, block_shape(block))
    # The scale of a whole row or of the whole weight may leave out its axes of size 1.
    grids = [
        name for name in ("._weight_scale", "._weight_zero_point") if len(module.shape(name)) == 2
    ]
    expected = [module.expect(name, scales) for name in grids]
    target = str(value_at(entry, ("_data", "target_dtype", "_data")))
    bits = {f"int{width}": width for width in range(1, 8)}.get(target, 8)
    return module.packed("torchao", required, expected, shape=stored, bits=bits)


def _parse_json(text: object) -> Any:
    """None for what is no JSON text."""
    try:
        return json.loads(text) if isinstance(text, str | bytes) else None
    except (ValueError, RecursionError):
        return None
