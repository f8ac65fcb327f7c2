"""The rules that are written once, over the shared views and the inventory."""

from qlint.api import Context, Model


def _has_blocks(model: Model, context: Context) -> bool:
    return bool(model.blocks) or any(each.block_bytes for each in model.dtypes.spellings.values())


def _has_encodings(model: Model, context: Context) -> bool:
    is_overridden = type(model).encodings is not Model.encodings or "encodings" in vars(model)
    return is_overridden or bool(model.pairs)


def _has_byte_counts(model: Model, context: Context) -> bool:
    return bool(model.shards) or any(
        tensor.nbytes is not None or tensor.elements is not None for tensor in model.tensors
    )


def _never(model: Model, context: Context) -> bool:
    return False


#: Importing is most of a small run, so these modules are imported only for a model that can give
#: their rules something to do. Any other module always is.
NEEDED_IF = {
    "blocks": _has_blocks,
    "byte_ranges": _has_byte_counts,
    "changes": lambda model, context: context.earlier is not None,
    "checksums": lambda model, context: context.deep,
    "encodings": _has_encodings,
    "layers": lambda model, context: model.has_uniform_layers or bool(model.layered),
    "packing": lambda model, context: hasattr(model, "packed_weights"),
    "payload_files": lambda model, context: bool(model.payloads),
    "payload_paths": lambda model, context: bool(model.payloads),
    "payload_values": lambda model, context: context.deep,
    # These need a dialect to describe its model, and the module that does so imports them.
    **dict.fromkeys(("architecture", "completeness"), _never),
    # These only declare ids, and the modules that report under them import them.
    **dict.fromkeys(("folder", "shared_ids", "vocabulary"), _never),
}
