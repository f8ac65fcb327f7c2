"""Model formats that qlint does not read. Each such file is a skipped check."""

import os
import re
from functools import cache

from qlint.api import Dialect
from qlint.loading.detector import match_companion
from qlint.plugins.registry import model_formats
from qlint.workspace import Workspace


def unread_kind(name: str, workspace: Workspace) -> str | None:
    """The suffix to count a file or a bundle folder under."""
    suffix = os.path.splitext(name.lower())[1]
    is_model = not _signs_of_a_model().isdisjoint((suffix, name.lower()))
    if not is_model or name.startswith("._"):  # macOS leaves `._name` files on other disks
        return None
    is_read = any(_claims(dialect, name) for dialect in workspace.registry.dialects.values())
    return None if is_read else suffix


@cache
def _signs_of_a_model() -> set[str]:
    return {sign for kind in model_formats().values() for sign in kind["suffixes"] + kind["names"]}


def _claims(dialect: Dialect, name: str) -> bool:
    if dialect.names and re.fullmatch(dialect.names, name, re.IGNORECASE | re.DOTALL):
        return True
    return name.lower().endswith(dialect.suffixes) or match_companion(dialect, name) is not None
