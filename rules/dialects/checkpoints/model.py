"""A checkpoint, as one file's header or as an index of several files."""

import re
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import Any

from qlint.analysis.numbering import parse_numbered
from qlint.analysis.payloads import Unfetched, is_local, locate_payloads, pointers_cause
from qlint.analysis.sizes import has_right_size
from qlint.api import (
    DTYPES,
    Context,
    DTypeNames,
    Fields,
    Inventory,
    Item,
    Model,
    Payload,
    Shard,
    StateDict,
    Tensor,
    Values,
    Weight,
    value_at,
    values_of,
)
from qlint.rules.checks.quantizers.declared import quantization_name
from qlint.rules.checks.quantizers.survey import with_packing
from qlint.rules.dialects.checkpoints import CONFIG_NAME, PICKLE_NAME, SUFFIX
from qlint.rules.dialects.checkpoints.container import (
    data_start,
    index_of,
    is_shard,
    shards_by_index,
)
from qlint.rules.dialects.checkpoints.weight_names import (
    is_described_by_config,
    is_superseded,
    variant_of,
)

WEIGHT_MAP = ("weight_map",)
_HEADER_FIELDS = Fields(nbytes=("data_offsets", 1), offset=("data_offsets", 0), nbytes_is_end=True)
_INDEX_FIELDS = Fields(shape=(), dtype=())
_DTYPES = {
    "BOOL": "bool",
    **{f"{kind[0].upper()}{n}": f"{kind}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F4": "float4_e2m1fn",
}


class Checkpoint(Model):
    dtypes = DTypeNames((), _DTYPES)
    #: Whether `config.json` describes these very tensors, and not a whole that they are part of.
    is_whole_model = True
    role = "weight"

    def stored_items(self, context: Context) -> Sequence[Item]:
        return ()

    def read_metadata(self, context: Context) -> dict[str, Any] | None:
        """That of all the headers together. None unless every header could be read."""
        return None

    def state_dict(self, context: Context) -> StateDict | None:
        if not self.is_whole_model:
            return None
        items = context.derive(type(self).stored_items, self)
        return StateDict(items, self.read_metadata(context), bool(variant_of(context.name)))

    def weights(self, context: Context) -> Sequence[Weight]:
        from qlint.rules.checks.quantizers.unpacking.checkpoints import checkpoint_weights

        return context.derive(checkpoint_weights, self)


class WeightFile(Checkpoint):
    """One file of tensors, in either container."""

    #: Those of its entries that are no usable tensors too.
    names: Set[str]
    #: The framework that wrote the file, if it says.
    format: str | None = None

    def __init__(self, context: Context) -> None:
        self.metadata: dict[str, Any] = {}
        self._is_listed = is_shard(context.name, context.neighbours)
        is_main = is_described_by_config(context.name, context.neighbours)
        self.is_described = self.is_whole_model = is_main and not self._is_listed

    @cached_property
    def sound_tensors(self) -> Sequence[Tensor]:
        """Those whose sizes add up. The others are reported in this file."""
        return [tensor for tensor in self.tensors if has_right_size(tensor, self)]

    def item_of(self, tensor: Tensor, file: str | None = None) -> Item:
        return self.item(tensor, self.shards[0], file=file)

    def stored_items(self, context: Context) -> Sequence[Item]:
        return list(map(self.item_of, self.tensors))

    def locate_values(self, context: Context) -> Iterator[Values]:
        for item in context.derive(type(self).stored_items, self):
            if values := self.stored_values(item, context):
                yield values

    def stored_values(self, item: Item, context: Context) -> Values | None:
        values = values_of(item)
        if values is None or context.reported(item.written.at):
            return None
        if values.dtype.has_floats and self._is_packed(item.written, context):
            return values._replace(dtype=DTYPES["uint8"])
        return values

    def _is_packed(self, tensor: Tensor, context: Context) -> bool:
        """bitsandbytes and HQQ use float storage for FSDP. The scales may be in another shard."""
        if tensor.name.endswith(".weight") and (tensor.shape or ())[1:] == (1,):
            has_scales = f"{tensor.name}.absmax" in self.names
            return has_scales or quantization_name(context) == "bitsandbytes"
        return tensor.name.endswith(".W_q")

    def read_metadata(self, context: Context) -> dict[str, Any] | None:
        return self.metadata

    def count_parts(self, context: Context) -> int:
        if index := index_of(context.name, context.neighbours):
            return len(shards_by_index(context.neighbours)[index] or ())
        numbered = parse_numbered(context.name)
        return max(numbered.of, 1) if numbered else 1

    def inventory(self, context: Context) -> Inventory:
        items = context.derive(type(self).stored_items, self)
        if self._is_listed or _is_one_of_several(context.name):
            index = index_of(context.name, context.neighbours)
            return Inventory(items, "part", self.complete, index)
        return Inventory(
            with_packing(items, self, context),
            complete=self.complete,
            architecture=_model_type(context) if self.is_whole_model else None,
            quantization=quantization_name(context) if self.is_whole_model else None,
        )


class Header(WeightFile):
    """A `.safetensors` file."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        entries = context.members(())
        self.names = entries.keys() - {"__metadata__"}
        self.format = context.get(("__metadata__", "format"))
        self.metadata = context.members(("__metadata__",))
        is_valid = context.valid(())
        self.tensors: list[Tensor] = [
            _header_tensor(name, entry)
            for name, entry in entries.items()
            if name != "__metadata__" and (is_valid or context.valid((name,)))
        ]
        self.complete = isinstance(context.data, dict) and len(self.tensors) == len(self.names)
        start = data_start(context.name, context.neighbours)
        size = context.neighbours.state(context.name).size - start
        files = [context.name]
        self.shards = [Shard(files[0], (), self.tensors, size, None, self.complete, files, start)]


class UnfetchedCheckpoint(Unfetched, Checkpoint):
    """A file that no index names. The index answers for a shard that is a pointer."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.is_whole_model = is_described_by_config(context.name, context.neighbours)

    def inventory(self, context: Context) -> Inventory:
        inventory = super().inventory(context)
        return inventory._replace(scope="part") if _is_one_of_several(context.name) else inventory


class Index(Checkpoint):
    def __init__(self, context: Context) -> None:
        self.severities = {"payload-path-unsafe": "error", "byte-order-mark": "error"}
        self.complete = context.get(WEIGHT_MAP) is not None
        self.shard_of: dict[str, str] = context.members(WEIGHT_MAP)
        if not self.complete:
            entries = self.shard_of.items()
            self.shard_of = {name: s for name, s in entries if context.valid((*WEIGHT_MAP, name))}
        self.tensors = [Tensor(name, (*WEIGHT_MAP, name), _INDEX_FIELDS) for name in self.shard_of]
        first_tensors: dict[str, str] = {}
        for name, shard in self.shard_of.items():
            first_tensors.setdefault(shard, name)
        self.payloads = [Payload(s, (*WEIGHT_MAP, first_tensors[s])) for s in sorted(first_tensors)]
        self.members = [
            shard
            for shard in first_tensors
            if context.payloads != "skip" and _is_read(shard) and is_local(shard)
            if context.neighbours.state(shard).kind == "file"
        ]
        if first_tensors and not any(shard.endswith(SUFFIX) for shard in first_tensors):
            self.stored_in = "torch"
            if is_superseded(context.name, context.neighbours):
                self.is_whole_model = False
                self.severities = {**self.severities, "index-header-mismatch": "warning"}

    def _with_headers(self, context: Context) -> dict[str, Tensor]:
        """The tensors by name, each as its header has it if that was read. Those have a shape."""
        tensors = dict(zip(self.shard_of, self.tensors, strict=True))
        for shard, header in context.derive(read_headers, self).items():
            for tensor in header.sound_tensors:
                if self.shard_of.get(tensor.name) == shard:
                    tensors[tensor.name] = tensor
        return tensors

    def file_of(self, tensor: Tensor, context: Context) -> str | None:
        is_from_header = context.derive(Index._with_headers, self)[tensor.name].shape is not None
        shard = self.shard_of[tensor.name]
        return shard if is_from_header and shard.endswith(SUFFIX) else None

    def locate_values(self, context: Context) -> Iterator[Values]:
        """Each shard answers for its own."""
        return iter(())

    def inventory(self, context: Context) -> Inventory:
        total = context.get(("metadata", "total_size"))
        is_size = type(total) in (int, float) and 0 < total < 2**63
        return Inventory(
            with_packing(context.derive(type(self).stored_items, self), self, context),
            complete=self.complete,
            declared_bytes=int(total) if is_size else None,
            architecture=_model_type(context),
            quantization=quantization_name(context),
        )

    def read_metadata(self, context: Context) -> dict[str, Any] | None:
        tensors = context.derive(Index._with_headers, self).values()
        if any(tensor.shape is None for tensor in tensors):
            return None
        headers = context.derive(read_headers, self).values()
        return {key: value for header in headers for key, value in header.metadata.items()}

    def stored_items(self, context: Context) -> Sequence[Item]:
        headers = context.derive(read_headers, self)
        tensors = context.derive(Index._with_headers, self).values()
        items = []
        for (name, shard), tensor in zip(self.shard_of.items(), tensors, strict=True):
            if tensor.shape is None:
                items.append(Item(name, self.role, tensor, payload=shard))
            elif shard.endswith(SUFFIX):
                items.append(headers[shard].item_of(tensor, shard))
            else:
                # A pickle has no text to point at, so findings stay at the line of the index.
                written = tensor._replace(at=(*WEIGHT_MAP, name), fields=_INDEX_FIELDS)
                items.append(headers[shard].item_of(written))
        return items


def _is_read(shard: str) -> bool:
    return shard.endswith(SUFFIX) or re.fullmatch(PICKLE_NAME, shard) is not None


def _is_one_of_several(name: str) -> bool:
    numbered = parse_numbered(name)
    return numbered is not None and numbered.of > 1


def _model_type(context: Context) -> str | None:
    name = value_at(context.neighbours.data(CONFIG_NAME, "config"), ("model_type",))
    return name if isinstance(name, str) else None


def _header_tensor(name: str, entry: dict[str, Any]) -> Tensor:
    start, end = entry["data_offsets"]
    shape = tuple(entry["shape"])
    return Tensor(name, (name,), _HEADER_FIELDS, shape, entry["dtype"], end - start, start)


def read_headers(index: Index, context: Context) -> dict[str, WeightFile]:
    found = context.derive(locate_payloads, index).found.values()
    pointers = [each for each in found if each.state.kind == "pointer"]
    if pointers:
        context.skip("headers", pointers_cause(pointers[0].state), "header checks")
    elif any(not _is_read(each.name) for each in found):
        context.skip("headers", "Shards have names of no known format", "header checks")
    models = {shard: context.neighbours.model(shard, "header") for shard in index.members}
    return {shard: model for shard, model in models.items() if isinstance(model, WeightFile)}
