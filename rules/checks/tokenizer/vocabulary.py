"""Reading `tokenizer.json`, which is often a hundred times the size of a manifest.

qlint's own parser looks at every object and integer, to find repeated keys and the like. That
costs too much here, so the plain parser goes first, and the careful one only names a fault.
"""

import json
from collections.abc import Iterator
from typing import Any

from qlint.api import Companion, Context, Neighbours, Setting, Token, Vocabulary, value_at
from qlint.rules.companions import TOKENIZER_JSON

TOKENIZER = TOKENIZER_JSON.name
CHECK = "tokenizer"
_TRUNCATION = ("truncation", "max_length")
_VOCAB = ("model", "vocab")


class _Malformed(Exception):
    """The data is not laid out as a tokenizer."""


def read_vocabulary(context: Context, folder: str, end_text: str | None) -> Vocabulary | None:
    """None if the file is absent or faulty. A fault is reported, and a pointer is a skip."""
    neighbours, file = context.neighbours, folder + TOKENIZER
    vocabulary = neighbours.remember(
        (file, end_text), lambda: _read_plainly(neighbours, file, end_text)
    )
    if vocabulary is not None or neighbours.state(file).kind == "missing":
        return vocabulary
    data = read_companion(context, TOKENIZER_JSON, folder)
    if data is None:
        return None
    try:
        return _summarise(data, file, end_text)
    except _Malformed:
        context.skip(CHECK, f"{file} has an unknown layout", "tokenizer checks")
        return None


def read_companion(context: Context, companion: Companion, folder: str) -> dict[str, Any] | None:
    """A file that fits its schema. What keeps it from being used is reported or skipped."""
    name = folder + companion.name
    data = context.neighbours.data(name, CHECK)
    if data is None and not _is_null(context.neighbours, name):
        return None
    if context.neighbours.validate(companion._replace(name=name)):
        context.skip(CHECK, f"{name} does not fit its schema", "tokenizer checks")
        return None
    return data if isinstance(data, dict) else None


def _is_null(neighbours: Neighbours, name: str) -> bool:
    """`neighbours.data` gives None for the JSON value null too."""
    return neighbours.state(name).kind == "file" and neighbours.read(name, 0, 64).strip() == b"null"


def _read_plainly(neighbours: Neighbours, file: str, end_text: str | None) -> Vocabulary | None:
    raw = neighbours.whole(file, CHECK)
    if raw is None:
        return None
    try:
        return _summarise(json.loads(raw.decode()), file, end_text)
    except (ValueError, RecursionError, _Malformed):
        return None


def _summarise(data: Any, file: str, end_text: str | None) -> Vocabulary:
    """Raises `_Malformed` for whatever the schema refuses."""
    vocab = value_at(data, _VOCAB)
    if not isinstance(vocab, dict | list):
        raise _Malformed
    added = _added_tokens(data.get("added_tokens", []), file)
    find_last = _last_of_map if isinstance(vocab, dict) else _last_of_list
    last = find_last(vocab, {token.id for token in added}, file)
    truncation = None
    if data.get("truncation") is not None:
        truncation = Setting(_natural(value_at(data, _TRUNCATION)), _TRUNCATION, file)
    lacks_merges = data["model"].get("type") == "BPE" and data["model"].get("merges") is None
    return Vocabulary(
        last=last,
        added={token.text: token for token in added},
        end=_find_token(vocab, end_text, file) if end_text else None,
        inserted=set(_inserted(data.get("post_processor"))),
        truncation=truncation,
        missing_merges=Setting("merges", ("model", "type"), file) if lacks_merges else None,
    )


def _natural(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise _Malformed
    return value


def _added_tokens(entries: Any, file: str) -> list[Token]:
    if not isinstance(entries, list):
        raise _Malformed
    tokens = []
    for index, entry in enumerate(entries):
        text = value_at(entry, ("content",))
        if not isinstance(text, str):
            raise _Malformed
        tokens.append(Token(_natural(entry.get("id")), text, ("added_tokens", index, "id"), file))
    return tokens


def _last_of_map(vocab: Any, added_ids: set[int], file: str) -> Token | None:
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
    return Token(greatest, text, (*_VOCAB, text), file)


def _last_of_list(vocab: Any, added_ids: set[int], file: str) -> Token | None:
    """Unigram lists pairs of a token and its score, in the order of their ids."""
    if not set(map(type, vocab)) <= {list} or not set(map(len, vocab)) <= {2}:
        raise _Malformed
    for index in reversed(range(len(vocab))):
        if index not in added_ids:
            return Token(index, str(vocab[index][0]), (*_VOCAB, index), file)
    return None


def _find_token(vocab: dict[str, Any] | list[Any], text: str, file: str) -> Token | None:
    if isinstance(vocab, dict):
        return Token(vocab[text], text, (*_VOCAB, text), file) if text in vocab else None
    index = next((index for index, pair in enumerate(vocab) if pair[0] == text), None)
    return None if index is None else Token(index, text, (*_VOCAB, index), file)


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
