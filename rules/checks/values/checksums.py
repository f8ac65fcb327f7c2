"""Which checksums a model's files have: those in its manifest, and those that others recorded."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.payloads import locate_payloads, skip_deep_checks
from qlint.api import Cause, Context, Model, Path, Payload
from qlint.api.files import RecordedChecksum

#: The name of the skipped check.
CHECK = "checksums"


class StatedChecksum(NamedTuple):
    #: As the manifest writes it, and as it was found.
    path: str
    file: str
    algorithm: str
    stated: str
    at: Path

    def matches(self, digest: str) -> bool:
        """Of an MD5 or a SHA-256, a dialect's schema says whether the start is enough."""
        if self.algorithm == "sha1":
            return digest == self.stated.lower()
        return digest.startswith(self.stated.lower())


def stated_checksums(model: Model, context: Context) -> list[StatedChecksum]:
    checksums = []
    for payload, file in _whole_payloads(model, context):
        stated = list(_stated(payload, file))
        if stated and not _is_explained(payload, context):
            checksums += stated
        elif payload.md5_at:
            context.skip(CHECK, "A shard has no usable md5sum", "checksum checks")
    return checksums


def recorded_checksums(model: Model, context: Context) -> dict[str, list[RecordedChecksum]]:
    """By file: for the manifest, its payloads and its companions. A member answers for itself."""
    if context.payloads == "skip":
        return {}
    members = set(model.members)
    files = [
        file
        for payload, file in _whole_payloads(model, context)
        if payload.path not in members and not _is_explained(payload, context)
    ]
    if not context.reported(Cause.truncated(context.name)):
        files.append(context.name)
    recorded = _records_of(files, context)
    of_companions = _records_of(context.neighbours.companions(context.companions), context)
    if of_companions and context.inventory(model).scope != "part":
        payloads = {payload.path for payload in model.payloads}
        recorded |= {file: each for file, each in of_companions.items() if file not in payloads}
    return recorded


def _records_of(files: list[str], context: Context) -> dict[str, list[RecordedChecksum]]:
    found = {file: context.neighbours.recorded_checksums(file) for file in files}
    return {file: checksums for file, checksums in found.items() if checksums}


def _whole_payloads(model: Model, context: Context) -> Iterator[tuple[Payload, str]]:
    """Those that are here in their stated size, with the names that they were found by."""
    found = context.derive(locate_payloads, model).found
    for payload in model.payloads:
        if payload.path not in found:
            continue
        file, state = found[payload.path]
        if state.kind == "pointer":
            skip_deep_checks(state, context)
        elif state.kind == "file" and payload.size in (None, state.size):
            yield payload, file


def _is_explained(payload: Payload, context: Context) -> bool:
    """Whether it has a fault that would explain a mismatch."""
    return context.reported(Cause.shared(payload.path), Cause.truncated(payload.path))


def _stated(payload: Payload, file: str) -> Iterator[StatedChecksum]:
    path = payload.path
    if payload.sha256:
        yield StatedChecksum(path, file, "sha256", payload.sha256, payload.sha256_at or payload.at)
    if payload.md5:
        yield StatedChecksum(path, file, "md5", payload.md5, payload.md5_at or payload.at)
    for digest, at in payload.sha1s:
        yield StatedChecksum(path, file, "sha1", digest, at)
