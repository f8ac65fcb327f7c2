"""An ONNX model in the terms that the shared checks ask for."""

import re

from qlint.analysis.payloads import Unfetched
from qlint.api import Context, Inventory, Payload
from qlint.rules.dialects.onnx.inventory import take_inventory
from qlint.rules.dialects.onnx.model import Onnx


class TranslatedOnnx(Onnx):
    def inventory(self, context: Context) -> Inventory:
        return take_inventory(self, context)


class UnfetchedOnnx(Unfetched):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Only the graph could name its external data, but exporters name that after the model.
        is_data = re.compile(re.escape(context.name) + r"[._]data(?:_\d+)?").fullmatch
        names = sorted(context.neighbours.names())
        self.payloads = [Payload(name, ()) for name in names if is_data(name)]
