"""An encodings file, in whichever layout its structure shows."""

import re
from collections.abc import Iterator
from typing import Any

from qlint.api import (
    DTYPES,
    Aspect,
    Context,
    DType,
    DTypeNames,
    Encoding,
    EncodingPair,
    Fields,
    Inventory,
    Model,
    Setting,
    SourceKind,
    Tensor,
)
from qlint.api.aspects import Aspects
from qlint.rules.checks.settings.aspects import own_aspects
from qlint.rules.dialects.aimet import SECTIONS
from qlint.rules.dialects.aimet.entries import Entry, doubtful_entries, read_entries
from qlint.rules.dialects.aimet.inventory import encoded_items

_DICTIONARY = Fields(dtype=("bitwidth",), zero_point=("offset",))
_LIST = Fields(name=("name",), dtype=("bw",), zero_point=("offset",))
_ONNX = Fields(
    name=("name",), dtype=("output_dtype",), scale=("y_scale",), zero_point=("y_zero_point",)
)
_ONNX_BLOCKS = _ONNX._replace(scale=("per_channel_float_scale",))
_ONNX_NESTED = _ONNX._replace(scale=("y_scale", "x_scale"))
_WIDTHS = range(1, 33)
# Up to 1.0.0 every grid is unsigned, and real = scale * (q + offset).
_OFFSET_GRIDS = {bits: (f"{bits}-bit", (1 - 2**bits, 0)) for bits in _WIDTHS}


class _OutputTypes(DTypeNames):
    """The small floats of ONNX, and integers of any width."""

    def __init__(self) -> None:
        floats = {
            name.replace("_", ""): name for name in DTYPES if re.search("_e4m3fn|_e5m2", name)
        }
        super().__init__((), {"float4e2m1": "float4_e2m1fn", **floats})
        for bits in _WIDTHS:
            self.spellings[f"int{bits}"] = DType(f"int{bits}", bits, "int")
            self.spellings[f"uint{bits}"] = DType(f"uint{bits}", bits, "uint")


class Encodings(Model):
    has_values = False
    describes_source = True
    dtypes = _OutputTypes()
    has_uniform_layers = False

    def __init__(self, context: Context) -> None:
        self._context = context
        self.severities = {"io-pair-mismatch": "warning", "byte-order-mark": "error"}
        self.version: str | None = context.get(("version",))
        listed = list(read_entries(context, "list", "onnx"))
        # A name is only unique within its section.
        activations = {entry.name for entry in listed if entry.at[0] == SECTIONS[0]}
        self.tensors = [
            Tensor(entry.name, entry.at, _ONNX, dtype=entry.raw.get("output_dtype"))
            for entry in listed
            if entry.at[0] == SECTIONS[0] or entry.name not in activations
        ]
        self.pairs = list(self._pairs())

    def encodings(self) -> Iterator[Encoding]:
        return map(self._encoding, read_entries(self._context))

    def doubtful_encodings(self) -> Iterator[Encoding]:
        return map(self._encoding, doubtful_entries(self._context))

    def aspects(self, context: Context) -> Iterator[Aspect]:
        yield from own_aspects(context.get(("quantizer_args",)), None, ("quantizer_args",))
        for entry in read_entries(context):
            if size := entry.raw.get("block_size"):
                setting = Setting(size, (*entry.at, "block_size"))
                yield Aspect("block_size", setting, tensor=entry.name)

    def converted_from(self, context: Context) -> SourceKind:
        return "graph"

    def kept_aspects(self, own: Aspects, source: Aspects, context: Context) -> list[Aspect]:
        """A graph has none of the quantizer's settings."""
        return []

    def inventory(self, context: Context) -> Inventory:
        return Inventory(list(encoded_items(context, self._encoding, self.dtypes)))

    def _encoding(self, entry: Entry) -> Encoding:
        name, at, raw, layout = entry
        if layout == "onnx":
            return self._onnx_encoding(entry)
        fields = _DICTIONARY if layout == "dictionary" else _LIST
        if entry.is_float:
            return Encoding(name, at, fields, dtype=f"{entry.bits}-bit float")
        dtype, limits = _OFFSET_GRIDS[entry.bits]
        offset = raw.get("offset")
        encoding = Encoding(name, at, fields, raw.get("scale"), offset, dtype, limits)
        if layout == "dictionary" and offset and offset > 0 and self._is_old_convention(raw):
            return encoding._replace(severity="warning")
        return encoding

    def _is_old_convention(self, raw: dict[str, Any]) -> bool:
        """Files before 0.6.1 may give the offset's size alone, beside a min that confirms it."""
        is_old = self.version is None or self.version < "0.6.1"
        scale, low = raw.get("scale", 0), raw.get("min", 0)
        return is_old and scale > 0 and abs(low / scale + raw["offset"]) <= 1.5

    def _onnx_encoding(self, entry: Entry) -> Encoding:
        raw = entry.raw
        fields, scale = _ONNX, raw.get("y_scale")
        if isinstance(scale, dict):
            fields, scale = _ONNX_NESTED, scale["x_scale"]
        elif scale is None:
            fields, scale = _ONNX_BLOCKS, raw.get("per_channel_float_scale")
        dtype = self.dtypes.get(raw["output_dtype"])
        limits = dtype.limits if dtype else None
        zero = raw.get("y_zero_point")
        return Encoding(entry.name, entry.at, fields, scale, zero, raw["output_dtype"], limits)

    def _pairs(self) -> Iterator[EncodingPair]:
        firsts: dict[str, Entry] = {}
        # Parameters are the bulk of a file, and are never fed back.
        for entry in read_entries(self._context, keys=(SECTIONS[0], "encodings")):
            if len(entry.at) <= 3:  # the modules of aimet-torch are not tensors
                firsts.setdefault(entry.name, entry)
        for name, entry in firsts.items():
            output = re.sub(r"^past_key_values(?=\.\d+\.(?:key|value)$)", "present", name)
            output = re.sub("_in$", "_out", output)
            if output != name and output in firsts:
                first, second = self._encoding(entry), self._encoding(firsts[output])
                # An override may leave the grid to the converter.
                if first.dtype != second.dtype or None not in (first.scale, second.scale):
                    yield EncodingPair(first, second)
