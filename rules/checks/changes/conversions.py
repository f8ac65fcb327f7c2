"""Which of a conversion's aspects must be those of its source, and in which respect."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from qlint.api import Aspect
from qlint.api.aspects import TOKENS, AspectKind, Aspects, unwritten
from qlint.rules.tables import read_data_file

#: By field of `ModelSettings`: the key of a generation config, and the tokenizer's roles.
_OTHER_IDS = {
    "start_ids": ("bos_token_id in generation_config.json", ("bos_token", "cls_token")),
    "end_ids": ("eos_token_id in generation_config.json", ("eos_token", "sep_token")),
}
#: Gemma's tokenizer.json and its SentencePiece model differ in this one token.
_TAB = {"\t", "<0x09>"}
#: The flags that a converter may turn on, and what it may not turn one to.
_ONE_WAY = {"tied": True, "add_bos_token": False, "add_eos_token": False}


@cache
def conversion_table() -> dict[str, Any]:
    table: dict[str, Any] = read_data_file("aspects.toml")["conversions"]
    return table


def kept_aspects(own: Aspects, source: Aspects) -> Iterator[Aspect]:
    """Leaves out what healthy converters change, whatever they write."""
    for key, aspect in own.items():
        original = source.get(key)
        if original is None or original.setting.value is None:
            continue
        if aspect.name == TOKENS and aspect.setting.value:
            yield _with_common_ids(aspect, original.setting.value)
        elif _counts(aspect, original, own, source):
            yield aspect


def with_needed(own: Aspects, beside: Aspect | None) -> Aspects:
    """Has a lost setting count, if its config is there. `beside` is a setting of that config."""
    if beside is None:
        return own
    _, at, file = beside.setting
    absent = (unwritten(name, None, file, within=at[:-1]) for name in conversion_table()["needed"])
    return {**{(each.kind, each.name): each for each in absent}, **own}


def without_window(own: Aspects) -> Aspects:
    """For a runtime whose config sizes its own cache, which is often smaller."""
    return {key: aspect for key, aspect in own.items() if aspect.name != "context_length"}


def _counts(aspect: Aspect, original: Aspect, own: Aspects, source: Aspects) -> bool:
    table, name = conversion_table(), aspect.name
    if aspect.kind == "template":
        return bool(original.setting.value)
    if aspect.kind == "tokenizer" and name not in table["tokenizer"]:
        return False
    if name in table["unshared"]:
        return aspect.setting.file == original.setting.file
    if name in _ONE_WAY:
        return aspect.setting.value is _ONE_WAY[name]
    if name in _OTHER_IDS:
        ids = aspect.setting.value or ()
        return ids != original.setting.value and _known_ids(original, own, source).isdisjoint(ids)
    return re.match("|".join(table["ignored"]), name) is None


def _with_common_ids(aspect: Aspect, original: dict[int, str]) -> Aspect:
    """A list is padded or cut to the embedding, and converters fill its gaps."""
    tokens: dict[int, str] = aspect.setting.value
    if tokens == original:
        return aspect
    last = max(tokens, default=-1)
    common = {
        number: text if text in _TAB and tokens[number] in _TAB else tokens[number]
        for number, text in original.items()
        if number in tokens
    }
    cut = {number: text for number, text in original.items() if number > last}
    return aspect._replace(setting=aspect.setting._replace(value=common | cut))


def _known_ids(original: Aspect, own: Aspects, source: Aspects) -> set[int]:
    """A source's files often disagree, and each converter reads another one."""
    key, roles = _OTHER_IDS[original.name]
    listed = value_of(source, "setting", key)
    ids = [*original.setting.value, *(listed if isinstance(listed, list) else [listed])]
    texts = [value_of(source, "tokenizer", role) for role in roles]
    tokens = value_of(source, "tokenizer", TOKENS) or value_of(own, "tokenizer", TOKENS) or {}
    ids += [number for number, text in tokens.items() if text in texts]
    return {each for each in ids if isinstance(each, int)}


def value_of(aspects: Aspects, kind: AspectKind, name: str) -> Any:
    aspect = aspects.get((kind, name))
    return aspect.setting.value if aspect else None
