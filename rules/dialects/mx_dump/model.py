"""A dump: named tensors, some of them emulated in blocks, and each saved as a `.npy` file."""

import re
from collections import Counter, defaultdict
from math import prod
from typing import Any, NamedTuple

from qlint.api import (
    DTYPES,
    BlockLayout,
    Context,
    DTypeNames,
    Fields,
    Inventory,
    Model,
    Payload,
    Role,
    Tensor,
)
from qlint.rules.checks.encodings.blocks import axis_length

META = "tensor_meta"
PAYLOAD_KEYS = {"exp_mantissa", "hex", "int"}
_FIELDS = Fields(
    shape=(META, "shape"),
    dtype=(META, "dtype"),
    block_size=(META, "block_size"),
    block_axis=(META, "block_axis"),
)
#: The format, and the bits of an integer or of a float.
_EMULATED = r"emulated_(mx(?:int([2-8]|16)|fp([468])(?:_?e\dm\d\w*)?))"
_TORCH_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "long": "int64"}


class _DumpDTypes(DTypeNames):
    def knows(self, spelling: str) -> bool:
        return spelling in self.spellings or re.fullmatch(_EMULATED, spelling) is not None


class Entry(NamedTuple):
    tensor: Tensor
    meta: dict[str, Any]
    block: BlockLayout | None
    payload_keys: list[str]


class MxDump(Model):
    has_values = False
    dtypes = _DumpDTypes(
        (),
        {
            **{f"torch.{name}": name for name in DTYPES},
            **{f"torch.{alias}": name for alias, name in _TORCH_ALIASES.items()},
            "emulated_mxint8": "int8",
        },
    )
    allows_empty = False
    has_uniform_layers = False
    payloads_from_parents = True

    def __init__(self, context: Context) -> None:
        self.severities = {"unknown-dtype": "warning", "duplicate-payload-path": "warning"}
        raw = context.members(())
        self.entries = [_entry(name, raw[name]) for name in raw if context.valid((name,))]
        self.tensors = [entry.tensor for entry in self.entries]
        self.blocks = [entry.block for entry in self.entries if entry.block]
        self.payloads = [
            Payload(raw[entry.tensor.name][key], (entry.tensor.name, key))
            for entry in self.entries
            for key in entry.payload_keys
        ]
        #: How often each size occurs. Of two sizes that should agree, the rarer is the suspect.
        self.size_counts = Counter(size for each in self.tensors for size in each.shape or ())
        self.shape_counts = Counter(each.shape for each in self.tensors)
        self.rank_counts = Counter(len(each.shape or ()) for each in self.tensors)
        #: The entries of each operation by role: "fc.input" and "fc.weight" belong to "fc".
        self.operations: dict[str, dict[str, Entry]] = defaultdict(dict)
        for entry in self.entries:
            operation, _, role = entry.tensor.name.rpartition(".")
            self.operations[operation][role] = entry
        for name in raw:
            if not context.valid((name,)):  # without that operand, it would pass for another kind
                self.operations.pop(name.rpartition(".")[0], None)

    def inventory(self, context: Context) -> Inventory:
        files = {payload.at[0]: payload.path for payload in reversed(self.payloads)}
        items = []
        for entry in self.entries:
            tensor = entry.tensor
            is_parameter = tensor.name.rpartition(".")[2] in ("weight", "bias")
            role: Role = "weight" if is_parameter else "activation"
            item = self.item(tensor)._replace(role=role, payload=files.get(tensor.name))
            if emulated := re.fullmatch(_EMULATED, tensor.dtype or ""):
                nbytes = _blocked_bytes(entry.block, bits=int(emulated[2] or emulated[3]))
                item = item._replace(block_format=emulated[1].upper(), nbytes=nbytes)
            items.append(item)
        return Inventory(items)


def _blocked_bytes(block: BlockLayout | None, bits: int) -> int | None:
    """The values, and a scale of one byte for each block."""
    length = axis_length(block) if block else None
    if block is None or not length or min(block.tensor.shape or ()) < 0:
        return None
    elements = prod(block.tensor.shape or ())
    blocks = elements // length * -(-length // block.size)
    return -(-elements * bits // 8) + blocks


def _entry(name: str, raw: dict[str, Any]) -> Entry:
    meta = raw[META]
    tensor = Tensor(name, (name,), _FIELDS, tuple(map(int, meta["shape"])), meta["dtype"])
    size, axis = meta.get("block_size"), meta.get("block_axis")
    is_blocked = meta["is_emulated"] and size is not None and axis is not None
    keys = [key for key in raw if key in PAYLOAD_KEYS or _is_npy_path(raw[key])]
    return Entry(
        tensor, meta, BlockLayout(tensor, int(size), int(axis)) if is_blocked else None, keys
    )


def _is_npy_path(value: object) -> bool:
    return isinstance(value, str) and value.endswith(".npy")
