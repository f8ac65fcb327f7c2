"""The event stream of libyaml, with its errors put in plain words."""

from collections.abc import Iterator
from typing import Any

import yaml

from qlint.api.problems import Unreadable
from qlint.syntax.decoding import merge_marker
from qlint.syntax.limits import too_deep

_Loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


def events(text: str) -> Iterator[Any]:
    """Parser events, whose marks are offsets into `text`."""
    try:
        yield from iter(_Loader(text).get_event, None)
    except yaml.YAMLError as error:
        raise merge_marker(text) or _explain(text, error) from None


def event_span(event: Any) -> tuple[int, int]:
    return event.start_mark.index, event.end_mark.index


def scalar_spans(text: str) -> list[tuple[int, int]]:
    return [event_span(event) for event in events(text) if isinstance(event, yaml.ScalarEvent)]


def is_merge_key(event: Any) -> bool:
    return bool(event.value == "<<" and not event.style)


def _explain(text: str, error: Any) -> Unreadable:
    if isinstance(error, yaml.reader.ReaderError):
        code = error.character
        offset = max(text.find(chr(code)), 0) if code >= 0 else 0
        message = f"the file holds binary data or a control character (U+{code:04X})"
        return Unreadable(message, span=(offset, offset + 1))
    offset = error.problem_mark.index
    # The scanner looks ahead, and may meet its own limit first.
    if "nesting depth" in error.problem:
        return too_deep(offset)
    end = len(text.rstrip())
    if offset >= end:
        message = "the file is truncated, or a quote or bracket is never closed"
        offset = error.context_mark.index if error.context_mark else end
        offset = max(min(offset, end - 1), 0)
    elif text[offset] == "\t":
        message = "YAML allows no tabs for indentation"
    elif "Unicode character escape" in error.problem:
        message = "bad encoding: this escape is a lone surrogate, or beyond Unicode"
    else:
        message = f"invalid YAML: {error.problem} {error.context or ''}".rstrip()
    return Unreadable(message, span=(offset, offset + 1))
