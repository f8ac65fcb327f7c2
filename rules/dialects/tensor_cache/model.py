"""A tensor cache: shard files, each with the tensors that lie in it."""

import re
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

from qlint.api import (
    Context,
    Fields,
    Inventory,
    Model,
    PackedWeight,
    Path,
    Payload,
    Shard,
    Tensor,
    value_at,
)
from qlint.rules.checks.quantizers.survey import with_packing
from qlint.rules.dialects.tensor_cache import CHAT_CONFIG, CONFIG_NAME
from qlint.rules.dialects.tensor_cache.chat_config import preset_name, preset_of
from qlint.rules.dialects.tensor_cache.dtypes import TvmDTypes
from qlint.rules.dialects.tensor_cache.misfits import find_misfit
from qlint.rules.dialects.tensor_cache.quantization import read_weights

_FIELDS = Fields(name=("name",), offset=("byteOffset",))


def shard_file(number: int) -> str:
    """What TVM's writer calls the shard at this position."""
    return f"params_shard_{number}.bin"


def shard_number(path: str) -> int | None:
    """The path may be a URL, or have a query."""
    match = re.search(r"params_shard_([0-9]{1,9})\.bin(?:\?|\Z)", path)
    return int(match[1]) if match else None


class TensorCache(Model):
    dtypes = TvmDTypes()
    role = "weight"
    payload_names = r"params_shard.*"

    def __init__(self, context: Context) -> None:
        self.severities = {"byte-order-mark": "error"}
        self.tensors: list[Tensor] = []
        self.shards: list[Shard] = []
        self.payloads: list[Payload] = []
        self.complete = isinstance(context.members(()).get("records"), list)
        for index in range(len(context.elements(("records",)))):
            self._add_shard(("records", index), context)
        self.metadata = {
            key: value
            for key, value in context.members(("metadata",)).items()
            if context.valid(("metadata", key))
        }
        self.config = context.neighbours.data(CONFIG_NAME, "config")
        #: The paths in the config that failed its schema.
        self.config_faults: list[Path] = []
        if self.config is not None:
            self.config_faults = context.neighbours.validate(CHAT_CONFIG)
        model_type = value_at(self.config, ("model_type",))
        self.architecture = model_type if isinstance(model_type, str) else None

    def _add_shard(self, at: Path, context: Context) -> None:
        records_at = (*at, "records")
        tensors = [
            self._tensor((*records_at, index), record)
            for index, record in enumerate(context.elements(records_at))
            if context.valid((*records_at, index))
        ]
        complete = context.get(records_at) is not None
        path, size_at, md5_at = context.get((*at, "dataPath")), (*at, "nbytes"), (*at, "md5sum")
        size, md5 = context.get(size_at), context.get(md5_at, "")
        name = path or f"shard {at[-1]}"
        self.complete &= complete
        self.tensors += tensors
        self.shards.append(
            Shard(name, at, tensors, size, size_at, complete, [path] if path else [])
        )
        if path:
            md5 = md5 if md5 and re.fullmatch("[0-9a-fA-F]{32}", md5) else None
            self.payloads.append(Payload(path, (*at, "dataPath"), size, size_at, md5, md5_at))

    def _tensor(self, at: Path, record: dict[str, Any]) -> Tensor:
        shape, dtype, nbytes = tuple(record["shape"]), record["dtype"], record["nbytes"]
        stored_as = None
        if dtype == "float32" and record["format"] == "f32-to-bf16":
            stored_as = "bfloat16"
        elif (known := self.dtypes.get(dtype)) and known.bits < 8 and nbytes == prod(shape):
            stored_as = "uint8"  # as TVM's own writer stores sub-byte types
        name, offset = record["name"], record["byteOffset"]
        return Tensor(name, at, _FIELDS, shape, dtype, nbytes, offset, stored_as)

    @cached_property
    def decoded_bytes(self) -> int | None:
        """The size of all the tensors once loaded. None if some dtype is unknown."""
        total = 0
        for tensor in self.tensors:
            dtype = self.dtypes.get("uint8" if tensor.stored_as == "uint8" else tensor.dtype or "")
            if dtype is None:
                return None
            total += dtype.nbytes(prod(tensor.shape or ()))
        return total

    @cached_property
    def positional(self) -> dict[str, dict[int, Tensor]]:
        """Tensors by prefix and index, if all are named like `param_0`. Otherwise empty."""
        groups: dict[str, dict[int, Tensor]] = {}
        for tensor in self.tensors:
            match = re.fullmatch(r"([A-Za-z]\w*)_(0|[1-9][0-9]{0,8})", tensor.name)
            if match is None:
                return {}
            groups.setdefault(match[1], {})[int(match[2])] = tensor
        return groups

    def inventory(self, context: Context) -> Inventory:
        inventory = super().inventory(context)
        return inventory._replace(
            items=with_packing(inventory.items, self, context),
            architecture=self.architecture,
            quantization=preset_name(self.config),
        )

    def packed_weights(self, context: Context) -> Sequence[PackedWeight]:
        fits_preset = find_misfit(self.tensors, preset_of(self.config)) is None
        return list(read_weights(self.tensors, self.config, context, fits_preset=fits_preset))
