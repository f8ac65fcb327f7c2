"""A GGUF file in the terms that the shared checks ask for."""

from qlint.api import Context, Description, ModelSettings, Tokenizer, Whole
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.dialects.gguf.architecture import describe_gguf, gguf_loaded_as
from qlint.rules.dialects.gguf.metadata import METADATA
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.tokenizer import describe_tokenizer


class TranslatedGguf(Gguf):
    def read_settings(self, context: Context) -> ModelSettings | None:
        if self.kind not in ("model", "vocabulary"):
            return None
        values = {key: self.metadata.value(key) for key in self.metadata.entries}
        return read_config("gguf", values, None, within=METADATA, prefix=self.architecture or "")

    def loaded_as(self, context: Context) -> Whole | None:
        return gguf_loaded_as(self, context)

    def describe_architecture(self, context: Context) -> Description | None:
        return describe_gguf(self, context)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)
