"""A GGUF file in the terms that the shared checks ask for."""

from qlint.api import Context, Description, ModelSettings, Shown, ShownSizes, Tokenizer, Whole
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.dialects.gguf.architecture import describe_gguf, gguf_loaded_as
from qlint.rules.dialects.gguf.keys import METADATA, TOKENS, key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import settings_of
from qlint.rules.dialects.gguf.tokenizer import describe_tokenizer


class TranslatedGguf(Gguf):
    def read_settings(self, context: Context) -> ModelSettings | None:
        if self.kind not in ("model", "vocabulary"):
            return None
        values = {key: self.metadata.value(key) for key in self.metadata.entries}
        read = read_config("gguf", values, None, within=METADATA, prefix=self.architecture or "")
        # Without a table, the model may be for another loader than llama.cpp.
        return read if settings_of(self, context) else read._replace(severity="warning")

    def shown_sizes(self, context: Context) -> ShownSizes:
        """llama.cpp goes by the token list, and only other tools read the stated size."""
        count = self.metadata.length(TOKENS)
        if count is None or settings_of(self, context) is None:
            return {}
        return {"vocabulary": [Shown(count, "the token list", key_at(TOKENS), "warning")]}

    def loaded_as(self, context: Context) -> Whole | None:
        return gguf_loaded_as(self, context)

    def describe_architecture(self, context: Context) -> Description | None:
        return describe_gguf(self, context)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)
