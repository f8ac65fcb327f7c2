"""Naming the cause of a syntax error, which parsers only describe as a token."""

import json
import re

from qlint.api.problems import Unreadable
from qlint.api.wording import quote

_TRUNCATED = "the file is truncated: it ends in the middle of a value"
_RESTORE = "copy, download or generate it again"
_LITERALS = ("true", "false", "null", "NaN", "Infinity", "-Infinity")


def merge_marker(text: str) -> Unreadable | None:
    marker = re.search(r"(?m)^(?:<{7}|={7}|>{7})(?=[ \r]|$)", text)
    if marker is None:
        return None
    return Unreadable(
        "the file holds a merge conflict marker",
        help="resolve the conflict, and delete the marker lines",
        span=marker.span(),
    )


def explain_json_error(text: str, error: json.JSONDecodeError) -> Unreadable:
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
