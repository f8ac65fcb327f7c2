"""The sizes that a model shows of its settings: as its dialect says, or by the usual names."""

from collections.abc import Sequence

from qlint.api import Context, Item, Model, Path, Setting, Shown, ShownSizes, quote
from qlint.rules.checks.tensors import parts


def shown_sizes(model: Model, context: Context) -> ShownSizes:
    """Use it through `context.derive`."""
    own = model.shown_sizes(context)
    return sizes_by_name(model, context) if own is None else own


def sizes_by_name(model: Model, context: Context) -> dict[str, list[Shown]]:
    inventory = context.inventory(model)
    if inventory.scope != "model":
        return {}
    sizes = {"vocabulary": _vocabulary(model, context)}
    if inventory.complete:
        sizes |= {"layers": _layers(model, context), "width": _width(model, context)}
    return sizes


def text_embeddings(model: Model, context: Context) -> list[Item]:
    embeddings = filter(parts.is_of_text_model, context.derive(parts.embeddings, model))
    return [item for item in embeddings if not context.reported(item.written.shape_at)]


def shown_by(item: Item, axis: int, size: int, model: Model) -> Shown:
    # An index has an entry for the tensor, and its shape lies in a shard.
    at = item.written.dimension_at(axis) if item.file is None else _entry_at(item, model)
    return Shown(size, quote(item.name), at)


def _entry_at(item: Item, model: Model) -> Path | None:
    return next((entry.at for entry in model.tensors if entry.name == item.name), None)


def _rows(item: Item) -> int | None:
    unpacked = item.packing.shape if item.packing else None
    return parts.row_count(item._replace(shape=unpacked) if unpacked else item)


def _vocabulary(model: Model, context: Context) -> list[Shown]:
    by_rows = {rows: item for item in text_embeddings(model, context) if (rows := _rows(item))}
    if len(by_rows) != 1:
        return []
    ((rows, embedding),) = by_rows.items()
    shown = [shown_by(embedding, 0, rows, model)]
    for head in filter(parts.is_of_text_model, context.derive(parts.heads, model)):
        # An embedding may have further rows, for tokens that are read and never written.
        if (outputs := _rows(head)) and outputs < rows:
            shown.append(shown_by(head, 0, outputs, model))
    return shown


def _width(model: Model, context: Context) -> list[Shown]:
    shown = []
    for item in text_embeddings(model, context):
        is_plain = item.packing is None and item.dtype is not None and item.dtype.kind == "float"
        width = item.shape[1] if item.shape and parts.row_count(item) else None
        if is_plain and isinstance(width, int) and not context.reported(_entry_at(item, model)):
            shown.append(shown_by(item, 1, width, model))
    return shown


def _layers(model: Model, context: Context) -> list[Shown]:
    settings, layers = context.model_settings(model), parts.decoder_layers(model.tensors)
    if settings is None or settings.layers is None or not layers:
        return []
    count = max(layers) + 1
    # The first layer too many, or else the last one.
    tensor = layers.get(settings.layers.value, layers[count - 1])
    shown = [Shown(count, "the tensors", tensor.name_at)]
    if settings.extra_layers:
        shown.append(shown[0]._replace(size=count - settings.extra_layers.value))
    return shown


def misfit(setting: Setting | None, shown: Sequence[Shown]) -> Shown | None:
    """The first size that is shown, if the setting equals none of them."""
    if setting is None or not shown or any(each.size == setting.value for each in shown):
        return None
    return shown[0]
