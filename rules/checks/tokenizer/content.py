"""A tokenizer against itself: its merges, its ids and its options."""

from collections.abc import Iterator

from qlint.api import (
    Cause,
    Context,
    Model,
    Problem,
    Related,
    Stage,
    Vocabulary,
    plural,
    quote,
    rule,
    show,
)
from qlint.api.engine_rules import input_too_large, syntax_error
from qlint.rules.checks.tokenizer.files import read_tokenizer
from qlint.rules.checks.tokenizer.ids import TOKEN_COUNT

#: It keeps the post-processor of the model that it was distilled from, and never applies it.
_WITHOUT_POST_PROCESSOR = "model2vec"


def _vocabulary(model: Model, context: Context) -> Vocabulary:
    tokenizer = context.derive(read_tokenizer, model)
    return tokenizer.vocabulary if tokenizer else Vocabulary()


def _refusals(rule_id: str, model: Model, context: Context) -> list[Problem]:
    return [each.problem for each in _vocabulary(model, context).refusals if each.rule == rule_id]


@syntax_error.also(on=Model, stage=Stage.HINTS)
def tokenizer_file_unreadable(model: Model, context: Context) -> Iterator[Problem]:
    yield from _refusals(syntax_error.id, model, context)


@input_too_large.also(on=Model, stage=Stage.HINTS)
def tokenizer_file_too_large(model: Model, context: Context) -> Iterator[Problem]:
    yield from _refusals(input_too_large.id, model, context)


@rule("merge-invalid", "error", topic="tokenizer", stage=Stage.LAST)
def merge_invalid(model: Model, context: Context) -> Iterator[Problem]:
    """A merge is not a pair of tokens, or makes a token that the vocabulary lacks.

    The tokenizers library refuses the file. The usual causes are a token that was deleted or
    renamed, and the merges of another tokenizer. In GGUF it is a warning: llama.cpp loads the
    file, and splits or drops the text that such a merge applies to.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 3}
    Example tokenizer.json:
      - {"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": [["a", "b"]]}}
      + {"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}}
    """
    merge = _vocabulary(model, context).broken_merge
    if merge is None or context.reported(Cause.TOKENS, Cause.setting(TOKEN_COUNT)):
        return
    if merge.absent is None:
        message = f"merge {merge.number + 1} is not a pair of tokens"
    else:
        message = f"merge {merge.number + 1} needs {quote(merge.absent)}, which is no token"
    if merge.total > 1:
        message += f" (and {plural(merge.total - 1, 'more merge')} like it)"
    yield Problem(
        merge.at,
        message,
        help="take the merges and the vocabulary from the same tokenizer",
        severity=merge.severity,
        file=merge.file,
        span=merge.span,
        subject="merges",
    )


@rule("token-id-repeated", "error", topic="tokenizer", stage=Stage.HINTS)
def token_id_repeated(model: Model, context: Context) -> Iterator[Problem]:
    """Two tokens of a vocabulary have the same id.

    The tokenizer loads without a word. The model cannot tell the two apart, and one of them is
    decoded as the other. Gaps between the ids are normal.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 3}
    Example tokenizer.json:
      - {"model": {"vocab": {"a": 0, "b": 1, "c": 1}}}
      + {"model": {"vocab": {"a": 0, "b": 1, "c": 2}}}
    """
    if shared := _vocabulary(model, context).shared_id:
        token, other = shared
        yield Problem(
            token.at,
            f"the token {quote(token.text)} has the id {show(token.id)}, "
            f"and so has {quote(other.text)}",
            help="give each token the id that the model was trained with",
            related=(Related(other.at, "the other token", other.file),),
            file=token.file,
            subject=token.text,
        )


