"""Finding a missing payload under another name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property, partial

from qlint.api import Context, Model, Neighbours, Payload

_LONGEST_NAME = 300
_NEVER_PAYLOADS = (".json", ".yaml", ".yml", ".md", ".py")


class _Folder:
    """The files of one folder, indexed once for all the manifests that look into it."""

    def __init__(self, folder: str, neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        names = sorted(neighbours.names(folder))
        self._paths = [posixpath.normpath(posixpath.join(folder, name)) for name in names]
        self.by_plain_name: dict[str, list[str]] = defaultdict(list)
        for path in self._paths:
            self.by_plain_name[_plain_name(path)].append(path)

    @cached_property
    def by_size(self) -> dict[int | None, list[str]]:
        sized: dict[int | None, list[str]] = defaultdict(list)
        for path in self._paths:
            if not path.lower().endswith(_NEVER_PAYLOADS):
                sized[_size(path, self._neighbours)].append(path)
        return sized

    @cached_property
    def unclaimed_by_size(self) -> dict[int | None, list[str]]:
        claimed = self._neighbours.claimed()
        return {
            size: [path for path in paths if path not in claimed]
            for size, paths in self.by_size.items()
        }


def find_renamed(
    missing: list[Payload],
    in_use: Collection[str],
    bases: list[str],
    model: Model,
    context: Context,
) -> dict[str, str]:
    """For each missing payload's path, the spare file that is plainly it."""
    by_folder: dict[str, list[Payload]] = defaultdict(list)
    for payload in missing:
        by_folder[posixpath.dirname(payload.path)].append(payload)
    neighbours, taken = context.neighbours, {*in_use, context.name}
    renamed: dict[str, str] = {}
    for name, payloads in by_folder.items():
        for path in (base + name for base in bases):
            folder = neighbours.remember((_Folder, path), partial(_Folder, path, neighbours))
            renamed.update(_by_size(payloads, folder, taken, model))
            renamed.update(_by_name(payloads, folder, taken, neighbours))
    return renamed


def _by_name(
    payloads: list[Payload], folder: _Folder, taken: set[str], neighbours: Neighbours
) -> Iterator[tuple[str, str]]:
    if not folder.by_plain_name:
        return
    for payload in payloads:
        for path in folder.by_plain_name.get(_plain_name(payload.path), ()):
            if path not in taken and _size(path, neighbours) is not None:
                yield payload.path, path


def _plain_name(path: str) -> str:
    """A file name without what browsers, file managers and careless saves add or drop."""
    name = posixpath.basename(path)[:_LONGEST_NAME].lower()
    name = re.sub(r" ?\(\d+\)|(?: - | )copy(?: \d+)?", "", name)
    return re.sub(r"(?:\.(?:bin|txt|crdownload|download|part))+$", "", name)


def _by_size(
    payloads: list[Payload], folder: _Folder, taken: set[str], model: Model
) -> Iterator[tuple[str, str]]:
    """A file that is named as the format names its payloads, and that no manifest refers to."""
    waiting: dict[int, list[Payload]] = defaultdict(list)
    for payload in payloads:
        if payload.size and payload.size in folder.by_size:
            waiting[payload.size].append(payload)
    for size, alike in waiting.items():
        spare = (
            path
            for path in folder.unclaimed_by_size[size]
            if path not in taken and _is_named_like(path, alike[0], model)
        )
        yield from zip((payload.path for payload in alike), spare, strict=False)


def _is_named_like(path: str, payload: Payload, model: Model) -> bool:
    name = posixpath.basename(path).lower()
    if model.payload_names and re.fullmatch(model.payload_names, name):
        return True
    first_word = re.match(r"[a-z_]{4,}", posixpath.basename(payload.path).lower())
    return first_word is not None and first_word[0] in name


def _size(path: str, neighbours: Neighbours) -> int | None:
    state = neighbours.state(path)
    return state.size if state.kind in ("file", "pointer") else None
