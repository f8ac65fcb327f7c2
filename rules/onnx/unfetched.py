"""An ONNX model that is only a pointer."""

import re

from qlint.api import Context, Payload
from qlint.rules.analysis.unfetched import Unfetched


class UnfetchedOnnx(Unfetched):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Only the graph could name its external data, but exporters name that after the model.
        is_data = re.compile(re.escape(context.name) + r"[._]data(?:_\d+)?").fullmatch
        names = sorted(context.neighbours.names())
        self.payloads = [Payload(name, ()) for name in names if is_data(name)]
