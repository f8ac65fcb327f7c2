"""What a dialect says of the model that a tokenizer serves."""

from collections.abc import Collection
from typing import NamedTuple

from qlint.api.paths import Path


class Stated(NamedTuple):
    """A number, and where it is written."""

    value: int
    at: Path
    #: None for the manifest itself.
    file: str | None


class Embedding(NamedTuple):
    name: str
    #: None if no header could be read.
    rows: Stated | None


class Stops(NamedTuple):
    """What ends generation."""

    ids: list[int]
    at: Path
    file: str
    strings: Collection[str] = ()


class Host(NamedTuple):
    """Whatever is unknown, or does not apply to this kind of model, keeps its default."""

    #: False for a part of a model, such as an adapter. The tokenizer is then only validated.
    is_whole: bool = True
    embedding: Embedding | None = None
    vocab_size: Stated | None = None
    #: Ids that stand for an image or a sound, and are replaced before the embedding is read.
    placeholders: Collection[int] = ()
    #: True if the model's own code may embed some tokens in another way.
    may_embed_elsewhere: bool = False
    stops: Stops | None = None
    #: False if the runtime formats a chat by a template of its own, and not by the tokenizer's.
    follows_chat_template: bool = True
    #: True for a model that continues its input, and so needs the end of it.
    continues_prompts: bool = False
    context_length: Stated | None = None
