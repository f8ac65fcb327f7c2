"""A tokenizer's files, read as transformers reads them.

`tokenizer.json` is often a hundred times the size of a manifest. Searching it for repeated keys,
holding it to its schema and keeping its data all cost too much. So it is parsed plainly and
summarised, and the careful reading only names a fault.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jiter

from qlint.api import (
    Companion,
    Context,
    Model,
    Neighbours,
    Problem,
    Setting,
    Stage,
    Token,
    Tokenizer,
    Unreadable,
    Vocabulary,
    rule,
    value_at,
)
from qlint.rules.checks.tokenizer.texts import (
    PlainFiles,
    find_templates,
    in_file,
    line_span,
    lines_of,
)
from qlint.rules.checks.tokenizer.vocabulary import (
    MERGES_HEADER,
    Malformed,
    TokenTable,
    find_broken_merge,
    summarise,
    summarise_json,
    table_of_list,
    table_of_map,
)
from qlint.rules.companions import (
    ADDED_TOKENS,
    MERGES_TXT,
    SENTENCEPIECE_FILES,
    SPECIAL_TOKENS,
    TOKENIZER_CONFIG,
    TOKENIZER_FILES,
    TOKENIZER_JSON,
    VOCAB_JSON,
    VOCAB_TXT,
)
from qlint.rules.readers import sentencepiece

TOKENIZER = TOKENIZER_JSON.name
CHECK = "tokenizer"
VOCABULARY_FILES = (TOKENIZER_JSON, VOCAB_JSON, VOCAB_TXT, *SENTENCEPIECE_FILES)

_DECODER = "added_tokens_decoder"
_CLASS = "tokenizer_class"
_ROLES = ("bos_token", "eos_token", "pad_token", "unk_token", "mask_token")
# Families of tokenizer classes, as `_family` spells them. Other classes give the same file names
# other meanings, and know tokens that are in no file.
_GENERIC = ("pretrained", "tokenizersbackend")
_BYTE_PAIR = (
    *("gpt2", "gptj", "gptneo", "gptneox", "gptbigcode", "opt", "codegen", "qwen2", "qwen3"),
    *("roberta", "bart", "longformer", "led", "deberta", "clip", "whisper"),
)
_WORD_PIECE = ("bert", "distilbert", "electra", "mobilebert", "convbert", "layoutlm", "mpnet")
_SENTENCEPIECE = ("llama", "mistral", "gemma", "t5")


class _Settings(NamedTuple):
    """What the small files say of the tokenizer."""

    data: dict[str, Any]
    file: str
    #: The text of each special token that is named. It is None where the file says null.
    roles: dict[str, Setting]
    added: list[Token]
    family: str

    def text_of(self, role: str) -> str | None:
        return self.roles[role].value if role in self.roles else None


def has_tokenizer(context: Context, folder: str = "") -> bool:
    names = context.neighbours.names(folder)
    return any(each.name in names for each in TOKENIZER_FILES)


def vocabulary_file(context: Context, folder: str, family: str = "") -> Companion | None:
    """The one that the loader reads."""
    own: tuple[Companion, ...] = ()
    if family in _WORD_PIECE:
        own = (VOCAB_TXT,)
    elif family in _SENTENCEPIECE:
        own = SENTENCEPIECE_FILES
    for each in (TOKENIZER_JSON, *own, *VOCABULARY_FILES):
        if context.neighbours.state(folder + each.name).kind != "missing":
            return each
    return None


def read_tokenizer(model: Model, context: Context) -> Tokenizer | None:
    """What the dialect describes, with the tokens of its files. Use it through `context.derive`."""
    tokenizer = model.describe_tokenizer(context)
    if tokenizer is None or tokenizer.folder is None:
        return tokenizer
    if not has_tokenizer(context, tokenizer.folder):
        return tokenizer._replace(folder=None)
    vocabulary = _read_files(tokenizer.folder, tokenizer.settings.model_type, context)
    return tokenizer._replace(vocabulary=vocabulary)


def _read_files(folder: str, model_type: Setting | None, context: Context) -> Vocabulary:
    for each in (*VOCABULARY_FILES, MERGES_TXT):  # other loaders read those that are passed over
        is_pointer = context.neighbours.state(folder + each.name).kind == "pointer"
        if is_pointer and context.payloads == "require":
            context.neighbours.whole(folder + each.name, CHECK)  # which reports the pointer
    config = read_companion(context, TOKENIZER_CONFIG, folder)
    settings = _read_settings(config or {}, folder, model_type, context)
    if config is None and context.neighbours.state(settings.file).kind != "missing":
        settings = settings._replace(family="")
    files, source = PlainFiles(context, CHECK), vocabulary_file(context, folder, settings.family)
    vocabulary = _read_vocabulary(source, files, folder, settings) or Vocabulary()
    is_from_json = source is TOKENIZER_JSON and vocabulary.size is not None
    knows_class = settings.family in (*_BYTE_PAIR, *_WORD_PIECE, *_SENTENCEPIECE)
    added = {**{token.text: token for token in settings.added}, **vocabulary.added}
    end, named_end = None, settings.roles.get("eos_token")
    if named_end and named_end.value and (token := added.get(named_end.value, vocabulary.end)):
        end = token._replace(at=named_end.at, file=named_end.file, span=None)
    knows_all = vocabulary.size is not None and (is_from_json or knows_class)
    lacks_end = knows_all and end is None and settings.text_of("eos_token")
    return vocabulary._replace(
        added=added,
        knows_added=is_from_json or bool(settings.data.get(_DECODER)),
        start_text=settings.text_of("bos_token"),
        end=end,
        missing_end=named_end if lacks_end else None,
        lowercase_option=_lowercase_option(settings),
        templates=list(find_templates(files, folder, config)),
        unset_roles=_unset_roles(settings, context.neighbours.names(folder)),
        refusals=files.refusals,
    )


def _read_settings(
    config: dict[str, Any], folder: str, model_type: Setting | None, context: Context
) -> _Settings:
    file = folder + TOKENIZER_CONFIG.name
    roles = _roles(config, file)
    # The two older files count only where the settings do not list the added tokens.
    if _DECODER in config:
        added = _decoder_tokens(config[_DECODER], file)
    else:
        special = read_companion(context, SPECIAL_TOKENS, folder) or {}
        older_roles = _roles(special, folder + SPECIAL_TOKENS.name)
        roles |= {role: token for role, token in older_roles.items() if token.value}
        ids = read_companion(context, ADDED_TOKENS, folder) or {}
        added = _older_tokens(ids, folder + ADDED_TOKENS.name)
    return _Settings(config, file, roles, added, _family(config, model_type, context))


def _roles(config: dict[str, Any], file: str) -> dict[str, Setting]:
    return {
        role: Setting(_text_of(config[role]), (role,), file) for role in _ROLES if role in config
    }


def _family(config: dict[str, Any], model_type: Setting | None, context: Context) -> str:
    """The tokenizer's class in short, such as "gpt2". If it is not named, the model decides."""
    if "auto_map" in config:
        return ""
    name = config.get(_CLASS)
    if not name and model_type and model_type.file:
        model_config = context.neighbours.data(model_type.file, "config")
        name = value_at(model_config, (_CLASS,)) or model_type.value
    return str(name).removesuffix("Fast").removesuffix("Tokenizer").replace("_", "").lower()


