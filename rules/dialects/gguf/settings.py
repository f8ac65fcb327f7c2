"""The keys that llama.cpp needs of a model, by the table of its architecture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qlint.api import Cause, Context, Problem, Setting, listing, quote
from qlint.api.engine_rules import schema_violation
from qlint.rules.checks.architecture.description import skip_architecture
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.architecture.table import Table
from qlint.rules.checks.tokenizer.ids import TOKEN_COUNT
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.keys import METADATA, key_at
from qlint.rules.dialects.gguf.model import Gguf, Metadata

SCHEME = "gguf"
#: The cause of a fault that leaves the tensors nothing sound to be held against.
UNSOUND = "unsound settings"
_WITHOUT_LIST = ("none", "no_vocab")
_ROTATE_NOTHING = ("bert", "gpt2", "mamba")


class GgufSettings(NamedTuple):
    architecture: str
    metadata: Metadata
    table: Table

    def key(self, setting: str) -> str:
        """From "block_count" to "llama.block_count"."""
        return f"{self.architecture}.{setting}"

    def is_read(self, setting: str) -> bool:
        """Whether llama.cpp looks at the key for this architecture."""
        is_common = setting in keys.COMMON_SETTING_TYPES
        return is_common or self.table.has_setting(setting.replace(".", "_"))

    def integer(self, setting: str) -> int | None:
        return self.metadata.integer(self.key(setting))

    def located(self, setting: str, value: int) -> Setting:
        return Setting(value, key_at(self.key(setting)))

    def by_layer(self, setting: str) -> list[int]:
        """A single entry if one value serves all layers, and none if the key is absent."""
        value = self.metadata.value(self.key(setting))
        if value is None:
            return []
        return value if isinstance(value, list) else [value]

    @property
    def rotates(self) -> bool:
        return self.architecture not in _ROTATE_NOTHING

    @property
    def has_token_list(self) -> bool:
        return self.metadata.text(keys.TOKENIZER) not in _WITHOUT_LIST

    @property
    def token_count(self) -> int | None:
        if self.has_token_list:
            return self.metadata.length(keys.TOKENS)
        return self.integer("vocab_size")

    def keys_by_name(self) -> Mapping[str, str]:
        """The key behind each name that a table may use. Tables write `_` for a key's dots."""
        prefix = self.key("")
        written = (key[len(prefix) :] for key in self.metadata.entries if key.startswith(prefix))
        return {
            **{each.replace(".", "_"): self.key(each) for each in (*written, *keys.SETTING_TYPES)},
            "token_type_count": keys.TOKEN_TYPE_COUNT,
            TOKEN_COUNT: keys.TOKENS if self.has_token_list else self.key("vocab_size"),
        }

    def values(self) -> dict[str, Any]:
        values = {name: self.metadata.value(key) for name, key in self.keys_by_name().items()}
        values[TOKEN_COUNT] = self.token_count
        return {name: value for name, value in values.items() if value is not None}

    def required_keys(self) -> list[str]:
        """A setting to which the table gives no default is one that llama.cpp insists on."""
        known = self.keys_by_name()
        required = [
            known.get(name, self.key(name))
            for name, expression in self.table.derived.items()
            if expression == "null" and name not in self.table.defaults
        ]
        return [*required, keys.TOKENIZER, *([keys.TOKENS] if self.has_token_list else [])]


def settings_of(gguf: Gguf, context: Context) -> GgufSettings | None:
    """None unless the file is a whole model for llama.cpp, of an architecture that has a table."""
    return context.derive(_find_settings, gguf)


def is_for_ollama(gguf: Gguf) -> bool:
    """Its engine keeps a vision tower in the same file, and has names and defaults of its own."""
    prefix = f"{gguf.architecture}.vision."
    return any(key.startswith(prefix) for key in gguf.metadata.entries)


def _find_settings(gguf: Gguf, context: Context) -> GgufSettings | None:
    if gguf.kind in ("part", "adapter", "imatrix") or gguf.is_projector:
        return None
    if gguf.architecture is None:
        cause = "The file names no architecture"
    elif gguf.kind == "vocabulary":
        cause = "The file has no tensors"
    elif gguf.kind == "model" and is_for_ollama(gguf):
        cause = "The model is laid out for Ollama's own engine"
    elif gguf.kind == "model" and (table := _find_table(gguf.architecture, context)):
        return GgufSettings(gguf.architecture, gguf.metadata, table)
    else:
        cause = f"The architecture {quote(gguf.architecture)} has no table"
    skip_architecture(context, cause)
    return None


def _find_table(architecture: str, context: Context) -> Table | None:
    return Library(SCHEME, context.settings.get("architectures", ())).find(architecture)


@schema_violation.also(on=Gguf)
def absent_keys(gguf: Gguf, context: Context) -> Iterator[Problem]:
    settings = settings_of(gguf, context)
    if settings is None:
        return
    required = [*settings.required_keys(), *(keys.SPLIT_TYPES if gguf.is_split else ())]
    absent = [key for key in dict.fromkeys(required) if key not in gguf.metadata]
    if absent:
        yield from absences(f"{settings.architecture} model", absent, _advice(absent[0], settings))


def absences(owner: str, absent: Sequence[str], advice: str) -> Iterator[Problem]:
    noun = "key" if len(absent) == 1 else "keys"
    names = listing([quote(key) for key in absent], 4)
    message = f"the {owner} lacks the required {noun} {names}"
    # One finding, of which each key can still be baselined by itself.
    for key in absent:
        yield Problem(
            METADATA,
            message,
            help=advice,
            subject=key,
            group="absent",
            sums_up=True,
            covers=(UNSOUND, Cause.ABSENT_KEY),
        )


def _advice(absent: str, settings: GgufSettings) -> str:
    """Where the architecture was renamed, the keys are there under the old name."""
    setting = absent.removeprefix(settings.key(""))
    for key in settings.metadata.entries:
        if key.partition(".")[2] == setting:
            return f"the file has {quote(key)}: check {keys.ARCHITECTURE}"
    return "llama.cpp refuses the model: convert it again"


@schema_violation.also(on=Gguf)
def mistyped_keys(gguf: Gguf, context: Context) -> Iterator[Problem]:
    return wrong_types(gguf, _accepted_types(gguf, context))


def wrong_types(gguf: Gguf, types: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
    for key, accepted in types.items():
        kind = gguf.metadata.type(key)
        if kind is not None and kind not in accepted:
            yield Problem(
                (*key_at(key), "type"),
                f"{key} must be {' or '.join(accepted)}, but is {kind}",
                help="llama.cpp converts no value: write the key again with the right type",
                group=(kind, *accepted),
                covers=(UNSOUND,),
            )


def _accepted_types(gguf: Gguf, context: Context) -> Mapping[str, Sequence[str]]:
    if gguf.kind == "part":
        return {keys.SPLIT_NUMBER: keys.SPLIT_TYPES[keys.SPLIT_NUMBER]}
    settings = settings_of(gguf, context)
    if settings is None:
        return {}
    return {
        **keys.GENERAL_TYPES,
        **(keys.SPLIT_TYPES if gguf.is_split else {}),
        **{
            settings.key(name): types
            for name, types in keys.SETTING_TYPES.items()
            if settings.is_read(name)
        },
    }
