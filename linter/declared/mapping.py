"""What a `[[dialect]]` table says of its format, checked and ready to read manifests with."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from qlint.api import DTYPES, DType, DTypeNames, Path, Role, did_you_mean, quote
from qlint.api.dtypes import COMMON_SPELLINGS
from qlint.api.paths import split_pointer

Schema = dict[str, Any]
#: Each faulty place in a value, with a phrase such as "must be an integer, but is null".
Complain = Callable[[Any], list[tuple[Path, str]]]

_SIZE = {"type": "integer", "minimum": 0, "maximum": 2**63 - 1}
_DIMENSION = {
    **_SIZE,
    "type": ["integer", "string", "null"],
    "minimum": -1,
    "title": "an integer, or the name of a dynamic size",
    "pattern": "[^0-9-]",
}
_BLOCK = {**_SIZE, "minimum": -1}
_AXIS = {"type": ["integer", "null"]}
_MOST_SCALE_AXES = 8


class Value(NamedTuple):
    value: Any
    #: None for a constant.
    at: Path | None


class Lookup(NamedTuple):
    steps: tuple[str, ...] | None
    is_inherited: bool = False
    constant: Any = None

    @property
    def is_own(self) -> bool:
        return self.steps is not None and not self.is_inherited

    def find(self, at: Path, lineage: tuple[Any, ...]) -> Value | None:
        """`lineage` holds the value at each prefix of `at`, from the root to the entry."""
        if self.steps is None:
            return Value(self.constant, None)
        for depth in range(len(at), -1 if self.is_inherited else len(at) - 1, -1):
            found = _follow(lineage[depth], self.steps, at[:depth])
            # A key may have the name of a container that the entry itself lies in.
            if found and found.at != at[: depth + len(self.steps)]:
                return found
        return None


class MappingError(ValueError):
    """A mistake in the declaration. The message starts with its key."""


class TensorList:
    """One list of tensors."""

    def __init__(self, written: dict[str, Any]) -> None:
        self.each = _split_key(written["each"])
        self.excepted: list[str] = written.get("except", [])
        self.role: Role = written.get("role", "weight")
        self.is_shared: bool = written.get("shared", False)
        self.offsets_in_elements = written.get("offset-unit") == "elements"
        self.lookups = {key: _parse_lookup(written[key]) for key in _SCHEMAS if key in written}
        #: Where other tables read the same entries: the keys that only this one reads.
        self.distinct_keys: list[str] = []

    def own_steps(self) -> set[tuple[str, ...] | None]:
        return {lookup.steps for lookup in self.lookups.values() if lookup.is_own}


class FormatMapping:
    def __init__(self, entry: dict[str, Any], compile_schema: Callable[[Schema], Complain]) -> None:
        written = entry["tensors"]
        self.tables = [
            TensorList(each) for each in (written if isinstance(written, list) else [written])
        ]
        self.dtypes = _dtypes(entry.get("dtypes", {}))
        self.pairs: dict[str, str] | None = entry.get("pairs")
        self.payloads_from_parents: bool = entry.get("payloads-from-parents", False)
        self._schemas = dict(_SCHEMAS)
        if any(spelling.isdecimal() for spelling in self.dtypes.spellings):
            self._schemas["dtype"] = {"type": ["string", "integer"]}
        self.complain_of = cache(lambda key: compile_schema(self._schemas[key]))
        for index, table in enumerate(self.tables):
            self._check_constants(table, f"tensors[{index}]" if len(self.tables) > 1 else "tensors")
            self._tell_apart(table)

    def _check_constants(self, table: TensorList, label: str) -> None:
        for key, lookup in table.lookups.items():
            if lookup.steps is not None:
                continue
            for _, complaint in self.complain_of(key)(lookup.constant):
                raise MappingError(f"{label}.{key}: the value {complaint}")
            if key == "dtype" and not self.dtypes.knows(str(lookup.constant)):
                raise _unknown_dtype(f"{label}.dtype", str(lookup.constant), self.dtypes)

    def _tell_apart(self, table: TensorList) -> None:
        others = [each for each in self.tables if each is not table and each.each == table.each]
        if others:
            taken = {steps for other in others for steps in other.own_steps()}
            own = [key for key, lookup in table.lookups.items() if lookup.is_own]
            table.distinct_keys = [key for key in own if table.lookups[key].steps not in taken]

    def schemas(self) -> Iterator[Schema]:
        """The types that the shared rules need, however lax the user's own schema is."""
        for table in self.tables:
            parts = [
                _nested(lookup.steps, self._schemas[key])
                for key, lookup in table.lookups.items()
                if lookup.steps and lookup.is_own and not table.distinct_keys
            ]
            yield _nested(table.each, {"type": "object", "allOf": parts or [{}]}, table.excepted)


