"""A tokenizer's files, read as transformers reads them.

`tokenizer.json` is often a hundred times the size of a manifest. qlint's own parser looks at every
object and integer, to find repeated keys and the like. That costs too much here, so the plain
parser goes first, and the careful one only names a fault.
"""

import json
from collections.abc import Iterator
from typing import Any

from qlint.api import (
    Companion,
    Context,
    Model,
    Neighbours,
    Problem,
    Setting,
    Stage,
    Token,
    Tokenizer,
    Vocabulary,
    rule,
    value_at,
)
from qlint.rules.companions import (
    ADDED_TOKENS,
    CHAT_TEMPLATE,
    SPECIAL_TOKENS,
    TOKENIZER_CONFIG,
    TOKENIZER_FILES,
    TOKENIZER_JSON,
)

#: The loader reads these, though no rule parses them.
_UNPARSED = [each.name for each in TOKENIZER_FILES if each.schema is None]
_DECODER = "added_tokens_decoder"
_LONGEST_TEMPLATE = 1 << 20

TOKENIZER = TOKENIZER_JSON.name
CHECK = "tokenizer"
_TRUNCATION = ("truncation", "max_length")
_VOCAB = ("model", "vocab")


class _Malformed(Exception):
    """The data is not laid out as a tokenizer."""


def has_tokenizer(context: Context, folder: str = "") -> bool:
    names = context.neighbours.names(folder)
    files = TOKENIZER_JSON, TOKENIZER_CONFIG, SPECIAL_TOKENS, ADDED_TOKENS
    return any(each.name in names for each in files)


def read_tokenizer(model: Model, context: Context) -> Tokenizer | None:
    """What the dialect describes, with the tokens of its files. Use it through `context.derive`."""
    tokenizer = model.describe_tokenizer(context)
    if tokenizer is None or tokenizer.folder is None:
        return tokenizer
    if not has_tokenizer(context, tokenizer.folder):
        return tokenizer._replace(folder=None)
    return tokenizer._replace(vocabulary=_read_files(tokenizer.folder, context))


def _read_files(folder: str, context: Context) -> Vocabulary:
    for name in _UNPARSED:
        is_pointer = context.neighbours.state(folder + name).kind == "pointer"
        if is_pointer and context.payloads == "require":
            context.neighbours.whole(folder + name, "tokenizer")  # which reports the pointer
    settings = read_companion(context, TOKENIZER_CONFIG, folder) or {}
    # The two older files count only where the settings do not list the added tokens.
    if _DECODER in settings:
        special, listed = {}, _decoder_tokens(settings[_DECODER], folder + TOKENIZER_CONFIG.name)
    else:
        special = read_companion(context, SPECIAL_TOKENS, folder) or {}
        ids = read_companion(context, ADDED_TOKENS, folder) or {}
        listed = _older_tokens(ids, folder + ADDED_TOKENS.name)
    end_file = SPECIAL_TOKENS if special.get("eos_token") else TOKENIZER_CONFIG
    end_text = _text_of(special.get("eos_token") or settings.get("eos_token"))
    vocabulary = _read_vocabulary(context, folder, end_text) or Vocabulary()
    added = {**{token.text: token for token in listed}, **vocabulary.added}
    end = added.get(end_text, vocabulary.end) if end_text else None
    return vocabulary._replace(
        added=added,
        end=end._replace(at=("eos_token",), file=folder + end_file.name) if end else None,
        chat_template=_chat_template(settings, folder + CHAT_TEMPLATE.name, context),
    )


def _text_of(token: str | dict[str, Any] | None) -> str | None:
    return token["content"] if isinstance(token, dict) else token


def _decoder_tokens(decoder: dict[str, Any], file: str) -> list[Token]:
    return [
        Token(int(key), entry["content"], (_DECODER, key), file) for key, entry in decoder.items()
    ]


def _older_tokens(ids: dict[str, int], file: str) -> list[Token]:
    return [Token(int(number), text, (text,), file) for text, number in ids.items()]


def _chat_template(settings: dict[str, Any], file: str, context: Context) -> str:
    """The template's own file wins. Of several named templates, the default one is taken."""
    if context.neighbours.state(file).kind == "file":
        return context.neighbours.read(file, 0, _LONGEST_TEMPLATE).decode(errors="replace")
    template = settings.get("chat_template")
    if isinstance(template, list):
        defaults = (each for each in template if value_at(each, ("name",)) == "default")
        template = value_at(next(defaults, None), ("template",))
    return template[:_LONGEST_TEMPLATE] if isinstance(template, str) else ""


@rule("tokenizer-incomplete", "error", topic="tokenizer", stage=Stage.HINTS)
def tokenizer_incomplete(model: Model, context: Context) -> Iterator[Problem]:
    """A BPE tokenizer lacks its merges, or in GGUF the name of its pre-tokenizer.

    llama.cpp and the tokenizers library refuse it without merges. Without `tokenizer.ggml.pre`,
    which is a warning, llama.cpp splits text by a default that is wrong for most models, and the
    output is worse.

    Example model.gguf:
        <a tiny llama>
        tokenizer.ggml.model = "gpt2"
        tokenizer.ggml.pre = "llama-bpe"
      + tokenizer.ggml.merges = ["a b"]
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer and (missing := tokenizer.vocabulary.missing_merges):
        yield Problem(
            missing.at,
            f"the BPE tokenizer has no {missing.value}",
            help="export it again from the source model, with a tool that can read its merges",
            severity=tokenizer.severity,
            file=missing.file,
            subject=missing.value,
        )


def _read_vocabulary(context: Context, folder: str, end_text: str | None) -> Vocabulary | None:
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
    for step in elements_of(value_at(processor, ("processors",))) or [processor]:
        ids = [value_at(step, (key, 1)) for key in ("cls", "sep")]
        for piece in elements_of(value_at(step, ("single",))):
            name = str(value_at(piece, ("SpecialToken", "id")))
            ids += elements_of(value_at(step, ("special_tokens", name, "ids")))
        yield from (each for each in ids if type(each) is int)


def elements_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
