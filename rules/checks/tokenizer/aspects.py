"""A tokenizer's files as aspects: its tokens, how it splits a text, and its chat templates."""

from collections.abc import Iterator
from typing import Any

from qlint.api import Aspect, Context, Setting, Unreadable, value_at
from qlint.api.aspects import COMPARISON, TOKENS, unwritten
from qlint.rules.checks.settings.aspects import own_aspects
from qlint.rules.checks.tokenizer.files import elements_of
from qlint.rules.companions import (
    ADDED_TOKENS,
    CHAT_TEMPLATE,
    SPECIAL_TOKENS,
    TOKENIZER_CONFIG,
    TOKENIZER_FILES,
    TOKENIZER_JSON,
)
from qlint.rules.readers.sentencepiece import read_pieces

MERGES = "merges"
DEFAULT_TEMPLATE = "default"
_STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_ROLES = ("bos_token", "eos_token", "pad_token", "unk_token", "cls_token", "sep_token")
_OPTIONS = ("add_bos_token", "add_eos_token", "add_prefix_space", "do_lower_case", "padding_side")
_SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model")
_VOCABULARY_FILES = (TOKENIZER_JSON.name, "vocab.json", "vocab.txt", *_SENTENCEPIECE_FILES)
_MORE_TEMPLATES = "additional_chat_templates"


def tokenizer_aspects(context: Context, folder: str = "") -> Iterator[Aspect]:
    names = context.neighbours.names(folder)
    if names.isdisjoint(_VOCABULARY_FILES):
        yield unwritten(TOKENS, None, None, "tokenizer")
    if not any(each.name in names for each in TOKENIZER_FILES):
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
    file = folder + "vocab.json"
    tokens = _by_id(context.neighbours.data(file, COMPARISON))
    if not tokens:
        file = folder + "vocab.txt"
        tokens = dict(enumerate(_lines(context, file)))
    if tokens:
        yield Aspect(TOKENS, Setting(added | tokens, (), file), "tokenizer")
    file = folder + "merges.txt"
    if merges := [line for line in _lines(context, file) if not line.startswith("#version")]:
        yield Aspect(MERGES, Setting(merges, (), file), "tokenizer")
    for name in _SENTENCEPIECE_FILES:
        if content := context.neighbours.whole(folder + name, COMPARISON):
            from hashlib import sha256  # a plain check does without

            digest = Setting(sha256(content).hexdigest()[:12], (), folder + name)
            yield Aspect(f"the digest of {name}", digest, "tokenizer")
            if name == "tokenizer.model":  # the classes of other names move pieces to other ids
                yield from _piece_aspects(content, folder + name, added, context)


def _text(context: Context, file: str) -> str | None:
    content = context.neighbours.whole(file, COMPARISON)
    return None if content is None else content.decode(errors="replace")


def _lines(context: Context, file: str) -> list[str]:
    """A token may hold the other characters that `splitlines` splits at."""
    text = _text(context, file)
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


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
    files = {DEFAULT_TEMPLATE: folder + CHAT_TEMPLATE.name}
    for name in sorted(context.neighbours.names(folder + _MORE_TEMPLATES)):
        files[name.removesuffix(".jinja")] = f"{folder}{_MORE_TEMPLATES}/{name}"
    for name, file in files.items():
        if (text := _text(context, file)) is not None:
            yield template_aspect(name, Setting(text, (), file))
        elif context.neighbours.state(file).kind != "missing":
            return
    settings_file, older_file = folder + TOKENIZER_CONFIG.name, folder + "chat_template.json"
    older = context.neighbours.data(older_file, COMPARISON)
    for file, config in ((older_file, older), (settings_file, settings)):
        if config is None and context.neighbours.state(file).kind != "missing":
            return
        yield from _written_templates(value_at(config, ("chat_template",)), file)
    yield unwritten(DEFAULT_TEMPLATE, "", None if settings is None else settings_file, "template")


def _written_templates(written: Any, file: str) -> Iterator[Aspect]:
    if isinstance(written, str):
        yield template_aspect(DEFAULT_TEMPLATE, Setting(written, ("chat_template",), file))
    for index, entry in enumerate(elements_of(written)):
        if isinstance(text := value_at(entry, ("template",)), str):
            at = "chat_template", index, "template"
            yield template_aspect(str(entry.get("name")), Setting(text, at, file))
