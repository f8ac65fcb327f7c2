"""The keys that llama.cpp needs to load a model, and their types."""

from collections.abc import Iterator, Mapping, Sequence

from qlint.api import Context, Problem, listing, quote
from qlint.api.engine_rules import schema_violation
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.metadata import METADATA, key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import UNSOUND, Settings, settings_of


@schema_violation.also(on=Gguf)
def absent_keys(gguf: Gguf, context: Context) -> Iterator[Problem]:
    settings = settings_of(gguf, context)
    if settings is None:
        return
    required = [*settings.required_keys(), *(keys.SPLIT_TYPES if gguf.is_split else ())]
    absent = [key for key in dict.fromkeys(required) if key not in gguf.metadata]
    noun = "key" if len(absent) == 1 else "keys"
    names = listing([quote(key) for key in absent], 4)
    message = f"the {settings.architecture} model lacks the required {noun} {names}"
    # One finding, of which each key can still be baselined by itself.
    for key in absent:
        yield Problem(
            METADATA,
            message,
            help=_advice(absent[0], settings),
            subject=key,
            group="absent",
            sums_up=True,
            covers=(UNSOUND,),
        )


def _advice(absent: str, settings: Settings) -> str:
    """Where the architecture was renamed, the keys are there under the old name."""
    setting = absent.removeprefix(settings.key(""))
    for key in settings.metadata.entries:
        if key.partition(".")[2] == setting:
            return f"the file has {quote(key)}: check {keys.ARCHITECTURE}"
    return "llama.cpp refuses the model: convert it again"


@schema_violation.also(on=Gguf)
def mistyped_keys(gguf: Gguf, context: Context) -> Iterator[Problem]:
    for key, accepted in _accepted_types(gguf, context).items():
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
