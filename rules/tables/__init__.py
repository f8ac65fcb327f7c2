"""Knowledge as data. Each kind of table has a JSON Schema in `schemas/`."""

import json
import os
import sys
from typing import Any

FOLDER = os.path.dirname(__file__)


def read_data_file(path: str) -> dict[str, Any]:
    """A relative `path` starts from this folder."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    with open(os.path.join(FOLDER, path), "rb") as file:
        table: dict[str, Any] = tomllib.load(file)
    return table


def read_generated(name: str) -> dict[str, Any]:
    """A table that a script in `tools/` writes."""
    with open(os.path.join(FOLDER, name), "rb") as file:
        table: dict[str, Any] = json.load(file)
    return table
