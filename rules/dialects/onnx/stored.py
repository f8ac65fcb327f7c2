"""A tensor whose values the model holds, inline or in another file."""

import posixpath
from math import prod
from typing import Any

from qlint.analysis.payloads import is_url
from qlint.api import DTYPES, Fields, Path, Tensor
from qlint.rules.dialects.onnx.specification import BY_NAME, TYPED_FIELDS

EXTERNAL = "external_data"
RAW = "raw_data"

_INLINE_FIELDS = Fields(shape=("dims",), dtype=("data_type",), nbytes=(RAW,), offset=(RAW,))
_EXTERNAL_FIELDS = _INLINE_FIELDS._replace(nbytes=(EXTERNAL, "length"), offset=(EXTERNAL, "offset"))


class StoredTensor:
    def __init__(self, name: str, at: Path, entry: dict[str, Any], graph: str) -> None:
        self.name = name
        self.at = at
        self.entry = entry
        #: The label of the graph that holds it.
        self.graph = graph
        self.dtype: str = entry["data_type"]
        self.shape: tuple[int, ...] = tuple(entry.get("dims", ()))
        self.elements = prod(self.shape)
        self.is_external = entry.get("data_location") == 1
        self.external: dict[str, Any] = entry[EXTERNAL] if self.is_external else {}
        #: The fields that hold values. Loaders take the first.
        self.sources = [EXTERNAL] if self.is_external else []
        self.sources += [field for field in (RAW, *TYPED_FIELDS) if _is_filled(entry.get(field))]
        #: False for the plain floats of a `Constant`. A single one is `literal`.
        self.is_tensor = True
        self.literal: float | None = None

    @property
    def source(self) -> str | None:
        return self.sources[0] if self.sources else None

    @property
    def needed_bytes(self) -> int | None:
        """As raw or external data. None if the type has no known size, or only a part is here."""
        if self.dtype not in DTYPES or "segment" in self.entry:
            return None
        return DTYPES[self.dtype].nbytes(self.elements)

    @property
    def needed_entries(self) -> int | None:
        """In its typed field, where values of 2 and 4 bits are packed into bytes."""
        if self.dtype not in BY_NAME or "segment" in self.entry:
            return None
        dtype = DTYPES.get(self.dtype)
        if dtype and dtype.bits in (2, 4):
            return self.needed_bytes
        return self.elements * (2 if dtype and dtype.kind == "complex" else 1)

    @property
    def file(self) -> str | None:
        """The external file, spelled so that one file has one name."""
        if not self.is_external:
            return None
        path = posixpath.normpath(self.external["location"])
        return f"./{path}" if is_url(path) else path  # "onnx::MatMul_1" is a file's name

    @property
    def start(self) -> int | None:
        """Where its bytes begin, in the external file or else in the model's."""
        if self.is_external:
            return int(self.external.get("offset", 0))
        return self.entry[RAW]["offset"] if self.source == RAW else None

    @property
    def declared_bytes(self) -> int | None:
        if self.is_external:
            return self.external.get("length") or None  # onnxruntime takes 0 for "not stated"
        return self.entry[RAW]["length"] if self.source == RAW else None

    @property
    def shape_at(self) -> Path:
        return (*self.at, "dims")

    @property
    def dtype_at(self) -> Path:
        return (*self.at, "data_type")

    @property
    def values_at(self) -> Path:
        return (*self.at, self.source) if self.source and self.is_tensor else self.at

    @property
    def garbled(self) -> str:
        """A cause, for `Problem.covers`: the values that would be read are not its own."""
        return f"garbled {self.at}"

    def as_tensor(self) -> Tensor:
        fields = _EXTERNAL_FIELDS if self.is_external else _INLINE_FIELDS
        nbytes = None if self.needed_bytes is None else self.declared_bytes
        return Tensor(self.name, self.at, fields, self.shape, self.dtype, nbytes, self.start)


def _is_filled(written: Any) -> bool:
    if isinstance(written, list):
        return any(run["length"] for run in written)
    return bool(written["length"] if isinstance(written, dict) else written)
