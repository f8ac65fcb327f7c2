"""A pickled checkpoint: tensors that are views of storages."""

import re
from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from qlint.api import (
    DTYPES,
    Context,
    DTypeNames,
    Fields,
    Inventory,
    Item,
    Path,
    SourceKind,
    SourceRole,
    Tensor,
    Values,
    value_at,
)
from qlint.api.inventory import span_of
from qlint.rules.dialects.checkpoints import ADAPTER_CONFIG_NAME, ADAPTER_WEIGHTS, SUFFIX
from qlint.rules.dialects.checkpoints.model import WeightFile
from qlint.rules.dialects.checkpoints.roles import folder_config
from qlint.rules.dialects.checkpoints.torch.uses import is_for_loader, is_trainer_state
from qlint.rules.dialects.checkpoints.translation import TranslatedCheckpoint

_FIELDS = Fields(nbytes=("shape",))


class View(NamedTuple):
    tensor: Tensor
    #: None on the meta device.
    storage: str | None
    #: The bytes of its storage that it needs.
    reach: int


class Pickled(WeightFile):
    """Any file of `torch.save`. No config is taken to describe it."""

    dtypes = DTypeNames()
    has_uniform_layers = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.is_whole_model = False
        #: True if it goes to a loader that is stricter than `torch.load`.
        self.is_for_transformers = False
        self.is_auxiliary = is_trainer_state(context.name)
        self.file = context.name
        self.storages: dict[str, dict[str, Any]] = context.data["storages"]
        self.wrapper: str | None = context.data["wrapper"]
        self._is_little_endian = context.data["byte_order"] == "little"
        self._size = context.neighbours.state(context.name).size
        entries, objects = context.data["tensors"], context.data["objects"]
        named = [
            self._view(name, ("tensors", name), entry)
            for name, entry in entries.items()
            if context.valid(("tensors", name))
        ]
        self.views = named + [
            self._view(f"tensor {number}", ("unnamed", number), entry)
            for number, entry in enumerate(context.data["unnamed"])
            if context.valid(("unnamed", number))
        ]
        self.names = {*entries, *objects}
        self.tensors = [view.tensor for view in named]
        self.complete = len(named) == len(entries) and not (objects and context.data["unnamed"])
        if not self.complete and not self.is_auxiliary:
            _skip_objects(context)

    def _view(self, name: str, at: Path, entry: dict[str, Any]) -> View:
        """The tensor's offset is in the file, and is known only if its bytes can be read there."""
        shape, strides, dtype = tuple(entry["shape"]), tuple(entry["strides"]), entry["dtype"]
        width, span = DTYPES[dtype].nbytes(1), span_of(shape, strides)
        reach = (entry["offset"] + span) * width if span else 0
        storage, start = self.storages.get(entry["storage"], {}), None
        is_plain = "start" in storage and not storage.get("compressed") and self._is_little_endian
        if is_plain and reach <= min(storage["size"], self._size - storage["start"]):
            start = storage["start"] + entry["offset"] * width
        tensor = Tensor(name, at, _FIELDS, shape, dtype, prod(shape) * width, start)
        if span and not _is_row_major(shape, strides):
            tensor = tensor._replace(strides=strides)
        return View(tensor, entry["storage"], reach)

    def item_of(self, tensor: Tensor, file: str | None = None) -> Item:
        return self.item(tensor, file=file)._replace(payload=self.file, start=tensor.offset)

    def locate_values(self, context: Context) -> Iterator[Values]:
        """Tied weights are read once, and transposed ones in the order of their storage."""
        if self.is_auxiliary:
            return
        if not self._is_little_endian:
            context.skip("values", "The storages are big-endian", "value checks")
        seen, room = set(), 2 * self._size
        for item in context.derive(type(self).stored_items, self):
            shape = _shape_in_storage(item.written)
            if shape is None:
                if context.deep:
                    context.skip("values", "A tensor is a slice with gaps", "value checks")
                continue
            written = item.written._replace(shape=shape, strides=None)
            values = self.stored_values(item._replace(shape=shape, written=written), context)
            if values is None or (place := (values.dtype, *values.ranges)) in seen:
                continue
            seen.add(place)
            room -= values.nbytes
            if room < 0:
                context.skip("values", "Many tensors overlap", "value checks")
                return
            yield values

    def siblings(self, context: Context) -> Inventory:
        """The numbers in an optimizer's state are no layers."""
        return Inventory(()) if self.wrapper is not None else super().siblings(context)

    def as_source(self, context: Context) -> SourceRole | None:
        is_state_dict = self.tensors and self.wrapper is None and not self.is_auxiliary
        has_rival = any(name.endswith(SUFFIX) for name in context.neighbours.names())
        is_adapter = re.fullmatch(ADAPTER_WEIGHTS, self.file)
        return SourceRole("checkpoint") if is_state_dict and not (has_rival or is_adapter) else None

    def converted_from(self, context: Context) -> SourceKind | None:
        return None


class LoadedPickle(TranslatedCheckpoint, Pickled):
    """One that a loader takes from its folder. It is to the shared checks as safetensors is."""

    has_uniform_layers = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.is_for_transformers = _has_config(context)
        if self.complete and context.data["objects"]:
            _skip_objects(context)  # any of them may stand for a weight
        if self.wrapper is not None or context.data["objects"]:
            self.complete = False
        self.is_whole_model = self.is_described and self.complete


def build(context: Context) -> Pickled:
    """Other libraries use these names too, for checkpoints with more than weights."""
    is_state_dict = context.data["wrapper"] is None and "" not in context.data["objects"]
    if is_for_loader(context.name, context.neighbours) and (is_state_dict or _has_config(context)):
        return LoadedPickle(context)
    return Pickled(context)


def _skip_objects(context: Context) -> None:
    context.skip("objects", "The pickle holds objects besides tensors", "tensor checks")


def _has_config(context: Context) -> bool:
    if re.fullmatch(ADAPTER_WEIGHTS, context.name):
        adapter = context.neighbours.data(ADAPTER_CONFIG_NAME, "adapter")
        return bool(value_at(adapter, ("peft_type",)))
    return folder_config(context) is not None


def _is_row_major(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    step = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size > 1 and stride != step:
            return False
        step *= size
    return True


def _shape_in_storage(tensor: Tensor) -> tuple[int, ...] | None:
    """Its axes in the order in which they are stored, less those that only repeat values."""
    if tensor.strides is None:
        return tensor.shape
    axes = sorted(zip(tensor.strides, tensor.shape or (), strict=True), reverse=True)
    shape = tuple(size for stride, size in axes if stride)
    return shape if _is_row_major(shape, tuple(stride for stride, _ in axes if stride)) else None