@rule("added-token-renumbered", "error", topic="tokenizer", stage=Stage.LAST)
def added_token_renumbered(model: Model, context: Context) -> Iterator[Problem]:
    """An added token in `tokenizer.json` does not get the id that is written for it.

    The loader gives it the id that it has in the vocabulary, or else the next free one, without a
    word. So when a token is deleted, all that were added after it move to other rows.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 8}
    Example tokenizer.json:
      - {"added_tokens": [{"id": 5, "content": "<|end|>"}],
      + {"added_tokens": [{"id": 2, "content": "<|end|>"}],
         "model": {"vocab": {"a": 0, "b": 1}}}
    """
    vocabulary = _vocabulary(model, context)
    if vocabulary.renumbered is None or _has_lost_a_token(vocabulary):
        return
    token, actual = vocabulary.renumbered
    # An ordinary token that is out of range has moved the added ones.
    suspects = (token, vocabulary.last or token)
    if not context.reported(*(Cause.token(each.text) for each in suspects)):
        yield Problem(
            token.at,
            f"the added token {quote(token.text)} has the id {show(token.id)}, "
            f"but the loader gives it {show(actual)}",
            help="new tokens are numbered in order, from the end of the vocabulary: "
            "restore any that was deleted, or correct the id",
            file=token.file,
            subject=token.text,
        )


def _has_lost_a_token(vocabulary: Vocabulary) -> bool:
    return bool(vocabulary.broken_merge or vocabulary.missing_unknown or vocabulary.shared_id)


@rule("post-processor-id-mismatch", "warning", topic="tokenizer", stage=Stage.LAST)
def post_processor_id_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """The post-processor inserts a token under another id than the vocabulary gives it.

    The id counts and the name does not, so every text starts or ends with the wrong token.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 3}
    Example tokenizer.json:
      - {"post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 1]},
      + {"post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 1]},
         "model": {"vocab": {"[CLS]": 0, "[SEP]": 1, "a": 2}}}
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer is None or tokenizer.vocabulary.misinserted is None:
        return
    model_type, vocabulary = tokenizer.settings.model_type, tokenizer.vocabulary
    if model_type and model_type.value == _WITHOUT_POST_PROCESSOR:
        return
    token, actual = tokenizer.vocabulary.misinserted
    if vocabulary.renumbered or vocabulary.shared_id or context.reported(Cause.token(token.text)):
        return
    yield Problem(
        token.at,
        f"the post-processor inserts {show(token.id)} for {quote(token.text)}, "
        f"but that token is {show(actual)}",
        help=f"write {show(actual)}",
        file=token.file,
        subject=token.text,
    )


@rule("unknown-token-missing", "error", topic="tokenizer", stage=Stage.HINTS)
def unknown_token_missing(model: Model, context: Context) -> Iterator[Problem]:
    """A WordPiece vocabulary lacks the token that stands for unknown words.

    The tokenizer loads, and raises an error at the first word that it cannot spell. An added token
    of that name does not help.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 2}
    Example tokenizer.json:
      - {"model": {"type": "WordPiece", "unk_token": "<unk>", "vocab": {"[UNK]": 0, "a": 1}}}
      + {"model": {"type": "WordPiece", "unk_token": "[UNK]", "vocab": {"[UNK]": 0, "a": 1}}}
    """
    if missing := _vocabulary(model, context).missing_unknown:
        yield Problem(
            missing.at,
            f"the token for unknown words, {quote(missing.value)}, is not in the vocabulary",
            help="name the token that the vocabulary has for them",
            file=missing.file,
            subject=missing.value,
        )


@rule("lowercase-mismatch", "warning", topic="tokenizer", stage=Stage.HINTS)
def lowercase_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """`do_lower_case` in `tokenizer_config.json` contradicts the normalizer in `tokenizer.json`.

    BERT's tokenizer classes follow the first, and other runtimes the second. If the vocabulary has
    no capitals, a word that keeps its own becomes unknown. The generic classes ignore the option,
    and pass.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"model.embed_tokens.weight": "a.safetensors"}}
    Example config.json:
        {"vocab_size": 1}
    Example tokenizer.json:
        {"normalizer": {"type": "BertNormalizer", "lowercase": true}, "model": {"vocab": {"a": 0}}}
    Example tokenizer_config.json:
      - {"tokenizer_class": "BertTokenizer", "do_lower_case": false}
      + {"tokenizer_class": "BertTokenizer", "do_lower_case": true}
    """
    vocabulary = _vocabulary(model, context)
    option, normalizer = vocabulary.lowercase_option, vocabulary.lowercases
    if option and normalizer and option.value != normalizer.value:
        yield Problem(
            option.at,
            f"{option.key} is {show(option.value)}, "
            f"but the normalizer's lowercase is {show(normalizer.value)}",
            help="set both as the model was trained",
            related=(Related(normalizer.at, "the normalizer", normalizer.file),),
            file=option.file,
        )
