"""Validation errors as problems: one for each faulty value, in plain words.

A subschema may carry `x-severity` or `x-rule`, to regrade or rename its own failures. One that
carries `x-checked-by` never gets here: see `without_rule_parts`.
"""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from qlint.analysis.names import bare, is_slip
from qlint.analysis.patterns import TOO_MANY_STEPS
from qlint.api.paths import Path, to_pointer, value_at
from qlint.api.problems import SEVERITIES, Former, Problem, Raised
from qlint.api.wording import closest, did_you_mean, listing, plural, quote, shorten, show
from qlint.validation.native_errors import ErrorPaths, bounded_errors, failing_subschema
from qlint.validation.schemas import known_keys

_TYPES = {"array": "an array", "integer": "an integer", "object": "an object", "null": "null"}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "above",
    "exclusiveMaximum": "below",
}
_COUNTED = {"Items": "item", "Properties": "key", "Length": "character"}


def violations(
    errors: Iterable[Any], schema: dict[str, Any], data: Any, paths: ErrorPaths
) -> Iterator[Raised]:
    """`data` holds the values as they were written, and not their stand-ins."""
    by_path: dict[Path, list[Any]] = {}
    for error in errors:
        for at in paths.of(error):
            by_path.setdefault(at, []).append(error)
    known = known_keys(schema)
    for at, found in by_path.items():
        error = min(
            found, key=lambda each: (each.kind.name != "type", each.kind.name != "required")
        )
        subschema = failing_subschema(error, schema)
        value, subject = value_at(data, at), _describe_place(data, at, known)
        if error.kind.name == "required":
            absent = [each.kind.property for each in found if each.kind.name == "required"]
            problems = [_missing(at, subject, list(dict.fromkeys(absent)), value, known)]
        elif error.kind.name in ("additionalProperties", "unevaluatedProperties"):
            allowed = subschema.get("properties", ())
            problems = [_unexpected(at, subject, key, allowed) for key in error.kind.unexpected]
        else:
            complaint, advice = _complaint(error, subschema, value)
            wanted = tuple((*at, key) for key in _choice_of_keys(subschema, error.kind.name))
            problems = [Problem(at, f"{subject} {complaint}", help=advice, follows_from=wanted)]
        severity = subschema.get("x-severity") if error.kind.name != "type" else None
        is_limit = error.kind.name == "maxItems" and subschema.get("x-rule") == "input-too-large"
        for problem in problems:
            yield Raised(
                "input-too-large" if is_limit else "schema-violation",
                problem._replace(severity=severity if severity in SEVERITIES else None),
            )


def _choice_of_keys(subschema: dict[str, Any], keyword: str) -> Iterator[str]:
    """The keys that the branches of an `anyOf` or a `oneOf` require."""
    for branch in subschema.get(keyword, ()) if keyword in ("anyOf", "oneOf") else ():
        if isinstance(branch, dict):
            yield from branch.get("required", ())


def complaints(errors: Iterable[Any], schema: dict[str, Any], value: Any) -> list[tuple[Path, str]]:
    """One phrase for each faulty place. Each gives the actual value, whatever the keyword."""
    phrases: dict[Path, str] = {}
    for error in errors:
        at = tuple(error.instance_path)
        subschema, actual = failing_subschema(error, schema), value_at(value, at)
        phrase = _complaint(error, subschema, actual)[0]
        if error.kind.name == "not" and _lists_values(subschema.get("not")):
            phrase = f"must not be {_in_full(actual)}"
        elif error.kind.name == "const":
            phrase = f"must be {_in_full(error.kind.expected_value)}, but is {_in_full(actual)}"
        elif error.kind.name == "enum":
            options = shorten(" or ".join(map(_in_full, error.kind.options)), 200)
            phrase = f"must be {options}, but is {_in_full(actual)}"
        elif phrase.startswith("does not"):
            phrase = f"is {_in_full(actual)}, which {phrase}"
        phrases.setdefault(at, phrase)
    return list(phrases.items())


def _lists_values(schema: Any) -> bool:
    return isinstance(schema, dict) and ("const" in schema or "enum" in schema)


def _in_full(value: Any) -> str:
    return shorten(json.dumps(value), 80) if isinstance(value, list) else show(value)


def _describe_place(data: Any, at: Path, known: set[str]) -> str:
    """Such as `shape[1] of "embed.weight"`: the path from the nearest thing with a name."""
    owner, rest = None, at
    for length, step in enumerate(at, start=1):
        data = data[step]
        if isinstance(step, str) and step not in known:
            owner, rest = step, at[length:]
        elif isinstance(step, int) and isinstance(data, dict) and type(data.get("name")) is str:
            owner, rest = data["name"], at[length:]
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in rest[-6:])
    words = [steps.removeprefix("."), "" if owner is None else quote(owner)]
    return " of ".join(filter(None, words)) or "the document"


