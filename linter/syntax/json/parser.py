"""JSON through jiter. What it refuses is read again by the standard parser, to name the fault."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import jiter

from qlint.api.paths import Path
from qlint.api.problems import Raised, Unreadable
from qlint.api.wording import quote
from qlint.syntax.decoding import Decoded, merge_marker
from qlint.syntax.limits import MAX_INTEGER_DIGITS, MAX_NESTING, too_deep, too_many_digits
from qlint.syntax.text import TextDocument, duplicate_key

_PROBE_STEP = MAX_INTEGER_DIGITS // 2

_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
# A string may run to the end, or an unclosed one would be rescanned from each quote in it.
_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[{])|([\]}])'


_TRUNCATED = "the file is truncated: it ends in the middle of a value"
_RESTORE = "copy, download or generate it again"
_LITERALS = ("true", "false", "null", "NaN", "Infinity", "-Infinity")


def parse_json(decoded: Decoded) -> TextDocument:
    """jiter also refuses repeated keys and lone surrogates, and its own limit is `MAX_NESTING`."""
    if not _has_digit_run(decoded.text):
        with suppress(ValueError):
            data = jiter.from_json(decoded.text.encode(), catch_duplicate_keys=True)
            return TextDocument(decoded, "json", data)
    return parse_with_diagnosis(decoded)


def _has_digit_run(text: str) -> bool:
    """A run as long as the limit must fill one of the half-length windows that tile the text."""
    probes = map(str.isdigit, text[::_PROBE_STEP])
    starts = compress(range(0, len(text), _PROBE_STEP), probes)
    return any(text[start : start + _PROBE_STEP].isdigit() for start in starts)


def parse_with_diagnosis(decoded: Decoded) -> TextDocument:
    text = decoded.text
    _refuse_deep_nesting(text)
    # The object is kept beside its keys so that its id cannot be reused.
    repeats: dict[int, tuple[object, list[str]]] = {}

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) != len(pairs):
            repeats[id(members)] = (members, [key for key, _ in pairs])
        return members

    try:
        data = json.loads(text, object_pairs_hook=make_object, parse_int=_bounded_int)
    except json.JSONDecodeError as error:
        raise _explain_json_error(text, error) from None
    except RecursionError:
        raise too_deep(0) from None
    except OverflowError as error:
        raise too_many_digits(text.find(error.args[0])) from None
    if "\\u" in text:
        _refuse_lone_surrogates(text)
    document = TextDocument(decoded, "json", data)
    if repeats:
        document.faults += _duplicate_keys(document, repeats)
    return document


def _bounded_int(digits: str) -> int:
    if len(digits) > MAX_INTEGER_DIGITS:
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


def _refuse_deep_nesting(text: str) -> None:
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
    skeleton = text.encode().translate(_TO_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    return b"".join(skeleton.split(b'"')[::2])


def _may_be_too_deep(brackets: bytes) -> bool:
    for peeled in range(MAX_NESTING):
        if b"[]" not in brackets:
            return peeled + brackets.count(b"[") > MAX_NESTING
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _explain_json_error(text: str, error: json.JSONDecodeError) -> Unreadable:
    """The cause of a syntax error, which the parser only describes as a token."""
    if conflict := merge_marker(text):
        return conflict
    end = len(text.rstrip(" \t\r\n\0"))
    if end == 0:
        cause = "the file holds only NUL bytes" if "\0" in text else "the file is empty"
        return Unreadable(cause, help=_RESTORE)
    if _is_truncated(error, text[error.pos : end]):
        return Unreadable(_TRUNCATED, help=_RESTORE, span=(end - 1, end))
    position = error.pos
    before = len(text[:position].rstrip()) - 1
    # Python 3.13 points at the comma, and earlier versions at the bracket after it.
    if text[position] in "]}" and text[before : before + 1] == "," and "Extra" not in error.msg:
        position = before
    message, advice = _cause(error.msg, text[position : position + 200], position)
    return Unreadable(message, help=advice, span=(position, position + 1))


def _is_truncated(error: json.JSONDecodeError, rest: str) -> bool:
    if error.msg.startswith("Extra data"):
        return False
    return (
        error.msg.startswith("Unterminated string")
        or any(literal.startswith(rest) for literal in _LITERALS)
        or re.fullmatch(r"\.|[eE][+-]?|\\?u[0-9a-fA-F]{0,4}", rest) is not None
    )


def _cause(complaint: str, rest: str, position: int) -> tuple[str, str | None]:
    if "\0" in rest:
        return "the file holds binary data (NUL bytes), not JSON", None
    if rest.lower().startswith(("<!doctype", "<html")):
        return "the file is a web page, not JSON", "download the raw file"
    if rest.startswith("```"):
        return "the file holds a Markdown code fence", "delete the lines of backticks"
    if re.match(r",\s*[\]}]", rest) or "trailing comma" in complaint:
        return "JSON allows no trailing comma", "delete the comma"
    if rest.startswith(("//", "/*", "#")):
        return "JSON allows no comments", "delete the comment"
    if complaint.startswith("Extra data"):
        return "there is more text after the JSON document", "a file holds one document"
    if rest[0] in "\u00a0\u2007\u202f":
        return f"this is a no-break space (U+{ord(rest[0]):04X})", "replace it with a plain space"
    if rest[0] in "'\u201c\u201d\u2018\u2019":
        return f"JSON strings take straight double quotes, not {rest[0]}", None
    if complaint.startswith("Invalid control"):
        return "a string holds a line break or control character", "is a closing quote missing?"
    if complaint.startswith("Invalid \\"):
        return "a string holds an invalid escape", "write a backslash as \\\\"
    expected = {
        "Expecting ',' delimiter": "a comma or a closing bracket",
        "Expecting ':' delimiter": "a colon",
        "Expecting property name enclosed in double quotes": "a key in double quotes",
    }.get(complaint, "a value" if position else "an object or an array")
    found = (rest.split() or [rest])[0][:20] if rest[0].isprintable() else rest[0]
    return f"invalid JSON: expected {expected}, but found {quote(found)}", None
