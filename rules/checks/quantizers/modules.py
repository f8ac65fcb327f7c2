"""Gathering the tensors that make up one quantized module."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from qlint.analysis.shapes import Shape, ceil_div
from qlint.api import (
    Context,
    Dimensions,
    Expected,
    Model,
    ModelSettings,
    PackedWeight,
    Packing,
    Path,
    Severity,
    StateDict,
    Tensor,
)
from qlint.rules.checks.quantizers.declared import CONFIG_NAME

Settings = dict[str, Any]

_INTEGER_BYTES = {"int32": 4, "int64": 8}
_SHORT_VECTOR_BYTES = 64


class UnknownLayout(Exception):
    """The settings describe a variant that qlint leaves alone."""


def choice(
    settings: Settings, key: str, allowed: Collection[int], default: int | None = None
) -> int:
    value = settings.get(key, default)
    if type(value) is not int or value not in allowed:
        raise UnknownLayout
    return value


def group_size(settings: Settings, default: int | None = None) -> int | None:
    """None for -1, which makes one group of a whole row."""
    if settings.get("group_size", default) == -1:
        return None
    return choice(settings, "group_size", range(1, 2**31), default)


def block_shape(value: Any) -> tuple[int, int]:
    if not isinstance(value, list) or len(value) != 2:
        raise UnknownLayout
    rows, columns = value
    if type(rows) is not int or type(columns) is not int:
        raise UnknownLayout
    if not (0 < rows < 2**31 and 0 < columns < 2**31):
        raise UnknownLayout
    return rows, columns


def one_per_block(shape: Shape, block: tuple[int, int]) -> Shape | None:
    """The last block of either axis may be ragged."""
    if len(shape) < 2:
        return None
    return *shape[:-2], ceil_div(shape[-2], block[0]), ceil_div(shape[-1], block[1])


def last_size_within(shape: Shape, least: int, most: int) -> int:
    """The size to expect of a last axis that padding leaves open: its own if that is possible."""
    return shape[-1] if shape and least <= shape[-1] <= most else most


def unpadded(width: int, group: int | None) -> int | None:
    """The inputs of a row with room for `width`. None where the row may well end in padding."""
    return width if width % 32 == 0 and width % (group or 1) == 0 else None


def widened(shape: Shape, factor: int) -> Shape | None:
    """The shape of a weight that has `factor` values in each stored element."""
    return (*shape[:-1], shape[-1] * factor) if shape else None


class Stored:
    """A checkpoint's tensors, and the little that layouts need from its files besides."""

    def __init__(self, state_dict: StateDict, model: Model, context: Context) -> None:
        self._items = {item.name: item for item in state_dict.items}
        self._spellings = {dtype.name: name for name, dtype in model.dtypes.spellings.items()}
        self._context = context
        #: A tensor has a shape only if the header of its file was read.
        self.tensors = {item.name: item.written for item in state_dict.items}
        self.metadata = state_dict.metadata
        self.config = context.neighbours.data(CONFIG_NAME, "config")
        self.model_settings = context.model_settings(model) or ModelSettings()

    def dtype(self, name: str) -> str | None:
        """The name in `DTYPES`, whatever the container calls it."""
        item = self._items.get(name)
        if item is None:
            return None
        return item.dtype.name if item.dtype else item.written.dtype

    def spelling(self, dtype: str) -> str:
        return self._spellings.get(dtype, dtype)

    def is_counted(self, layer: int) -> bool:
        """Layers for multi-token prediction follow the counted ones, and are not loaded."""
        layers = self.model_settings.layers
        return layers is None or layer < layers.value

    def integers(self, name: str) -> list[int] | None:
        """The values of a short vector. None if they are not at hand."""
        item, neighbours = self._items.get(name), self._context.neighbours
        width = _INTEGER_BYTES.get(self.dtype(name) or "")
        if not (item and width and item.nbytes and item.payload) or item.start is None:
            return None
        if self._context.payloads == "skip" or item.nbytes > _SHORT_VECTOR_BYTES:
            return None
        if item.written.strides or item.start + item.nbytes > neighbours.state(item.payload).size:
            return None
        data = neighbours.read(item.payload, item.start, item.nbytes)
        return [
            int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)
        ]


class Module:
    """The tensors whose names are one prefix followed by a known suffix.

    A layout may go by `name` and `is_expert`, but not by the rest of the prefix, since what it
    says of one module is taken for all of that module's kind.
    """

    def __init__(self, prefix: str, anchor: Tensor, stored: Stored) -> None:
        self.prefix = prefix
        self.anchor = anchor
        self.stored = stored
        self.name = prefix.rpartition(".")[2]
        self.is_expert = ".experts." in prefix

    def get(self, suffix: str) -> Tensor | None:
        return self.stored.tensors.get(self.prefix + suffix)

    def shape(self, suffix: str) -> Shape:
        """Empty if the tensor is absent, or its header could not be read."""
        tensor = self.get(suffix)
        return (tensor.shape or ()) if tensor else ()

    def dtype(self, suffix: str) -> str | None:
        tensor = self.get(suffix)
        return self.stored.dtype(tensor.name) if tensor else None

    def expect(
        self,
        suffix: str,
        shape: Shape | None = None,
        dtype: str | None = None,
        objection: str | None = None,
    ) -> Expected | None:
        tensor = self.get(suffix)
        if tensor is None or tensor.shape is None:
            return None
        if dtype is not None:
            dtype = tensor.dtype if self.dtype(suffix) == dtype else self.stored.spelling(dtype)
        return Expected(tensor, shape, dtype, objection)

    def packed(
        self,
        scheme: str,
        required: Sequence[str],
        expected: Sequence[Expected | None] = (),
        *,
        shape: Dimensions | None = None,
        bits: int | None = None,
        severity: Severity | None = None,
        misfit_severity: Severity | None = None,
        coding: str | None = None,
        block: tuple[int, int] = (1, 0),
    ) -> PackedWeight:
        """The first required suffix is that of the packed weight, whose own `shape` is given."""
        absent = tuple(self.prefix + suffix for suffix in required if not self.get(suffix))
        values = self.get(required[0])
        # Fused experts are parameters and not modules, so their parts extend their own name.
        weight = f"{self.prefix}.weight" if required[0].startswith(".") else self.prefix
        return PackedWeight(
            scheme,
            values or self.anchor,
            absent,
            tuple(filter(None, expected)),
            severity,
            packing=Packing(weight, True, shape, bits) if values else Packing(weight),
            companions=tuple(self.prefix + suffix for suffix in required[1:]),
            misfit_severity=misfit_severity,
            coding=coding,
            block=block,
        )


class Quantized(NamedTuple):
    """A module with the settings that apply to it, so that others can be tried in their place."""

    module: Module
    settings: Settings
    #: Raises UnknownLayout.
    lay_out: Callable[[Module, Settings], PackedWeight]
    #: The objects of the quantization config that the settings come from, the strongest first.
    places: Sequence[Path] = ((),)


def find_modules(
    stored: Stored, *suffixes: str, or_weight_of: Collection[str] = ()
) -> list[Module]:
    """Each module with one of these tensors, or with a `.weight` of one of the given dtypes."""
    anchors: dict[str, Tensor] = {}
    for name, tensor in stored.tensors.items():
        if name.endswith(suffixes):
            suffix = next(filter(name.endswith, suffixes))
            anchors.setdefault(name.removesuffix(suffix), tensor)
        elif name.endswith(".weight") and stored.dtype(name) in or_weight_of:
            anchors.setdefault(name.removesuffix(".weight"), tensor)
    return [Module(prefix, anchor, stored) for prefix, anchor in anchors.items()]
