"""Refusing JSON that is nested too deeply, before a recursive reader meets it."""

import re

from qlint.formats.limits import MAX_NESTING, too_deep

_CHUNK = 1 << 20
_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
# A string may run to the end, or an unclosed one would be rescanned from each quote in it.
_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[{])|([\]}])'


def refuse_deep_nesting(text: str) -> None:
    """Bulk operations on bytes clear most texts, far faster than a walk over their tokens."""
    if not _may_be_too_deep(_brackets_outside_strings(text)):
        return
    depth = 0
    for token in re.finditer(_TOKEN, text, re.DOTALL):
        depth += bool(token[1]) - bool(token[2])
        if depth > MAX_NESTING:
            raise too_deep(token.start())


def _brackets_outside_strings(text: str) -> bytes:
    if "\\" in text:
        text = text.replace("\\\\", "").replace('\\"', "")
    skeleton = b"".join(
        text[start : start + _CHUNK].encode().translate(_TO_BRACKETS, _NOT_STRUCTURE)
        for start in range(0, len(text), _CHUNK)
    ).replace(b'""', b"")
    return b"".join(skeleton.split(b'"')[::2]) if b'"' in skeleton else skeleton


def _may_be_too_deep(brackets: bytes) -> bool:
    for peeled in range(MAX_NESTING):
        if b"[]" not in brackets:
            return peeled + brackets.count(b"[") > MAX_NESTING
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)
