"""A model's settings in one vocabulary, whichever config they are written in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from qlint.api.paths import Path


class Setting(NamedTuple):
    """A value, and where it is written."""

    value: Any
    at: Path
    #: The neighbour that `at` lies in, when it is not the manifest itself.
    file: str | None = None

    @property
    def key(self) -> str:
        """Its name in its own file, for messages."""
        return next(step for step in reversed(self.at) if isinstance(step, str))


class ModelSettings(NamedTuple):
    """Of a model with several towers, the text model's. Pass fields by keyword.

    A setting is None if it is absent, or not of its type. Sizes are positive integers.
    """

    model_type: Setting | None = None
    layers: Setting | None = None
    #: The layers for multi-token prediction, which follow the counted ones.
    extra_layers: Setting | None = None
    width: Setting | None = None
    feed_forward: Setting | None = None
    heads: Setting | None = None
    kv_heads: Setting | None = None
    head_size: Setting | None = None
    experts: Setting | None = None
    experts_used: Setting | None = None
    vocabulary: Setting | None = None
    context_length: Setting | None = None
    rope_base: Setting | None = None
    epsilon: Setting | None = None
    #: Whether the output head is the token embedding.
    tied: Setting | None = None
    #: One setting for each id, wherever it is written.
    start_ids: Sequence[Setting] = ()
    end_ids: Sequence[Setting] = ()
    padding_ids: Sequence[Setting] = ()
