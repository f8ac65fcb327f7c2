"""The tensors, files and model of a manifest, with the fields that policies and `--show` see."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from qlint.analysis.payloads import Unfetched, locate_payloads
from qlint.analysis.sizes import as_float
from qlint.api import Context, Inventory, Item, Model, ModelSettings, Path, Setting, quote


class Subject(NamedTuple):
    #: For messages, and what a baseline knows it by.
    label: str
    key: str
    #: None where a value is unknown.
    values: dict[str, Any]
    at: Path = ()
    #: Where the fields are written. One that is not listed is reported at `at`.
    places: Mapping[str, Path] = {}
    file: str | None = None
    #: True if `at` is a member whose key is the subject's name.
    is_named_by_key: bool = False
    #: For a field that a setting states: that setting, or one for each item of a list.
    settings: Mapping[str, Sequence[Setting]] = {}


def tensors(model: Model, context: Context) -> list[Subject]:
    return [_tensor(item) for item in context.inventory(model).items]


def tensor_fields(item: Item) -> dict[str, Any]:
    encoding = item.encoding
    return {
        "name": item.name,
        "role": None if item.role == "unknown" else item.role,
        "graph": item.graph or None,
        "dtype": item.dtype.name if item.dtype else None,
        "shape": None if item.shape is None else list(item.shape),
        "rank": None if item.shape is None else len(item.shape),
        "elements": _elements(item),
        "nbytes": item.nbytes,
        "scale": encoding.scale if encoding else None,
        "zero_point": encoding.zero_point if encoding else None,
        "file": item.payload,
    }


def _tensor(item: Item) -> Subject:
    written, encoding, values = item.written, item.encoding, tensor_fields(item)
    places = dict.fromkeys(("shape", "rank", "elements", "nbytes"), written.shape_at)
    places |= {"name": written.name_at, "dtype": written.dtype_at}
    if written.nbytes is not None:
        places["nbytes"] = written.at + written.fields.nbytes
    if written.elements is not None:
        places["elements"] = written.at + written.fields.elements
    if encoding:
        places["scale"] = encoding.at + encoding.fields.scale
        places["zero_point"] = encoding.at + encoding.fields.zero_point
    key = f"{item.graph}: {item.name}" if item.graph else item.name
    is_named_by_key = not written.fields.name
    return Subject(quote(item.name), key, values, written.at, places, item.file, is_named_by_key)


def _elements(item: Item) -> int | None:
    return item.written.elements if item.shape is None else item.elements


def files(model: Model, context: Context) -> list[Subject]:
    found = context.derive(locate_payloads, model).found
    subjects: dict[str, Subject] = {}
    for payload in model.payloads:
        size, state = payload.size, found[payload.path].state if payload.path in found else None
        if size is None and state and state.kind != "unreadable" and state.has_size:
            size = state.size
        places = {"name": payload.at, "nbytes": payload.size_at or payload.at}
        subject = _file(payload.path, size)._replace(places=places, file=payload.file)
        subjects.setdefault(payload.path, subject)
    inventory = context.inventory(model)
    holds_own_data = any(item.payload == context.name for item in inventory.items)
    if isinstance(model, Unfetched) or (
        holds_own_data and not _is_listed_by_whole(inventory, context)
    ):
        own = context.neighbours.state(context.name)
        subjects[context.name] = _file(context.name, own.size if own.has_size else None)
    return list(subjects.values())


def _is_listed_by_whole(inventory: Inventory, context: Context) -> bool:
    whole = context.neighbours.model(inventory.whole, "policy") if inventory.whole else None
    return whole is not None and any(each.path == context.name for each in whole.payloads)


def _file(name: str, size: int | None) -> Subject:
    return Subject(quote(name), name, {"name": name, "nbytes": size})


def described_model(model: Model, context: Context) -> Subject:
    """Its totals, with what it says of itself."""
    whole, inventory = whole_model(model, context), context.inventory(model)
    values = {
        **whole.values,
        "architecture": inventory.architecture,
        "quantization": inventory.quantization,
        "bits_per_weight": bits_per_weight(whole.values["nbytes"], whole.values["parameters"]),
    }
    stated = (context.model_settings(model) or ModelSettings()).by_field()
    stated["opset"] = inventory.opset
    settings: dict[str, Sequence[Setting]] = {}
    for field, written in stated.items():
        if not written:
            values[field] = None
        elif isinstance(written, Setting):
            values[field], settings[field] = written.value, [written]
        else:
            values[field], settings[field] = [each.value for each in written], written
    if "model_type" in settings and values["model_type"] == inventory.architecture:
        settings["architecture"] = settings["model_type"]
    return whole._replace(values=values, settings=settings)


def bits_per_weight(nbytes: int | None, parameters: int | None) -> float | None:
    """To two decimals, so that a policy sees the number that `--show` prints."""
    if not nbytes or not parameters:
        return None
    return round(8 * as_float(nbytes) / as_float(parameters), 2)


def whole_model(model: Model, context: Context) -> Subject:
    """Its totals. For a part whose whole is not there, each is unknown."""
    inventory = context.inventory(model)
    values: dict[str, Any] = dict.fromkeys(("nbytes", "parameters", "tensors"))
    if inventory.scope == "model":
        if inventory.complete and (inventory.items or not model.payloads):
            weights = stored_weights(inventory.items)
            values["tensors"] = len(inventory.items)
            values["nbytes"] = _total(item.nbytes for item in weights)
            values["parameters"] = _total(map(_parameters, weights))
        if values["nbytes"] is None:
            values["nbytes"] = inventory.declared_bytes
        if values["nbytes"] is None:
            values["nbytes"] = _total(each.values["nbytes"] for each in files(model, context))
    return Subject("the model", "model", values)


def stored_weights(items: Iterable[Item]) -> list[Item]:
    """Tensors that are tied to one range count once."""
    distinct: dict[object, Item] = {}
    for index, item in enumerate(items):
        if item.role in ("weight", "unknown"):
            is_placed = item.payload is not None and item.start is not None and item.nbytes
            distinct.setdefault(
                (item.payload, item.start, item.nbytes) if is_placed else index, item
            )
    return list(distinct.values())


def _parameters(item: Item) -> int | None:
    """A packed weight counts its values, and not its words or its scales."""
    packing = item.packing
    if packing is None:
        return _elements(item)
    if not packing.is_values:
        return 0
    sizes = [size for size in packing.shape or () if isinstance(size, int)]
    if packing.shape is not None and len(sizes) == len(packing.shape):
        return prod(sizes)
    return item.nbytes * 8 // packing.bits if item.nbytes is not None and packing.bits else None


def _total(numbers: Iterable[int | None]) -> int | None:
    """None if there is nothing to add, or if some of it is unknown."""
    listed = list(numbers)
    return None if not listed or None in listed else sum(filter(None, listed))
