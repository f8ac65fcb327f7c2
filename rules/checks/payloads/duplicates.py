"""Entries that name one file, and which of them the file belongs to."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from qlint.api import Cause, Context, Model, Path, Problem, Related, quote, rule

_DIGITS = re.compile(r"([0-9]{1,18})")


@rule("duplicate-payload-path", "error", topic="payloads")
def duplicate_payload_path(model: Model, context: Context) -> Iterator[Problem]:
    """Two entries name the same payload file.

    One of them reads the other's data. The file is taken to belong to the entry that it is named
    after, or whose place in a numbered series it fits, or else to the first. This is a warning in
    `mx-dump` and `tfjs`, where tied weights could share a file.

    Example ndarray-cache.json:
        {"records": [
          {"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []},
      -   {"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
      +   {"dataPath": "b.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    """
    payloads = model.payloads
    paths = [posixpath.normpath(payload.path) for payload in payloads]
    users: dict[str, list[int]] = defaultdict(list)
    for index, path in enumerate(paths):
        users[path].append(index)
    if len(users) == len(paths):
        return
    names = {tensor.at: tensor.name for tensor in model.tensors}

    def claim(index: int) -> tuple[bool, int]:
        is_namesake = _is_named_after_entry(paths[index], payloads[index].at, names)
        return is_namesake, _neighbours_in_series(paths, index)

    # A warning must not stand in for the error that the file has the wrong size.
    is_error = model.severities.get("duplicate-payload-path", "error") == "error"
    for indexes in users.values():
        owner = max(indexes, key=claim)
        copies = [payloads[index] for index in indexes if index != owner]
        # A baseline knows the later spellings of the path, whichever entry is blamed.
        spellings = [payloads[index].path for index in indexes[1:]]
        for copy, spelling in zip(copies, spellings, strict=True):
            yield Problem(
                copy.at,
                f"{quote(copy.path)} is already the file of another entry",
                related=(Related(payloads[owner].at, "it belongs here", payloads[owner].file),),
                file=copy.file,
                subject=spelling,
                covers=(Cause.shared(copy.path), Cause.shared(spelling)) if is_error else (),
            )


def _is_named_after_entry(path: str, at: Path, names: dict[Path, str]) -> bool:
    file = posixpath.basename(path)
    enclosing = {names.get(at[:length]) for length in range(1, len(at) + 1)}
    return not enclosing.isdisjoint((file, posixpath.splitext(file)[0]))


def _neighbours_in_series(paths: list[str], index: int) -> int:
    """It looks two entries each way, since the nearest may be the copy."""
    nearby = range(max(0, index - 2), min(len(paths), index + 3))
    return sum(_is_step(paths[index], paths[other], other - index) for other in nearby)


def _is_step(start: str, end: str, distance: int) -> bool:
    """Whether the paths differ only in one number, and by that much."""
    before, after = _DIGITS.split(start), _DIGITS.split(end)
    if before[::2] != after[::2]:
        return False
    steps = [int(new) - int(old) for old, new in zip(before[1::2], after[1::2], strict=True)]
    return [step for step in steps if step] == [distance]
