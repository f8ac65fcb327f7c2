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
    Token,
    Tokenizer,
    listing,
    quote,
    rule,
    show,
)
from qlint.api.problems import Former
from qlint.rules.checks.tokenizer.configs import key_path
from qlint.rules.checks.tokenizer.files import read_tokenizer

# A token such as <|eot_id|> straight after a message's content, with only syntax between them.
_AFTER_CONTENT = r"""content(?:trim|strip|[-\s'"\]|+~(){}.]){1,40}(<[^<>\s]{1,60}>)"""


@rule("end-token-unlisted", "warning", topic="tokenizer", stage=Stage.LAST)
def end_token_unlisted(model: Model, context: Context) -> Iterator[Problem]:
    """The tokenizer's end token is not among the ids that stop generation.

    The model ends its answer with that token, and generation runs on to the length limit. The
    stop ids are `eos_token_id` in `generation_config.json`, or those in the config of MLC,
    onnxruntime-genai or Genie. `config.json` counts only if there is no `generation_config.json`.
    A stop string that spells the token will do.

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
    if tokenizer and tokenizer.file_without_stop_ids:
        yield from _never_stops(tokenizer, tokenizer.file_without_stop_ids)
    if tokenizer is None or tokenizer.vocabulary.end is None or not tokenizer.stop_ids:
        return
    end, first = tokenizer.vocabulary.end, tokenizer.stop_ids[0]
    if context.reported(*(Cause.setting(each.key) for each in tokenizer.stop_ids)):
        return
    ids = listing([show(each.value) for each in tokenizer.stop_ids], limit=6)
    if not _stops_at(end, tokenizer):
        yield Problem(
            key_path(first),
            f"generation stops at {ids}, "
            f"but the tokenizer's end token {quote(end.text)} is {end.id}",
            help=f"add {end.id}, or generation runs on past the end of an answer",
            related=(Related(end.at, "the end token", end.file),),
            file=first.file,
            subject=end.text,
        )
        return
    context.verified("the end token against the stop ids")
    if token := _unlisted_turn_end(tokenizer, end):
        yield Problem(
            key_path(first),
            f"generation stops at {ids}, "
            f"but the chat template ends a turn with {quote(token.text)}, which is {token.id}",
            help=f"if the model was trained to chat, add {token.id}",
            severity="note",
            file=first.file,
            subject=token.text,
        )


def _never_stops(tokenizer: Tokenizer, file: str) -> Iterator[Problem]:
    end, unused = tokenizer.vocabulary.end, tokenizer.settings.end_ids
    if end:
        meant, place = end.id, Related(end.at, "the end token", end.file)
    elif unused:
        meant, place = unused[0].value, Related(unused[0].at, "this is not used", unused[0].file)
    else:
        return
    former_files = tuple(each.file for each in unused[:1])
    yield Problem(
        ("eos_token_id",),
        "there is no eos_token_id, so generation does not stop at the end of an answer",
        help=f'add "eos_token_id": {show(meant)}; beside this file, config.json does not count',
        related=(place,),
        file=file,
        subject=end.text if end else "eos_token_id",
        formerly=(Former(end_token_unlisted.id, end.text, former_files),) if end and unused else (),
    )


def _stops_at(token: Token, tokenizer: Tokenizer) -> bool:
    is_listed = any(each.value == token.id for each in tokenizer.stop_ids)
    return is_listed or token.text in tokenizer.stop_strings


def _unlisted_turn_end(tokenizer: Tokenizer, end: Token) -> Token | None:
    template, added = tokenizer.vocabulary.chat_template, tokenizer.vocabulary.added
    if not tokenizer.follows_chat_template or "eos_token" in template or end.text in template:
        return None
    texts = set(re.findall(r"<[^<>\s]{1,60}>", template)) & added.keys()
    if any(_stops_at(added[text], tokenizer) for text in texts):
        return None
    turn_ends = texts.intersection(re.findall(_AFTER_CONTENT, template))
    return added[turn_ends.pop()] if len(turn_ends) == 1 else None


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
    if tokenizer is None or not tokenizer.continues_prompts:
        return
    length, window = tokenizer.vocabulary.truncation, tokenizer.settings.context_length
    if length is None or (window and length.value >= window.value):
        return
    message = f"the tokenizer cuts every text to {show(length.value)} tokens"
    yield Problem(
        length.at,
        f"{message}, but the model takes {show(window.value)}" if window else message,
        help='set "truncation" to null',
        related=(Related(window.at, "the model's context", window.file),) if window else (),
        file=length.file,
    )
