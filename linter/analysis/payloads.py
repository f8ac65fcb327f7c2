"""Which of a manifest's payloads are on disk, and whether their absence counts."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from qlint.api import Context, FileState, Inventory, Model, Neighbours, Payload

_LONGEST_NAME = 300
_NEVER_PAYLOADS = (".json", ".yaml", ".yml", ".md", ".py")


class Found(NamedTuple):
    name: str  # relative to the manifest's folder
    state: FileState


class Presence(NamedTuple):
    found: dict[str, Found]
    #: Empty for a repository that holds the manifest only.
    missing: list[Payload]
    #: For a missing payload's path, the file that is plainly it under another name.
    renamed: dict[str, Found]


class Unfetched(Model):
    """Its tensors are unknown. Its size and the files beside it can still be checked."""

    complete = False

    def __init__(self, context: Context) -> None:
        state = context.neighbours.state(context.name)
        context.skip("payload-pointers", pointers_cause(state), "content checks")

    def inventory(self, context: Context) -> Inventory:
        return Inventory((), complete=False)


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


def is_url(path: str) -> bool:
    return "?" in path or (":" in path and re.match(r"(?i)[a-z][a-z0-9+.-]+:", path) is not None)


def unsafe_because(path: str) -> str | None:
    if is_url(path):
        return None
    if path.startswith(("/", "\\")) or (path[1:2] == ":" and path[0].isalpha()):
        return "is absolute"
    if ".." in path and ".." in re.split(r"[/\\]", path):
        return "climbs out of its folder"
    return "has a backslash, which only Windows takes for a separator" if "\\" in path else None


def is_local(path: str) -> bool:
    return not is_url(path) and not unsafe_because(path)


def is_there(name: str, context: Context) -> bool:
    return context.neighbours.state(name).kind != "missing"


def is_lost(name: str, context: Context) -> bool:
    """Whether the commit that is being made deletes a file, leaves it out or leaves it behind."""
    state = context.neighbours.state(name)
    return state.kind == "missing" and bool(state.reason)


def locate_payloads(model: Model, context: Context) -> Presence:
    """Where each payload is. A folder with no sign of any is taken for a manifest-only one."""
    presence = Presence({}, [], {})
    if model.payloads and context.payloads == "skip":
        context.skip("payloads", "Payloads turned off", "file checks")
        return presence
    local: dict[str, Payload] = {}
    for payload in model.payloads:
        if is_local(payload.path):
            local.setdefault(payload.path, payload)
    if any(payload.path not in local for payload in model.payloads):
        context.skip("payloads", "Payloads named by URL or unsafe path", "file checks")
    bases = _bases(model, context)
    has_sign = model.needs_payloads
    for path, payload in local.items():
        found = _look_for(path, bases, context)
        is_found = found.state.kind != "missing"
        has_sign |= is_found or bool(found.state.reason)
        if not is_found:
            presence.missing.append(payload)
        elif found.state.has_size or context.payloads == "require":
            presence.found[path] = found
        if found.state.kind == "pointer" and context.payloads != "require":
            context.skip("payload-pointers", pointers_cause(found.state), "content checks")
    if presence.missing:
        in_use = {posixpath.normpath(each.name) for each in presence.found.values()}
        for path, name in _find_renamed(presence.missing, in_use, bases, model, context).items():
            presence.renamed[path] = Found(name, context.neighbours.state(name))
    if presence.missing and not has_sign and not presence.renamed and context.payloads == "auto":
        context.skip("payloads", "Payloads not present", "file checks")
        presence.missing.clear()
    return presence


def _bases(model: Model, context: Context) -> list[str]:
    return ["", *context.neighbours.parents()] if model.payloads_from_parents else [""]


def _look_for(path: str, bases: list[str], context: Context) -> Found:
    """If it is nowhere, a place that it is known to have been lost from comes first."""
    lost = None
    for base in bases:
        found = Found(base + path, context.neighbours.state(base + path))
        if found.state.kind != "missing":
            return found
        if found.state.reason and lost is None:
            lost = found
    return lost or Found(path, FileState("missing"))


def why_lost(payload: Payload, model: Model, context: Context) -> str:
    """What the change being checked did to a missing payload, or ""."""
    return _look_for(payload.path, _bases(model, context), context).state.reason


def pointers_cause(state: FileState) -> str:
    return f"Payloads are {state.keeper} pointers"


def size_advice(actual: int, declared: int) -> str:
    if actual < declared:
        return "the file is truncated, or comes from another export"
    return "the file was re-saved as text, or comes from another export"


def skip_deep_checks(state: FileState, context: Context) -> None:
    context.skip("deep", pointers_cause(state), "--deep checks")


def _find_renamed(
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
