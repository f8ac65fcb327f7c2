"""Finding the embedding and the layers of a text model by their usual names."""

import re
from collections.abc import Sequence

from qlint.api import Tensor

# Vision towers and encoders number layers of their own, so only known text models count.
_TEXT_MODEL = r"(?:language_model\.)?(?:model\.|transformer\.|gpt_neox\.)?(?:language_model\.)?"
_DECODER_LAYER = _TEXT_MODEL + r"(?:layers|h)\.(\d{1,6})\."
_EMBEDDING_MODULE = r"(?:embed_tokens|tok_embeddings|embed_in|embd|wte)\."
_EMBEDDING = _TEXT_MODEL + _EMBEDDING_MODULE + r"(?:q_)?weight"


def find_embedding(tensors: Sequence[Tensor]) -> Tensor | None:
    is_embedding = re.compile(_EMBEDDING).fullmatch
    return next((each for each in tensors if is_embedding(each.name)), None)


def decoder_layers(tensors: Sequence[Tensor]) -> dict[int, Tensor]:
    """The first tensor of each decoder layer, by its number from 0."""
    in_layer = re.compile(_DECODER_LAYER).match
    layers: dict[int, dict[str, Tensor]] = {}
    for tensor in tensors:
        if found := in_layer(tensor.name):
            layers.setdefault(int(found[1]), {})[tensor.name[found.end() :]] = tensor
    # A sequential model, such as the first Phi, numbers its embedding and its head as layers too.
    if 0 in layers and all(re.match(_EMBEDDING_MODULE, name) for name in layers[0]):
        layers = {number - 1: parts for number, parts in layers.items() if number}
        if 0 in layers and layers[max(layers)].keys() != layers[0].keys():
            del layers[max(layers)]
    return {number: next(iter(parts.values())) for number, parts in layers.items()}
