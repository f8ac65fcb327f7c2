"""The `.net` graph. Apple publishes no schema, so whatever is not understood is passed over."""

from typing import Any, NamedTuple

from qlint.analysis.shapes import without_point
from qlint.api import Context, Path
from qlint.rules.dialects.espresso import COMPRESSED


class Layer(NamedTuple):
    at: Path
    name: str
    type: str
    bottoms: list[str]
    tops: list[str]
    raw: dict[str, Any]

    def number(self, key: str, default: int | None = None) -> int | None:
        value = without_point(self.raw.get(key, default))
        return value if type(value) is int and abs(value) < 2**63 else None


class Net(NamedTuple):
    file: str
    layers: list[Layer]
    storage: str | None
    #: False if some layers could not be read, or lie in subnetworks.
    complete: bool


def read_net(context: Context) -> Net | None:
    stem = context.name.rpartition(".")[0]
    file = context.neighbours.companion(f"{stem}.net")
    state = context.neighbours.state(file)
    if state.kind == "missing":
        cause = "No .net graph"
    elif state.kind == "file" and context.neighbours.read(file, 0, 4) == COMPRESSED:
        cause = "The .net graph is compressed with pbze"
    elif (data := context.neighbours.data(file, "graph")) is None:
        return None
    elif isinstance(data, dict) and isinstance(data.get("layers"), list):
        return _net(file, data, context)
    else:
        cause = "The .net graph has no list of layers"
    context.skip("graph", cause, "graph checks")
    return None


def _net(file: str, data: dict[str, Any], context: Context) -> Net:
    layers = [
        Layer(
            ("layers", index),
            str(raw.get("name", index)),
            raw["type"],
            _blob_names(raw["bottom"]),
            _blob_names(raw["top"]),
            raw,
        )
        for index, raw in enumerate(data["layers"])
        if isinstance(raw, dict)
        and all(isinstance(raw.get(key), str) for key in ("type", "bottom", "top"))
    ]
    all_read = len(layers) == len(data["layers"])
    if not all_read:
        context.skip("graph", "The .net graph has malformed layers", "graph checks")
    storage = data.get("storage") if isinstance(data.get("storage"), str) else None
    return Net(file, layers, storage, all_read and not data.get("subnetworks"))


def _blob_names(joined: str) -> list[str]:
    return [name for name in joined.split(",") if name]
