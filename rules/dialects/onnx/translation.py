"""An ONNX model in the terms that the shared checks ask for."""

import re
from collections.abc import Iterator

from qlint.analysis.payloads import Unfetched
from qlint.api import Context, Inventory, ModelSettings, Payload, Tokenizer, Values
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.dialects.onnx.genai_config import read_genai_config
from qlint.rules.dialects.onnx.inventory import locate_values, take_inventory
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.tokenizer import describe_tokenizer


class TranslatedOnnx(Onnx):
    def read_settings(self, context: Context) -> ModelSettings | None:
        config = context.derive(read_genai_config, self)
        return read_config("genai", config.data, config.file) if config else None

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
