"""The checksums that a manifest states for its payloads."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.payloads import locate_payloads, skip_deep_checks
from qlint.api import Cause, Context, Model, Path, Payload


class Checksum(NamedTuple):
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


def find_checksums(model: Model, context: Context) -> Iterator[Checksum]:
    """Those of the payloads that are here, and have no fault that would explain a mismatch."""
    found = context.derive(locate_payloads, model).found
    for payload in model.payloads:
        if payload.path not in found:
            continue
        file, state = found[payload.path]
        if state.kind == "pointer":
            skip_deep_checks(state, context)
        elif state.kind == "file" and payload.size in (None, state.size):
            checksums = list(_stated(payload, file))
            causes = Cause.shared(payload.path), Cause.truncated(payload.path)
            if checksums and not context.reported(*causes):
                yield from checksums
            elif payload.md5_at:
                context.skip("checksums", "A shard has no usable md5sum", "checksum checks")


def _stated(payload: Payload, file: str) -> Iterator[Checksum]:
    path = payload.path
    if payload.sha256:
        yield Checksum(path, file, "sha256", payload.sha256, payload.sha256_at or payload.at)
    if payload.md5:
        yield Checksum(path, file, "md5", payload.md5, payload.md5_at or payload.at)
    for digest, at in payload.sha1s:
        yield Checksum(path, file, "sha1", digest, at)
