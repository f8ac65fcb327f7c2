"""One GGUF file, and the split set that it may be a part of."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from qlint.analysis.payloads import Unfetched, locate_payloads
from qlint.analysis.sizes import needed_bytes
from qlint.api import (
    Cause,
    Context,
    Fields,
    Inventory,
    Item,
    Model,
    Neighbours,
    Path,
    Payload,
    Severity,
    Tensor,
    Values,
    values_of,
)
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.ggml_types import FILE_TYPES, GgmlTypeNames
from qlint.rules.dialects.gguf.keys import key_at

_PART_NAME = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})\.gguf", re.DOTALL)


Kind = Literal["model", "vocabulary", "part", "adapter", "imatrix", "other"]

TENSORS = ("tensors",)
_FIELDS = Fields(name=("name",), dtype=("type",))
_DEFAULT_ALIGNMENT = 32
_SEVERITIES: Mapping[str, Severity] = {
    "payload-non-finite": "error",
    # llama.cpp refuses any surplus tensor, but each release knows more of them.
    "tensor-unexpected": "warning",
}


class PartName(NamedTuple):
    """The name of a split model's file, from which a loader finds the other parts."""

    prefix: str
    #: From 1.
    number: int
    of: int

    def sibling(self, number: int) -> str:
        return f"{self.prefix}-{number:05d}-of-{self.of:05d}.gguf"

    def siblings(self) -> list[str]:
        """The whole set in order, this part included."""
        return [self.sibling(number) for number in range(1, self.of + 1)]

    def present(self, neighbours: Neighbours) -> list[str]:
        def find() -> list[str]:
            names = neighbours.names()
            return [name for name in self.siblings() if name in names]

        return neighbours.remember((PartName, self.prefix, self.of), find)

    def fetched(self, neighbours: Neighbours) -> list[str]:
        """Those that are here, and are no pointers."""

        def find() -> list[str]:
            present = self.present(neighbours)
            return [name for name in present if neighbours.state(name).kind == "file"]

        return neighbours.remember(("fetched parts", self.prefix, self.of), find)


