"""Gathering the tensors that make up one quantized module."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qlint.analysis.shapes import Shape, ceil_div
from qlint.api import Dimensions, Expected, PackedWeight, Packing, Path, Severity, Tensor
from qlint.rules.dialects.safetensors.schemes.stored import Stored

Settings = dict[str, Any]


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


class Module:
    """The tensors whose names are one prefix followed by a known suffix.

    A layout may go by `name` and `is_expert`, but not by the rest of the prefix, since what it
    says of one module is taken for all of that module's kind.
    """

    __slots__ = ("anchor", "is_expert", "name", "prefix", "tensors")

    def __init__(self, prefix: str, anchor: Tensor, tensors: Mapping[str, Tensor]) -> None:
        self.prefix = prefix
        self.anchor = anchor
        #: Those of the whole checkpoint.
        self.tensors = tensors
        self.name = prefix.rpartition(".")[2]
        self.is_expert = ".experts." in prefix

    def get(self, suffix: str) -> Tensor | None:
        return self.tensors.get(self.prefix + suffix)

    def shape(self, suffix: str) -> Shape:
        """Empty if the tensor is absent, or its header could not be read."""
        tensor = self.get(suffix)
        return (tensor.shape or ()) if tensor else ()

    def dtype(self, suffix: str) -> str | None:
        tensor = self.get(suffix)
        return tensor.dtype if tensor else None

    def expect(
        self,
        suffix: str,
        shape: Shape | None = None,
        dtype: str | None = None,
        objection: str | None = None,
    ) -> Expected | None:
        tensor = self.get(suffix)
        known = tensor is not None and tensor.shape is not None
        return Expected(tensor, shape, dtype, objection) if tensor and known else None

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
            for suffix in suffixes:
                if name.endswith(suffix):
                    anchors.setdefault(name.removesuffix(suffix), tensor)
                    break
        elif tensor.dtype in or_weight_of and name.endswith(".weight"):
            anchors.setdefault(name.removesuffix(".weight"), tensor)
    return [Module(prefix, anchor, stored.tensors) for prefix, anchor in anchors.items()]


Layout = Callable[[Stored, Settings], Iterator[Quantized]]
