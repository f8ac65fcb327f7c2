"""A manifest of a declared dialect, as the shared views."""

from collections.abc import Iterator

from qlint.api import (
    BlockLayout,
    Context,
    Encoding,
    EncodingPair,
    Grouping,
    Inventory,
    Item,
    Model,
    Problem,
    Trait,
    quote,
    show,
)
from qlint.declared.entries import Entries, TensorEntry
from qlint.declared.mapping import FormatMapping
from qlint.declared.storage import Storage


class DeclaredModel(Model):
    def __init__(self, mapping: FormatMapping, context: Context) -> None:
        entries = Entries(mapping, context)
        self._entries = usable = entries.usable
        self.dtypes = mapping.dtypes
        self.payloads_from_parents = mapping.payloads_from_parents
        self.complete = not entries.unusable
        self.tensors = [entry.tensor for entry in usable]
        self.blocks = [block for entry in usable for block in _blocks_of(entry)]
        self.groupings = list(filter(None, map(_grouping_of, usable)))
        self.pairs = list(_find_pairs(usable, mapping.pairs)) if mapping.pairs else []
        storage = Storage(entries, self, context)
        self.shards, self.payloads = storage.shards, storage.payloads
        self.has_values = bool(self.shards)
        stray_axes = filter(None, map(_stray_scale_axis, usable))
        self.faults = [*entries.faults.values(), *storage.faults, *stray_axes]
        for check, cause, what in dict.fromkeys(filter(None, map(_lost_check, usable))):
            context.skip(check, cause, what)

    def encodings(self) -> Iterator[Encoding]:
        return map(_encoding_of, self._entries)

    def inventory(self, context: Context) -> Inventory:
        starts = {
            tensor.at: tensor.offset
            for shard in self.shards
            if shard.files
            for tensor in shard.tensors
        }
        items = [
            self.item(entry.tensor, encoding=_encoding_of(entry))._replace(
                role=entry.table.role,
                shape=entry.shape,
                payload=entry.get("file"),
                start=starts.get(entry.tensor.at),
            )
            for entry in self._entries
        ]
        return Inventory(items, complete=self.complete)

    def traits(self, item: Item, context: Context) -> dict[str, Trait]:
        """A matrix's one scale. Those of activations and biases follow the data's outliers."""
        scale = item.encoding.scale if item.encoding else None
        if item.role != "weight" or len(item.shape or ()) < 2 or scale is None:
            return {}
        return {"scale": Trait(item.written.fields.scale, has_magnitude=True)}

    def magnitude(self, item: Item) -> float | None:
        scale = item.encoding.scale if item.encoding else None
        return scale if isinstance(scale, float) and scale > 0 else None


def _lost_check(entry: TensorEntry) -> tuple[str, str, str] | None:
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


def _encoding_of(entry: TensorEntry) -> Encoding:
    tensor, dtype = entry.tensor, entry.dtype
    return Encoding(
        tensor.name,
        tensor.at,
        tensor.fields,
        entry.get("scale"),
        entry.get("zero-point"),
        tensor.dtype,
        dtype.limits if dtype and not dtype.block_bytes else None,
    )


def _block_sizes(entry: TensorEntry) -> dict[int, int]:
    """By axis. 0 is the whole axis."""
    sizes = entry.get("block-size", [])
    if not isinstance(sizes, list):
        return {int(entry.get("block-axis", -1)): max(int(sizes), 0)}
    return {axis: max(int(size), 0) for axis, size in enumerate(sizes, start=-len(sizes))}


def _blocks_of(entry: TensorEntry) -> Iterator[BlockLayout]:
    tensor = entry.tensor
    if tensor.shape is None:
        return
    if isinstance(entry.get("block-size"), list):
        tensor = tensor._replace(fields=tensor.fields._replace(block_axis=tensor.fields.block_size))
    for axis, size in _block_sizes(entry).items():
        is_absent = not -len(tensor.shape or ()) <= axis < len(tensor.shape or ())
        if size or (is_absent and tensor.shape):
            yield BlockLayout(tensor, size or 1, axis)


def _grouping_of(entry: TensorEntry) -> Grouping | None:
    """None if the entry does not say, or names an axis that the tensor lacks."""
    sizes, axis = _block_sizes(entry), entry.integer("scale-axis")
    if entry.shape is None or (not sizes and axis is None):
        return None
    # Blocks run along their axes only, and a channel takes in all the other axes.
    key, others = ("block-size", 1) if sizes else ("scale-axis", 0)
    block = [others] * len(entry.shape)
    for index, size in (sizes or {axis or 0: 1}).items():
        if not -len(block) <= index < len(block):
            return None
        block[index] = size
    shape = tuple(size if isinstance(size, int) else None for size in entry.shape)
    return Grouping(_encoding_of(entry), shape, tuple(block), entry.place(key))


def _stray_scale_axis(entry: TensorEntry) -> Problem | None:
    axis, scales = entry.integer("scale-axis"), entry.get("scale")
    if axis is None or entry.shape is None or not isinstance(scales, list) or len(scales) == 1:
        return None
    rank = len(entry.shape)
    if -rank <= axis < rank:
        return None
    message = f"{quote(entry.tensor.name)} has the scale axis {show(axis)}, but rank {rank}"
    return Problem(entry.place("scale-axis"), message)


def _find_pairs(entries: list[TensorEntry], patterns: dict[str, str]) -> Iterator[EncodingPair]:
    """Where a format lists several graphs, a pair lies in the one that both are nearest in."""
    inputs: dict[tuple[object, str], TensorEntry] = {}
    for entry in entries:
        stem = _stem(entry.tensor.name, patterns["input"])
        if stem is not None and entry.table.role != "output":
            for depth in range(len(entry.at)):
                inputs.setdefault((entry.at[:depth], stem), entry)
    for entry in entries:
        stem = _stem(entry.tensor.name, patterns["output"])
        if stem is None or entry.table.role == "input":
            continue
        nearest = (inputs.get((entry.at[:depth], stem)) for depth in reversed(range(len(entry.at))))
        if other := next(filter(None, nearest), None):
            yield EncodingPair(_resolved(other), _resolved(entry))


def _stem(name: str, pattern: str) -> str | None:
    prefix, _, suffix = pattern.partition("*")
    is_match = name.startswith(prefix) and name[len(prefix) :].endswith(suffix)
    return name[len(prefix) : len(name) - len(suffix)] if is_match else None


def _resolved(entry: TensorEntry) -> Encoding:
    """With the dtype's own name, so that two spellings of one type agree."""
    encoding = _encoding_of(entry)
    return encoding._replace(dtype=entry.dtype.name) if entry.dtype else encoding
