"""A checkpoint's tensors, and the little that layouts need from its files besides."""

import json
from collections.abc import Mapping
from typing import Any

from qlint.api import Context, Tensor, value_at
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.container import LENGTH_BYTES, data_start, is_binary

_INTEGER_BYTES = {"I32": 4, "I64": 8}
_METADATA = "__metadata__"


class Stored:
    def __init__(self, tensors: Mapping[str, Tensor], context: Context) -> None:
        #: A tensor has a shape only if the header of its file was read.
        self.tensors = tensors
        self._context = context
        self._is_one_file = is_binary(context.name, context.neighbours)

    def config(self) -> Any:
        return self._context.neighbours.data(CONFIG_NAME, "config")

    def integers(self, tensor: Tensor) -> list[int] | None:
        """The values of a short vector. None if they are not at hand."""
        width = _INTEGER_BYTES.get(tensor.dtype or "")
        if not width or not tensor.nbytes or self._context.payloads == "skip":
            return None
        file = self._file_of(tensor)
        start = data_start(file, self._context.neighbours) + (tensor.offset or 0)
        if tensor.nbytes > 64 or start + tensor.nbytes > self._context.neighbours.state(file).size:
            return None
        data = self._context.neighbours.read(file, start, tensor.nbytes)
        return [
            int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)
        ]

    def metadata(self) -> dict[str, Any] | None:
        """That of all the headers together. None unless every header could be read."""
        if self._is_one_file:
            return self._context.members((_METADATA,))
        if any(tensor.shape is None for tensor in self.tensors.values()):
            return None
        merged: dict[str, Any] = {}
        for file in dict.fromkeys(map(self._file_of, self.tensors.values())):
            length = data_start(file, self._context.neighbours) - LENGTH_BYTES
            header = parse_json(self._context.neighbours.read(file, LENGTH_BYTES, length))
            if isinstance(metadata := value_at(header, (_METADATA,)), dict):
                merged |= metadata
        return merged

    def _file_of(self, tensor: Tensor) -> str:
        if self._is_one_file:
            return self._context.name
        return str(value_at(self._context.data, ("weight_map", tensor.name)))


def parse_json(text: object) -> Any:
    """None for what is no JSON text."""
    try:
        return json.loads(text) if isinstance(text, str | bytes) else None
    except (ValueError, RecursionError):
        return None
