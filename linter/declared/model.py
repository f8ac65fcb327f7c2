"""A manifest of a declared dialect, as the shared views."""

from collections.abc import Iterator

from qlint.api import Context, Encoding, Inventory, Model, Problem
from qlint.declared.entries import Entries, Entry
from qlint.declared.mapping import Mapping
from qlint.declared.quantization import (
    blocks_of,
    encoding_of,
    find_pairs,
    grouping_of,
    stray_scale_axis,
)
from qlint.declared.storage import Storage


class DeclaredModel(Model):
    def __init__(self, mapping: Mapping, context: Context) -> None:
        entries = Entries(mapping, context)
        self._entries = usable = entries.usable
        self.dtypes = mapping.dtypes
        self.payloads_from_parents = mapping.payloads_from_parents
        self.complete = not entries.unusable
        self.tensors = [entry.tensor for entry in usable]
        self.blocks = [block for entry in usable for block in blocks_of(entry)]
        self.groupings = list(filter(None, map(grouping_of, usable)))
        self.pairs = list(find_pairs(usable, mapping.pairs)) if mapping.pairs else []
        storage = Storage(entries, self, context)
        self.shards, self.payloads = storage.shards, storage.payloads
        stray_axes = filter(None, map(stray_scale_axis, usable))
        self.faults = [*entries.faults.values(), *storage.faults, *stray_axes]
        for check, cause, what in dict.fromkeys(filter(None, map(_lost_check, usable))):
            context.skip(check, cause, what)

    def encodings(self) -> Iterator[Encoding]:
        return map(encoding_of, self._entries)

    def inventory(self, context: Context) -> Inventory:
        starts = {
            tensor.at: tensor.offset
            for shard in self.shards
            if shard.files
            for tensor in shard.tensors
        }
        items = [
            self.item(entry.tensor, encoding=encoding_of(entry))._replace(
                role=entry.table.role,
                shape=entry.shape,
                payload=entry.get("file"),
                start=starts.get(entry.tensor.at),
            )
            for entry in self._entries
        ]
        return Inventory(items, complete=self.complete)


def _lost_check(entry: Entry) -> tuple[str, str, str] | None:
    """What cannot be checked although the entry has the numbers for it."""
    tensor, values = entry.tensor, entry.values
    has_size = "nbytes" in values or "end" in values
    has_extent = tensor.shape is not None or tensor.elements is not None
    if "offset" in values and tensor.offset is None and tensor.dtype is None:
        return "offset", "An offset in elements has no dtype", "offset checks"
    if has_size and tensor.dtype is None:
        return "dtype", "A byte count has no dtype to check it by", "byte count checks"
    if has_size and not has_extent:
        return "shape", "A byte count has no fixed shape to check it by", "byte count checks"
    if "offset" in values and not has_size and (tensor.dtype is None or not has_extent):
        return "offset", "The size of a tensor is unknown", "offset checks"
    return None


def unusable_values(model: DeclaredModel, context: Context) -> list[Problem]:
    return model.faults
