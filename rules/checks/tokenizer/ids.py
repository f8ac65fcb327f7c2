"""The tokenizer's ids against the rows of the embedding."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import Context, Host, Model, Problem, Related, Stage, plural, quote, rule, show
from qlint.rules.checks.tokenizer.files import Tokenizer, read_tokenizer
from qlint.rules.checks.tokenizer.vocabulary import CHECK, TOKENIZER, Token

#: Bounds the searches of the chat template, when a tokenizer adds thousands of tokens.
_MOST_SEARCHED = 256


class _Limit(NamedTuple):
    rows: int
    phrase: str
    source: str
    stated_at: Related


@rule("token-out-of-range", "error", topic="tokenizer", stage=Stage.HINTS)
def token_out_of_range(model: Model, context: Context) -> Iterator[Problem]:
    """The tokenizer has an id for which the embedding has no row.

    The model loads, and crashes on the first text that holds such a token. It is an error for an
    ordinary token, the end token, and one that the post-processor or the chat template inserts. Any
    other added token is a warning. Spare rows are normal. Where no header can be read, `vocab_size`
    stands in for the rows. The special tokens of a `gguf` file and of `genai_config.json` are
    checked too. llama.cpp drops such an id, so in `gguf` only the end token and a start token that
    is added are errors.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 2}
    Example tokenizer.json:
      - {"model": {"vocab": {"a": 0, "b": 1, "c": 2}}}
      + {"model": {"vocab": {"a": 0, "b": 1}}}
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer is None or not tokenizer.host.is_whole:
        return
    host, vocabulary = tokenizer.host, tokenizer.vocabulary
    limit = _limit(host)
    if limit is None:
        context.skip(CHECK, "The size of the token embedding is unknown", "token id checks")
        return
    if context.neighbours.state(TOKENIZER).kind == "missing":
        context.skip(CHECK, f"No {TOKENIZER}", "checks of ordinary token ids")
    last = vocabulary.last if vocabulary else None
    beyond = [
        token
        for token in tokenizer.added.values()
        if token.id >= limit.rows and token.id not in host.placeholders
    ]
    if last and last.id >= limit.rows:
        advice = "the tokenizer belongs to another model, or the embedding was not resized for it"
        yield _problem(last, limit, host, f"the token {quote(last.text)}", advice, is_used=True)
    elif beyond:
        yield _added_beyond(sorted(beyond), limit, tokenizer)
    elif vocabulary:
        context.verified(f"token ids against {limit.source}")


def _limit(host: Host) -> _Limit | None:
    """Where the rows and `vocab_size` differ, the greater counts: that fault has its own rule."""
    rows, declared = host.embedding.rows if host.embedding else None, host.vocab_size
    if host.embedding and rows and (declared is None or declared.value <= rows.value):
        phrase = f"{quote(host.embedding.name)} has {plural(rows.value, 'row')}"
        return _Limit(rows.value, phrase, "the embedding", Related(rows.at, "the rows", rows.file))
    if declared is None:
        return None
    place = Related(declared.at, "the vocabulary's size", declared.file)
    return _Limit(declared.value, f"vocab_size is {show(declared.value)}", "vocab_size", place)


def _added_beyond(tokens: list[Token], limit: _Limit, tokenizer: Tokenizer) -> Problem:
    uses = ((token, _use_of(token, tokenizer)) for token in tokens[:_MOST_SEARCHED])
    token, use = next(((token, use) for token, use in uses if use), (tokens[0], None))
    what = f"the added token {quote(token.text)}"
    if use:
        what += f", which {use},"
    advice = f"resize the embedding to {plural(tokens[-1].id + 1, 'row')}"
    if len(tokens) > 1:
        advice = f"{len(tokens)} added tokens have no row; {advice}"
    if not use:
        advice += ", or keep such tokens out of the input"
    return _problem(token, limit, tokenizer.host, what, advice, is_used=use is not None)


def _use_of(token: Token, tokenizer: Tokenizer) -> str | None:
    if tokenizer.vocabulary and token.id in tokenizer.vocabulary.inserted:
        return "every text gets"
    if tokenizer.host.stops and tokenizer.end and token.id == tokenizer.end.id:
        return "ends generation"
    # Added runs of spaces or of line breaks are in any template, as its layout.
    is_in_template = token.text.strip() and token.text in tokenizer.chat_template
    return "the chat template uses" if is_in_template else None


def _problem(
    token: Token, limit: _Limit, host: Host, what: str, advice: str, *, is_used: bool
) -> Problem:
    return Problem(
        token.at,
        f"{what} has the id {show(token.id)}, but {limit.phrase}",
        help=advice,
        related=(limit.stated_at,),
        severity=None if is_used and not host.may_embed_elsewhere else "warning",
        file=token.file,
        subject=token.text,
    )
