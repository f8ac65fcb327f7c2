"""The fields that a policy can speak of, and what it writes for each as a JSON Schema.

JSON Schema ignores a keyword that it does not know or that is for another type. In a policy that
would be a check that cannot fail, so both are mistakes here.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

from qlint.api import DTypeNames, ModelSettings, Role, did_you_mean, quote, show
from qlint.api.dtypes import COMMON_SPELLINGS

Schema = dict[str, Any]
Types = tuple[str, ...]

_TEXT, _COUNT, _SHAPE, _NUMBERS = ("string",), ("number",), ("array",), ("number", "array")
_BOOLEAN = ("boolean",)
#: Any other setting is a number, or a list of them.
_SETTING_TYPES = {"model_type": _TEXT, "tied": _BOOLEAN}
_SETTINGS = {
    field: _SETTING_TYPES.get(field, _COUNT if absent is None else _NUMBERS)
    for field, absent in ModelSettings().by_field().items()
}
FIELDS: dict[str, dict[str, Types]] = {
    "tensor": {
        "name": _TEXT,
        "role": _TEXT,
        "graph": _TEXT,
        "dtype": _TEXT,
        "shape": _SHAPE,
        "rank": _COUNT,
        "elements": _COUNT,
        "nbytes": _COUNT,
        "scale": _NUMBERS,
        "zero_point": _NUMBERS,
        "file": _TEXT,
    },
    "file": {"name": _TEXT, "nbytes": _COUNT},
    "model": {
        "dialect": _TEXT,
        "nbytes": _COUNT,
        "parameters": _COUNT,
        "tensors": _COUNT,
        "architecture": _TEXT,
        "quantization": _TEXT,
        "bits_per_weight": _COUNT,
        "opset": _COUNT,
        **_SETTINGS,
    },
}

_ON_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_ON_ITEMS = ("items", "prefixItems", "contains")
_FOR_ANY_TYPE = ("type", "const", "enum", "title", "description", "$comment", *_ON_SAME_VALUE)
_FOR_TYPE = {
    "string": ("pattern", "minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "array": (*_ON_ITEMS, "minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
}
_TYPE_OF = {
    bool: "boolean",
    str: "string",
    int: "number",
    float: "number",
    list: "array",
    type(None): "null",
}
_OF_AN_ITEM = ("number", "string", "null", "array")


class PolicyError(ValueError):
    """A mistake in a policy."""


class Vocabulary(NamedTuple):
    dtypes: Sequence[DTypeNames]
    dialects: Sequence[str]

    def canonical(self, field: str, word: str) -> str:
        if field == "dtype":
            return self._dtype(word)
        known = {"role": get_args(Role), "dialect": self.dialects}.get(field)
        if known and word not in known:
            raise _unknown(field, word, known)
        return word

    def _dtype(self, spelling: str) -> str:
        if spelling in COMMON_SPELLINGS:
            return COMMON_SPELLINGS[spelling]
        for names in self.dtypes:
            if dtype := names.get(spelling):
                return dtype.name
        known = {dtype.name for names in self.dtypes for dtype in names.spellings.values()}
        if spelling in known:
            return spelling
        raise _unknown("dtype", spelling, sorted(known))


def field_schema(field: str, types: Types, written: Any, vocabulary: Vocabulary) -> Schema:
    if not isinstance(written, dict):
        written = {"enum": written} if isinstance(written, list) else {"const": written}
    schema: Schema = _checked(written, field, types, vocabulary)
    if types == _NUMBERS and not _speaks_of_lists(schema):
        # So that `maximum` holds for each scale of a list, as it does for a single one.
        itself = {"$ref": "#"}
        return {"if": {"type": "array"}, "then": {"items": itself}, "else": schema}
    return schema


def _checked(schema: Any, field: str, types: Types, vocabulary: Vocabulary) -> Any:
    """A copy with every word in its canonical spelling."""
    if isinstance(schema, list):
        return [_checked(each, field, types, vocabulary) for each in schema]
    if not isinstance(schema, dict):
        return schema
    checked = {}
    for keyword, value in schema.items():
        _require_keyword(keyword, field, types)
        if keyword in _ON_SAME_VALUE:
            value = _checked(value, field, types, vocabulary)
        elif keyword in _ON_ITEMS:
            value = _checked(value, f"an item of {field}", _OF_AN_ITEM, vocabulary)
        elif keyword == "const":
            value = _constant(value, field, types, vocabulary)
        elif keyword == "enum":
            value = [_constant(each, field, types, vocabulary) for each in value]
            if not value:
                raise PolicyError("an empty list matches nothing")
        checked[keyword] = value
    return checked


def _require_keyword(keyword: str, field: str, types: Types) -> None:
    usable = [*_FOR_ANY_TYPE, *(each for kind in types for each in _FOR_TYPE.get(kind, ()))]
    if keyword in usable:
        return
    if not any(keyword in keywords for keywords in _FOR_TYPE.values()):
        raise _unknown("keyword", keyword, usable)
    advice = f"write {{ items = {{ {keyword} = ... }} }}" if types == _SHAPE else None
    advice = advice or f"use {', '.join(_FOR_TYPE.get(types[0], ['true or false']))}"
    raise PolicyError(f"{keyword} has no effect on {field}, which is {_named(types)}; {advice}")


def _constant(value: Any, field: str, types: Types, vocabulary: Vocabulary) -> Any:
    if _TYPE_OF.get(type(value)) not in types:
        advice = "; for one shape, write { const = [...] }" if types == _SHAPE else ""
        raise PolicyError(f"{field} is {_named(types)}, and can never be {show(value)}{advice}")
    return vocabulary.canonical(field, value) if isinstance(value, str) else value


def _speaks_of_lists(schema: Any) -> bool:
    if isinstance(schema, list):
        return any(map(_speaks_of_lists, schema))
    if not isinstance(schema, dict):
        return False
    constants = [schema.get("const"), *schema.get("enum", ())]
    return (
        not schema.keys().isdisjoint(("type", *_FOR_TYPE["array"]))
        or any(isinstance(each, list) for each in constants)
        or any(_speaks_of_lists(schema.get(keyword)) for keyword in _ON_SAME_VALUE)
    )


def _named(types: Types) -> str:
    return " or ".join("an array" if kind == "array" else f"a {kind}" for kind in types)


def _unknown(kind: str, word: str, options: Iterable[str]) -> PolicyError:
    advice = did_you_mean(word, options)
    return PolicyError("; ".join(filter(None, [f"unknown {kind} {quote(word)}", advice])))
