"""A GGUF model's weights as numbers."""

from collections.abc import Sequence

import numpy as np
from gguf import GGMLQuantizationType, quants

from qlint.api import Context, Item, Skipped, Tile, Values, Weight, quote, values_of
from qlint.rules.checks.values.rows import plain_weight, read_rows
from qlint.rules.dialects.gguf.model import Gguf


def gguf_weights(gguf: Gguf, context: Context) -> list[Weight]:
    if gguf.kind != "model":
        return []
    inventory = context.inventory(gguf)
    if not inventory.complete or gguf.alignment is None:
        raise Skipped("A weight file is absent or damaged")
    names = {item.name for item in inventory.items}
    return [
        _weight(item, gguf, context, item.name.removesuffix(".weight") + ".scale" in names)
        for item in inventory.items
    ]


def _weight(item: Item, gguf: Gguf, context: Context, has_outer_scale: bool) -> Weight:
    shape = tuple(size for size in item.shape or () if isinstance(size, int))
    unread = Weight(item, item.name, shape, item.written.dtype or "", None)
    values = values_of(item)
    if values is None or item.dtype is None or has_outer_scale:
        return unread
    if not item.dtype.block_bytes:
        values = values._replace(byte_order=">" if gguf.is_big_endian else "<")
        return plain_weight(values, shape, context)._replace(storage=unread.storage)
    if gguf.is_big_endian or shape[-1] % item.dtype.block_elements:
        return unread
    return unread._replace(
        read=lambda rows, columns: _read_blocks(values, shape[-1], rows, columns, context)
    )


def _read_blocks(
    values: Values, width: int, rows: Sequence[int], columns: Sequence[int], context: Context
) -> Tile:
    """Only the blocks that hold these columns are decoded."""
    dtype = values.dtype
    blocks, offsets = np.divmod(np.asarray(columns, np.int64), dtype.block_elements)
    wanted = np.bincount(blocks).nonzero()[0]
    places = wanted.searchsorted(blocks)
    data = read_rows(values, dtype.nbytes(width), rows, context)
    chosen = data.reshape(len(rows), -1, dtype.block_bytes).take(wanted, axis=1)
    try:
        with np.errstate(all="ignore"):  # a scale may be anything
            numbers = quants.dequantize(chosen.reshape(1, -1), GGMLQuantizationType[dtype.name])
    except (KeyError, NotImplementedError):
        raise Skipped(f"qlint cannot decode {quote(dtype.name)}") from None
    return Tile(numbers.reshape(len(rows), -1)[:, places * dtype.block_elements + offsets])
