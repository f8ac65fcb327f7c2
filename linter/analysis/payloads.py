"""Which of a manifest's payloads are on disk, and whether their absence counts."""

import posixpath
import re
from typing import NamedTuple

from qlint.analysis.renamed_payloads import find_renamed
from qlint.api import Context, FileState, Inventory, Model, Payload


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
        for path, name in find_renamed(presence.missing, in_use, bases, model, context).items():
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