def _missing(at: Path, subject: str, keys: list[str], value: Any, known: set[str]) -> Problem:
    noun = "key" if len(keys) == 1 else "keys"
    message = f"{subject} lacks the required {noun} {listing([quote(key) for key in keys], 6)}"
    for written, meant in ((w, m) for m in keys for w in value if w not in known):
        if _is_misspelling(written, meant) or is_slip(written, meant):
            return Problem(
                (*at, written),
                message,
                help=f"rename {quote(written)} to {quote(meant)}",
                on_key=True,
                covers=((*at, meant),),
                formerly=(Former("schema-violation", to_pointer(at)),),
            )
    return Problem(at, message, on_key=True)


def _unexpected(at: Path, subject: str, key: str, allowed: Iterable[str]) -> Problem:
    message = f"{subject} has the unknown key {quote(key)}"
    return Problem((*at, key), message, help=did_you_mean(key, allowed), on_key=True)


def _complaint(error: Any, subschema: dict[str, Any], value: Any) -> tuple[str, str | None]:
    keyword, details = error.kind.name, error.kind.as_dict()
    actual = f"but is {show(value)}"
    if keyword == "type":
        wanted = " or ".join(_TYPES.get(name, f"a {name}") for name in details["types"])
        if isinstance(value, float) and value.is_integer() and "integer" in details["types"]:
            return f"must be {wanted}, {actual}", "the loader refuses a decimal point here"
        if isinstance(value, str):
            actual = f"but is the string {show(value)}"
        return f"must be {wanted}, {actual}", None
    if keyword in _BOUNDS:
        return f"must be {_BOUNDS[keyword]} {show(details['limit'])}, {actual}", None
    if keyword[:3] in ("min", "max") and keyword[3:] in _COUNTED:
        bound = "at least" if keyword[:3] == "min" else "at most"
        amount = plural(details["limit"], _COUNTED[keyword[3:]])
        return f"must have {bound} {amount}, but has {len(value)}", None
    if keyword in ("enum", "const"):
        options = details["options"] if keyword == "enum" else [details["expected_value"]]
        words = [option for option in options if isinstance(option, str)]
        wanted = ", ".join(map(show, options[:12])) + (", ..." if len(options) > 12 else "")
        advice = did_you_mean(value, words) if isinstance(value, str) and len(words) > 1 else None
        return f"must be {'one of ' if len(options) > 1 else ''}{wanted}, {actual}", advice
    if keyword == "multipleOf":
        return f"must be a multiple of {show(details['multiple_of'])}, {actual}", None
    if keyword == "uniqueItems":
        return "must not repeat an item", None
    if keyword == "falseSchema":
        return "is not allowed here", None
    # For a pattern or a combination of schemas, the author's title says it best.
    if isinstance(title := subschema.get("title"), str):
        return f"must be {title}" + ("" if isinstance(value, dict | list) else f", {actual}"), None
    if keyword == "pattern" and (pattern := details.get("pattern") or details.get("message")):
        return f"must match {pattern}, {actual}", None
    if keyword == "pattern":
        return TOO_MANY_STEPS, None
    return f'does not satisfy the "{keyword}" condition of its schema', None


@lru_cache(maxsize=4096)
def _is_misspelling(written: str, meant: str) -> bool:
    """True for a wrong case, separator or letter, but not for another word."""
    # So few keys start with an underscore that even a short one is not mistaken for another.
    if meant.startswith("_") and is_slip(written, meant):
        return True
    first, second = bare(written), bare(meant)
    if abs(len(first) - len(second)) > 2 or min(len(first), len(second)) < 3:
        return first == second
    if sorted(first) == sorted(second) and (first[0] == second[0] or is_slip(first, second)):
        return True
    if len(first) == len(second) >= 6 and sum(map(str.__ne__, first, second)) == 1:
        return True
    return closest(first, [second], cutoff=0.88) is not None


def misspelled_keys(validator: Any, schema: dict[str, Any], data: Any) -> Iterator[Raised]:
    """`validator` is that of the schema's closed copy."""
    known = known_keys(schema)
    seen = set()
    examined, errors = bounded_errors(validator, data)
    paths = ErrorPaths(validator, examined)
    for error in errors:
        if error.kind.name != "additionalProperties":
            continue
        unknown = [key for key in error.kind.unexpected if key not in known]
        subschema = failing_subschema(error, schema) if unknown else {}
        if subschema.get("additionalProperties") is False:
            continue  # the schema itself refuses the key
        optional = subschema.get("properties", {}).keys() - subschema.get("required", ())
        slips = [
            (key, meant)
            for key in unknown
            for meant in sorted(optional)
            if _is_misspelling(key, meant)
        ]
        for at, (key, meant) in product(paths.of(error) if slips else (), slips):
            if meant not in value_at(data, at) and (at, key) not in seen:
                seen.add((at, key))
                problem = Problem(
                    (*at, key),
                    f"unknown key {quote(key)} looks like {quote(meant)}, which is absent",
                    help=f"rename it to {quote(meant)}",
                    on_key=True,
                    covers=((*at, meant),),
                )
                yield Raised("misspelled-key", problem)
