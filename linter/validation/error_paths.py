"""Recovering the true paths of a native validation error."""

from collections.abc import Iterator, Sequence
from typing import Any

from qlint.pointers import Path


def instance_path(error: Any, instance: Any) -> Path:
    """The library drops empty keys from a path, and turns keys such as "007" into integers."""
    readings = list(_readings(instance, error.instance_path, ()))
    if len(readings) > 1:
        readings.sort(key=lambda reading: bool(reading[1] != error.instance))
    return readings[0][0] if readings else ()


def failing_subschema(error: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """The schema that holds the failing keyword. Empty if that lies in another file."""
    for _, found in _readings(schema, error.schema_path[:-1], ()):
        if isinstance(found, dict):
            return found
    return {}


def _readings(value: Any, steps: Sequence[str | int], at: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict) and "" in value:
        yield from _readings(value[""], steps, (*at, ""))
    if not steps:
        yield at, value
    elif isinstance(value, list):
        if isinstance(steps[0], int) and steps[0] < len(value):
            yield from _readings(value[steps[0]], steps[1:], (*at, steps[0]))
    elif isinstance(value, dict):
        for key in _spellings(steps[0]):
            if key in value:
                yield from _readings(value[key], steps[1:], (*at, key))


def _spellings(step: str | int) -> list[str]:
    if isinstance(step, str):
        return [step]
    return [f"{sign}{'0' * zeros}{step}" for sign in ("", "+") for zeros in range(20)]
