"""The ids of tokens, and those that a config gives a role, against the size of the vocabulary."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.api import (
    Cause,
    Context,
    Model,
    Problem,
    Related,
    Setting,
    Stage,
    Token,
    Tokenizer,
    plural,
    quote,
    rule,
    show,
)
from qlint.rules.checks.tensors.parts import embeddings, row_count, with_most_rows
from qlint.rules.checks.tokenizer.files import CHECK, TOKENIZER, read_tokenizer, vocabulary_file

#: What architecture tables call the length of the token list in a model's own file.
TOKEN_COUNT = "token_count"
#: Bounds the searches of the chat template, when a tokenizer adds thousands of tokens.
_MOST_SEARCHED = 256


class _Limit(NamedTuple):
    size: int
    phrase: str
    source: str
    stated_at: Related


@rule("token-out-of-range", "error", topic="tokenizer", stage=Stage.HINTS)
def token_out_of_range(model: Model, context: Context) -> Iterator[Problem]:
    """The tokenizer has an id for which the embedding has no row.

    The model loads, and crashes on the first text that holds such a token. It is an error for an
    ordinary token, the end token, and one that the post-processor or the chat template inserts. Any
    other added token is a warning. Spare rows are normal. Where no embedding can be seen, the size
    in the config stands in for the rows.

    The special ids of a `gguf` file and of `genai_config.json` are reported here too. Their end
    token is an error, and so is a start token that llama.cpp adds.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 2}
    Example tokenizer.json:
      - {"model": {"vocab": {"a": 0, "b": 1, "c": 2}}}
      + {"model": {"vocab": {"a": 0, "b": 1}}}
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer is None or not tokenizer.is_whole:
        return
    if tokenizer.enforced_size:
        yield from special_ids_beyond(tokenizer, model, context)
    if tokenizer.folder is not None:
        yield from _tokens_beyond(tokenizer, model, context)


@rule("special-id-out-of-range", "warning", topic="tokenizer", stage=Stage.HINTS)
def special_id_out_of_range(model: Model, context: Context) -> Iterator[Problem]:
    """A special token's id in a model's config lies past the end of the vocabulary.

    It was left over from another tokenizer. The model can never produce such an end token, and
    fails when it is fed such a start or padding token. It is an error for `pad_token_id` in the
    checkpoints of the Llama and BERT families, which then do not load. Negative ids stand for none,
    and pass. In `gguf` and `genai_config.json`, this fault is `token-out-of-range`.

    Example config.json:
      - {"model_type": "acme", "vocab_size": 4, "eos_token_id": 50256}
      + {"model_type": "acme", "vocab_size": 4, "eos_token_id": 3}
    Example model.safetensors:
        {"model.embed_tokens.weight": {"dtype": "F16", "shape": [4, 2], "data_offsets": [0, 16]}}
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer and not tokenizer.enforced_size:
        yield from special_ids_beyond(tokenizer, model, context)


@rule("end-token-unknown", "error", topic="tokenizer", stage=Stage.LAST)
def end_token_unknown(model: Model, context: Context) -> Iterator[Problem]:
    """The end token that the tokenizer's settings name is in no vocabulary.

    transformers appends it as a new token. If the embedding has no row for that, a text that holds
    it crashes the model. If there is a spare row it is a warning: the model never writes that
    token. It is a warning too for a model that does not generate. If a stop id lies in the spare
    rows, the model was trained with the appended token, and passes.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"architectures": ["TinyForCausalLM"], "vocab_size": 2, "eos_token_id": 1}
    Example tokenizer.json:
        {"model": {"vocab": {"a": 0, "</s>": 1}}}
    Example tokenizer_config.json:
      - {"eos_token": "<|im_end|>"}
      + {"eos_token": "</s>"}
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer is None or not tokenizer.is_whole:
        return
    vocabulary, end = tokenizer.vocabulary, tokenizer.vocabulary.missing_end
    if end is None or vocabulary.renumbered or vocabulary.broken_merge:
        return
    new_id = max([vocabulary.size or 0, *(token.id + 1 for token in vocabulary.added.values())])
    limit = _limit(tokenizer, model, context) if tokenizer.embeds_tokens else None
    generates = bool(tokenizer.stop_ids) or tokenizer.continues_prompts
    message = f"the end token {quote(end.value)} is in no vocabulary, so it is appended"
    problem = Problem(
        end.at,
        f"{message} as {show(new_id)}, which does not stop generation",
        help="name the end token that the model was trained with",
        severity="warning",
        file=end.file,
        subject=end.value,
    )
    if limit and new_id >= limit.size:
        yield problem._replace(
            message=f"{message} as {show(new_id)}, but {limit.phrase}",
            related=(limit.stated_at,),
            severity=tokenizer.severity if generates else "warning",
        )
    elif tokenizer.stop_ids and all(each.value < new_id for each in tokenizer.stop_ids):
        yield problem


