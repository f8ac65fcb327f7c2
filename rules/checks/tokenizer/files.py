"""A tokenizer's files, read as transformers reads them."""

from typing import Any, NamedTuple

from qlint.api import Context, Host, Model, Related, value_at
from qlint.rules.checks.tokenizer.vocabulary import (
    TOKENIZER,
    Token,
    Vocabulary,
    read_companion,
    read_vocabulary,
)
from qlint.rules.companions import (
    ADDED_TOKENS,
    CHAT_TEMPLATE,
    SPECIAL_TOKENS,
    TOKENIZER_CONFIG,
    TOKENIZER_FILES,
)

_SETTINGS = TOKENIZER_CONFIG.name
_SPECIAL_TOKENS = SPECIAL_TOKENS.name
_ADDED_TOKENS = ADDED_TOKENS.name
_TEMPLATE = CHAT_TEMPLATE.name
#: The loader reads these, though no rule parses them.
_UNPARSED = [each.name for each in TOKENIZER_FILES if each.schema is None]
_DECODER = "added_tokens_decoder"
_LONGEST_TEMPLATE = 1 << 20


class EndToken(NamedTuple):
    text: str
    id: int
    named_at: Related


class Tokenizer(NamedTuple):
    host: Host
    #: None without a sound `tokenizer.json`.
    vocabulary: Vocabulary | None
    #: From all the files, by their text.
    added: dict[str, Token]
    end: EndToken | None
    #: Empty if there is none.
    chat_template: str


def read_tokenizer(model: Model, context: Context) -> Tokenizer | None:
    """Use it through `context.derive`. None if there is no tokenizer to check."""
    names = context.neighbours.names()
    if names.isdisjoint((TOKENIZER, _SETTINGS, _SPECIAL_TOKENS, _ADDED_TOKENS)):
        return None
    host = model.describe_host(context)
    if host is None:
        return None
    for name in _UNPARSED:
        if context.neighbours.state(name).kind == "pointer" and context.payloads == "require":
            context.neighbours.whole(name, "tokenizer")  # which reports the pointer
    settings = read_companion(context, TOKENIZER_CONFIG) or {}
    # The two older files count only where the settings do not list the added tokens.
    if _DECODER in settings:
        special, listed = {}, _decoder_tokens(settings[_DECODER])
    else:
        special = read_companion(context, SPECIAL_TOKENS) or {}
        listed = _older_tokens(read_companion(context, ADDED_TOKENS) or {})
    end_file = _SPECIAL_TOKENS if special.get("eos_token") else _SETTINGS
    end_text = _text_of(special.get("eos_token") or settings.get("eos_token"))
    vocabulary = read_vocabulary(context, end_text)
    added = {token.text: token for token in [*listed, *(vocabulary.added if vocabulary else ())]}
    end_id = vocabulary.end_id if vocabulary else None
    if end_text in added:
        end_id = added[end_text].id
    end = None
    if end_text and end_id is not None:
        end = EndToken(end_text, end_id, Related(("eos_token",), "the end token", end_file))
    return Tokenizer(host, vocabulary, added, end, _chat_template(settings, context))


def _text_of(token: str | dict[str, Any] | None) -> str | None:
    return token["content"] if isinstance(token, dict) else token


def _decoder_tokens(decoder: dict[str, Any]) -> list[Token]:
    return [
        Token(int(key), entry["content"], (_DECODER, key), _SETTINGS)
        for key, entry in decoder.items()
    ]


def _older_tokens(ids: dict[str, int]) -> list[Token]:
    return [Token(int(number), text, (text,), _ADDED_TOKENS) for text, number in ids.items()]


def _chat_template(settings: dict[str, Any], context: Context) -> str:
    """The template's own file wins. Of several named templates, the default one is taken."""
    if context.neighbours.state(_TEMPLATE).kind == "file":
        return context.neighbours.read(_TEMPLATE, 0, _LONGEST_TEMPLATE).decode(errors="replace")
    template = settings.get("chat_template")
    if isinstance(template, list):
        defaults = (each for each in template if value_at(each, ("name",)) == "default")
        template = value_at(next(defaults, None), ("template",))
    return template[:_LONGEST_TEMPLATE] if isinstance(template, str) else ""