def _numbers(depth: int) -> Schema:
    """Spelled out, since a `$ref` would have to resolve inside the user's own schema."""
    return (
        {"type": ["number", "array"], "items": _numbers(depth - 1)} if depth else {"type": "number"}
    )


def _checksum(name: str, digits: int) -> Schema:
    """Some writers keep only the start of a digest."""
    pattern = f"^({name}:)?[0-9a-fA-F]{{8,{digits}}}$"
    return {"type": "string", "title": f"8 to {digits} hexadecimal digits", "pattern": pattern}


_NUMBERS = {**_numbers(_MOST_SCALE_AXES), "type": ["number", "array", "null"]}
_SCHEMAS: dict[str, Schema] = {
    "name": {"type": ["string", "integer"]},
    "shape": {"type": "array", "items": _DIMENSION, "maxItems": 64, "x-rule": "input-too-large"},
    "dtype": {"type": "string"},
    "nbytes": _SIZE,
    "elements": _SIZE,
    "offset": _SIZE,
    "end": _SIZE,
    "file": {"type": "string", "minLength": 1},
    "file-size": _SIZE,
    "sha256": _checksum("sha256", 64),
    "md5": _checksum("md5", 32),
    "alignment": {**_SIZE, "minimum": 1},
    "start": _SIZE,
    "block-size": {**_BLOCK, "type": ["integer", "array", "null"], "items": _BLOCK, "maxItems": 64},
    "block-axis": _AXIS,
    "scale-axis": _AXIS,
    "scale": _NUMBERS,
    "zero-point": _NUMBERS,
}


def _nested(steps: tuple[str, ...], schema: Schema, excepted: Sequence[str] = ()) -> Schema:
    for step in reversed(steps):
        if step == "*":
            schema = {"items": schema, "additionalProperties": schema}
            if excepted:
                schema["properties"] = {key: {} for key in excepted}
        else:
            schema = {"properties": {step: schema}}
    return schema


def _dtypes(declared: dict[str, str | dict[str, int]]) -> DTypeNames:
    names = DTypeNames((), COMMON_SPELLINGS)
    for spelling, meaning in declared.items():
        if isinstance(meaning, dict):
            elements, nbytes = int(meaning["elements"]), int(meaning["bytes"])
            bits = max(8 * nbytes // elements, 1)
            dtype = DType(spelling, bits, "int", block_elements=elements, block_bytes=nbytes)
        elif meaning in COMMON_SPELLINGS:
            dtype = DTYPES[COMMON_SPELLINGS[meaning]]
        else:
            raise _unknown_dtype(f"dtypes.{spelling}", meaning, DTypeNames())
        names.spellings[spelling] = dtype
    return names


def _unknown_dtype(key: str, spelling: str, names: DTypeNames) -> MappingError:
    advice = did_you_mean(spelling, sorted(names.spellings))
    advice = advice or "declare it under dtypes, as { elements = N, bytes = M }"
    return MappingError(f"{key}: unknown dtype {quote(spelling)}; {advice}")


def _parse_lookup(written: str | dict[str, Any]) -> Lookup:
    if isinstance(written, str):
        return Lookup(_split_key(written))
    if "inherit" in written:
        return Lookup(_split_key(written["inherit"]), is_inherited=True)
    return Lookup(None, constant=written["value"])


def _split_key(key: str) -> tuple[str, ...]:
    """The steps of a JSON pointer, or a plain key as one step."""
    if key and not key.startswith("/"):
        return (key,)
    return tuple(split_pointer(key))


def _follow(value: Any, steps: tuple[str, ...], at: Path) -> Value | None:
    for step in steps:
        if isinstance(value, dict):
            value, at = value.get(step), (*at, step)
        elif isinstance(value, list) and _is_index(step, value):
            value, at = value[int(step)], (*at, int(step))
        else:
            return None
    return None if value is None else Value(value, at)


def _is_index(step: str, items: list[Any]) -> bool:
    return step.isdecimal() and len(step) < 10 and int(step) < len(items)