def special_ids_beyond(tokenizer: Tokenizer, model: Model, context: Context) -> Iterator[Problem]:
    if tokenizer.enforced_size:
        limit = _stated_limit(tokenizer.enforced_size, context)
    elif tokenizer.settings.vocabulary:
        limit = _limit(tokenizer, model, context)
    else:
        return
    for special in tokenizer.special_ids:
        setting = special.setting
        if limit and setting.value >= limit.size:
            yield Problem(
                setting.at,
                f"{setting.key} is {show(setting.value)}, "
                f"but the ids of the vocabulary end at {show(limit.size - 1)}",
                help=special.help,
                related=(limit.stated_at,),
                severity=special.severity,
                file=setting.file,
                subject=special.subject,
                group="special ids",
                covers=(Cause.setting(setting.key),),
            )


def _limit(tokenizer: Tokenizer, model: Model, context: Context) -> _Limit | None:
    """Where the rows and the config differ, the greater counts: that fault has its own rule."""
    embedding = tokenizer.embedding or with_most_rows(context.derive(embeddings, model))
    rows, declared = row_count(embedding) if embedding else None, tokenizer.settings.vocabulary
    if embedding is None or rows is None:
        return _stated_limit(declared, context) if declared else None
    if declared and declared.value > rows:
        return _as_limit(declared)
    # The tensor goes unnamed, so that the variants of a model give one finding.
    place = Related(embedding.written.dimension_at(0), "the rows", embedding.file)
    return _Limit(rows, f"the embedding has {plural(rows, 'row')}", "the embedding", place)


def _stated_limit(size: Setting, context: Context) -> _Limit | None:
    """None if the size itself is reported as wrong."""
    is_wrong = context.reported(Cause.setting(size.key), Cause.setting(TOKEN_COUNT))
    return None if is_wrong else _as_limit(size)


def _as_limit(size: Setting) -> _Limit:
    place = Related(size.at, "the vocabulary's size", size.file)
    name = "the width of the logits" if isinstance(size.at[-1], int) else size.key
    return _Limit(size.value, f"{name} is {show(size.value)}", name, place)


def _tokens_beyond(tokenizer: Tokenizer, model: Model, context: Context) -> Iterator[Problem]:
    limit = _limit(tokenizer, model, context) if tokenizer.embeds_tokens else None
    if limit is None:
        context.skip(CHECK, "The size of the token embedding is unknown", "token id checks")
        return
    if vocabulary_file(context, tokenizer.folder or "") is None:
        context.skip(CHECK, f"No {TOKENIZER}", "checks of ordinary token ids")
    last = tokenizer.vocabulary.last
    beyond = [
        token
        for token in tokenizer.vocabulary.added.values()
        if token.id >= limit.size and token.id not in tokenizer.placeholders
    ]
    if last and last.id >= limit.size:
        what = f"the token {quote(last.text)}"
        advice = "the tokenizer belongs to another model, or the embedding was not resized for it"
        yield _problem(last, limit, tokenizer, what, advice, is_used=True)
    elif beyond:
        yield _added_beyond(sorted(beyond), limit, tokenizer)
    elif last:
        context.verified(f"token ids against {limit.source}")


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
    return _problem(token, limit, tokenizer, what, advice, is_used=use is not None)


def _use_of(token: Token, tokenizer: Tokenizer) -> str | None:
    vocabulary = tokenizer.vocabulary
    if token.id in vocabulary.inserted:
        return "every text gets"
    if tokenizer.stop_ids and vocabulary.end and token.id == vocabulary.end.id:
        return "ends generation"
    # Added runs of spaces or of line breaks are in any template, as its layout.
    is_in_template = token.text.strip() and token.text in vocabulary.chat_template
    return "the chat template uses" if is_in_template else None


def _problem(
    token: Token, limit: _Limit, tokenizer: Tokenizer, what: str, advice: str, *, is_used: bool
) -> Problem:
    return Problem(
        token.at,
        f"{what} has the id {show(token.id)}, but {limit.phrase}",
        help=advice,
        related=(limit.stated_at,),
        severity=tokenizer.severity if is_used else "warning",
        file=token.file,
        span=token.span,
        subject=token.text,
        covers=(Cause.token(token.text),),
    )
