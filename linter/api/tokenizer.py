"""A model's tokenizer in one vocabulary, whether it lies in the model's file or beside it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from qlint.api.inventory import Item
from qlint.api.paths import Path
from qlint.api.problems import Raised, Severity
from qlint.api.settings import ModelSettings, Setting

DEFAULT_TEMPLATE = "default"


class Token(NamedTuple):
    id: int
    text: str
    at: Path
    #: The neighbour that `at` lies in, when it is not the manifest itself.
    file: str | None = None
    #: Its line, in a file of plain text.
    span: tuple[int, int] | None = None


class Misnumbered(NamedTuple):
    """A token with the id that is written for it, and the id that it really has."""

    token: Token
    actual: int


class BrokenMerge(NamedTuple):
    """The first merge that does not fit the vocabulary."""

    #: From 0.
    number: int
    #: The token that the vocabulary lacks. None if the merge is no pair.
    absent: str | None
    #: How many merges are broken.
    total: int
    at: Path = ()
    file: str | None = None
    span: tuple[int, int] | None = None
    severity: Severity | None = None


class ChatTemplate(NamedTuple):
    name: str
    #: None if it is there, but cannot be read.
    text: str | None
    #: Empty if it has its file to itself.
    at: Path
    file: str | None = None
    #: "runtime" is one with a template engine of its own. None for a copy that another hides.
    used_by: Literal["tokenizer", "processor", "runtime"] | None = "tokenizer"
    #: Replaces that of a syntax error, if the loader is not known.
    severity: Severity | None = None


class SpecialId(NamedTuple):
    """An id that a config gives a role, and the finding for it if there is no such token."""

    setting: Setting
    severity: Severity = "warning"
    subject: str | None = None
    help: str | None = "take the id from this model's tokenizer"


class Vocabulary(NamedTuple):
    """What rules need of the tokens, so that the many thousands of them need not be kept."""

    #: The token with the greatest id among those that ordinary text is made of.
    last: Token | None = None
    #: How many tokens there are without the added ones, if all are known.
    size: int | None = None
    #: By their text.
    added: Mapping[str, Token] = {}
    #: Whether `added` lists all the tokens that are matched whole.
    knows_added: bool = False
    start_text: str | None = None
    #: The token that ends an answer, at the place that names it so.
    end: Token | None = None
    #: The ids that are put into every text.
    inserted: Collection[int] = ()
    #: The length that every text is cut to.
    truncation: Setting | None = None
    #: For a BPE tokenizer without merges, the key that is absent and the place to report it.
    missing_merges: Setting | None = None
    broken_merge: BrokenMerge | None = None
    #: Two tokens with one id.
    shared_id: tuple[Token, Token] | None = None
    #: The first added token that the loader gives another id.
    renumbered: Misnumbered | None = None
    #: The first token that is put into every text under a wrong id.
    misinserted: Misnumbered | None = None
    #: The text of the end token, and of that for unknown words, if there is no such token.
    missing_end: Setting | None = None
    missing_unknown: Setting | None = None
    #: Whether the normalizer puts text into lower case, and an option that overrides it.
    lowercases: Setting | None = None
    lowercase_option: Setting | None = None
    templates: Sequence[ChatTemplate] = ()
    #: By a template's name for it, such as "bos_token", each special token that is not set.
    unset_roles: Mapping[str, Setting] = {}
    #: What keeps a file or a template from being read.
    refusals: Sequence[Raised] = ()

    @property
    def chat_template(self) -> str:
        """The text of the tokenizer's default template."""
        used = (each for each in self.templates if each.used_by in ("tokenizer", "runtime"))
        return next((each.text or "" for each in used if each.name == DEFAULT_TEMPLATE), "")


class Tokenizer(NamedTuple):
    """The tokens, and how a model uses them. Pass fields by keyword."""

    #: Where the size of the vocabulary and the context length are taken from.
    settings: ModelSettings = ModelSettings()
    #: Where `tokenizer.json` and its like lie, such as "../". They then fill `vocabulary`.
    #: None if the model holds its tokens itself.
    folder: str | None = ""
    vocabulary: Vocabulary = Vocabulary()
    #: By default, the largest in the inventory that has a usual name.
    embedding: Item | None = None
    #: False for a part of a model, such as an adapter. The files are then only validated.
    is_whole: bool = True
    #: False if the size in `settings` counts outputs alone, as in speech recognition.
    embeds_tokens: bool = True
    #: Ids that stand for an image or a sound, and are replaced before the embedding is read.
    placeholders: Collection[int] = ()
    #: Replaces that of a fault in the tokens, if the model's own code or loader may cope with it.
    severity: Severity | None = None
    special_ids: Sequence[SpecialId] = ()
    #: The number of tokens that the loader itself holds the special ids to, if it does.
    enforced_size: Setting | None = None
    #: One setting for each id that ends generation.
    stop_ids: Sequence[Setting] = ()
    #: The config that the stop ids are taken from, if nothing in it stops generation.
    file_without_stop_ids: str | None = None
    stop_strings: Collection[str] = ()
    #: False if the runtime formats a chat by a template of its own, and not by the tokenizer's.
    follows_chat_template: bool = True
    #: True for a model that continues its input, and so needs the end of it.
    continues_prompts: bool = False

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> "Tokenizer":
        """The files beside a model, which is taken to generate text if it has an end id."""
        ids = (*settings.padding_ids, *settings.start_ids, *settings.end_ids)
        return cls(
            settings,
            special_ids=[SpecialId(each) for each in ids],
            stop_ids=settings.end_ids,
            continues_prompts=bool(settings.end_ids),
        )
