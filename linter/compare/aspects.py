"""How two models differ in settings, tokenizer and templates, whatever their formats."""

from collections.abc import Iterable, Iterator, Mapping
from math import isclose, isnan
from typing import Any, NamedTuple

from qlint.analysis.names import shared_length
from qlint.api import Aspect, AspectChange, Path, Setting, plural, quote, show
from qlint.api.aspects import TOKENS, Aspects

_SHORT_LIST = 8
_EXCERPT, _LEAD = 40, 10


class Wording(NamedTuple):
    """How a message goes on to the other side's value."""

    was: str
    had: str
    #: What follows "is gone".
    lost: str = ""


OF_OLD_VERSION = Wording("but was", "but had")
OF_SOURCE = Wording("but the source has", "but the source has", ", but the source has it")


def by_name(aspects: Iterable[Aspect]) -> Aspects:
    """Those that count, except for the block sizes."""
    counted = _by_identity(aspects).values()
    return {(each.kind, each.name): each for each in counted if each.tensor is None}


def compare_aspects(
    old: Iterable[Aspect], new: Iterable[Aspect], wording: Wording
) -> list[AspectChange]:
    """What either side does not know has not changed."""
    earlier = _by_identity(old)
    changes = []
    for identity, after in _by_identity(new).items():
        before = earlier.get(identity)
        if before is None or before.setting.value is None:
            continue
        if (before.is_written or after.is_written) and not _is_same(
            before.setting.value, after.setting.value
        ):
            after = _at_new_member(before, after)
            changes.append(AspectChange(before, after, _describe(before, after, wording)))
    return changes


def _by_identity(aspects: Iterable[Aspect]) -> dict[tuple[str, str, str | None], Aspect]:
    """The first aspect of a name counts, and so does the first name for a place."""
    found: dict[tuple[str, str, str | None], Aspect] = {}
    taken: set[tuple[str | None, Path]] = set()
    for aspect in aspects:
        places = set(_places(aspect))
        if taken.isdisjoint(places):
            found.setdefault((aspect.kind, aspect.name, aspect.tensor), aspect)
            taken |= places
    return found


def _places(aspect: Aspect) -> Iterator[tuple[str | None, Path]]:
    if aspect.is_written and aspect.tensor is None:
        for _, at, file in aspect.members or [aspect.setting]:
            yield file, at[:-1] if at and isinstance(at[-1], int) else at


def _is_same(before: Any, after: Any) -> bool:
    """A float32 is the number that it was rounded from."""
    if before == after:
        return True
    if isinstance(before, list) and isinstance(after, list):
        return len(before) == len(after) and all(map(_is_same, before, after))
    kinds = {type(before), type(after)}
    if float not in kinds or not kinds <= {int, float}:
        return False
    return isclose(before, after, rel_tol=1e-6) or (isnan(before) and isnan(after))


def _at_new_member(before: Aspect, after: Aspect) -> Aspect:
    known = {each.value for each in before.members}
    for member in after.members:
        if member.value not in known:
            return after._replace(setting=member._replace(value=after.setting.value))
    return after


def label_of(aspect: Aspect, other: Aspect) -> str:
    """A shared setting goes by the key that one of the files has for it."""
    if aspect.kind == "template":
        is_default = aspect.name == "default"
        return "the chat template" if is_default else f"the chat template {quote(aspect.name)}"
    if aspect.tensor is not None:
        return f"the {aspect.name.replace('_', ' ')} of {quote(aspect.tensor)}"
    setting = aspect.setting if aspect.is_written else other.setting
    is_shared = aspect.kind == "setting" and aspect.name.isidentifier()
    return _dotted(setting) if is_shared and setting.at else aspect.name


def _dotted(setting: Setting) -> str:
    keys = [step for step in setting.at if isinstance(step, str)]
    return keys[-1] if "." in keys[-1] else ".".join(keys)


def _describe(before: Aspect, after: Aspect, wording: Wording) -> str:
    label, was, now = label_of(after, before), before.setting.value, after.setting.value
    if after.kind == "tokenizer" and after.name == TOKENS:
        return _describe_tokens(was, now, wording) if now else "the tokenizer is gone"
    if after.kind == "template":
        if not (was and now):
            return f"{label} is new" if now else f"{label} is gone{wording.lost}"
        return f"{label} {_describe_text(was, now, wording)}"
    if not after.is_written:
        default = "" if now is None else f", and so {_text(now)}"
        return f"{label} is gone{default}, {wording.was} {_text(was)}"
    if isinstance(was, list) and isinstance(now, list) and len(was + now) > 2 * _SHORT_LIST:
        return f"{label} {_describe_list(was, now, wording)}"
    if isinstance(was, str) and isinstance(now, str) and len(was + now) > 4 * _EXCERPT:
        return f"{label} {_describe_text(was, now, wording)}"
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now) == 1:
        (was,), (now,) = was, now
    return f"{label} is {_text(now)}, {wording.was} {_text(was)}"


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) <= 2 * _SHORT_LIST:
        return f"[{', '.join(map(_text, value))}]"
    return f"{value:.7g}" if isinstance(value, float) else show(value)


def _describe_tokens(was: Mapping[int, str], now: Mapping[int, str], wording: Wording) -> str:
    ids = [each for each in was.keys() | now.keys() if was.get(each) != now.get(each)]
    first = min(ids)
    if first not in was:
        message = f"token {first}, {quote(now[first])}, is new"
    elif first not in now:
        message = f"token {first}, {quote(was[first])}, is gone{wording.lost}"
    else:
        message = f"token {first} is {quote(now[first])}, {wording.was} {quote(was[first])}"
    return message + (f" ({len(ids)} tokens differ)" if len(ids) > 1 else "")


def _describe_list(was: list[Any], now: list[Any], wording: Wording) -> str:
    if len(was) != len(now):
        return f"has {plural(len(now), 'entry')}, {wording.had} {len(was)}"
    index = list(map(_is_same, was, now)).index(False)
    return f"has {_text(now[index])} as entry {index}, {wording.had} {_text(was[index])}"


def _describe_text(was: str, now: str, wording: Wording) -> str:
    differs_at = shared_length([was, now])
    start = max(differs_at - _LEAD, 0)
    line = now.count("\n", 0, differs_at) + 1
    had, has = (quote(text[start : start + _EXCERPT]) for text in (was, now))
    return f"has {has} in its line {line}, {wording.had} {had}"
