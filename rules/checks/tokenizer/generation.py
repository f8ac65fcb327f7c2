"""What the tokenizer of a generative model must agree with: the stop ids, and the context."""

import re
from collections.abc import Iterator

from qlint.api import (
    Cause,
    Context,
    Model,
    Problem,
    Related,
    Stage,
    Stops,
    listing,
    quote,
    rule,
    show,
)
from qlint.rules.checks.tokenizer.files import Tokenizer, read_tokenizer
from qlint.rules.checks.tokenizer.vocabulary import TOKENIZER, TRUNCATION

# A token such as <|eot_id|> straight after a message's content, with only syntax between them.
_AFTER_CONTENT = r"""content(?:trim|strip|[-\s'"\]|+~(){}.]){1,40}(<[^<>\s]{1,60}>)"""


@rule("end-token-unlisted", "warning", topic="tokenizer", stage=Stage.LAST)
def end_token_unlisted(model: Model, context: Context) -> Iterator[Problem]:
    """The tokenizer's end token is not among the ids that stop generation.

    The model ends its answer with that token, and generation runs on to the length limit. The
    stop ids are `eos_token_id` in `generation_config.json`, or else in `config.json`, and for MLC
    the conversation template's `stop_token_ids`. A stop string that spells the token will do.

    It is a note if the end token is listed, but the chat template ends turns with another: base
    models often ship with a template that they were not trained on.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"architectures": ["TinyForCausalLM"], "vocab_size": 3}
    Example generation_config.json:
      - {"eos_token_id": 1}
      + {"eos_token_id": [1, 2]}
    Example tokenizer_config.json:
        {"eos_token": "<|im_end|>"}
    Example tokenizer.json:
        {"model": {"vocab": {"a": 0, "</s>": 1, "<|im_end|>": 2}}}
    """
    tokenizer = context.derive(read_tokenizer, model)
    stops = tokenizer.host.stops if tokenizer else None
    if tokenizer is None or stops is None or context.reported(Cause.setting(str(stops.at[-1]))):
        return
    end = tokenizer.end
    if end and end.id not in stops.ids and end.text not in stops.strings:
        yield Problem(
            stops.at,
            f"{_stopping(stops)}, but the tokenizer's end token {quote(end.text)} is {end.id}",
            help=f"add {end.id}, or generation runs on past the end of an answer",
            related=(end.named_at,),
            file=stops.file,
            subject=end.text,
        )
    elif end:
        context.verified("the end token against the stop ids")
        yield from _turn_end_unlisted(tokenizer, stops, end.text)


def _stopping(stops: Stops) -> str:
    return f"generation stops at {listing([show(each) for each in stops.ids], limit=6)}"


def _turn_end_unlisted(tokenizer: Tokenizer, stops: Stops, end_text: str) -> Iterator[Problem]:
    template, ids = tokenizer.chat_template, set(stops.ids)
    if not tokenizer.host.follows_chat_template or "eos_token" in template:
        return
    tokens = set(re.findall(r"<[^<>\s]{1,60}>", template)) & tokenizer.added.keys()
    if end_text in template or any(
        tokenizer.added[text].id in ids or text in stops.strings for text in tokens
    ):
        return
    turn_ends = tokens.intersection(re.findall(_AFTER_CONTENT, template))
    if len(turn_ends) == 1:
        token = tokenizer.added[turn_ends.pop()]
        yield Problem(
            stops.at,
            f"{_stopping(stops)}, but the chat template ends a turn with {quote(token.text)}, "
            f"which is {token.id}",
            help=f"if the model was trained to chat, add {token.id}",
            severity="note",
            file=stops.file,
            subject=token.text,
        )


@rule("tokenizer-truncates", "warning", topic="tokenizer", stage=Stage.HINTS)
def tokenizer_truncates(model: Model, context: Context) -> Iterator[Problem]:
    """The tokenizer of a generative model cuts every text short of the model's context.

    Saving a tokenizer after calibration or training keeps the `truncation` that it was last called
    with. transformers sets its own on each call, but a runtime that loads `tokenizer.json` directly
    drops part of a long prompt without a word. Encoders and encoder-decoders may truncate.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"architectures": ["TinyForCausalLM"], "vocab_size": 1, "max_position_embeddings": 8192}
    Example tokenizer.json:
      - {"truncation": {"max_length": 512, "strategy": "LongestFirst", "stride": 0},
      + {"truncation": null,
         "model": {"vocab": {"a": 0}}}
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer is None or tokenizer.vocabulary is None or not tokenizer.host.continues_prompts:
        return
    length, window = tokenizer.vocabulary.max_length, tokenizer.host.context_length
    if length is None or (window and length >= window.value):
        return
    message = f"the tokenizer cuts every text to {show(length)} tokens"
    yield Problem(
        TRUNCATION,
        f"{message}, but the model takes {show(window.value)}" if window else message,
        help='set "truncation" to null',
        related=(Related(window.at, "the model's context", window.file),) if window else (),
        file=TOKENIZER,
    )
