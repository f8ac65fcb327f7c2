"""The tokenizer that a GGUF file carries."""

from collections.abc import Iterator

from qlint.api import (
    Cause,
    Context,
    Problem,
    Related,
    Setting,
    Severity,
    SpecialId,
    Stage,
    Tokenizer,
    listing,
    plural,
    quote,
    rule,
)
from qlint.rules.checks.tokenizer.files import read_tokenizer, tokenizer_incomplete
from qlint.rules.checks.tokenizer.ids import TOKEN_COUNT
from qlint.rules.checks.tokenizer.templates import markers_of, sound_templates
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.keys import key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import is_for_ollama, settings_of
from qlint.rules.dialects.gguf.vocabulary import read_typed_tokens, read_vocabulary

_NEED_MERGES = ("gpt2", "gemma4")
# Its tokenizer is built into llama.cpp.
_PRE_WITHOUT_MERGES = "kimi-k2"
_ADD_BOS_BY_DEFAULT = ("llama", "bert")
#: -1 without a sign, which converters write for a token that the model does not have.
_NO_TOKEN = 2**32 - 1
_THE_LIST = Related(key_at(keys.TOKENS), "the token list")


def describe_tokenizer(gguf: Gguf, context: Context) -> Tokenizer | None:
    size = gguf.metadata.length(keys.TOKENS)
    if size is None or gguf.kind not in ("model", "vocabulary") or is_for_ollama(gguf):
        return None
    # A model without a table may be for another loader.
    is_for_llama_cpp = gguf.kind == "vocabulary" or settings_of(gguf, context) is not None
    severity: Severity | None = None if is_for_llama_cpp else "warning"
    vocabulary = read_vocabulary(gguf, severity, context)
    return Tokenizer(
        folder=None,
        vocabulary=vocabulary._replace(missing_merges=_missing_merges(gguf)),
        severity=severity,
        special_ids=list(_special_ids(gguf, severity or "error")),
        enforced_size=Setting(size, key_at(keys.TOKENS)),
    )


def _missing_merges(gguf: Gguf) -> Setting | None:
    is_built_in = gguf.metadata.value(keys.PRE_TOKENIZER) == _PRE_WITHOUT_MERGES
    needs_merges = gguf.metadata.text(keys.TOKENIZER) in _NEED_MERGES and not is_built_in
    if needs_merges and keys.MERGES not in gguf.metadata:
        return Setting(keys.MERGES, key_at(keys.TOKENIZER))
    return None


def _special_ids(gguf: Gguf, if_needed: Severity) -> Iterator[SpecialId]:
    for key in gguf.metadata.entries:
        is_id = key.startswith("tokenizer.ggml.") and key.endswith("_token_id")
        token = gguf.metadata.integer(key) if is_id else None
        is_needed = key == keys.EOS or (key == keys.BOS and _starts_with_bos(gguf))
        if token is None or (token == _NO_TOKEN and not is_needed):
            continue
        is_read = key in keys.TOKEN_IDS
        yield SpecialId(
            Setting(token, key_at(key)),
            if_needed if is_needed and token != _NO_TOKEN else "warning",
            help="llama.cpp drops it, and uses its default if it has one" if is_read else None,
        )


def _starts_with_bos(gguf: Gguf) -> bool:
    if keys.ADD_BOS in gguf.metadata:
        return bool(gguf.metadata.value(keys.ADD_BOS))
    return gguf.metadata.text(keys.TOKENIZER) in _ADD_BOS_BY_DEFAULT


def _trusted_size(gguf: Gguf, context: Context) -> int | None:
    """None if the embedding has shown the list itself to be of the wrong length."""
    if context.reported(Cause.setting(TOKEN_COUNT)) or not context.derive(read_tokenizer, gguf):
        return None
    return gguf.metadata.length(keys.TOKENS)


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
    tokenizer, size = context.derive(read_tokenizer, gguf), _trusted_size(gguf, context)
    if tokenizer is None or size is None:
        return
    for key in (keys.SCORES, keys.TOKEN_TYPES):
        length = gguf.metadata.length(key)
        if length is not None and length != size:
            yield Problem(
                key_at(key),
                f"{key} has {plural(length, 'entry')} for {plural(size, 'token')}",
                related=(_THE_LIST,),
                severity="warning" if length > size else tokenizer.severity,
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
    tokenizer = context.derive(read_tokenizer, gguf)
    if tokenizer and (repeats := gguf.metadata.entries[keys.TOKENS].get("repeats")):
        message = f"token {repeats['index']}, {quote(repeats['text'])}, repeats an earlier one"
        if repeats["count"] > 1:
            message += f" (and {repeats['count'] - 1} more like it)"
        advice = "give each a text of its own in the tokenizer, and convert the model again"
        problem = Problem(key_at(keys.TOKENS), message, help=advice, severity=tokenizer.severity)
        yield problem._replace(covers=(Cause.TOKENS,))


@rule("marker-not-special", "warning", topic="tokenizer", on=Gguf, stage=Stage.HINTS)
def marker_not_special(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A token that the chat template marks turns with has the type of ordinary text.

    llama.cpp matches only control and user-defined tokens whole. It splits any other into pieces,
    so the model is given a prompt unlike those that it was trained on. It repairs a few well-known
    end tokens by itself, but other runtimes do not.

    Example model.gguf:
        <a tiny llama>
        tokenizer.ggml.tokens = ["a", "b", "c", "<|turn|>"]
        tokenizer.chat_template = "<|turn|>{{ messages[0].content }}"
      - tokenizer.ggml.token_type = [1, 1, 1, 1]
      + tokenizer.ggml.token_type = [1, 1, 1, 3]
    """
    markers = [text for each in sound_templates(gguf, context) for text in markers_of(each.outline)]
    typed = context.derive(read_typed_tokens, gguf) if markers else None
    if typed is None:
        return
    plain = [
        typed.plain_markers[text] for text in dict.fromkeys(markers) if text in typed.plain_markers
    ]
    if plain:
        names = listing([f"{quote(token.text)} (token {token.id})" for token in plain])
        yield Problem(
            key_at(keys.TOKEN_TYPES),
            f"the chat template writes {names}, typed as ordinary text and so split into pieces",
            help="mark each as special in the source's tokenizer, and convert the model again",
            subject=plain[0].text,
        )


@tokenizer_incomplete.also(on=Gguf)
def pre_tokenizer_unnamed(gguf: Gguf, context: Context) -> Iterator[Problem]:
    kind, pre = gguf.metadata.text(keys.TOKENIZER), gguf.metadata.value(keys.PRE_TOKENIZER)
    is_unnamed = kind == "gpt2" and pre in (None, "")
    if is_unnamed and context.derive(read_tokenizer, gguf) and settings_of(gguf, context):
        yield Problem(
            key_at(keys.TOKENIZER),
            f"the {kind} tokenizer has no {keys.PRE_TOKENIZER}, so text is split by a default",
            help="the output may be worse: convert the model again with a current converter",
            severity="warning",
            subject=keys.PRE_TOKENIZER,
        )
