"""A tokenizer's files as aspects: its tokens, how it splits a text, and its chat templates."""

from collections.abc import Iterator
from typing import Any

from qlint.api import Aspect, Context, Setting, Unreadable, value_at
from qlint.api.aspects import COMPARISON, TOKENS, unwritten
from qlint.api.tokenizer import DEFAULT_TEMPLATE as DEFAULT_TEMPLATE
from qlint.rules.checks.settings.aspects import own_aspects
from qlint.rules.checks.tokenizer.files import VOCABULARY_FILES, has_tokenizer
from qlint.rules.checks.tokenizer.texts import PlainFiles, find_templates, lines_of
from qlint.rules.checks.tokenizer.vocabulary import MERGES_HEADER, elements_of
from qlint.rules.companions import (
    ADDED_TOKENS,
    MERGES_TXT,
    SENTENCEPIECE_FILES,
    SPECIAL_TOKENS,
    TOKENIZER_CONFIG,
    TOKENIZER_JSON,
    VOCAB_JSON,
    VOCAB_TXT,
)
from qlint.rules.readers.sentencepiece import read_pieces

MERGES = "merges"
_STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_ROLES = ("bos_token", "eos_token", "pad_token", "unk_token", "cls_token", "sep_token")
_OPTIONS = ("add_bos_token", "add_eos_token", "add_prefix_space", "do_lower_case", "padding_side")


def tokenizer_aspects(context: Context, folder: str = "") -> Iterator[Aspect]:
    names = context.neighbours.names(folder)
    if names.isdisjoint(each.name for each in VOCABULARY_FILES):
        yield unwritten(TOKENS, None, None, "tokenizer")
    if not has_tokenizer(context, folder):
        return
    settings_file = folder + TOKENIZER_CONFIG.name
    settings = context.neighbours.data(settings_file, COMPARISON)
    added = _added_tokens(settings, context, folder)
    if TOKENIZER_JSON.name in names:
        yield from _fast_aspects(context, folder + TOKENIZER_JSON.name, added)
    else:
        yield from _slow_aspects(context, folder, added)
    yield from _role_aspects(settings, settings_file)
    special_file = folder + SPECIAL_TOKENS.name
    yield from _role_aspects(context.neighbours.data(special_file, COMPARISON), special_file)
    yield from _template_aspects(settings, context, folder)


def template_aspect(name: str, setting: Setting) -> Aspect:
    """Jinja reads every line ending alike, and drops the last one."""
    text = setting.value.replace("\r\n", "\n").removesuffix("\n")
    return Aspect(name, setting._replace(value=text), "template")


def _members(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _by_id(vocab: Any) -> dict[int, str]:
    """Unigram lists pairs of a token and its score, and the others map a token to its id."""
    if isinstance(vocab, list):
        return {number: str(value_at(pair, (0,))) for number, pair in enumerate(vocab)}
    return {number: text for text, number in _members(vocab).items() if type(number) is int}


def _added_tokens(settings: Any, context: Context, folder: str) -> dict[int, str]:
    listed = _members(value_at(settings, ("added_tokens_decoder",)))
    older = _by_id(context.neighbours.data(folder + ADDED_TOKENS.name, COMPARISON))
    return older | {
        int(key): str(value_at(entry, ("content",)))
        for key, entry in listed.items()
        if key.isdecimal() and len(key) < 20
    }


def _fast_aspects(context: Context, file: str, added: dict[int, str]) -> Iterator[Aspect]:
    data = context.neighbours.data(file, COMPARISON)
    vocab = value_at(data, ("model", "vocab"))
    if vocab is None:
        return
    tokens = added | _by_id(vocab)
    for entry in elements_of(data.get("added_tokens")):
        if type(number := value_at(entry, ("id",))) is int:
            tokens[number] = str(entry.get("content"))
    yield Aspect(TOKENS, Setting(tokens, ("model", "vocab"), file), "tokenizer")
    if pairs := elements_of(data["model"].get(MERGES)):
        merges = [" ".join(map(str, each)) if isinstance(each, list) else each for each in pairs]
        yield Aspect(MERGES, Setting(merges, ("model", MERGES), file), "tokenizer")
    options = {key: value for key, value in data["model"].items() if key not in ("vocab", MERGES)}
    yield from own_aspects(options, file, ("model",), "tokenizer")
    for step in _STEPS:
        at = (step,) if step in data else ()
        yield Aspect(step, Setting(_step_types(data.get(step)), at, file), "tokenizer")
        yield from own_aspects(data.get(step), file, (step,), "tokenizer")


def _step_types(step: Any) -> list[str]:
    """A sequence stands for its members."""
    if not isinstance(step, dict):
        return []
    if step.get("type") != "Sequence":
        return [str(step.get("type"))]
    members = (member for value in step.values() for member in elements_of(value))
    return [name for member in members for name in _step_types(member)]


def _slow_aspects(context: Context, folder: str, added: dict[int, str]) -> Iterator[Aspect]:
    files = PlainFiles(context, COMPARISON)
    file = folder + VOCAB_JSON.name
    tokens = _by_id(context.neighbours.data(file, COMPARISON))
    if not tokens:
        file = folder + VOCAB_TXT.name
        tokens = dict(enumerate(lines_of(files.text(file))))
    if tokens:
        yield Aspect(TOKENS, Setting(added | tokens, (), file), "tokenizer")
    file = folder + MERGES_TXT.name
    lines = lines_of(files.text(file))
    if merges := [line for line in lines if not line.startswith(MERGES_HEADER)]:
        yield Aspect(MERGES, Setting(merges, (), file), "tokenizer")
    for name in (each.name for each in SENTENCEPIECE_FILES):
        if content := context.neighbours.whole(folder + name, COMPARISON):
            from hashlib import sha256  # a plain check does without

            digest = Setting(sha256(content).hexdigest()[:12], (), folder + name)
            yield Aspect(f"the digest of {name}", digest, "tokenizer")
            if name == "tokenizer.model":  # the classes of other names move pieces to other ids
                yield from _piece_aspects(content, folder + name, added, context)


def _piece_aspects(
    content: bytes, file: str, added: dict[int, str], context: Context
) -> Iterator[Aspect]:
    """For holding against a list of tokens. Between two such files, the digest speaks."""
    try:
        pieces = read_pieces(content)
    except Unreadable:
        context.skip(COMPARISON, f"{file} does not parse", "comparisons of tokens")
        return
    if pieces:
        yield unwritten(TOKENS, dict(enumerate(pieces)) | added, file, "tokenizer")


def _role_aspects(settings: Any, file: str) -> Iterator[Aspect]:
    for key in (*_ROLES, *_OPTIONS):
        value = value_at(settings, (key,))
        if value is not None:
            text = value.get("content") if isinstance(value, dict) else value
            yield Aspect(key, Setting(text, (key,), file), "tokenizer")


def _template_aspects(settings: Any, context: Context, folder: str) -> Iterator[Aspect]:
    """A template's own file wins, as it does in the loader."""
    for template in find_templates(PlainFiles(context, COMPARISON), folder, settings):
        if template.text is None:
            return
        yield template_aspect(template.name, Setting(template.text, template.at, template.file))
    settings_file = None if settings is None else folder + TOKENIZER_CONFIG.name
    yield unwritten(DEFAULT_TEMPLATE, "", settings_file, "template")
