"""Reading a baseline: the findings that a project has accepted, each known by its key."""

import os
import re
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from qlint.config.tables import require_shape
from qlint.errors import UsageError, reason
from qlint.sources.disk import Disk, read_local
from qlint.sources.git import GitError, Repository
from qlint.sources.paths import REMOTE_FOLDER
from qlint.syntax.decoding import Decoded, decode
from qlint.syntax.parsing import parse

# Python's stand-ins for the bytes of a file name that are not UTF-8. YAML cannot hold them.
_STRAY_BYTE = "[\udc80-\udcff]"

VERSION = 1

# How `storable` writes a byte that is not UTF-8.
_SPELLED_BYTE = r"\\x([89a-f][0-9a-f])"


class Key(NamedTuple):
    file: str  # as `anchored` gives it
    rule: str
    subject: str


class Baselines:
    """The baseline files of a run, each read once."""

    def __init__(self) -> None:
        self.by_path: dict[str, Counter[Key]] = {}
        self.is_gone = cache(_is_gone)

    def accepted_by(self, path: str | None) -> Counter[Key]:
        if path is None:
            return Counter()
        if path not in self.by_path:
            self.by_path[path] = Counter(parse_baseline(read_baseline_text(path), path))
        return self.by_path[path]


def read_baseline_text(path: str) -> Decoded:
    try:
        return decode(read_local(path))
    except OSError as error:
        raise UsageError(f"cannot read the baseline {path}: {reason(error)}") from None


def parse_baseline(decoded: Decoded, path: str) -> list[Key]:
    """The entries, in the order they are written."""
    document, *others = parse(decoded, "baseline.yaml")
    try:
        if others:
            raise UsageError("it holds more than one YAML document")
        for rule, problem in document.faults:
            if rule != "yaml-ambiguous-number":
                raise UsageError(problem.message)
        data: Any = document.data
        version = data.get("version") if isinstance(data, dict) else None
        if type(version) is int and version > VERSION:
            raise UsageError(f"it has version {version}, which needs a newer qlint")
        require_shape(data, "baseline", "it")
    except UsageError as error:
        raise UsageError(f"{path} is not a usable baseline: {error}") from None
    folder = os.path.dirname(anchored(path))
    return [
        Key(os.path.normpath(os.path.join(folder, entry["file"])), entry["rule"], entry["subject"])
        for entry in data["findings"] or ()
    ]


def _is_gone(file: str) -> bool:
    if REMOTE_FOLDER in file.split(os.sep):
        return False  # only a check of its repository could tell
    restored = re.sub(_SPELLED_BYTE, lambda match: chr(0xDC00 + int(match[1], 16)), file)
    return not any(map(_exists, {file, restored})) and not _may_be_in_other_clones(restored)


def _exists(path: str) -> bool:
    disk = Disk()
    try:
        disk.size(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return disk.link_target(path) is not None
    except OSError:
        pass  # something is there, though it cannot be read
    return True


def _may_be_in_other_clones(path: str) -> bool:
    root = Disk().repository_root(os.path.dirname(path))
    try:
        return root is not None and Repository(root).is_left_out(path)
    except (GitError, ValueError):
        return False


def storable(text: str) -> str:
    return re.sub(_STRAY_BYTE, lambda match: f"\\x{ord(match[0]) - 0xDC00:02x}", text)


def anchored(path: str) -> str:
    """One spelling for a file, however its folder was reached. The file may be a link."""
    folder, name = os.path.split(path)
    return storable(os.path.join(Disk().real_path(folder), name))
