"""YAML 1.2 scalars. PyYAML alone follows 1.1, where `1e-05` is a string and `no` is false."""

import math
import re
from typing import Any

from qlint.api.problems import Unreadable
from qlint.syntax import limits

CORE_TAG = "tag:yaml.org,2002:"

_CONSTANTS: dict[str, Any] = {
    spelling: value
    for word, value in [
        ("", None),
        ("~", None),
        ("null", None),
        ("true", True),
        ("false", False),
        (".inf", math.inf),
        ("+.inf", math.inf),
        ("-.inf", -math.inf),
    ]
    for spelling in (word, word.title(), word.upper())
} | dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
# Underscores and 0b are not in the 1.2 core schema, but the Python readers all take them.
_NUMBER = re.compile(
    r"[-+]?(?:([0-9][0-9_]*)|(0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)"
    r"|(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?)"
)
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def resolve_plain(text: str, offset: int) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    digits = text.replace("_", "")
    if number.lastindex is None:
        return float(digits)
    value = int(digits[: limits.MAX_INTEGER_DIGITS + 1], 10 if number[1] else 0)
    if len(digits) > limits.MAX_INTEGER_DIGITS or value.bit_length() > 1000:
        raise limits.too_many_digits(offset)
    return value


def resolve_tagged(text: str, tag: str, offset: int) -> Any:
    kind = tag.removeprefix(CORE_TAG)
    if tag == "!" or kind in ("str", "timestamp"):
        return text
    if kind not in _TAGGED_TYPES:
        raise unsupported_tag(tag, offset)
    value = resolve_plain(text, offset)
    if type(value) not in _TAGGED_TYPES[kind]:
        raise Unreadable(f"this value is not a valid !!{kind}", span=(offset, offset + 1))
    return float(value) if kind == "float" else value


def unsupported_tag(tag: str, offset: int) -> Unreadable:
    written = tag.replace(CORE_TAG, "!!")
    return Unreadable(
        f"the YAML tag {written[:80]} is not plain data, and safe loaders refuse it",
        help="write plain lists and numbers, as yaml.safe_dump does",
        span=(offset, offset + len(written)),
    )


def is_string_in_yaml_1_1(number: str) -> bool:
    """YAML 1.1 wants a dot before an exponent, and a sign in it."""
    mantissa, mark, exponent = number.lower().partition("e")
    return bool(mark) and ("." not in mantissa or exponent[0] not in "+-")
