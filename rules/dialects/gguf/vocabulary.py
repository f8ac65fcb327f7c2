"""The tokens, merges and chat templates of a GGUF file, in the terms of the shared checks."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import ChatTemplate, Context, Severity, Token, Vocabulary
from qlint.api.tokenizer import DEFAULT_TEMPLATE, BrokenMerge
from qlint.rules.checks.tokenizer.files import CHECK
from qlint.rules.checks.tokenizer.templates import is_marker
from qlint.rules.checks.tokenizer.texts import LONGEST_TEMPLATE, PlainFiles, too_large
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.cursor import as_text
from qlint.rules.dialects.gguf.keys import key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.reading import read_numbers, read_strings, read_text

#: Unknown, control and user-defined. llama.cpp matches no other token whole.
_WHOLE_TYPES = (2, 3, 4)
_BYTE_PAIR = "gpt2"
_LONGEST_FORMAT_NAME = 32


class TypedTokens(NamedTuple):
    #: Those that are matched whole, by their text.
    whole: dict[str, Token]
    #: Those that look like the marker of a turn, and are not.
    plain_markers: dict[str, Token]


def read_vocabulary(gguf: Gguf, severity: Severity | None, context: Context) -> Vocabulary:
    files = PlainFiles(context, CHECK)
    templates = [each._replace(severity=severity) for each in _templates(gguf, files)]
    vocabulary = Vocabulary(
        broken_merge=_broken_merge(gguf), templates=templates, refusals=files.refusals
    )
    typed = context.derive(read_typed_tokens, gguf) if templates else None
    if typed is None:
        return vocabulary
    by_id: dict[int | None, Token] = {token.id: token for token in typed.whole.values()}
    start, end = (by_id.get(gguf.metadata.integer(key)) for key in (keys.BOS, keys.EOS))
    return vocabulary._replace(
        added=typed.whole | typed.plain_markers,
        knows_added=True,
        start_text=start.text if start else None,
        end=end,
    )


def _templates(gguf: Gguf, files: PlainFiles) -> Iterator[ChatTemplate]:
    for key, entry in gguf.metadata.entries.items():
        is_template = key == keys.TEMPLATE or key.startswith(f"{keys.TEMPLATE}.")
        if not is_template or entry["type"] != "string":
            continue
        text = None
        if entry.get("length", 0) > LONGEST_TEMPLATE:
            files.refuse(None, too_large("the chat template", LONGEST_TEMPLATE), key_at(key))
        else:
            text = read_text(gguf, key, files.context)
        if text is None or not _names_a_format(text):
            name = key[len(keys.TEMPLATE) + 1 :] or DEFAULT_TEMPLATE
            yield ChatTemplate(name, text, key_at(key), used_by="runtime")


def _names_a_format(text: str) -> bool:
    """llama.cpp has formats built in, such as "mistral-v7". It takes one for an empty text too."""
    return len(text) <= _LONGEST_FORMAT_NAME and f"_{text}".replace("-", "_").isidentifier()


def read_typed_tokens(gguf: Gguf, context: Context) -> TypedTokens | None:
    """None unless each token has a type."""
    metadata = gguf.metadata
    if metadata.type(keys.TOKENS) != "string[]":
        return None
    if metadata.type(keys.TOKEN_TYPES) not in ("i32[]", "u32[]"):
        return None
    if metadata.length(keys.TOKEN_TYPES) != metadata.length(keys.TOKENS):
        return None
    typed = TypedTokens({}, {})
    types = read_numbers(gguf, keys.TOKEN_TYPES, context)
    for number, raw in enumerate(read_strings(gguf, keys.TOKENS, context)):
        is_whole = types[number] in _WHOLE_TYPES
        if raw and (is_whole or (raw.startswith(b"<") and is_marker(as_text(raw)))):
            token = Token(number, as_text(raw), key_at(keys.TOKEN_TYPES))
            (typed.whole if is_whole else typed.plain_markers)[token.text] = token
    return typed


def _broken_merge(gguf: Gguf) -> BrokenMerge | None:
    broken = gguf.metadata.entries.get(keys.MERGES, {}).get("broken")
    if broken is None or gguf.metadata.text(keys.TOKENIZER) != _BYTE_PAIR:
        return None
    absent = broken["text"].replace(" ", "", 1) if " " in broken["text"] else None
    at = key_at(keys.MERGES)
    return BrokenMerge(broken["index"], absent, broken["count"], at, severity="warning")