def _lowercase_option(settings: _Settings) -> Setting | None:
    value = settings.data.get("do_lower_case")
    if isinstance(value, bool) and settings.family not in _GENERIC:
        return Setting(value, ("do_lower_case",), settings.file)
    return None


def _unset_roles(settings: _Settings, names: frozenset[str]) -> dict[str, Setting]:
    """A class of a model's own has defaults for the tokens that go unnamed."""
    unset = {role: token for role, token in settings.roles.items() if token.value is None}
    if settings.family in _GENERIC and SPECIAL_TOKENS.name not in names:
        unnamed = (role for role in _ROLES if role not in settings.roles)
        unset |= {role: Setting(None, (), settings.file) for role in unnamed}
    return unset


def _text_of(token: str | dict[str, Any] | None) -> str | None:
    return token["content"] if isinstance(token, dict) else token


def _decoder_tokens(decoder: dict[str, Any], file: str) -> list[Token]:
    return [
        Token(int(key), entry["content"], (_DECODER, key), file) for key, entry in decoder.items()
    ]


def _older_tokens(ids: dict[str, int], file: str) -> list[Token]:
    return [Token(int(number), text, (text,), file) for text, number in ids.items()]


@rule("tokenizer-incomplete", "error", topic="tokenizer", stage=Stage.HINTS)
def tokenizer_incomplete(model: Model, context: Context) -> Iterator[Problem]:
    """A BPE tokenizer lacks its merges, or in GGUF the name of its pre-tokenizer.

    llama.cpp and the tokenizers library refuse it without merges. Without `tokenizer.ggml.pre`,
    which is a warning, llama.cpp splits text by a default that is wrong for most models, and the
    output is worse.

    Example model.gguf:
        <a tiny llama>
        tokenizer.ggml.model = "gpt2"
        tokenizer.ggml.pre = "llama-bpe"
        tokenizer.ggml.tokens = ["a", "b", "c", "ab"]
      + tokenizer.ggml.merges = ["a b"]
    """
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer and (missing := tokenizer.vocabulary.missing_merges):
        yield Problem(
            missing.at,
            f"the BPE tokenizer has no {missing.value}",
            help="export it again from the source model, with a tool that can read its merges",
            severity=tokenizer.severity,
            file=missing.file,
            subject=missing.value,
        )


def _read_vocabulary(
    source: Companion | None, files: PlainFiles, folder: str, settings: _Settings
) -> Vocabulary | None:
    """None if the file is absent or faulty. A fault is reported, and a pointer is a skip."""
    if source is None:
        return None
    if source is TOKENIZER_JSON:
        return _read_tokenizer_json(files.context, folder, settings.text_of("eos_token"))
    if source is VOCAB_JSON:
        return _read_vocab_json(files, folder, settings)
    if source is VOCAB_TXT:
        return _read_vocab_txt(files, folder + source.name, settings)
    return _read_sentencepiece(files, folder + source.name, settings)


