"""An ONNX model in the terms that the shared checks ask for."""

import re
from collections.abc import Iterator

from qlint.analysis.payloads import Unfetched
from qlint.api import Context, Inventory, Payload, Tokenizer, Values
from qlint.rules.dialects.onnx.genai_decoder import GenaiModel
from qlint.rules.dialects.onnx.inventory import locate_values, take_inventory
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.tokenizer import describe_tokenizer


class TranslatedOnnx(GenaiModel, Onnx):
    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)

    def inventory(self, context: Context) -> Inventory:
        return take_inventory(self, context)

    def locate_values(self, context: Context) -> Iterator[Values]:
        return locate_values(self, context)


class UnfetchedOnnx(Unfetched):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Only the graph could name its external data, but exporters name that after the model.
        is_data = re.compile(re.escape(context.name) + r"[._]data(?:_\d+)?").fullmatch
        names = sorted(context.neighbours.names())
        self.payloads = [Payload(name, ()) for name in names if is_data(name)]

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)
