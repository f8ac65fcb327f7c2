"""Which part of a model a tensor is, by the usual names in `parts.toml`."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal

from qlint.analysis.names import runs_of
from qlint.api import Context, Item, Model, Tensor
from qlint.rules.tables import read_data_file

Part = Literal["embedding", "head"]

# Vision towers and encoders number layers of their own, so only known text models count.
_DECODER_LAYER = re.compile(
    r"(?:language_model\.)?(?:model\.|transformer\.|gpt_neox\.)?(?:language_model\.)?"
    r"(?:layers|h)\.(\d{1,6})(?=\.)"
)


@cache
def _table() -> dict[str, Any]:
    return read_data_file("parts.toml")


def modules_of(part: Part) -> list[str]:
    return list(_table()[part])


@cache
def _endings(part: Part, suffix: str) -> tuple[str, ...]:
    return tuple(f".{module}{suffix}" for module in modules_of(part))


def is_part(module: str, part: Part) -> bool:
    """Whether a module, such as "model.embed_tokens", is that part of some tower."""
    return f".{module}".endswith(_endings(part, ""))


def weight_name(item: Item) -> str:
    """The name that it had before a quantizer split it up."""
    return item.packing.weight if item.packing else item.name


def is_of_text_model(item: Item) -> bool:
    """False for the embedding or the head of another tower, such as one for sound."""
    return _is_in_text_model(weight_name(item))


def _is_in_text_model(name: str) -> bool:
    *parents, _module, _weight = name.split(".")
    if parents[-1:] == ["embeddings"]:  # as in "bert.embeddings.word_embeddings"
        return len(parents) <= 2
    return set(parents) <= set(_table()["text_model"])


def embeddings(model: Model, context: Context) -> list[Item]:
    """The values of each token embedding. Use it through `context.derive`."""
    return _weights_of("embedding", model, context)


def heads(model: Model, context: Context) -> list[Item]:
    """The values of each output head. Use it through `context.derive`."""
    return _weights_of("head", model, context)


def _weights_of(part: Part, model: Model, context: Context) -> list[Item]:
    endings = _endings(part, ".weight")
    items = context.derive(_embeddings_and_heads, model)
    return [item for item in items if f".{weight_name(item)}".endswith(endings)]


def _embeddings_and_heads(model: Model, context: Context) -> list[Item]:
    endings = _endings("embedding", ".weight") + _endings("head", ".weight")
    return [
        item
        for item in context.inventory(model).items
        if item.packing is None or item.packing.is_values
        if f".{weight_name(item)}".endswith(endings)
    ]


def row_count(item: Item) -> int | None:
    """Quantizers pack an embedding along its width, but bitsandbytes stores it as one column."""
    if item.shape is None or len(item.shape) != 2:
        return None
    rows, columns = item.shape
    return rows if isinstance(rows, int) and rows > 0 and columns != 1 else None


def with_most_rows(items: Iterable[Item]) -> Item | None:
    """Of several embeddings, such as for text and for sound, it can raise no false alarm."""
    return max(items, key=lambda item: row_count(item) or 0, default=None)


def find_embedding(tensors: Sequence[Tensor]) -> Tensor | None:
    """The text model's token embedding, for what runs before there is an inventory."""
    endings = _endings("embedding", ".weight") + _endings("embedding", ".q_weight")
    named = (each for each in tensors if f".{each.name}".endswith(endings))
    return next((each for each in named if _is_in_text_model(each.name)), None)


def decoder_layers(tensors: Sequence[Tensor]) -> dict[int, Tensor]:
    """The first tensor of each decoder layer, by its number from 0."""
    names = [tensor.name for tensor in tensors]
    layers: dict[int, list[tuple[re.Match[str], slice]]] = {}
    for found, run in runs_of(names, _DECODER_LAYER.match):
        if found:
            layers.setdefault(int(found[1]), []).append((found, run))

    def parts(number: int) -> set[str]:
        return {name[found.end() + 1 :] for found, run in layers[number] for name in names[run]}

    # A sequential model, such as the first Phi, numbers its embedding and its head as layers too.
    if 0 in layers and all(is_part(name.partition(".")[0], "embedding") for name in parts(0)):
        layers = {number - 1: runs for number, runs in layers.items() if number}
        if 0 in layers and parts(max(layers)) != parts(0):
            del layers[max(layers)]
    return {number: tensors[runs[0][1].start] for number, runs in layers.items()}
