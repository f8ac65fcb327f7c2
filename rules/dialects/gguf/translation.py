"""A GGUF file in the terms that the shared checks ask for."""

from qlint.api import Context, Description, Whole
from qlint.rules.dialects.gguf.architecture import describe_gguf, gguf_loaded_as
from qlint.rules.dialects.gguf.model import Gguf


class TranslatedGguf(Gguf):
    def loaded_as(self, context: Context) -> Whole | None:
        return gguf_loaded_as(self, context)

    def describe_architecture(self, context: Context) -> Description | None:
        return describe_gguf(self, context)