class Metadata:
    """A header's keys, whose values can be relied on to have the type that is asked for."""

    def __init__(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        self.entries = entries

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def type(self, key: str) -> str | None:
        """Such as "u32", or "string[]" for an array."""
        return self.entries[key]["type"] if key in self.entries else None

    def value(self, key: str) -> Any:
        """None if the key is absent, or its value was too long to keep."""
        return self.entries.get(key, {}).get("value")

    def text(self, key: str) -> str | None:
        value = self.value(key)
        return value if isinstance(value, str) else None

    def integer(self, key: str) -> int | None:
        value = self.value(key)
        return value if type(value) is int else None

    def length(self, key: str) -> int | None:
        """None unless it is an array."""
        return self.entries[key]["length"] if (self.type(key) or "").endswith("[]") else None


class Gguf(Model):
    dtypes = GgmlTypeNames()
    has_uniform_layers = False
    allows_empty = False
    severities = _SEVERITIES

    def __init__(self, context: Context) -> None:
        self.metadata = Metadata(context.members(keys.METADATA))
        self.architecture = self.metadata.text(keys.ARCHITECTURE)
        self.is_big_endian: bool = context.data["byte_order"] == "big"
        entries = context.members(TENSORS)
        #: Those that failed the schema too.
        self.tensor_count = len(entries)
        self.tensors = [
            _tensor(entry, at)
            for label, entry in entries.items()
            if context.valid(at := (*TENSORS, label))
        ]
        self.complete = len(self.tensors) == len(entries)
        self.header_bytes: int = context.data["header_bytes"]
        #: None if the file states one that cannot be.
        self.alignment = _alignment(self.metadata)
        #: Merging leaves the keys behind, with a count of 0.
        self.part_count = max(self.metadata.integer(keys.SPLIT_COUNT) or 0, 1)
        #: From 1, as in the file's name.
        self.part_number = (self.metadata.integer(keys.SPLIT_NUMBER) or 0) + 1
        self.kind = self._kind()
        self.role = "unknown" if self.kind == "imatrix" else "weight"
        #: None unless the file is a part, and its name agrees with its header.
        self.part_name = self._part_name(context.name)
        if self.part_name:
            self._join_set(self.part_name, context)

    @property
    def is_split(self) -> bool:
        return self.part_count > 1

    @property
    def is_projector(self) -> bool:
        """Old ones state no type, and a plain CLIP model has the same architecture."""
        if self.architecture != "clip":
            return False
        is_declared = self.metadata.text("general.type") == "mmproj"
        return is_declared or any(tensor.name.startswith("mm.") for tensor in self.tensors)

    @property
    def data_start(self) -> int | None:
        if self.alignment is None:
            return None
        return padded(self.header_bytes, self.alignment)

    def _kind(self) -> Kind:
        declared = self.metadata.text("general.type")
        if self.is_split and self.part_number != 1:
            return "part"
        if declared == "adapter":
            return "adapter"
        if declared == "imatrix":
            return "imatrix"
        if declared == "mmproj" or self.architecture in (None, "clip"):
            return "other"
        return "model" if self.tensor_count or self.is_split else "vocabulary"

    def _part_name(self, file: str) -> PartName | None:
        name = parse_part_name(file) if self.is_split else None
        if name is None or (name.number, name.of) != (self.part_number, self.part_count):
            return None
        return name

    def _join_set(self, name: PartName, context: Context) -> None:
        """The lowest part that is here speaks for the set, so that a loss is reported once."""
        fetched = name.fetched(context.neighbours)
        if context.name not in fetched:  # it has no folder, as on standard input
            return
        if context.name == fetched[0]:
            self.payloads = [Payload(each, key_at(keys.SPLIT_COUNT)) for each in name.siblings()]
            self.members = fetched[1:]
        else:
            self.members = fetched[:1]

    def count_parts(self, context: Context) -> int:
        return self.part_count if self.part_name else 1

    def locate_values(self, context: Context) -> Iterator[Values]:
        """With a wrong offset or size, any bytes could be taken for a tensor's."""
        if not self.complete or context.reported(Cause.SIZES):
            return
        order: Literal["<", ">"] = ">" if self.is_big_endian else "<"
        for item in self._items(context.name):
            if needed_bytes(item.written, self) and (values := values_of(item)):
                yield values._replace(byte_order=order, at=item.written.at, shows_bytes=True)

    def inventory(self, context: Context) -> Inventory:
        if self.kind == "part":
            first = self.part_name.sibling(1) if self.part_name else None
            whole = first if first in self.members else None
            return Inventory(self._items(context.name), "part", self.complete, whole)
        items = self._items(context.name)
        parts = context.derive(read_parts, self)
        for file, part in parts.items():
            items += [item._replace(file=file) for item in part._items(file)]
        if self.kind == "model":
            items = [item._replace(shape=_without_leading_ones(item.written)) for item in items]
        file_type = self.metadata.integer("general.file_type")
        has_all_parts = len(parts) == self.part_count - 1
        return Inventory(
            items,
            complete=has_all_parts and all(each.complete for each in (self, *parts.values())),
            architecture=self.architecture,
            quantization=None if file_type is None else FILE_TYPES.get(file_type),
        )

    def _items(self, file: str) -> list[Item]:
        start = self.data_start
        return [
            self.item(tensor)._replace(
                payload=file, start=None if start is None else start + (tensor.offset or 0)
            )
            for tensor in self.tensors
        ]


class UnfetchedGguf(Unfetched):
    def inventory(self, context: Context) -> Inventory:
        """The first part of a whole set speaks for it, with the sizes of all the pointers."""
        inventory = super().inventory(context)
        part = parse_part_name(context.name)
        if part is None:
            return inventory
        names = part.present(context.neighbours)
        states = [context.neighbours.state(name) for name in names]
        if len(names) < part.of or not all(state.has_size for state in states):
            return inventory._replace(scope="part")
        if context.name != names[0]:
            return inventory._replace(scope="part", whole=names[0])
        return inventory._replace(declared_bytes=sum(state.size for state in states))


def read_parts(first: Gguf, context: Context) -> dict[str, Gguf]:
    """For the first part of a set, those of the others that can be read and are in their place."""
    siblings = context.derive(read_siblings, first)
    return {file: part for file, part in siblings.items() if _has_its_number(part, file)}


def _has_its_number(part: Gguf, file: str) -> bool:
    name = parse_part_name(file)
    return name is not None and name.number == part.part_number


def read_siblings(first: Gguf, context: Context) -> dict[str, Gguf]:
    """For the first part of a set, the readable files that have the names of the other parts."""
    if first.kind == "part" or not first.part_name:
        return {}
    found = context.derive(locate_payloads, first).found
    siblings = {}
    for file in first.members:
        if file in found and isinstance(part := context.neighbours.model(file, "split"), Gguf):
            siblings[file] = part
    return siblings


def padded(size: int, alignment: int) -> int:
    return size + -size % alignment


def _tensor(entry: Mapping[str, Any], at: Path) -> Tensor:
    shape = tuple(entry["shape"])
    return Tensor(entry["name"], at, _FIELDS, shape, entry["type"], offset=entry["offset"])


def _alignment(metadata: Metadata) -> int | None:
    if keys.ALIGNMENT not in metadata:
        return _DEFAULT_ALIGNMENT
    alignment = metadata.integer(keys.ALIGNMENT) or 0
    is_power_of_two = alignment > 0 and alignment.bit_count() == 1
    return alignment if is_power_of_two and metadata.type(keys.ALIGNMENT) == "u32" else None


def _without_leading_ones(tensor: Tensor) -> tuple[int, ...]:
    """To ggml they are padding: converters keep them, and llama-quantize drops them."""
    shape = tensor.shape or (1,)
    first = next((axis for axis, size in enumerate(shape) if size != 1), len(shape) - 1)
    return shape[first:]


def parse_part_name(name: str) -> PartName | None:
    match = _PART_NAME.fullmatch(name)
    return PartName(match[1], int(match[2]), int(match[3])) if match else None
