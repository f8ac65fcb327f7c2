"""A header's aspects as its source would have them, where llama.cpp's converter rewrites them."""

import re
from collections.abc import Iterator

from qlint.api import Aspect, Context, quote
from qlint.api.aspects import COMPARISON, TOKENS, Aspects, unwritten
from qlint.rules.checks.changes.conversions import (
    conversion_table,
    kept_aspects,
    value_of,
    with_needed,
)
from qlint.rules.checks.tokenizer.aspects import MERGES
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.model import Gguf

_NORMAL = 1
_WORD_START, _BYTE_LEVEL_SPACE = "\u2581", "\u0120"
#: By kind of rope scaling, the tensor that holds it in place of a key.
_SCALING_TENSORS = {"llama3": "rope_freqs.weight", "longrope": "rope_factors_long.weight"}
#: It starts only past the trained context, and llama.cpp has nothing like it.
_DYNAMIC = "dynamic"


def converted_aspects(
    gguf: Gguf, own: Aspects, source: Aspects, context: Context
) -> Iterator[Aspect]:
    rewritten = conversion_table()["gguf"].get(gguf.architecture)
    if rewritten is None:
        cause = f"How {quote(gguf.architecture or '')} is converted is unknown"
        context.skip(COMPARISON, cause, "comparisons of settings")
    own = {**with_needed(own, own.get(("setting", "model_type"))), **_respelled(own, source)}
    if _has_start_id(source):
        own.setdefault(
            ("setting", "start_ids"), unwritten("start_ids", None, None, within=keys.METADATA)
        )
    for aspect in kept_aspects(own, source):
        is_of_tokenizer = aspect.kind != "setting" or aspect.name.endswith("_ids")
        is_copied = rewritten is not None and aspect.name not in rewritten
        is_elsewhere = aspect.name == "rope_scaling" and _keeps_scaling(gguf, source, context)
        if is_of_tokenizer or (is_copied and not is_elsewhere):
            yield aspect


def _has_start_id(source: Aspects) -> bool:
    """The converter passes over a decoder's start, and an id that no token has."""
    ids, size = source.get(("setting", "start_ids")), value_of(source, "setting", "vocabulary")
    members = ids.members if ids and size else ()
    return any(each.at[-1] == "bos_token_id" and each.value < size for each in members)


def _keeps_scaling(gguf: Gguf, source: Aspects, context: Context) -> bool:
    scaling = str(value_of(source, "setting", "rope_scaling"))
    names = {item.name for item in context.inventory(gguf).items}
    return scaling == _DYNAMIC or _SCALING_TENSORS.get(scaling) in names


def _respelled(own: Aspects, source: Aspects) -> Aspects:
    respelled = {}
    for name, respell in ((TOKENS, _source_tokens), (MERGES, _source_merges)):
        aspect = own.get(("tokenizer", name))
        if aspect and aspect.setting.value and value_of(source, "tokenizer", name):
            setting = aspect.setting._replace(value=respell(own, source))
            respelled[aspect.kind, name] = aspect._replace(setting=setting)
    return respelled


def _source_tokens(own: Aspects, source: Aspects) -> dict[int, str]:
    original = value_of(source, "tokenizer", TOKENS)
    types = value_of(own, "tokenizer", keys.TOKEN_TYPES)
    special = (
        {n for n, kind in enumerate(types) if kind != _NORMAL} if isinstance(types, list) else set()
    )
    is_word_piece = value_of(own, "tokenizer", keys.TOKENIZER) == "bert"
    tokens = {}
    for number, text in value_of(own, "tokenizer", TOKENS).items():
        expected = original.get(number, text)
        if is_word_piece:
            text = _word_piece(text, is_special=number in special)
        if text == expected or (number in special and _is_respelling(text, expected)):
            tokens[number] = expected
        elif not re.fullmatch(r"\[PAD\d+\]", text):  # XLM-RoBERTa's padding has moved by one id
            tokens[number] = text
    return tokens


def _word_piece(text: str, *, is_special: bool) -> str:
    """llama.cpp marks the start of a word, and WordPiece its continuation."""
    if text.startswith(_WORD_START):
        return text[1:]
    return text if is_special or re.fullmatch(r"\[.*\]", text) else f"##{text}"


def _is_respelling(text: str, original: str) -> bool:
    """An added token is stored as it decodes."""
    return re.findall("[!-~]", text) == re.findall("[!-~]", original)


def _source_merges(own: Aspects, source: Aspects) -> object:
    """A space within a merged token is written as a byte-level one."""
    merges, original = (value_of(each, "tokenizer", MERGES) for each in (own, source))
    if merges == original or not isinstance(merges, list):
        return merges
    spaced = [[str(m).replace(_BYTE_LEVEL_SPACE, " ") for m in each] for each in (merges, original)]
    return original if spaced[0] == spaced[1] else merges
