"""JSON through the standard parser, with the hooks and searches that name each fault."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from qlint.api.paths import Path
from qlint.api.problems import Raised, Unreadable
from qlint.formats import limits
from qlint.formats.decoding import Decoded
from qlint.formats.json.nesting import refuse_deep_nesting
from qlint.formats.syntax_errors import explain_json_error
from qlint.formats.text import TextDocument, duplicate_key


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
