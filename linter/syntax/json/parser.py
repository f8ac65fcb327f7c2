"""JSON through jiter. What it refuses is read again by a slower reader, which can say why."""

from itertools import compress

import jiter

from qlint.syntax.decoding import Decoded
from qlint.syntax.json.diagnosis import parse_with_diagnosis
from qlint.syntax.limits import MAX_INTEGER_DIGITS
from qlint.syntax.text import TextDocument

_PROBE_STEP = MAX_INTEGER_DIGITS // 2


def parse_json(decoded: Decoded) -> TextDocument:
    """jiter also refuses repeated keys and lone surrogates, and its own limit is `MAX_NESTING`."""
    may_have_huge_integer = _has_digit_run(decoded.text)
    if not may_have_huge_integer:
        try:
            data = jiter.from_json(decoded.text.encode(), catch_duplicate_keys=True)
        except ValueError:
            pass
        else:
            return TextDocument(decoded, "json", data)
    return parse_with_diagnosis(decoded, may_have_huge_integer=may_have_huge_integer)


def _has_digit_run(text: str) -> bool:
    """A run as long as the limit must fill one of the half-length windows that tile the text."""
    probes = map(str.isdigit, text[::_PROBE_STEP])
    starts = compress(range(0, len(text), _PROBE_STEP), probes)
    return any(text[start : start + _PROBE_STEP].isdigit() for start in starts)
