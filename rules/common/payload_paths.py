"""Rules about how a manifest names its payloads."""

import posixpath
from collections.abc import Iterator

from qlint.api import Cause, Context, Model, Payload, Problem, Related, quote, rule
from qlint.rules.analysis.presence import unsafe_because


@rule("payload-path-unsafe", "warning")
def payload_path_unsafe(model: Model, context: Context) -> Iterator[Problem]:
    """A payload's path is absolute, climbs with `..`, or has a backslash.

    It works on one machine at best, and qlint does not open it. URLs pass, and are not followed.
    In a `safetensors` index the first two are errors, since transformers refuses them.

    Example ndarray-cache.json:
      - {"records": [{"dataPath": "../a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
      + {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    """
    for payload in model.payloads:
        if why := unsafe_because(payload.path):
            leaves_folder = unsafe_because(payload.path.replace("\\", "/")) is not None
            yield Problem(
                payload.at,
                f"the path {quote(payload.path)} {why}",
                help="use a path below the manifest's folder, with forward slashes",
                severity=None if leaves_folder else "warning",
                file=payload.file,
                subject=payload.path,
            )


@rule("duplicate-payload-path", "error")
def duplicate_payload_path(model: Model, context: Context) -> Iterator[Problem]:
    """Two entries name the same payload file.

    One of them reads the other's data. This is a warning in `mx-dump` and `tfjs`, where tied
    weights could share a file.

    Example ndarray-cache.json:
        {"records": [
          {"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []},
      -   {"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
      +   {"dataPath": "b.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    """
    # A warning must not stand in for the error that the file has the wrong size.
    is_error = model.severities.get("duplicate-payload-path", "error") == "error"
    first_use: dict[str, Payload] = {}
    for payload in model.payloads:
        first = first_use.setdefault(posixpath.normpath(payload.path), payload)
        if first is not payload:
            yield Problem(
                payload.at,
                f"{quote(payload.path)} is already the file of another entry",
                related=(Related(first.at, "first used here", first.file),),
                file=payload.file,
                subject=payload.path,
                covers=(Cause.shared(payload.path),) if is_error else (),
            )
