"""Finding the embedding and the layers of a text model by their usual names."""

import re
from collections.abc import Sequence

from qlint.analysis.names import runs_of
from qlint.api import Tensor

# Vision towers and encoders number layers of their own, so only known text models count.
_TEXT_MODEL = r"(?:language_model\.)?(?:model\.|transformer\.|gpt_neox\.)?(?:language_model\.)?"
_DECODER_LAYER = _TEXT_MODEL + r"(?:layers|h)\.(\d{1,6})(?=\.)"
_EMBEDDING_MODULE = r"(?:embed_tokens|tok_embeddings|embed_in|embd|wte)\."
_EMBEDDING = _TEXT_MODEL + _EMBEDDING_MODULE + r"(?:q_)?weight"


def find_embedding(tensors: Sequence[Tensor]) -> Tensor | None:
    is_embedding = re.compile(_EMBEDDING).fullmatch
    return next((each for each in tensors if is_embedding(each.name)), None)


def decoder_layers(tensors: Sequence[Tensor]) -> dict[int, Tensor]:
    """The first tensor of each decoder layer, by its number from 0."""
    names = [tensor.name for tensor in tensors]
    layers: dict[int, list[tuple[re.Match[str], slice]]] = {}
    for found, run in runs_of(names, re.compile(_DECODER_LAYER).match):
        if found:
            layers.setdefault(int(found[1]), []).append((found, run))

    def parts(number: int) -> set[str]:
        return {name[found.end() + 1 :] for found, run in layers[number] for name in names[run]}

    # A sequential model, such as the first Phi, numbers its embedding and its head as layers too.
    if 0 in layers and all(re.match(_EMBEDDING_MODULE, name) for name in parts(0)):
        layers = {number - 1: runs for number, runs in layers.items() if number}
        if 0 in layers and parts(max(layers)) != parts(0):
            del layers[max(layers)]
    return {number: tensors[runs[0][1].start] for number, runs in layers.items()}
