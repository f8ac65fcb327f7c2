"""With `--deep`: payloads against their checksums."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qlint.analysis.payloads import (
    locate_payloads,
    skip_deep_checks,
)
from qlint.api import (
    Cause,
    Context,
    Model,
    Path,
    Payload,
    Problem,
    Stage,
    quote,
    rule,
)

Range = tuple[str, int, int]
_LABELS = {"md5": "MD5", "sha256": "SHA-256"}


class _Checksum(NamedTuple):
    path: str
    algorithm: str
    declared: str
    at: Path

    def matches(self, digest: str) -> bool:
        """A dialect's schema says whether the start of a digest is enough."""
        return digest.startswith(self.declared.lower())


@rule("checksum-mismatch", "error", topic="values", stage=Stage.HINTS, deep=True, needs="payloads")
def checksum_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """With `--deep`: a payload's MD5, SHA-1 or SHA-256 is not the one in the manifest.

    The file has the right size but other content: it is corrupt, or from another export. No loader
    checks this, so the model would run and talk nonsense.

    Options: --deep

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 1,
                      "md5sum": "93b885adfe0da089cdf634904fd59f71", "records": [
          {"name": "w", "shape": [1], "dtype": "int8", "format": "raw",
           "nbytes": 1, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <hex 01>
      + <hex 00>
    """
    found = context.derive(locate_payloads, model).found
    comparable: list[tuple[_Checksum, Range]] = []
    for payload in model.payloads:
        name, state = found.get(payload.path, (None, None))
        if state and state.kind == "pointer":
            skip_deep_checks(state, context)
        elif name and state and state.kind == "file" and payload.size in (None, state.size):
            checksums = list(_checksums(payload))
            if checksums and not context.reported(Cause.shared(payload.path)):
                comparable += [(each, (name, 0, state.size)) for each in checksums]
            elif payload.md5_at:
                context.skip("checksums", "A shard has no usable md5sum", "checksum checks")
    wanted = tuple((checksum.algorithm, whole) for checksum, whole in comparable)
    digests = context.neighbours.remember(("digests", wanted), lambda: _digests(wanted, context))
    for (checksum, _), digest in zip(comparable, digests, strict=True):
        if not checksum.matches(digest):
            yield Problem(
                checksum.at,
                f"{quote(checksum.path)} has the {_LABELS[checksum.algorithm]} {digest}, "
                f"but the manifest says {checksum.declared}",
                help="the file is corrupt, or comes from another export",
                subject=checksum.path,
                group=checksum.path,
                sums_up=True,
            )


def _checksums(payload: Payload) -> Iterator[_Checksum]:
    if payload.sha256:
        yield _Checksum(payload.path, "sha256", payload.sha256, payload.sha256_at or payload.at)
    if payload.md5:
        yield _Checksum(payload.path, "md5", payload.md5, payload.md5_at or payload.at)


def _digests(wanted: Sequence[tuple[str, Range]], context: Context) -> list[str]:
    import hashlib

    def digest(number: int, chunks: Iterator[tuple[int, memoryview]]) -> str:
        hasher = hashlib.new(wanted[number][0], usedforsecurity=False)
        for _, chunk in chunks:
            hasher.update(chunk)
        return hasher.hexdigest()

    return context.neighbours.stream_groups("checksums", [[whole] for _, whole in wanted], digest)
