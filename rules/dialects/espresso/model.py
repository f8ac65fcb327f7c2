"""The shapes of a network's blobs, with the graph beside them if there is one."""

from typing import NamedTuple

from qlint.analysis.shapes import Shape
from qlint.api import (
    Context,
    Fields,
    Inventory,
    Item,
    Model,
    Payload,
    Role,
    Tensor,
    Trait,
    value_at,
)
from qlint.rules.dialects.espresso.net import Net, read_net

SHAPES = ("layer_shapes",)
AXES = ("seq", "n", "k", "h", "w")
_FIELDS = Fields(shape=(), axes=AXES)


class Blob(NamedTuple):
    tensor: Tensor
    #: Always five axes. `rank` selects the last ones.
    shape: Shape
    rank: int | None


class Espresso(Model):
    has_values = False
    allows_empty = False

    def __init__(self, context: Context) -> None:
        #: Those that failed the schema too.
        self.names = context.members(SHAPES).keys()
        self.blobs: dict[str, Blob] = {}
        for name, raw in context.members(SHAPES).items():
            if context.valid((*SHAPES, name)):
                shape = tuple([int(raw.get(axis, 1)) for axis in AXES])
                rank = int(raw["_rank"]) if raw.get("_rank") else None
                self.blobs[name] = Blob(Tensor(name, (*SHAPES, name), _FIELDS, shape), shape, rank)
        self.tensors = [blob.tensor for blob in self.blobs.values()]
        self.complete = context.get(SHAPES) is not None
        has_shapes = isinstance(context.members(()).get(SHAPES[0]), dict)
        self.net = read_net(context) if has_shapes else None
        if self.net and self.net.storage:
            self.payloads = [Payload(self.net.storage, ("storage",), file=self.net.file)]

    def inventory(self, context: Context) -> Inventory:
        roles = _roles(self.net) if self.net and self.net.complete else {}
        items = [
            Item(name, roles.get(name, "activation"), blob.tensor, shape=_visible_shape(blob))
            for name, blob in self.blobs.items()
        ]
        return Inventory(items, complete=self.complete)

    def traits(self, item: Item, context: Context) -> dict[str, Trait]:
        keys = context.members(item.written.at).keys() - set(AXES)
        rank = self.blobs[item.name].rank
        return {key: Trait((key,), rank if key == "_rank" else None) for key in sorted(keys)}

    def sets_apart(self, name: str, context: Context) -> bool:
        """A graph that needed an absent blob would have been reported."""
        return name not in self.names and self.net is not None and self.net.complete


def _visible_shape(blob: Blob) -> Shape:
    if blob.rank:
        return blob.shape[-blob.rank :]
    has_sequence = blob.shape[0] != 1
    return blob.shape if has_sequence else blob.shape[1:]


def _roles(net: Net) -> dict[str, Role]:
    """An input is what no layer writes. An output is marked as one, or else is never read."""
    read = {name for layer in net.layers for name in layer.bottoms}
    written = {name for layer in net.layers for name in layer.tops}
    marked = {
        name
        for layer in net.layers
        if value_at(layer.raw, ("attributes", "is_output"))
        for name in layer.tops
    }
    roles: dict[str, Role] = dict.fromkeys(read - written, "input")
    roles.update(dict.fromkeys(marked or written - read, "output"))
    return roles
