"""Unknown keys that look like a slip for a known one."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from qlint.api.paths import value_at
from qlint.api.problems import Problem, Raised
from qlint.api.wording import closest, quote
from qlint.validation.error_paths import ErrorPaths, failing_subschema
from qlint.validation.floods import bounded_errors
from qlint.validation.schemas import known_keys


@lru_cache(maxsize=4096)
def is_misspelling(written: str, meant: str) -> bool:
    """True for a wrong case, separator or letter, but not for another word."""
    first, second = (key.lower().replace("_", "").replace("-", "") for key in (written, meant))
    if abs(len(first) - len(second)) > 2 or min(len(first), len(second)) < 3:
        return first == second
    if sorted(first) == sorted(second) and first[0] == second[0]:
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
            if is_misspelling(key, meant)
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
