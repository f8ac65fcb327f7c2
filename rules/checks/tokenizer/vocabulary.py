"""Reading `tokenizer.json`, which is often a hundred times the size of a manifest.

qlint's own parser looks at every object and integer, to find repeated keys and the like. That
costs too much here, so the plain parser goes first, and the careful one only names a fault.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from qlint.api import Companion, Context, Neighbours, Path, value_at
from qlint.rules.companions import TOKENIZER_JSON

TOKENIZER = TOKENIZER_JSON.name
CHECK = "tokenizer"
TRUNCATION = ("truncation", "max_length")
_VOCAB = ("model", "vocab")


class Token(NamedTuple):
    id: int
    text: str
    at: Path
    file: str = TOKENIZER


class Vocabulary(NamedTuple):
    """The little that the rules need, so that the parsed file need not be kept."""

    #: The token with the greatest id among those that ordinary text is made of.
    last: Token | None
    added: list[Token]
    #: The ids that the post-processor puts into every text.
    inserted: set[int]
    max_length: int | None
    #: The id of the end token, if it is an ordinary one.
    end_id: int | None


class _Malformed(Exception):
    """The data is not laid out as a tokenizer."""


def read_vocabulary(context: Context, end_token: str | None) -> Vocabulary | None:
    """None if the file is absent or faulty. A fault is reported, and a pointer is a skip."""
    neighbours = context.neighbours
    vocabulary = neighbours.remember(
        (TOKENIZER, end_token), lambda: _read_plainly(neighbours, end_token)
    )
    if vocabulary is not None or neighbours.state(TOKENIZER).kind == "missing":
        return vocabulary
    data = read_companion(context, TOKENIZER_JSON)
    if data is None:
        return None
    try:
        return _summarise(data, end_token)
    except _Malformed:
        context.skip(CHECK, f"{TOKENIZER} has an unknown layout", "tokenizer checks")
        return None


def read_companion(context: Context, companion: Companion) -> dict[str, Any] | None:
    """A file that fits its schema. What keeps it from being used is reported or skipped."""
    name = companion.name
    data = context.neighbours.data(name, CHECK)
    if data is None and not _is_null(context.neighbours, name):
        return None
    if context.neighbours.validate(companion):
        context.skip(CHECK, f"{name} does not fit its schema", "tokenizer checks")
        return None
    return data if isinstance(data, dict) else None


def _is_null(neighbours: Neighbours, name: str) -> bool:
    """`neighbours.data` gives None for the JSON value null too."""
    return neighbours.state(name).kind == "file" and neighbours.read(name, 0, 64).strip() == b"null"


def _read_plainly(neighbours: Neighbours, end_token: str | None) -> Vocabulary | None:
    raw = neighbours.whole(TOKENIZER, CHECK)
    if raw is None:
        return None
    try:
        return _summarise(json.loads(raw.decode()), end_token)
    except (ValueError, RecursionError, _Malformed):
        return None


def _summarise(data: Any, end_token: str | None) -> Vocabulary:
    """Raises `_Malformed` for whatever the schema refuses."""
    vocab = value_at(data, _VOCAB)
    if not isinstance(vocab, dict | list):
        raise _Malformed
    added = _added_tokens(data.get("added_tokens", []))
    added_ids = {token.id for token in added}
    if isinstance(vocab, dict):
        last, end_id = _last_of_map(vocab, added_ids), vocab.get(end_token)
    else:
        last, end_id = _last_of_list(vocab, added_ids), None
        if end_token is not None and all(token.text != end_token for token in added):
            end_id = _index_in_list(vocab, end_token)
    max_length = None if data.get("truncation") is None else _natural(value_at(data, TRUNCATION))
    return Vocabulary(last, added, set(_inserted(data.get("post_processor"))), max_length, end_id)


def _natural(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise _Malformed
    return value


def _added_tokens(entries: Any) -> list[Token]:
    if not isinstance(entries, list):
        raise _Malformed
    tokens = []
    for index, entry in enumerate(entries):
        text = value_at(entry, ("content",))
        if not isinstance(text, str):
            raise _Malformed
        tokens.append(Token(_natural(entry.get("id")), text, ("added_tokens", index, "id")))
    return tokens


def _last_of_map(vocab: dict[str, Any], added_ids: set[int]) -> Token | None:
    """Each pass over the vocabulary runs in C."""
    ids = list(vocab.values())
    if not set(map(type, ids)) <= {int} or min(ids, default=0) < 0:
        raise _Malformed
    greatest = max(ids, default=None)
    if greatest in added_ids:
        greatest = max(set(ids) - added_ids, default=None)
    if greatest is None:
        return None
    text = list(vocab)[ids.index(greatest)]
    return Token(greatest, text, (*_VOCAB, text))


def _last_of_list(vocab: list[Any], added_ids: set[int]) -> Token | None:
    """Unigram lists pairs of a token and its score, in the order of their ids."""
    if not set(map(type, vocab)) <= {list} or not set(map(len, vocab)) <= {2}:
        raise _Malformed
    for index in reversed(range(len(vocab))):
        if index not in added_ids:
            return Token(index, str(vocab[index][0]), (*_VOCAB, index))
    return None


def _index_in_list(vocab: list[Any], text: str) -> int | None:
    return next((index for index, pair in enumerate(vocab) if pair[0] == text), None)


def _inserted(processor: Any) -> Iterator[int]:
    """Only what a single text gets: a pair may never be encoded."""
    for step in _elements(value_at(processor, ("processors",))) or [processor]:
        ids = [value_at(step, (key, 1)) for key in ("cls", "sep")]
        for piece in _elements(value_at(step, ("single",))):
            name = str(value_at(piece, ("SpecialToken", "id")))
            ids += _elements(value_at(step, ("special_tokens", name, "ids")))
        yield from (each for each in ids if type(each) is int)


def _elements(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
