"""A tensor cache in the terms that the shared checks ask for."""

from qlint.api import Context, Description, ModelSettings, ShownSizes, Tally, Tokenizer
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.architecture import describe_cache
from qlint.rules.dialects.tensor_cache.chat_config import cache_sizes
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.tally import tally_of
from qlint.rules.dialects.tensor_cache.tokenizer import describe_tokenizer


class TranslatedCache(TensorCache):
    def read_settings(self, context: Context) -> ModelSettings | None:
        if not isinstance(self.config, dict):
            return None
        return read_config("mlc", self.config, CONFIG_NAME)

    def shown_sizes(self, context: Context) -> ShownSizes:
        return cache_sizes(self, context)

    def describe_architecture(self, context: Context) -> Description | None:
        return describe_cache(self, context)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)

    def tally(self, context: Context) -> Tally:
        return tally_of(self, context)
