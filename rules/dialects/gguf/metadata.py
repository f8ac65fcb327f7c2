"""A header's keys, with values that can be relied on to have the type that is asked for."""

from collections.abc import Mapping
from typing import Any

from qlint.api import Path

METADATA = ("metadata",)


def key_at(key: str) -> Path:
    return (*METADATA, key)


class Metadata:
    def __init__(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        self.entries = entries

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def type(self, key: str) -> str | None:
        """Such as "u32", or "string[]" for an array."""
        return self.entries[key]["type"] if key in self.entries else None

    def value(self, key: str) -> Any:
        """None if the key is absent, or its value was too long to keep."""
        return self.entries.get(key, {}).get("value")

    def text(self, key: str) -> str | None:
        value = self.value(key)
        return value if isinstance(value, str) else None

    def integer(self, key: str) -> int | None:
        value = self.value(key)
        return value if type(value) is int else None

    def length(self, key: str) -> int | None:
        """None unless it is an array."""
        return self.entries[key]["length"] if (self.type(key) or "").endswith("[]") else None
