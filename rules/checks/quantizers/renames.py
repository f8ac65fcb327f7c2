"""The names that transformers gives to modules as it loads them."""

import re
from functools import cache
from typing import Any

from qlint.api import value_at
from qlint.rules.checks.architecture.library import DEFAULT_SCHEME, Library
from qlint.rules.tables import read_data_file


class Renames:
    """The names that modules have in transformers' memory, where its quantizers work."""

    def __init__(self, config: Any) -> None:
        sections = [config, *config.values()] if isinstance(config, dict) else []
        stated = [value_at(section, ("model_type",)) for section in sections]
        types = {each for each in stated if isinstance(each, str)}
        #: False for a type that may be renamed in other ways.
        self.are_known = all(map(Library(DEFAULT_SCHEME).find, types))
        self._steps = [
            step
            for entry in _renames()
            if not types.isdisjoint(entry["model_types"])
            for step in entry["steps"]
        ]

    def names_of(self, module: str) -> list[str]:
        """The stored name, and each that it takes on the way into memory."""
        names = [module]
        for pattern, replacement in self._steps:
            names.append(re.sub(pattern, replacement, names[-1]))
        return list(dict.fromkeys(names))


@cache
def _renames() -> list[dict[str, Any]]:
    return list(read_data_file("module-renames.toml")["renames"])
