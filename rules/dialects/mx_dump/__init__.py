"""The index of a tensor dump in microscaling (MX) block formats."""

from itertools import islice
from typing import Any

from qlint.api import Dialect, value_at


def _detect(data: Any) -> bool:
    """At least half of the entries must match, so that a broken one cannot hide the format."""
    entries = list(islice(data.values(), 100)) if isinstance(data, dict) else []
    metas = [value_at(entry, ("tensor_meta",)) for entry in entries]
    matching = sum(
        isinstance(meta, dict) and len(meta.keys() & {"is_emulated", "dtype", "shape"}) >= 2
        for meta in metas
    )
    return matching > 0 and 2 * matching >= len(entries)


dialect = Dialect(
    name="mx-dump",
    description="MX block-format tensor dumps (a JSON index of .npy files)",
    views=("tensors", "blocks", "payloads"),
    build="qlint.rules.dialects.mx_dump.model:MxDump",
    detect=_detect,
    markers=(("tensor_meta", "is_emulated"), ("tensor_meta", "shape")),
)
