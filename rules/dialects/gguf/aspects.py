"""A header's keys as aspects."""

from collections.abc import Iterator
from typing import Any

from qlint.api import Aspect, Context, Setting
from qlint.api.aspects import TOKENS, unwritten
from qlint.rules.checks.settings.aspects import is_ignored, shared_aspects
from qlint.rules.checks.tokenizer.aspects import DEFAULT_TEMPLATE, MERGES, template_aspect
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.reading import read_all_values

_TEMPLATE = "tokenizer.chat_template"
_SHARED_NAMES = {
    keys.MERGES: MERGES,
    keys.ADD_BOS: "add_bos_token",
    "tokenizer.ggml.add_eos_token": "add_eos_token",
}


def header_aspects(gguf: Gguf, context: Context) -> Iterator[Aspect]:
    values = read_all_values(gguf, context)
    prefix = gguf.architecture or ""
    yield from shared_aspects("gguf", values, None, within=keys.METADATA, prefix=prefix)
    tokens = values.pop(keys.TOKENS, None)
    if isinstance(tokens, list):
        yield Aspect(TOKENS, Setting(_by_id(tokens), keys.key_at(keys.TOKENS)), "tokenizer")
    for key, value in values.items():
        setting = Setting(value, keys.key_at(key))
        if key.startswith(_TEMPLATE):
            if isinstance(value, str):
                yield template_aspect(key[len(_TEMPLATE) + 1 :] or DEFAULT_TEMPLATE, setting)
        elif not is_ignored(key):
            name = _SHARED_NAMES.get(key, key)
            yield Aspect(name, setting, "tokenizer" if key.startswith("tokenizer.") else "setting")
    yield unwritten(TOKENS, None, None, "tokenizer", keys.METADATA)
    if tokens:
        yield unwritten(DEFAULT_TEMPLATE, "", None, "template", keys.METADATA)


def _by_id(tokens: list[Any]) -> dict[int, str]:
    """Converters fill the embedding's spare rows with tokens that the source does not have."""
    return {number: str(text) for number, text in enumerate(tokens) if text != f"[PAD{number}]"}
