"""Rules about how a tensor refers to its data in another file."""

import re
from collections.abc import Iterator

from qlint.api import Context, Problem, Related, did_you_mean, quote, rule
from qlint.api.engine_rules import duplicate_key
from qlint.rules.checks.bytes.ranges import nbytes_mismatch
from qlint.rules.checks.payloads.paths import payload_path_unsafe
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.stored import EXTERNAL, Stored

_KEYS = ("location", "offset", "length", "checksum")
PREPACKED_KEY = r"prepacked_\d+"
#: How the reader spells a key that was there already.
_REPEATED_KEY = r"(?s)(.*)#\d+"


def _extra_keys(model: Onnx) -> Iterator[tuple[Stored, str, str | None]]:
    """Each key beyond the known ones, with the key that it repeats if it does."""
    for tensors in model.files.values():
        for stored in tensors:
            for key in stored.external:
                if key not in _KEYS and not re.fullmatch(PREPACKED_KEY, key):
                    repeat = re.fullmatch(_REPEATED_KEY, key)
                    yield (
                        stored,
                        key,
                        repeat[1] if repeat and repeat[1] in stored.external else None,
                    )


@duplicate_key.also(on=Onnx)
def external_key_repeats(model: Onnx, context: Context) -> Iterator[Problem]:
    for stored, key, repeated in _extra_keys(model):
        if repeated is not None:
            yield Problem(
                (*stored.at, EXTERNAL, key),
                f"the external data of {quote(stored.name)} has the key {quote(repeated)} twice",
                help="loaders take the last one without a word: keep the right one",
                related=(Related((*stored.at, EXTERNAL, repeated), "first used here"),),
                subject=stored.name,
                group=repeated,
                covers=(stored.garbled,),
            )


@rule("external-key-unknown", "warning", topic="syntax", on=Onnx)
def external_key_unknown(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX tensor's external data has a key that loaders do not know.

    onnxruntime refuses the model. `onnx` ignores the key, so a misspelled `offset` reads another
    tensor's bytes. A key that is nearly an absent one is therefore an error. The keys are
    `location`, `offset`, `length`, `checksum` and `prepacked_N`.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
      - net () => (int8[2] w) <int8[2] w = ["location": "w.bin", "size": "2"]> {}
      + net () => (int8[2] w) <int8[2] w = ["location": "w.bin", "length": "2"]> {}
    Example w.bin:
        <2 bytes>
    """
    for stored, key, repeated in _extra_keys(model):
        if repeated is None:
            suggestion = did_you_mean(key, [each for each in _KEYS if each not in stored.external])
            yield Problem(
                (*stored.at, EXTERNAL, key),
                f"the external data of {quote(stored.name)} has the unknown key {quote(key)}",
                help=suggestion or f"the keys are {', '.join(_KEYS)}",
                subject=stored.name,
                group=key,
                severity="error" if suggestion else None,
                covers=(stored.garbled,) if suggestion else (),
            )


@payload_path_unsafe.also(on=Onnx)
def location_has_a_backslash(model: Onnx, context: Context) -> Iterator[Problem]:
    for file, tensors in model.files.items():
        if "\\" in file:
            yield Problem(
                (*tensors[0].at, EXTERNAL, "location"),
                f"the path {quote(file)} has a backslash, so the file is found only on Windows",
                help="use a path below the model's folder, with forward slashes",
                subject=file,
                group="backslash",
            )


@nbytes_mismatch.also(on=Onnx)
def length_is_not_stated(model: Onnx, context: Context) -> Iterator[Problem]:
    for tensors in model.files.values():
        last_start = max(stored.start or 0 for stored in tensors)
        for stored in tensors:
            length = stored.external.get("length")
            is_followed = (stored.start or 0) < last_start
            if stored.needed_bytes and (length == 0 or (length is None and is_followed)):
                stated = (
                    "a length of 0" if length == 0 else "no length, and is not last in its file"
                )
                yield Problem(
                    (*stored.at, EXTERNAL, "length") if length == 0 else stored.values_at,
                    f"{quote(stored.name)} has {stated}",
                    help=f"onnxruntime works it out, but onnx.load does not: "
                    f"state {stored.needed_bytes}",
                    severity="warning",
                    subject=stored.name,
                    group="no length",
                )
