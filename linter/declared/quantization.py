"""The encodings, blocks and pairs of a declared model."""

from collections.abc import Iterator

from qlint.api import BlockLayout, Encoding, EncodingPair, Grouping, Problem, quote, show
from qlint.declared.entries import Entry


def encoding_of(entry: Entry) -> Encoding:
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


def _block_sizes(entry: Entry) -> dict[int, int]:
    """By axis. 0 is the whole axis."""
    sizes = entry.get("block-size", [])
    if not isinstance(sizes, list):
        return {int(entry.get("block-axis", -1)): max(int(sizes), 0)}
    return {axis: max(int(size), 0) for axis, size in enumerate(sizes, start=-len(sizes))}


def blocks_of(entry: Entry) -> Iterator[BlockLayout]:
    tensor = entry.tensor
    if tensor.shape is None:
        return
    if isinstance(entry.get("block-size"), list):
        tensor = tensor._replace(fields=tensor.fields._replace(block_axis=tensor.fields.block_size))
    for axis, size in _block_sizes(entry).items():
        is_absent = not -len(tensor.shape or ()) <= axis < len(tensor.shape or ())
        if size or (is_absent and tensor.shape):
            yield BlockLayout(tensor, size or 1, axis)


def grouping_of(entry: Entry) -> Grouping | None:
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
    return Grouping(encoding_of(entry), shape, tuple(block), entry.place(key))


def stray_scale_axis(entry: Entry) -> Problem | None:
    axis, scales = entry.integer("scale-axis"), entry.get("scale")
    if axis is None or entry.shape is None or not isinstance(scales, list) or len(scales) == 1:
        return None
    rank = len(entry.shape)
    if -rank <= axis < rank:
        return None
    message = f"{quote(entry.tensor.name)} has the scale axis {show(axis)}, but rank {rank}"
    return Problem(entry.place("scale-axis"), message)


def find_pairs(entries: list[Entry], patterns: dict[str, str]) -> Iterator[EncodingPair]:
    """Where a format lists several graphs, a pair lies in the one that both are nearest in."""
    inputs: dict[tuple[object, str], Entry] = {}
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


def _resolved(entry: Entry) -> Encoding:
    """With the dtype's own name, so that two spellings of one type agree."""
    encoding = encoding_of(entry)
    return encoding._replace(dtype=entry.dtype.name) if entry.dtype else encoding