def _summarise_older(table: TokenTable, end_text: str | None, settings: _Settings) -> Vocabulary:
    """The mask is no ordinary token, and BART's summarisers have no row for it."""
    mask = table.find(settings.text_of("mask_token") or "<mask>")
    return summarise(table, end_text, [mask, *settings.added] if mask else settings.added)


def _read_vocab_json(files: PlainFiles, folder: str, settings: _Settings) -> Vocabulary | None:
    context, file = files.context, folder + VOCAB_JSON.name
    is_byte_pair = settings.family in _BYTE_PAIR
    if is_byte_pair:
        ids = read_companion(context, VOCAB_JSON, folder)
    else:
        ids = context.neighbours.data(file, CHECK)
    try:
        table = table_of_map(ids, (), file)
    except Malformed:
        if ids is not None:
            _skip_layout(context, file)
        return None
    vocabulary = _summarise_older(table, settings.text_of("eos_token"), settings)
    if not is_byte_pair:
        return vocabulary
    merges_file = folder + MERGES_TXT.name
    if context.neighbours.state(merges_file).kind == "missing":
        return vocabulary._replace(missing_merges=Setting(MERGES_TXT.name, (), file))
    text = files.text(merges_file) or ""
    merges = lines_of(text)
    headers = int(text.startswith(MERGES_HEADER))
    if broken := find_broken_merge(merges[headers:], table):
        span = in_file(text, line_span(text, headers + broken.number + 1))
        return vocabulary._replace(broken_merge=broken._replace(file=merges_file, span=span))
    return vocabulary


def _read_vocab_txt(files: PlainFiles, file: str, settings: _Settings) -> Vocabulary | None:
    content = files.text(file)
    if content is None:
        return None

    def place(number: int, text: str) -> Token:
        return Token(number, text, (), file, in_file(content, line_span(content, number + 1)))

    table = table_of_list([line.rstrip(" \t") for line in lines_of(content)], place)
    vocabulary = _summarise_older(table, settings.text_of("eos_token"), settings)
    unknown = settings.roles.get("unk_token", Setting("[UNK]", (), file))
    if settings.family in _WORD_PIECE and unknown.value and unknown.value not in table.ids:
        return vocabulary._replace(missing_unknown=unknown)
    return vocabulary


def _read_sentencepiece(files: PlainFiles, file: str, settings: _Settings) -> Vocabulary | None:
    content = files.content(file, sentencepiece.MOST_BYTES)
    if content is None:
        return None
    try:
        pieces = sentencepiece.read_pieces(content)
    except Unreadable as why:
        files.refuse(file, why)
        return None
    if pieces is None:
        _skip_layout(files.context, file)
        return None
    table = table_of_list(pieces, lambda number, text: Token(number, text, (), file))
    # Other classes may move the pieces to other ids.
    end_text = settings.text_of("eos_token") if settings.family in _SENTENCEPIECE else None
    return _summarise_older(table, end_text, settings)


def _read_tokenizer_json(context: Context, folder: str, end_text: str | None) -> Vocabulary | None:
    neighbours, file = context.neighbours, folder + TOKENIZER
    vocabulary = neighbours.remember(
        (file, end_text), lambda: _read_plainly(neighbours, file, end_text)
    )
    if vocabulary is not None:
        return vocabulary
    data = read_companion(context, TOKENIZER_JSON, folder)
    if data is None:
        return None
    try:
        return summarise_json(data, file, end_text)
    except Malformed:
        _skip_layout(context, file)
        return None


def _skip_layout(context: Context, file: str) -> None:
    context.skip(CHECK, f"{file} has an unknown layout", "tokenizer checks")


def read_companion(context: Context, companion: Companion, folder: str) -> dict[str, Any] | None:
    """A file that fits its schema. What keeps it from being used is reported or skipped."""
    name = folder + companion.name
    data = context.neighbours.data(name, CHECK)
    if data is None and not _is_null(context.neighbours, name):
        return None
    if context.neighbours.validate(companion._replace(name=name)):
        context.skip(CHECK, f"{name} does not fit its schema", "tokenizer checks")
        return None
    return data if isinstance(data, dict) else None


def _is_null(neighbours: Neighbours, name: str) -> bool:
    """`neighbours.data` gives None for the JSON value null too."""
    return neighbours.state(name).kind == "file" and neighbours.read(name, 0, 64).strip() == b"null"


def _read_plainly(neighbours: Neighbours, file: str, end_text: str | None) -> Vocabulary | None:
    raw = neighbours.whole(file, CHECK)
    if raw is None:
        return None
    try:
        # Few strings repeat, so looking them up costs more than it saves.
        return summarise_json(jiter.from_json(raw, cache_mode="none"), file, end_text)
    except (ValueError, Malformed):
        return None
