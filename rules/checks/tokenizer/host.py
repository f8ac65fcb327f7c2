"""Finding what a `Host` holds, in a config and among the tensors."""

import re
from collections.abc import Iterable
from typing import Any

from qlint.analysis.shapes import without_point
from qlint.api import Embedding, Item, Path, Stated, value_at

_EMBEDDING = (
    r"(?:.*\.)?(?:embed_tokens|embed_in|embd|wte|shared|tok_embeddings|token_embedding"
    r"|tokens_embed|word_embeddings?|(?:backbone|rwkv|transformer)\.embeddings?|llm\.embed)"
    r"\.weight"
)
_PLACEHOLDER_KEY = r"(?:image|img|video|audio|vision|speech)\w*_(?:id|index)"


def largest_embedding(items: Iterable[Item]) -> Embedding | None:
    """Of several, such as those of text and of sound, the largest can raise no false alarm."""
    is_embedding = re.compile(_EMBEDDING).fullmatch
    found = []
    for item in items:
        if item.packing and not item.packing.is_values:
            continue
        name = item.packing.weight if item.packing else item.name
        if is_embedding(name):
            found.append(Embedding(name, _rows(item)))
    return max(found, key=lambda each: each.rows.value if each.rows else 0, default=None)


def _rows(item: Item) -> Stated | None:
    """Quantizers pack an embedding along its width, so the stored rows are the tokens."""
    if item.shape is None or len(item.shape) != 2:
        return None
    rows = item.shape[0]
    if not isinstance(rows, int) or rows == 0:
        return None
    return Stated(rows, item.written.dimension_at(0), item.file)


def first_stated(config: Any, file: str, roots: Iterable[Path], *keys: str) -> Stated | None:
    """The first positive integer under one of these keys."""
    for root in roots:
        for key in keys:
            value = without_point(value_at(config, (*root, key)))
            if type(value) is int and value > 0:
                return Stated(value, (*root, key), file)
    return None


def listed(value: Any, kind: type) -> list[Any]:
    """A value or an array as a list. Empty unless all of it is of this type."""
    values = list(map(without_point, value if isinstance(value, list) else [value]))
    return values if all(type(each) is kind for each in values) else []


def placeholder_ids(config: Any) -> set[int]:
    if not isinstance(config, dict):
        return set()
    return {
        value
        for key, value in config.items()
        if type(value) is int and re.fullmatch(_PLACEHOLDER_KEY, key)
    }
