"""A checkpoint in the terms that the shared checks ask for."""

from collections.abc import Iterator

from qlint.api import (
    Context,
    Description,
    Model,
    ModelSettings,
    ShownSizes,
    Tokenizer,
    Values,
    Whole,
)
from qlint.rules.dialects.safetensors.architecture import describe_checkpoint
from qlint.rules.dialects.safetensors.container import is_binary
from qlint.rules.dialects.safetensors.model import Checkpoint, Header, Index, UnfetchedCheckpoint
from qlint.rules.dialects.safetensors.peft.adapter import adapter_sets_apart
from qlint.rules.dialects.safetensors.roles import checkpoint_loaded_as
from qlint.rules.dialects.safetensors.settings import checkpoint_settings, checkpoint_sizes
from qlint.rules.dialects.safetensors.stored_values import locate_values
from qlint.rules.dialects.safetensors.tokenizer import describe_tokenizer


class TranslatedCheckpoint(Checkpoint):
    def read_settings(self, context: Context) -> ModelSettings | None:
        return checkpoint_settings(self, context)

    def shown_sizes(self, context: Context) -> ShownSizes:
        return checkpoint_sizes(self, context)

    def loaded_as(self, context: Context) -> Whole | None:
        return checkpoint_loaded_as(self, context)

    def describe_architecture(self, context: Context) -> Description | None:
        return describe_checkpoint(self, context)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)

    def sets_apart(self, name: str, context: Context) -> bool:
        return adapter_sets_apart(self, name, context)


class TranslatedPointer(TranslatedCheckpoint, UnfetchedCheckpoint):
    pass


class TranslatedHeader(TranslatedCheckpoint, Header):
    def locate_values(self, context: Context) -> Iterator[Values]:
        return locate_values(self, context)


class TranslatedIndex(TranslatedCheckpoint, Index):
    pass


def build(context: Context) -> Model:
    if is_binary(context.name, context.neighbours):
        return TranslatedHeader(context)
    return TranslatedIndex(context)
