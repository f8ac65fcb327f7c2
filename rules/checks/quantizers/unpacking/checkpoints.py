"""The weights of a checkpoint, in any container."""

from qlint.api import Context, Item, Model, Skipped, Values, Weight, values_of
from qlint.rules.checks.values.rows import plain_weight, require_file


def checkpoint_weights(model: Model, context: Context) -> list[Weight]:
    """Raises `Skipped` unless the shapes of all the tensors are known."""
    inventory = context.inventory(model)
    if inventory.scope != "model":
        return []
    unread = [item for item in inventory.items if item.written.shape is None]
    if unread or not inventory.complete:
        for name in dict.fromkeys(item.payload for item in unread) or [None]:
            require_file(name or context.name, context)
        raise Skipped("A weight file is damaged")
    return [_plain(item, context) for item in inventory.items]


def _plain(item: Item, context: Context) -> Weight:
    shape = item.written.shape or ()
    if item.dtype is None:
        return Weight(item, item.name, shape, item.written.dtype or "", None)
    return plain_weight(values_of(item) or Values(item, item.dtype, ()), shape, context)
