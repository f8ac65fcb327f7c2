"""A tokenizer's files, read as transformers reads them."""

from collections.abc import Iterator
from typing import Any

from qlint.api import Context, Model, Problem, Stage, Token, Tokenizer, Vocabulary, rule, value_at
from qlint.rules.checks.tokenizer.vocabulary import (
    TOKENIZER,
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


def has_tokenizer(context: Context, folder: str = "") -> bool:
    names = context.neighbours.names(folder)
    return not names.isdisjoint((TOKENIZER, _SETTINGS, _SPECIAL_TOKENS, _ADDED_TOKENS))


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
        special, listed = {}, _decoder_tokens(settings[_DECODER], folder + _SETTINGS)
    else:
        special = read_companion(context, SPECIAL_TOKENS, folder) or {}
        ids = read_companion(context, ADDED_TOKENS, folder) or {}
        listed = _older_tokens(ids, folder + _ADDED_TOKENS)
    end_file = _SPECIAL_TOKENS if special.get("eos_token") else _SETTINGS
    end_text = _text_of(special.get("eos_token") or settings.get("eos_token"))
    vocabulary = read_vocabulary(context, folder, end_text) or Vocabulary()
    added = {**{token.text: token for token in listed}, **vocabulary.added}
    end = added.get(end_text, vocabulary.end) if end_text else None
    return vocabulary._replace(
        added=added,
        end=end._replace(at=("eos_token",), file=folder + end_file) if end else None,
        chat_template=_chat_template(settings, folder + _TEMPLATE, context),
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
