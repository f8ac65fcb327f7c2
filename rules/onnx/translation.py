"""An ONNX model in the terms that the shared checks ask for."""

from qlint.api import Context, Inventory
from qlint.rules.onnx.inventory import take_inventory
from qlint.rules.onnx.model import Onnx


class TranslatedOnnx(Onnx):
    def inventory(self, context: Context) -> Inventory:
        return take_inventory(self, context)
