"""JSON through the standard parser, with the hooks and searches that name each fault."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from qlint.api.paths import Path
from qlint.api.problems import Raised, Unreadable
from qlint.syntax import limits
from qlint.syntax.decoding import Decoded
from qlint.syntax.limits import MAX_NESTING, too_deep
from qlint.syntax.syntax_errors import explain_json_error
from qlint.syntax.text import TextDocument, duplicate_key

_CHUNK = 1 << 20
_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
# A string may run to the end, or an unclosed one would be rescanned from each quote in it.
_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[{])|([\]}])'


def parse_with_diagnosis(decoded: Decoded, *, may_have_huge_integer: bool) -> TextDocument:
    text = decoded.text
    refuse_deep_nesting(text)
    # The object is kept beside its keys so that its id cannot be reused.
    repeats: dict[int, tuple[object, list[str]]] = {}

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) != len(pairs):
            repeats[id(members)] = (members, [key for key, _ in pairs])
        return members

    parse_int = _bounded_int if may_have_huge_integer else None
    data = _loads(text, object_pairs_hook=make_object, parse_int=parse_int)
    if "\\u" in text:
        _refuse_lone_surrogates(text)
    document = TextDocument(decoded, "json", data)
    if repeats:
        document.faults += _duplicate_keys(document, repeats)
    return document


def _loads(text: str, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise explain_json_error(text, error) from None
    except RecursionError:
        raise limits.too_deep(0) from None
    except OverflowError as error:
        raise limits.too_many_digits(text.find(error.args[0])) from None


def _bounded_int(digits: str) -> int:
    if len(digits) > limits.MAX_INTEGER_DIGITS:
        raise OverflowError(digits)
    return int(digits)


def _refuse_lone_surrogates(text: str) -> None:
    escapes = r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)"
    for escape in re.finditer(escapes, text):
        if escape[1]:
            raise Unreadable(
                f"bad encoding: {escape[1]} is a lone surrogate, which is not a character",
                help="a string was probably cut in the middle of an emoji",
                span=escape.span(),
            )


def _duplicate_keys(
    document: TextDocument, repeats: dict[int, tuple[object, list[str]]]
) -> Iterator[Raised]:
    def visit(value: Any, at: Path) -> Iterator[Path]:
        if id(value) in repeats:
            uses = Counter(repeats[id(value)][1])
            yield from ((*at, key) for key, count in uses.items() if count > 1)
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(child, dict | list):
                yield from visit(child, (*at, step))

    for path, span in document.locate(list(visit(document.data, ()))).items():
        yield duplicate_key(path, span.key, span.first_key)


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
