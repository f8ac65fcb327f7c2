"""The tokenizer that a GGUF file carries."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import Cause, Context, Problem, Related, Severity, Stage, plural, quote, rule
from qlint.rules.checks.settings.rules import vocab_size_mismatch
from qlint.rules.checks.tokenizer.ids import token_out_of_range
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.metadata import key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import TOKEN_COUNT, is_for_ollama, settings_of

_NEED_MERGES = ("gpt2", "gemma4")
# Its tokenizer is built into llama.cpp.
_PRE_WITHOUT_MERGES = "kimi-k2"
_ADD_BOS_BY_DEFAULT = ("llama", "bert")
#: -1 without a sign, which converters write for a token that the model does not have.
_NO_TOKEN = 2**32 - 1
_THE_LIST = Related(key_at(keys.TOKENS), "the token list")


class _Vocabulary(NamedTuple):
    size: int
    #: A warning where the model may be for another loader than llama.cpp.
    severity: Severity | None


def _vocabulary(gguf: Gguf, context: Context) -> _Vocabulary | None:
    size = gguf.metadata.length(keys.TOKENS)
    if size is None or gguf.kind not in ("model", "vocabulary") or is_for_ollama(gguf):
        return None
    is_for_llama_cpp = gguf.kind == "vocabulary" or settings_of(gguf, context) is not None
    return _Vocabulary(size, None if is_for_llama_cpp else "warning")


def _trusted_vocabulary(gguf: Gguf, context: Context) -> _Vocabulary | None:
    """None if the embedding has shown the list itself to be of the wrong length."""
    return None if context.reported(Cause.setting(TOKEN_COUNT)) else _vocabulary(gguf, context)


@rule("token-array-mismatch", "error", topic="tokenizer", on=Gguf, stage=Stage.HINTS)
def token_array_mismatch(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A GGUF tokenizer has not one score, or not one type, for each token.

    llama.cpp refuses an array that is too short. One that is too long is a warning: it loads, but
    the entries may belong to other tokens.

    Example model.gguf:
        <a tiny llama>
        tokenizer.ggml.tokens = ["a", "b", "c", "d"]
      - tokenizer.ggml.scores = [0.0, -1.0, -2.0]
      + tokenizer.ggml.scores = [0.0, -1.0, -2.0, -3.0]
    """
    vocabulary = _trusted_vocabulary(gguf, context)
    if vocabulary is None:
        return
    for key in (keys.SCORES, keys.TOKEN_TYPES):
        length = gguf.metadata.length(key)
        if length is not None and length != vocabulary.size:
            yield Problem(
                key_at(key),
                f"{key} has {plural(length, 'entry')} for {plural(vocabulary.size, 'token')}",
                related=(_THE_LIST,),
                severity="warning" if length > vocabulary.size else vocabulary.severity,
                group=length,
            )


@rule("token-duplicate", "error", topic="tokenizer", on=Gguf)
def token_duplicate(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A token is in a GGUF vocabulary twice.

    llama.cpp aborts. The usual cause is an added token that the vocabulary already had. Empty
    tokens may repeat, since the loader renames them.

    Example model.gguf:
        <a tiny llama>
      - tokenizer.ggml.tokens = ["a", "b", "c", "a"]
      + tokenizer.ggml.tokens = ["a", "b", "c", "d"]
    """
    vocabulary = _vocabulary(gguf, context)
    if vocabulary and (repeats := gguf.metadata.entries[keys.TOKENS].get("repeats")):
        message = f"token {repeats['index']}, {quote(repeats['text'])}, repeats an earlier one"
        if repeats["count"] > 1:
            message += f" (and {repeats['count'] - 1} more like it)"
        advice = "give each a text of its own in the tokenizer, and convert the model again"
        yield Problem(key_at(keys.TOKENS), message, help=advice, severity=vocabulary.severity)


@token_out_of_range.also(on=Gguf, stage=Stage.HINTS)
def special_ids(gguf: Gguf, context: Context) -> Iterator[Problem]:
    vocabulary = _trusted_vocabulary(gguf, context)
    if vocabulary is None:
        return
    for key in gguf.metadata.entries:
        is_id = key.startswith("tokenizer.ggml.") and key.endswith("_token_id")
        token = gguf.metadata.integer(key) if is_id else None
        if token is None or token < vocabulary.size:
            continue
        is_needed = key == keys.EOS or (key == keys.BOS and _starts_with_bos(gguf))
        if token == _NO_TOKEN and not is_needed:
            continue
        severity = vocabulary.severity if is_needed and token != _NO_TOKEN else "warning"
        is_read = key in keys.TOKEN_IDS
        yield Problem(
            key_at(key),
            f"{key} is {token}, but there are only {plural(vocabulary.size, 'token')}",
            help="llama.cpp drops it, and uses its default if it has one" if is_read else None,
            related=(_THE_LIST,),
            severity=severity,
            group=("beyond", severity),
        )


def _starts_with_bos(gguf: Gguf) -> bool:
    if keys.ADD_BOS in gguf.metadata:
        return bool(gguf.metadata.value(keys.ADD_BOS))
    return gguf.metadata.text(keys.TOKENIZER) in _ADD_BOS_BY_DEFAULT


@rule("tokenizer-incomplete", "error", topic="tokenizer", on=Gguf)
def tokenizer_incomplete(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """The BPE tokenizer of a GGUF model lacks its merges, or the name of its pre-tokenizer.

    llama.cpp refuses it without merges. Without `tokenizer.ggml.pre`, which is a warning, it
    splits text by a default that is wrong for most models, and the output is worse.

    Example model.gguf:
        <a tiny llama>
        tokenizer.ggml.model = "gpt2"
        tokenizer.ggml.pre = "llama-bpe"
      + tokenizer.ggml.merges = ["a b"]
    """
    vocabulary, kind = _vocabulary(gguf, context), gguf.metadata.text(keys.TOKENIZER)
    if vocabulary is None or kind not in _NEED_MERGES:
        return
    pre, at = gguf.metadata.value(keys.PRE_TOKENIZER), key_at(keys.TOKENIZER)
    if keys.MERGES not in gguf.metadata and pre != _PRE_WITHOUT_MERGES:
        yield Problem(
            at,
            f"the {kind} tokenizer has no {keys.MERGES}",
            help="convert the model again, with a converter that can read its tokenizer.json",
            severity=vocabulary.severity,
            subject=keys.MERGES,
        )
    if kind == "gpt2" and pre in (None, "") and settings_of(gguf, context):
        yield Problem(
            at,
            f"the {kind} tokenizer has no {keys.PRE_TOKENIZER}, so text is split by a default",
            help="the output may be worse: convert the model again with a current converter",
            severity="warning",
            subject=keys.PRE_TOKENIZER,
        )


@vocab_size_mismatch.also(on=Gguf, stage=Stage.HINTS)
def stated_size(gguf: Gguf, context: Context) -> Iterator[Problem]:
    vocabulary, settings = _trusted_vocabulary(gguf, context), settings_of(gguf, context)
    if vocabulary is None or settings is None:
        return
    key, stated = settings.key("vocab_size"), settings.integer("vocab_size")
    if stated not in (None, vocabulary.size):
        yield Problem(
            key_at(key),
            f"{key} is {stated}, but there are {plural(vocabulary.size, 'token')}",
            help="llama.cpp goes by the token list, but other tools read this key",
            severity="warning",
            related=(_THE_LIST,),
        )
