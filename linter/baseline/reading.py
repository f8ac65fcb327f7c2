"""Reading a baseline: the findings that a project has accepted."""

import os
from collections import Counter
from typing import TYPE_CHECKING, Any

from qlint.errors import UsageError, reason
from qlint.formats.decoding import Decoded, decode
from qlint.formats.parsing import parse
from qlint.sources.disk import read_local

if TYPE_CHECKING:
    from qlint.baseline.keys import Key

VERSION = 1


def read_baseline_text(path: str) -> Decoded:
    try:
        return decode(read_local(path))
    except OSError as error:
        raise UsageError(f"cannot read the baseline {path}: {reason(error)}") from None


def parse_baseline(decoded: Decoded, path: str) -> list["Key"]:
    """The entries, in the order they are written."""
    from qlint.baseline.keys import Key, anchored
    from qlint.config.parsing import require_shape

    document, *others = parse(decoded, "baseline.yaml")
    try:
        if others:
            raise UsageError("it holds more than one YAML document")
        for rule, problem in document.faults:
            if rule != "yaml-ambiguous-number":
                raise UsageError(problem.message)
        data: Any = document.data
        if (
            isinstance(data, dict)
            and type(data.get("version")) is int
            and data["version"] > VERSION
        ):
            raise UsageError(f"it has version {data['version']}, which needs a newer qlint")
        require_shape(data, "baseline", "it")
    except UsageError as error:
        raise UsageError(f"{path} is not a usable baseline: {error}") from None
    folder = os.path.dirname(anchored(path))
    return [
        Key(os.path.normpath(os.path.join(folder, entry["file"])), entry["rule"], entry["subject"])
        for entry in data["findings"] or ()
    ]


class Baselines:
    """The baseline files of a run, each read once."""

    def __init__(self) -> None:
        self.by_path: dict[str, Counter[Key]] = {}
        self._gone: dict[str, bool] = {}

    def accepted_by(self, path: str | None) -> Counter["Key"]:
        if path is None:
            return Counter()
        if path not in self.by_path:
            self.by_path[path] = Counter(parse_baseline(read_baseline_text(path), path))
        return self.by_path[path]

    def is_gone(self, file: str) -> bool:
        from qlint.baseline.absence import is_gone

        if file not in self._gone:
            self._gone[file] = is_gone(file)
        return self._gone[file]
