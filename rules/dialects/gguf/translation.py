"""A GGUF file in the terms that the shared checks ask for."""

from collections.abc import Iterator, Sequence

from qlint.api import (
    Aspect,
    Context,
    Description,
    Fidelity,
    Key,
    ModelSettings,
    Path,
    Shown,
    ShownSizes,
    SourceKind,
    Tokenizer,
    Weight,
    Whole,
)
from qlint.api.aspects import Aspects
from qlint.rules.checks.architecture.description import skip_architecture
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.dialects.gguf.architecture import layer_number
from qlint.rules.dialects.gguf.aspects import header_aspects
from qlint.rules.dialects.gguf.converted_aspects import converted_aspects
from qlint.rules.dialects.gguf.keys import METADATA, TOKENS, key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import SCHEME, UNSOUND, GgufSettings, settings_of
from qlint.rules.dialects.gguf.tokenizer import describe_tokenizer

_EPSILONS = ("attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon")


class TranslatedGguf(Gguf):
    def read_settings(self, context: Context) -> ModelSettings | None:
        if self.kind not in ("model", "vocabulary"):
            return None
        values = {key: self.metadata.value(key) for key in self.metadata.entries}
        settings = settings_of(self, context)
        if settings:
            for name in _EPSILONS:
                if not settings.is_read(name):
                    values.pop(settings.key(name), None)
        read = read_config("gguf", values, None, within=METADATA, prefix=self.architecture or "")
        if settings is None:
            # Without a table, the model may be for another loader than llama.cpp.
            return read._replace(severity="warning", rope_base=None)
        rope_base = read.rope_base if settings.rotates else None
        return read._replace(rope_base=rope_base, checks_epsilon=True)

    def shown_sizes(self, context: Context) -> ShownSizes:
        """llama.cpp goes by the token list, and only other tools read the stated size."""
        count = self.metadata.length(TOKENS)
        if count is None or settings_of(self, context) is None:
            return {}
        return {"vocabulary": [Shown(count, "the token list", key_at(TOKENS), "warning")]}

    def loaded_as(self, context: Context) -> Whole | None:
        """The rules that need no table are for a model that has none: a table may allow a gap."""
        if self.kind == "adapter":
            return "adapter"
        has_layers = self.kind == "model" and f"{self.architecture}.block_count" in self.metadata
        return "model" if has_layers and settings_of(self, context) is None else None

    def converted_from(self, context: Context) -> SourceKind | None:
        return "checkpoint" if self.kind == "model" else None

    def describe_architecture(self, context: Context) -> Description | None:
        settings = settings_of(self, context)
        if settings is None or context.reported(UNSOUND):
            return None
        if settings.integer("expert_count") == 1:
            # The inventory drops leading axes of 1, and the tables have one for the experts.
            skip_architecture(context, "The model has a single expert")
            return None
        written = settings.keys_by_name()

        def key_of(key: Key) -> str:
            return written.get(key[0], settings.key(key[0]))

        def place(key: Key) -> Path:
            return key_at(key_of(key)) if key else METADATA

        def label(key: Key) -> str:
            return f"the length of {TOKENS}" if key_of(key) == TOKENS else key_of(key)

        values = {**settings.values(), "has_trunk": _has_trunk(settings, self, context)}
        return Description(SCHEME, settings.architecture, values, place=place, label=label)

    def aspects(self, context: Context) -> Iterator[Aspect]:
        return header_aspects(self, context)

    def kept_aspects(self, own: Aspects, source: Aspects, context: Context) -> Iterator[Aspect]:
        return converted_aspects(self, own, source, context)

    def weights(self, context: Context) -> Sequence[Weight]:
        from qlint.rules.dialects.gguf.weights import gguf_weights

        return gguf_weights(self, context)

    def compare_with_source(self, context: Context) -> Fidelity:
        from qlint.rules.checks.conversion.comparison.run import compare_by_name

        return compare_by_name(self, context, "gguf", self.architecture)

    def describe_tokenizer(self, context: Context) -> Tokenizer | None:
        return describe_tokenizer(self, context)


def _has_trunk(settings: GgufSettings, gguf: Gguf, context: Context) -> bool:
    """False for a draft model, which has only the layers that predict further tokens."""
    extra = settings.integer("nextn_predict_layers") or 0
    trunk = (settings.integer("block_count") or 0) - extra
    layers = {layer_number(item) for item in context.inventory(gguf).items} - {-1}
    return not (extra and layers and min(layers) >= trunk)
