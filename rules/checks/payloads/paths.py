"""Rules about how a manifest names its payloads."""

import posixpath
from collections.abc import Iterator

from qlint.analysis.payloads import unsafe_because
from qlint.api import (
    Cause,
    Context,
    Model,
    Payload,
    Problem,
    Related,
    declare_rule,
    quote,
    rule,
)

shard_sequence_gap = declare_rule(
    "shard-sequence-gap",
    "warning",
    """Shard names of the form K-of-M do not cover their set.

    A shard was dropped from the manifest, or two exports are mixed. A `safetensors` index may
    count from 0 or from 1. In `tfjs` the order matters too, because the files are joined.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "a": "model-00001-of-00003.safetensors",
      +   "b": "model-00002-of-00003.safetensors",
          "c": "model-00003-of-00003.safetensors"}}
    """,
    topic="payloads",
)


@rule("payload-path-unsafe", "warning", topic="payloads")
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


@rule("duplicate-payload-path", "error", topic="payloads")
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
